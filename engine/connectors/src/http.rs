//! A sink that posts each tuple, and the client that it does so with.

use crate::{Secret, Tls, explained};
use bytes::Bytes;
use eyewall_api::{Error, Offset, Result, Sink, TupleId};
use futures::StreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use std::collections::{BTreeMap, HashMap};
use std::num::NonZero;
use std::time::{Duration, SystemTime};

/// This much of an error's body is shown.
const SHOWN_BYTES: usize = 300;
const USER_AGENT: &str = concat!("eyewall/", env!("CARGO_PKG_VERSION"));
/// The statuses that concern the request's body. Any other failure would affect the next tuple too.
const REJECTION_STATUSES: [StatusCode; 4] =
    [StatusCode::BAD_REQUEST, StatusCode::CONFLICT, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];
/// A write reports its rejected tuples once it has this many, so that the engine can hold the sink.
const MAX_REJECTIONS_PER_WRITE: usize = 100;

/// An HTTP endpoint.
#[derive(Clone, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http {
    /// `http://` or `https://`, perhaps with a user and a password.
    pub url: Secret,
    /// Sent with each request, such as `Authorization`.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// For `https://`.
    #[serde(default)]
    pub tls: Tls,
    /// How many requests may be under way. By default 1, which keeps their order.
    pub concurrency: Option<NonZero<usize>>,
    /// For one request; by default 30 s.
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

impl Http {
    /// With the defaults.
    pub fn new(url: impl Into<Secret>) -> Self {
        Self { url: url.into(), headers: BTreeMap::new(), tls: Tls::default(), concurrency: None, timeout: None }
    }

    /// Posts each tuple at least once, under an `Idempotency-Key` that is the same each time.
    pub fn sink(self) -> impl Sink<In = String> {
        HttpSink { settings: self, id: String::new(), client: None, outcomes: HashMap::new() }
    }

    /// A client for it, as for an async bolt.
    pub fn client(&self) -> Result<Client> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let unfit = |_| Error::reject(format!("the header {name} has a character that headers cannot hold"));
            headers.insert(HeaderName::try_from(name)?, HeaderValue::try_from(value.read()?).map_err(unfit)?);
        }
        // A redirect would turn the POST into a GET, whose success would mean nothing.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = client.user_agent(USER_AGENT).default_headers(headers);
        let client = client.timeout(self.timeout.unwrap_or(Duration::from_secs(30)));
        let client = client.tls_backend_preconfigured(self.tls.client()?).build().map_err(explained)?;
        Ok(Client { client, url: self.url.read()? })
    }
}

/// Posts to one endpoint.
pub struct Client {
    client: reqwest::Client,
    url: String,
}

impl Client {
    /// Returns the body of a success. `path` follows the URL. Every error asks for a retry, no sooner than the
    /// response's `Retry-After`.
    pub async fn post(&self, path: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Result<Bytes> {
        self.try_post(path, headers, body.into()).await.map_err(|failure| failure.error)
    }

    /// As [`post`](Self::post), with the cause of a failure.
    #[doc(hidden)]
    pub async fn try_post(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Result<Bytes, RequestError> {
        let response = self.send_request(path, headers, body.into()).await?;
        let status = response.status();
        if !status.is_success() {
            return Err(RequestError { status: Some(status), is_timeout: false, error: read_error(response).await });
        }
        Ok(response.bytes().await?)
    }

    async fn send_request(&self, path: &str, headers: &[(&str, &str)], body: Bytes) -> reqwest::Result<Response> {
        let request = self.client.post(format!("{}{path}", self.url)).body(body);
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        request.send().await
    }

    async fn post_tuple(&self, headers: &[(&str, &str)], json: &str) -> Result<Outcome> {
        let mut response =
            self.send_request("", headers, json.to_owned().into()).await.map_err(describe_transport_error)?;
        if response.status().is_success() {
            // The connection is reused only once the body has been read.
            while response.chunk().await.map_err(describe_transport_error)?.is_some() {}
            return Ok(Outcome::Accepted);
        }
        let is_rejection =
            REJECTION_STATUSES.contains(&response.status()) && !response.headers().contains_key(RETRY_AFTER);
        let error = read_error(response).await;
        if is_rejection { Ok(Outcome::Rejected(error.to_string())) } else { Err(error) }
    }
}

/// A failed request.
#[doc(hidden)]
pub struct RequestError {
    /// The response's status, if there was a response.
    pub status: Option<StatusCode>,
    pub is_timeout: bool,
    pub error: Error,
}

impl From<reqwest::Error> for RequestError {
    fn from(error: reqwest::Error) -> Self {
        Self { status: None, is_timeout: error.is_timeout(), error: describe_transport_error(error) }
    }
}

/// Leaves out the URL, which may have a password.
fn describe_transport_error(error: reqwest::Error) -> Error {
    explained(error.without_url())
}

async fn read_error(mut response: Response) -> Error {
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let delay = retry_after.and_then(|value| parse_retry_after(value, SystemTime::now()));
    let first_chunk = response.chunk().await.ok().flatten().unwrap_or_default();
    let excerpt = String::from_utf8_lossy(&first_chunk[..first_chunk.len().min(SHOWN_BYTES)]);
    let suffix = delay.map(|delay| format!("; Retry-After is {} s", delay.as_secs())).unwrap_or_default();
    let reason = format!("the server answered {}: {:?}{suffix}", response.status(), excerpt.trim());
    Error::retry_after(delay.unwrap_or_default(), reason)
}

/// `value` is a number of seconds or an HTTP date.
fn parse_retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let seconds = value.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(now).ok())
}

