//! The HTTP API, and the routes that the command line uses through the socket in the data folder.

mod append;
mod backend;
mod backup;
mod body;
mod budget;
mod error;
mod export;
mod function;
mod guard;
mod log;
mod operate;
mod page;
mod parameters;
mod peers;
mod probes;
mod query;
mod replay;
mod serve;
mod ship;
mod stream;

pub(crate) use backend::Backend;
pub(crate) use error::Problem;
pub(crate) use guard::Guard;
pub(crate) use serve::{Server, SocketFile, socket_path, tls};
pub(crate) use ship::{SHIPPERS_PREFIX, Shipped, shipper_prefix};
pub(crate) use stream::{AS_OF, CANDIDATE_AS_OF, CANDIDATE_REJECTED, HELD_UP, REJECTED, STANDBY};

use crate::{config, telemetry};
use axum::extract::State;
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use budget::ResponseBudget;
use eyewall_api::exec::Plan;
use eyewall_runtime::{Error, NODE_ROUTE, Plans, Status};
use metrics_exporter_prometheus::PrometheusHandle;
use parameters::NoParameters;
use std::{sync::Arc, time::Duration};
use tokio::sync::Semaphore;

type Result<T = Response> = std::result::Result<T, Problem>;

pub(crate) struct Api {
    backend: Backend,
    plans: Plans,
    limits: config::Http,
    metrics: Option<PrometheusHandle>,
    /// A permit for each byte of large request bodies that may be in memory.
    body_bytes: Semaphore,
    /// A permit for each body that may be decompressed, and so grow to the limit.
    decoding: Semaphore,
    /// A permit for each replay that may be under way.
    replaying: Arc<Semaphore>,
    /// A permit for each export that may be under way over the network.
    exporting: Arc<Semaphore>,
    responses: Arc<ResponseBudget>,
}

impl Api {
    pub fn new(
        backend: Backend,
        plans: &[Arc<Plan>],
        limits: &config::Http,
        memory_bytes: usize,
        metrics: Option<PrometheusHandle>,
    ) -> Arc<Self> {
        let body_bytes = Semaphore::new(4 * limits.max_request.as_u64() as usize);
        let [replaying, exporting] = [1, export::AT_ONCE].map(|permits| Arc::new(Semaphore::new(permits)));
        let (decoding, plans) = (Semaphore::new(2), Plans::new(plans));
        let responses = Arc::new(ResponseBudget::new(memory_bytes));
        Arc::new(Self {
            backend,
            plans,
            limits: limits.clone(),
            metrics,
            body_bytes,
            decoding,
            replaying,
            exporting,
            responses,
        })
    }

    /// How long a request may wait. One from the network is `limited`; one from a command is not.
    fn patience(&self, limited: bool) -> Duration {
        if limited { self.limits.timeout } else { Duration::MAX }
    }

    fn routes() -> Router<Arc<Self>> {
        Router::new()
            .route("/v1/views/{view}", get(query::page))
            .route("/v1/functions/{name}", get(function::public))
            .route_layer(axum::middleware::map_response(count_errors))
            .route("/v1/topics/{topic}/records", post(append::lines))
            .merge(ship::routes())
            .merge(log::routes())
            .route("/v1/topologies/{name}", delete(operate::drop_topology))
            .route("/v1/topologies/{name}/{verb}", post(operate::order).fallback(operate::other_method))
            .route("/v1/topologies/{name}/past/{past}", put(operate::keep).delete(operate::forget))
            .route(
                "/v1/topologies/{name}/diff",
                get(async |api, name, _: NoParameters| operate::diff(api, name, true).await),
            )
            .route(
                "/v1/topologies/{name}/dead-letters",
                get(async |api, name, query| query::dead_letters(api, name, query, true).await),
            )
            .route("/v1/status", get(status))
            .merge(backup::routes())
            .merge(replay::routes())
            .merge(export::routes())
            .merge(page::routes())
            .route("/metrics", get(metrics))
            .merge(probes::routes())
            .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; try /v1/status"))
    }

    /// The routes for the network.
    pub fn public(self: &Arc<Self>, guard: Guard) -> Router {
        Self::routes()
            .layer(axum::middleware::from_fn_with_state(self.responses.clone(), budget::charge_buffered_response))
            .layer(axum::middleware::from_fn_with_state(Arc::new(guard), guard::admit))
            .route(NODE_ROUTE, post(backend::from_node))
            .with_state(self.clone())
    }

    /// The routes for whoever may write to the data folder.
    pub fn local(self: &Arc<Self>) -> Router {
        Self::routes()
            .route("/local/append", post(append::group))
            .route("/local/positions/{topic}", get(append::positions))
            .route("/local/diff/{name}", get(async |api, name| operate::diff(api, name, false).await))
            .route("/local/functions/{name}", get(function::local))
            .route("/local/views/{view}", get(query::stream))
            .route(
                "/local/topics/{topic}",
                get(async |api, topic, query| export::topic(api, topic, query, false).await),
            )
            .route("/local/export/{view}", get(async |api, view, query| export::view(api, view, query, false).await))
            .route(
                "/local/dead-letters/{name}",
                get(async |api, name, query| query::dead_letters(api, name, query, false).await),
            )
            .with_state(self.clone())
    }
}

async fn blocking<R: Send + 'static>(job: impl FnOnce() -> Result<R> + Send + 'static) -> Result<R> {
    tokio::task::spawn_blocking(job).await.map_err(Error::from)?
}

async fn count_errors(response: Response) -> Response {
    if !response.status().is_success() {
        metrics::counter!(telemetry::QUERY_ERRORS, "code" => response.status().as_str().to_owned()).increment(1);
    }
    response
}

async fn status(State(api): State<Arc<Api>>, _: NoParameters) -> Result<Json<Status>> {
    Ok(Json(api.status().await?))
}

async fn metrics(State(api): State<Arc<Api>>) -> Result {
    let render =
        move || api.metrics.as_ref().map_or(Ok(String::new()), |it| Ok(telemetry::render(it, &api.own_status()?)));
    let text = blocking(render).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
