//! The admin service's answers.

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use serde::Serialize;

use super::AdminBody;
use crate::upstream::Status;

/// How many of the known upstreams an error names. A crawler has thousands.
const NAMES_SHOWN: usize = 50;

#[derive(Serialize)]
pub(super) struct Row {
    name: String,
    state: &'static str,
    budget: f64,
}

pub(super) enum Refusal {
    WebPage,
    BadToken,
    NotLoopback,
    UnknownAction,
    MethodIsNot(&'static str),
    NoName,
    UnknownUpstream { name: String, known: Vec<String> },
}

pub(super) fn json(value: &impl Serialize) -> Response<AdminBody> {
    respond("application/json", AdminBody::new(Full::new(line(value))))
}

pub(super) fn lines(lines: impl Stream<Item = Bytes> + Send + 'static) -> Response<AdminBody> {
    let frames = lines.map(|line| Ok(Frame::data(line)));
    respond("application/x-ndjson", AdminBody::new(StreamBody::new(frames)))
}

pub(super) fn line(value: &impl Serialize) -> Bytes {
    let mut line = serde_json::to_vec(value).expect("texts and numbers can be written");
    line.push(b'\n');
    line.into()
}

fn respond(content_type: &'static str, body: AdminBody) -> Response<AdminBody> {
    let mut response = Response::new(body);
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response.headers_mut().extend(headers.map(|(name, v)| (name, HeaderValue::from_static(v))));
    response
}

impl From<Status> for Row {
    fn from(Status { name, state, budget, .. }: Status) -> Self {
        Self { name, state: state.as_str(), budget }
    }
}

impl Refusal {
    pub(super) fn into_response(self) -> Response<AdminBody> {
        let (status, message) = match &self {
            Self::WebPage => (StatusCode::FORBIDDEN, "requests from web pages are refused".into()),
            Self::BadToken => {
                (StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong".into())
            }
            Self::NotLoopback => (
                StatusCode::FORBIDDEN,
                "a service with no token answers only at localhost or a loopback address".into(),
            ),
            Self::UnknownAction => (
                StatusCode::NOT_FOUND,
                "the path must end in /upstreams, /changes, /pause or /resume".into(),
            ),
            Self::MethodIsNot(method) => {
                (StatusCode::METHOD_NOT_ALLOWED, format!("the method must be {method}"))
            }
            Self::NoName => (
                StatusCode::BAD_REQUEST,
                "the query must name one upstream, in UTF-8: ?upstream=NAME".into(),
            ),
            Self::UnknownUpstream { name, known } => {
                (StatusCode::NOT_FOUND, format!("no upstream is named `{name}`; {}", list(known)))
            }
        };
        let mut response = json(&serde_json::json!({ "error": message }));
        *response.status_mut() = status;
        let header = match self {
            Self::BadToken => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            Self::MethodIsNot(method) => Some((ALLOW, HeaderValue::from_static(method))),
            _ => None,
        };
        response.headers_mut().extend(header);
        response
    }
}

fn list(known: &[String]) -> String {
    let (shown, rest) = known.split_at(known.len().min(NAMES_SHOWN));
    let names = shown.join("`, `");
    match (shown.len(), rest.len()) {
        (0, _) => "none has been called yet, and the policy names none".into(),
        (_, 0) => format!("known: `{names}`"),
        (_, more) => format!("known: `{names}` and {more} more"),
    }
}
