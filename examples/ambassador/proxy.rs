//! Passes each request on through seawall, and its response back. Bodies stream both ways.

use std::fmt::Display;
use std::sync::Arc;

use anyhow::Context;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use http::{Method, StatusCode, Version};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{ClientConfig, RootCertStore};
use seawall::{ErrorKind, HopLayer, ReplayBody, Seawall, SeawallLayer};
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt};

use crate::fields;
use crate::target::Target;

pub(crate) struct Proxy {
    target: Target,
    client: Seawall<Client<HttpsConnector<HttpConnector>, ReplayBody<Body>>>,
}

/// An answer of the proxy's own.
struct Failure(StatusCode, String);

impl Proxy {
    pub(crate) fn new(target: Target, layer: &SeawallLayer) -> anyhow::Result<Self> {
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector(&target)?);
        Ok(Self { target, client: layer.layer(client) })
    }

    /// Serves HTTP/1 and HTTP/2 until `stop`, and then until the calls under way have ended.
    pub(crate) async fn serve(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<()> {
        // No `Router`: it would give a HEAD response of unknown length a length of zero.
        let service = HopLayer::default().layer(forward.with_state(Arc::new(self)));
        let service = axum::ServiceExt::<Request>::into_make_service(service);
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        axum::serve(listener, service).with_graceful_shutdown(stop).await
    }
}

async fn forward(State(proxy): State<Arc<Proxy>>, request: Request) -> Result<Response, Failure> {
    let (mut head, body) = request.into_parts();
    if head.method == Method::CONNECT {
        return Err(Failure::new(StatusCode::NOT_IMPLEMENTED, "this proxy opens no tunnels"));
    }
    fields::forward_request(&mut head.headers, &body)
        .map_err(|error| Failure::new(StatusCode::NOT_IMPLEMENTED, error))?;
    head.uri =
        proxy.target.locate(&head.uri).map_err(|e| Failure::new(StatusCode::BAD_REQUEST, e))?;
    // The connection picks the version, and the server's extensions are not worth a copy.
    head.version = Version::HTTP_11;
    head.extensions.clear();

    let response = proxy.client.clone().oneshot(Request::from_parts(head, body)).await?;

    let (mut head, body) = response.into_parts();
    if head.status.is_informational() {
        return Err(Failure::new(StatusCode::BAD_GATEWAY, "the upstream switched protocols"));
    }
    fields::forward(&mut head.headers, &body)
        .map_err(|error| Failure::new(StatusCode::BAD_GATEWAY, error))?;
    head.version = Version::HTTP_11;
    Ok(Response::from_parts(head, Body::new(body)))
}

fn connector(target: &Target) -> anyhow::Result<HttpsConnector<HttpConnector>> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
    let provider = rustls::crypto::ring::default_provider().into();
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = if target.is_https() {
        tls.with_native_roots().context("cannot load the system's root certificates")?
    } else {
        tls.with_root_certificates(RootCertStore::empty())
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let https = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
    Ok(https.https_or_http().enable_all_versions().wrap_connector(tcp))
}

impl Failure {
    fn new(status: StatusCode, reason: impl Display) -> Self {
        Self(status, format!("{reason}\n"))
    }
}

impl From<seawall::Error> for Failure {
    fn from(error: seawall::Error) -> Self {
        use ErrorKind::*;

        let status = match error.kind() {
            BreakerOpen | Paused | Shed | Saturated => StatusCode::SERVICE_UNAVAILABLE,
            AttemptTimeout | DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
            // Only the caller's own body fails with one of axum's errors.
            _ if error.find::<axum::Error>().is_some() => StatusCode::BAD_REQUEST,
            _ => StatusCode::BAD_GATEWAY,
        };
        // seawall's message holds nothing of the request. Its causes are for the operator.
        let failure = Self::new(status, &error);
        if status == StatusCode::BAD_GATEWAY {
            tracing::warn!("{:#}", anyhow::Error::new(error));
        }
        failure
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
