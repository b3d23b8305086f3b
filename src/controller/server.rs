//! `/metrics`, `/healthz` and `/readyz`.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, time::timeout};

use super::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);

/// Serves in the background. The process is ready once its parents are listed, whether or not it leads.
pub async fn start(
    address: SocketAddr,
    metrics: Arc<Metrics>,
    is_ready: Arc<AtomicBool>,
) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(
        "serving metrics and health on http://{}",
        listener.local_addr()?
    );
    let service = service_fn(move |request: http::Request<_>| {
        let (status, body) = match request.uri().path() {
            "/metrics" => (StatusCode::OK, metrics.text()),
            "/readyz" if !is_ready.load(Ordering::Relaxed) => {
                (StatusCode::SERVICE_UNAVAILABLE, "starting\n".into())
            }
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
            _ => (StatusCode::NOT_FOUND, "not found\n".into()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let content_type = if request.uri().path() == "/metrics" {
            OPEN_METRICS
        } else {
            "text/plain"
        };
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        async { Ok::<_, Infallible>(response) }
    });
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let connection = http1::Builder::new()
                        .keep_alive(false)
                        .serve_connection(TokioIo::new(stream), service.clone());
                    tokio::spawn(timeout(CONNECTION_LIFETIME, connection));
                }
                // Such as running out of file descriptors, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(())
}