/// The endpoint's final response to a tuple.
enum Outcome {
    Accepted,
    Rejected(String),
}

struct HttpSink {
    settings: Http,
    id: String,
    client: Option<Client>,
    /// The outcomes since the last write that succeeded, by idempotency key. Sending those tuples again at each attempt
    /// could keep a flaky or rate-limited endpoint from ever getting the rest.
    outcomes: HashMap<u128, Outcome>,
}

impl Sink for HttpSink {
    type In = String;
    const FENCED: bool = true;

    fn identify(&mut self, id: &str) {
        id.clone_into(&mut self.id);
    }

    async fn open(&mut self) -> Result<Option<Offset>> {
        self.client = Some(self.settings.client()?);
        Ok(None)
    }

    async fn write(&mut self, tuples: &[(TupleId, String)], _: Offset) -> Result {
        let client = self.client.as_ref().ok_or_else(|| Error::retry("it is not open"))?;
        // After a restore, the same id may belong to another tuple.
        let hash_tuple = |(id, json): &(TupleId, String)| {
            twox_hash::XxHash3_128::oneshot(format!("{} {id} {json}", self.id).as_bytes())
        };
        let keys: &Vec<_> = &tuples.iter().map(hash_tuple).collect();
        let has_content_type = self.settings.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"));
        let post_tuple = |index: usize| async move {
            let (id, json) = &tuples[index];
            let key = format!("{:032x}", keys[index]);
            let mut headers = vec![("idempotency-key", key.as_str())];
            headers.extend((!has_content_type).then_some((CONTENT_TYPE.as_str(), "application/json")));
            let outcome = client.post_tuple(&headers, json).await;
            (index, outcome.map_err(|error| Error::retry_after(error.retry_delay(), format!("tuple {id}: {error}"))))
        };

        let is_rejected = |key| matches!(self.outcomes.get(key), Some(Outcome::Rejected(_)));
        let mut rejection_count = keys.iter().filter(|&key| is_rejected(key)).count();
        let unsent_indices: Vec<_> =
            (0..keys.len()).filter(|&index| !self.outcomes.contains_key(&keys[index])).collect();
        let concurrency = self.settings.concurrency.map_or(1, NonZero::get);
        let mut responses = futures::stream::iter(unsent_indices).map(post_tuple).buffered(concurrency);
        while rejection_count < MAX_REJECTIONS_PER_WRITE
            && let Some((index, outcome)) = responses.next().await
        {
            let outcome = outcome?;
            rejection_count += usize::from(matches!(outcome, Outcome::Rejected(_)));
            self.outcomes.insert(keys[index], outcome);
        }
        if rejection_count == 0 {
            self.outcomes.clear();
            return Ok(());
        }
        let get_rejection = |(index, key)| match self.outcomes.get(key)? {
            Outcome::Accepted => None,
            Outcome::Rejected(reason) => Some((index, reason.clone())),
        };
        let rejection = Error::reject_tuples(keys.iter().enumerate().filter_map(get_rejection));
        // If the engine writes a rejected tuple again, the endpoint may have been repaired.
        self.outcomes.retain(|_, outcome| matches!(outcome, Outcome::Accepted));
        Err(rejection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        // 2026-03-01T10:00:00Z
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_772_359_200);
        for (value, expected_seconds) in [
            ("120", Some(120)),
            ("Sun, 01 Mar 2026 10:01:30 GMT", Some(90)),
            ("Sun, 01 Mar 2026 09:00:00 GMT", None),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(parse_retry_after(value, now), expected_seconds.map(Duration::from_secs), "{value}");
        }
    }
}
