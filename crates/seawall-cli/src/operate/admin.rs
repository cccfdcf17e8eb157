//! The client of seawall's admin service.

use anyhow::{Context, anyhow, bail, ensure};
use http::header::AUTHORIZATION;
use http::uri::Scheme;
use http::{HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Status;
use crate::terminal::printable;

const TOKEN: &str = "SEAWALL_ADMIN_TOKEN";

/// Many times the list of 10,000 upstreams.
const LONGEST_ANSWER_MIB: usize = 64;

pub(super) struct Admin {
    /// With no slash at its end.
    base: String,
    authorization: Option<HeaderValue>,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl Admin {
    /// Takes a bare address for an `http` URL, as the ambassador's `--admin` is one.
    pub(super) fn at(url: &str) -> anyhow::Result<Self> {
        const EXPECTED: &str = "--admin must be a URL such as http://127.0.0.1:8081";
        let scheme = if url.contains("://") { "" } else { "http://" };
        let base = format!("{scheme}{}", url.trim_end_matches('/'));
        let uri: Uri = base.parse().context(EXPECTED)?;
        let authority = uri.authority().context(EXPECTED)?;
        ensure!(!authority.as_str().contains('@'), "--admin cannot hold credentials: set {TOKEN}");
        // hyper would take a port that it cannot read for the default one.
        let is_port_sound = authority.as_str() == authority.host() || authority.port().is_some();
        let is_http = matches!(uri.scheme_str(), Some("http" | "https"));
        ensure!(is_http && is_port_sound && !base.contains(['?', '#']), EXPECTED);
        Ok(Self { base, authorization: authorization()? })
    }

    pub(super) async fn list(&self) -> anyhow::Result<Vec<Status>> {
        self.ask(Method::GET, "upstreams").await
    }

    pub(super) async fn set_paused(&self, name: &str, paused: bool) -> anyhow::Result<Status> {
        let action = if paused { "pause" } else { "resume" };
        let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
        self.ask(Method::PUT, &format!("{action}?upstream={name}")).await
    }

    async fn ask<T: DeserializeOwned>(&self, method: Method, action: &str) -> anyhow::Result<T> {
        let base = &self.base;
        let request = Request::builder().method(method).uri(format!("{base}/{action}"));
        let mut request = request.body(String::new())?;
        request
            .headers_mut()
            .extend(self.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let (status, body) = send(base, request).await?;
        if let (StatusCode::OK, Ok(answer)) = (status, serde_json::from_slice(&body)) {
            return Ok(answer);
        }
        match (status, serde_json::from_slice(&body)) {
            (StatusCode::UNAUTHORIZED, _) if self.authorization.is_none() => {
                bail!("{base} demands a token: set {TOKEN}")
            }
            (StatusCode::UNAUTHORIZED, _) => bail!("{base} refuses the token in {TOKEN}"),
            (_, Ok(Refusal { error })) => bail!("{}", printable(&error)),
            (_, Err(_)) => {
                bail!("{base} answered {status}, but not as seawall's admin service does")
            }
        }
    }
}

fn authorization() -> anyhow::Result<Option<HeaderValue>> {
    let Some(token) = std::env::var_os(TOKEN) else { return Ok(None) };
    let value = HeaderValue::try_from(format!("Bearer {}", token.to_string_lossy().trim()));
    let mut value = value.ok().with_context(|| format!("{TOKEN} must be one line of text"))?;
    value.set_sensitive(true);
    Ok(Some(value))
}

async fn send(base: &str, request: Request<String>) -> anyhow::Result<(StatusCode, Vec<u8>)> {
    let client = Client::builder(TokioExecutor::new());
    // Plain HTTP has to work in an image that has no root certificates.
    let response = if request.uri().scheme() == Some(&Scheme::HTTPS) {
        #[expect(deprecated, reason = "the build has one crypto provider, so none need be named")]
        let tls = HttpsConnectorBuilder::new().with_native_roots();
        let tls = tls.context("cannot load the system's root certificates")?;
        client.build(tls.https_only().enable_http1().build()).request(request)
    } else {
        client.build_http().request(request)
    };
    let response = response.await.map_err(|error| {
        let problem = if error.is_connect() { "cannot reach" } else { "no answer in HTTP from" };
        anyhow!(error).context(format!("{problem} {base}"))
    });
    let (head, body) = response?.into_parts();
    match Limited::new(body, LONGEST_ANSWER_MIB << 20).collect().await {
        Ok(body) => Ok((head.status, body.to_bytes().into())),
        Err(error) if error.is::<LengthLimitError>() => {
            bail!("the answer of {base} is longer than the limit of {LONGEST_ANSWER_MIB} MiB")
        }
        Err(error) => Err(anyhow!(error).context(format!("the answer of {base} broke off"))),
    }
}
