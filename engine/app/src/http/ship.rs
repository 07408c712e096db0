//! The server's side of `ship`. A shipper moves only the positions that are stored under its own name.

use super::append::{decode_group, decompress_zstd};
use super::body::receive;
use super::parameters::NoParameters;
use super::{Api, Result, blocking};
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, header::CONTENT_ENCODING};
use axum::{Json, Router, routing::post};
use eyewall_api::TableSettings;
use eyewall_log::document;
use eyewall_log::master::{Append, Once, Receipt};
use eyewall_runtime::{Error, Intake};
use eyewall_spouts::file::MAX_ROUND_BYTES;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Serialize, Deserialize)]
pub(crate) struct Shipped {
    pub positions: BTreeMap<String, Bytes>,
    /// If the topic is read as a table.
    pub columns: Option<Vec<String>>,
    #[serde(default)]
    pub table_settings: TableSettings,
    /// For a shipper with no position: those of the others, since it may be one of them under a new host name.
    #[serde(default)]
    pub other_positions: BTreeMap<String, Bytes>,
}

/// How the names of all shippers' sources begin.
pub(crate) const SHIPPERS_PREFIX: &str = "ship:";

pub(crate) fn shipper_prefix(name: &str) -> String {
    format!("{SHIPPERS_PREFIX}{name}:")
}

pub(super) fn routes() -> Router<Arc<Api>> {
    // Both are posts, and so go with the append token.
    Router::new()
        .route("/v1/topics/{topic}/shippers/{name}/positions", post(positions))
        .route("/v1/topics/{topic}/shippers/{name}/records", post(records))
}

async fn positions(
    State(api): State<Arc<Api>>,
    Path((topic, name)): Path<(String, String)>,
    _: NoParameters,
) -> Result<Vec<u8>> {
    let prefix = shipper_prefix(&name);
    let (positions, mut other_positions): (BTreeMap<_, _>, BTreeMap<_, _>) =
        api.positions(&topic).await?.into_iter().partition(|(source, _)| source.starts_with(&prefix));
    other_positions.retain(|source, _| positions.is_empty() && source.starts_with(SHIPPERS_PREFIX));
    let table_settings = api.limits.table_settings.get(&topic).cloned().unwrap_or_default();
    let columns = api.plans.columns(&topic);
    Ok(document::encode(&Shipped { positions, columns, table_settings, other_positions }))
}

async fn records(
    State(api): State<Arc<Api>>,
    Path((topic, name)): Path<(String, String)>,
    _: NoParameters,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Vec<Receipt>>> {
    let ((_room, body), prefix) = (receive(&api, body).await?, shipper_prefix(&name));
    let limit = api.limits.max_request.as_u64();
    let (turn, mut group) = if headers.get(CONTENT_ENCODING).is_some_and(|coding| coding == "zstd") {
        (Some(api.decoding.acquire().await), blocking(move || decode_group(&decompress_zstd(&body, limit)?)).await?)
    } else {
        (None, blocking(move || decode_group(&body)).await?)
    };
    // Rounds of usual size need not wait for each other's sync.
    let _turn = turn.filter(|_| group.iter().map(|append| append.records.size()).sum::<usize>() > 2 * MAX_ROUND_BYTES);
    for Append { topic: named, origin, once, records } in &mut group {
        records.missing_sources.retain(|source| source.starts_with(&prefix));
        if *named != topic || !matches!(once, Some(Once::Source { name, .. }) if name.starts_with(&prefix)) {
            return Err(Error::Invalid("these records are not of this topic and this shipper".into()).into());
        }
        *origin = format!("{name}:{origin}");
    }
    Ok(Json(api.append(group).await?))
}

#[cfg(test)]
mod golden {
    use super::*;

    eyewall_golden::pin_types!(ship_positions: Shipped);
}
