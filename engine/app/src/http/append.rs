//! Appending over HTTP.

mod content;

pub(super) use content::decompress_zstd;

use super::body::{SMALL_BYTES, receive};
use super::parameters::NoParameters;
use super::{Api, Backend, Result, blocking};
use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use content::{Coding, check_content_headers, decode_text};
use eyewall_api::exec;
use eyewall_log::document;
use eyewall_log::master::{Append, Columns, Once, Receipt};
use eyewall_runtime::{Error, Intake};
use eyewall_spouts::{TableFormat, cut_request, file::is_plain};
use http_body_util::BodyExt;
use serde::Serialize;
use std::sync::Arc;

#[derive(Serialize)]
struct AppendResponse<NextOffset> {
    records: u64,
    next_offset: NextOffset,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

pub(super) async fn lines(
    State(api): State<Arc<Api>>,
    Path(topic): Path<String>,
    _: NoParameters,
    headers: HeaderMap,
    body: Body,
) -> Result {
    api.engine().iter().try_for_each(|engine| engine.check_topic(&topic))?;
    let (limit, (_room, body)) = (api.limits.max_request.as_u64(), receive(&api, body).await?);
    let coding = check_content_headers(&headers)?;
    let settings = api.limits.table_settings.get(&topic).cloned().unwrap_or_default();
    let table = api.plans.columns(&topic).map(|columns| TableFormat { columns, settings });
    let split = move |text: &[u8]| split(text, table.as_ref());
    let (_turn, (records, warning)) = match coding == Coding::Detected && is_plain(&body) {
        true if body.len() <= SMALL_BYTES => (None, split(&body)?),
        true => (None, blocking(move || split(&body)).await?),
        false => {
            (Some(api.decoding.acquire().await), blocking(move || split(&decode_text(&body, coding, limit)?)).await?)
        }
    };
    let once = headers.get("idempotency-key").map(|key| Once::Request(Bytes::copy_from_slice(key.as_bytes())));
    let (count, append) = (records.count(), Append { topic, origin: "http".into(), records, once });
    Ok(match &api.backend {
        Backend::One(engine) => {
            let Receipt { records, next_offset } = engine.append(vec![append]).await?.pop().ok_or(Error::Stopped)?;
            Json(AppendResponse { records, next_offset, warning }).into_response()
        }
        Backend::Many(cluster) => {
            Json(AppendResponse { records: count, next_offset: cluster.append(append).await?, warning }).into_response()
        }
    })
}

/// The records of `text`, and any warning for the sender.
fn split(text: &[u8], table: Option<&TableFormat>) -> Result<(Columns, Option<String>)> {
    let (records, warning) = cut_request(text, table).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok((records.try_into().map_err(Error::Log)?, warning))
}

/// Takes a group of [`Append`]s as a [`document`], whose envelope catches a command line of another format version.
pub(super) async fn group(State(api): State<Arc<Api>>, body: Body) -> Result<Json<Vec<Receipt>>> {
    let body = body.collect().await.map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(Json(api.append(blocking(move || decode_group(&body.to_bytes())).await?).await?))
}

pub(super) fn decode_group(body: &[u8]) -> Result<Vec<Append>> {
    let invalid = |error: eyewall_log::Error| Error::Invalid(error.to_string());
    let (group, _): (Vec<Append>, _) = document::decode(body, "the request".as_ref()).map_err(invalid)?;
    let sound = group.iter().all(|append| append.records.is_sound());
    Ok(sound.then_some(group).ok_or_else(|| Error::Invalid("the request's records are malformed".into()))?)
}

pub(super) async fn positions(State(api): State<Arc<Api>>, Path(topic): Path<String>) -> Result<Bytes> {
    Ok(exec::encode_prefixed(&api.positions(&topic).await?))
}
