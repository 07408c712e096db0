//! `ship`. It keeps nothing itself: each file's position is in the server's log, with its records.

mod batch_size;

use super::client::check_names;
use super::output::printable;
use crate::follow::Destination;
use crate::http::{SHIPPERS_PREFIX, Shipped, shipper_prefix};
use crate::{Follow, Http, HttpClient, Place, follow};
use anyhow::{Result, anyhow};
use batch_size::{BatchSize, SizeFailure};
use bytes::Bytes;
use eyewall_api::exec::Backoff;
use eyewall_connectors::http::RequestError;
use eyewall_log::document;
use eyewall_log::master::{Append, Receipt};
use eyewall_runtime::{self as runtime, Error, Intake};
use eyewall_spouts::TableFormat;
use eyewall_spouts::file::{MAX_ROUND_BYTES, OnEdit, Sources, compress_zstd, find_read_file};
use parking_lot::Mutex;
use serde::{Deserialize, de::IntoDeserializer};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{collections::BTreeMap, ops::ControlFlow, path::PathBuf};

#[derive(clap::Args)]
pub(super) struct Ship {
    /// The topic on the server to append to
    topic: String,
    /// The files to follow, or patterns in quotes; their rotated copies are found too
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The server's URL; a token for it is taken from EYEWALL_APPEND_TOKEN
    #[arg(long, value_name = "URL", value_parser = url)]
    to: String,
    /// This machine's name on the server; under a new name, everything is sent again [default: the host name]
    #[arg(long)]
    name: Option<String>,
    /// The certificate authorities to trust, as PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The files' text encoding, such as latin1 or shift_jis [default: UTF-8, or UTF-16 by its byte-order mark]
    #[arg(long, value_name = "NAME", value_parser = |name: &str| follow::encoding(name).map(|_| name.to_owned()))]
    encoding: Option<String>,
    /// What to do with an edited version of a file that was sent: refuse, replace or append
    #[arg(long, value_name = "ACTION", default_value = "refuse", value_parser = parse_on_edit)]
    on_edit: OnEdit,
    /// Exit once the files have been sent to their ends, or at the first error
    #[arg(long)]
    once: bool,
}

fn url(text: &str) -> Result<String, &'static str> {
    match text.to_ascii_lowercase().split_once("://") {
        Some(("http" | "https", _)) => Ok(text.trim_end_matches('/').into()),
        _ => Err("write it like https://HOST:7878, or with http://"),
    }
}

fn parse_on_edit(text: &str) -> Result<OnEdit, serde::de::value::Error> {
    OnEdit::deserialize(text.into_deserializer())
}

struct Remote {
    client: HttpClient,
    path: String,
    batch_size: Mutex<BatchSize>,
    /// The follower's copy of `batch_size`.
    round_bytes: Arc<AtomicUsize>,
    /// Set when a request has failed and the next will be smaller.
    has_shrunk: AtomicBool,
}

impl Remote {
    async fn post(&self, last: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Result<Bytes, RequestError> {
        self.client.try_post(&format!("{}/{last}", self.path), headers, body).await
    }

    async fn shipped(&self) -> runtime::Result<Shipped> {
        let response = self.post("positions", &[], Vec::new()).await;
        let body = response.map_err(|failure| Error::Unavailable(failure.error.to_string()))?;
        Ok(document::decode(&body, "the server's response".as_ref())?.0)
    }

    /// Adapts the size of later requests to the `response` to one with `sent_bytes` of records, and passes it on.
    fn adapt_batch_size(&self, response: Result<Bytes, RequestError>, sent_bytes: usize) -> runtime::Result<Bytes> {
        let mut batch_size = self.batch_size.lock();
        let failure = response.as_ref().err().and_then(SizeFailure::classify);
        let has_shrunk = failure.is_some_and(|failure| batch_size.record_failure(failure, sent_bytes));
        if response.is_ok() {
            batch_size.record_success(sent_bytes);
        }
        self.round_bytes.store(batch_size.bytes, Relaxed);
        self.has_shrunk.store(has_shrunk, Relaxed);
        match response {
            Err(RequestError { error, .. }) if failure == Some(SizeFailure::TooLarge) && !has_shrunk => {
                Err(Error::Unavailable(format!(
                    "a request with {sent_bytes} bytes of records is too large and cannot be split; raise the server's \
                 http.max_request, or the limit of a proxy before it, such as nginx's client_max_body_size: {error}"
                )))
            }
            response => response.map_err(|failure| Error::Unavailable(failure.error.to_string())),
        }
    }
}

impl Intake for Remote {
    async fn append(&self, group: Vec<Append>) -> runtime::Result<Vec<Receipt>> {
        let sent_bytes = group.iter().map(|append| append.records.size()).sum();
        let body = tokio::task::block_in_place(|| compress_zstd(&document::encode(&group)));
        let body = body.map_err(|error| Error::Unavailable(format!("cannot compress the request: {error}")))?;
        let response = self.post("records", &[("content-encoding", "zstd")], body).await;
        let answer = self.adapt_batch_size(response, sent_bytes)?;
        serde_json::from_slice(&answer).map_err(|error| Error::Unavailable(format!("the server's answer: {error}")))
    }

