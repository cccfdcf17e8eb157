//! A service through which operators list, pause and resume upstreams.

mod changes;
mod guard;
mod reply;

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Method, Request, Response, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use percent_encoding::percent_decode_str;
use tower::Service;

pub use guard::InvalidToken;
use guard::Token;
use reply::{Refusal, Row};

use crate::Upstreams;
use crate::upstream::normalise;

/// The body of an [`AdminService`]'s responses.
pub type AdminBody = UnsyncBoxBody<Bytes, Infallible>;

/// Serves `seawall status`, `seawall pause` and `seawall resume`, in a router of yours.
///
/// ```
/// use seawall::admin::AdminService;
///
/// let layer = seawall::SeawallLayer::default();
/// let admin = AdminService::new(layer.upstreams()).with_token("a long random text")?;
/// let app: axum::Router = axum::Router::new().nest_service("/seawall", admin);
/// # Ok::<(), seawall::admin::InvalidToken>(())
/// ```
///
/// | Request | Answer, in JSON |
/// |---|---|
/// | `GET upstreams` | each upstream's name, state and budget |
/// | `GET changes` | a line for each upstream's state, then one for each change, without end |
/// | `PUT pause?upstream=NAME`, `PUT resume?upstream=NAME` | how that upstream now stands |
///
/// Only the last segment of the path counts, so the service can stand under any prefix.
///
/// It refuses web pages, even one that has the token. Without a token it answers whoever addresses
/// it as `localhost` or by a loopback address, so serve it on loopback alone.
#[derive(Clone, Debug)]
pub struct AdminService {
    upstreams: Upstreams,
    token: Option<Token>,
}

impl AdminService {
    /// The service for these upstreams, with no token.
    pub fn new(upstreams: &Upstreams) -> Self {
        Self { upstreams: upstreams.clone(), token: None }
    }

    /// Demands `Authorization: Bearer <token>` of every request. Space around the token, such as
    /// the line end of the file that held it, is no part of it.
    ///
    /// # Errors
    ///
    /// If the token is empty, or has a character that is not printable ASCII.
    pub fn with_token(self, token: &str) -> Result<Self, InvalidToken> {
        Ok(Self { token: Some(Token::new(token)?), ..self })
    }

    fn answer<B>(&self, request: &Request<B>) -> Result<Response<AdminBody>, Refusal> {
        guard::admit(request, self.token.as_ref())?;
        let (method, uri) = (request.method(), request.uri());
        let action = uri.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        // No form, link or image can make a browser send a PUT.
        match (action, method) {
            ("upstreams", &Method::GET) => {
                Ok(reply::json(&Vec::from_iter(self.upstreams.list().into_iter().map(Row::from))))
            }
            ("changes", &Method::GET) => Ok(reply::lines(changes::stream(self.upstreams.clone()))),
            ("pause", &Method::PUT) => self.switch(uri, Upstreams::pause),
            ("resume", &Method::PUT) => self.switch(uri, Upstreams::resume),
            ("upstreams" | "changes", _) => Err(Refusal::MethodIsNot("GET")),
            ("pause" | "resume", _) => Err(Refusal::MethodIsNot("PUT")),
            _ => Err(Refusal::UnknownAction),
        }
    }

    fn switch(
        &self,
        uri: &Uri,
        switch: fn(&Upstreams, &str),
    ) -> Result<Response<AdminBody>, Refusal> {
        let name = upstream_in(uri).ok_or(Refusal::NoName)?;
        let status = || {
            self.upstreams.status(&name).ok_or_else(|| Refusal::UnknownUpstream {
                name: normalise(&name),
                known: self.upstreams.list().into_iter().map(|status| status.name).collect(),
            })
        };
        // A misspelt name would pause nothing, and look as if it had.
        status()?;
        switch(&self.upstreams, &name);
        Ok(reply::json(&Row::from(status()?)))
    }
}

/// The value of the query's one `upstream` parameter.
fn upstream_in(uri: &Uri) -> Option<String> {
    let mut values = uri.query()?.split('&').filter_map(|pair| pair.strip_prefix("upstream="));
    let (Some(value), None) = (values.next(), values.next()) else { return None };
    Some(percent_decode_str(&value.replace('+', " ")).decode_utf8().ok()?.into_owned())
}

impl<B> Service<Request<B>> for AdminService {
    type Response = Response<AdminBody>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        ready(Ok(self.answer(&request).unwrap_or_else(Refusal::into_response)))
    }
}