    async fn positions(&self, _: &str) -> runtime::Result<BTreeMap<String, Bytes>> {
        Ok(self.shipped().await?.positions)
    }
}

/// Fails if another shipper has sent one of these very files, as when a container restarts under a new host name.
fn check_host_name_unchanged(name: &str, files: &Follow, other_positions: &BTreeMap<String, Bytes>) -> runtime::Result {
    let invalid = |error: std::io::Error| Error::Invalid(error.to_string());
    let sources = Sources::new(SHIPPERS_PREFIX, other_positions).map_err(invalid)?;
    let Some((source, path)) = find_read_file(&files.list_patterns(), &sources).map_err(invalid)? else {
        return Ok(());
    };
    let other_name = sources.names()[source].split(':').nth(1).unwrap_or_default();
    Err(Error::Invalid(format!(
        "{} was shipped under the name {other_name}, and this host is named {name}; pass `--name {other_name}` to \
         resume, or `--name {name}` to send it again",
        path.display()
    )))
}

pub(super) async fn ship(Ship { topic, paths, to, name, ca, encoding, on_edit, once }: Ship) -> Result<()> {
    let is_host_name = name.is_none();
    let name = name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
    check_names(&[&name, &topic])?;
    let mut server = Http::new(to);
    let token = std::env::var("EYEWALL_APPEND_TOKEN").map(|token| format!("Bearer {}", token.trim()).into());
    server.headers.extend(token.map(|token| ("authorization".into(), token)));
    server.tls.ca = ca.map(Place);
    let client = server.client().map_err(|error| anyhow!("{error}"))?;
    let remote = Remote {
        client,
        path: format!("/v1/topics/{topic}/shippers/{name}"),
        batch_size: Mutex::new(BatchSize::new()),
        round_bytes: Arc::new(MAX_ROUND_BYTES.into()),
        has_shrunk: AtomicBool::new(false),
    };
    let prefix = shipper_prefix(&name);
    let (files, mut backoff, mut total, mut trouble) =
        (Follow { encoding, on_edit, ..Follow::new(paths) }, Backoff::default(), 0, None);
    let note = |now: Option<String>, before: &mut Option<String>| {
        now.iter().filter(|_| now != *before && !once).for_each(|now| eprintln!("warning: {}", printable(now)));
        *before = now;
    };
    loop {
        let heard = |records, lag, now| {
            (total, backoff) = (total + records, Backoff::default());
            note(now, &mut trouble);
            if once && lag == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let attempt = async {
            let Shipped { positions, columns, table_settings, other_positions } = remote.shipped().await?;
            if is_host_name {
                check_host_name_unchanged(&name, &files, &other_positions)?;
            }
            let table = columns.map(|columns| TableFormat { columns, settings: table_settings });
            let round_bytes = remote.round_bytes.clone();
            files
                .run(&remote, &Destination { topic: &topic, table, prefix: &prefix, round_bytes }, positions, heard)
                .await
        };
        if let Err(error) = attempt.await {
            note(Some(error.to_string()), &mut trouble);
            if remote.has_shrunk.swap(false, Relaxed) {
                continue;
            }
        }
        if once {
            eprintln!("appended {total} records to {topic}");
            return trouble.map_or(Ok(()), |trouble| Err(anyhow!(trouble)));
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
}
