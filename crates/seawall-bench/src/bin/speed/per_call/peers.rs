//! The peers' full stacks, retry above a breaker, each with its defaults.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use recloser::{AnyError, AsyncRecloser, Recloser, RecloserFuture};
use seatbelt::{RecoveryInfo, ResilienceContext};
use tower::retry::Retry;
use tower::retry::budget::{Budget, TpsBudget};
use tower::timeout::Timeout;
use tower::{Layer, Service, ServiceExt};
use tower_resilience_circuitbreaker::CircuitBreakerLayer;

use super::measure::{Contestant, Usage};

/// What every peer needs of the service below it.
pub trait Inner<Req>:
    Service<Req, Response: Send + 'static, Error = io::Error, Future: Send + 'static>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S, Req> Inner<Req> for S where
    S: Service<Req, Response: Send + 'static, Error = io::Error, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}

pub fn all<S: Inner<Req>, Req: Clone + Send + 'static>(
    inner: S,
    request: fn(usize) -> Req,
    usage: Usage,
) -> Vec<Contestant> {
    let resilience = tower_resilience_retry::RetryLayer::builder()
        .build()
        .layer(resilience_breaker(inner.clone()));
    let context = ResilienceContext::new(tick::Clock::new_tokio());
    let seatbelt = seatbelt::retry::Retry::layer("retry", &context)
        .clone_input()
        .recovery_with(|outcome, _| recovery(outcome))
        .layer(seatbelt_breaker(inner.clone()));
    vec![
        fastest(inner, request, usage),
        Contestant::service("tower-resilience", resilience, request, usage),
        Contestant::service("seatbelt", seatbelt, request, usage),
    ]
}

pub fn breakers<S: Inner<Req>, Req: Send + 'static>(
    inner: S,
    request: fn(usize) -> Req,
) -> Vec<Contestant> {
    let recloser = Reclosed { inner: inner.clone(), breaker: Recloser::default().into() };
    vec![
        Contestant::service("recloser", recloser, request, Usage::OneByOne),
        Contestant::service(
            "tower-resilience",
            resilience_breaker(inner.clone()),
            request,
            Usage::OneByOne,
        ),
        Contestant::service("seatbelt", seatbelt_breaker(inner), request, Usage::OneByOne),
    ]
}

fn resilience_breaker<S: Inner<Req>, Req: Send + 'static>(
    inner: S,
) -> impl Service<Req, Response = S::Response, Error: Send + 'static, Future: Send + 'static>
+ Clone
+ Send
+ 'static {
    CircuitBreakerLayer::builder().build().expect("the defaults are valid").layer(inner)
}

fn seatbelt_breaker<S: Inner<Req>, Req: Send + 'static>(
    inner: S,
) -> impl Inner<Req, Response = S::Response> {
    seatbelt::breaker::Breaker::layer("breaker", &ResilienceContext::new(tick::Clock::new_tokio()))
        .recovery_with(|outcome, _| recovery(outcome))
        .rejected_input_error(|_, _| io::ErrorKind::Other.into())
        .layer(inner)
}

fn recovery<T>(outcome: &io::Result<T>) -> RecoveryInfo {
    if outcome.is_ok() { RecoveryInfo::never() } else { RecoveryInfo::retry() }
}

pub fn fastest<S: Inner<Req>, Req: Clone + Send + 'static>(
    inner: S,
    request: fn(usize) -> Req,
    usage: Usage,
) -> Contestant {
    Contestant::service("tower + recloser", retry_over_recloser(inner), request, usage)
}

pub fn fastest_with_timeout<S: Inner<Req>, Req: Clone + Send + 'static>(
    inner: S,
    request: fn(usize) -> Req,
    limit: Duration,
) -> Contestant {
    let stack = retry_over_recloser(inner).map_err(|_| io::Error::from(io::ErrorKind::Other));
    Contestant::service("the same + Timeout", Timeout::new(stack, limit), request, Usage::OneByOne)
}

/// tower's `Retry` with its budget, above recloser.
fn retry_over_recloser<S>(inner: S) -> Retry<Budgeted, Reclosed<S>> {
    let breaker = AsyncRecloser::from(Recloser::default());
    Retry::new(Budgeted { budget: Arc::default(), retries_left: 3 }, Reclosed { inner, breaker })
}

#[derive(Clone)]
struct Reclosed<S> {
    inner: S,
    breaker: AsyncRecloser,
}

impl<S: Service<Req>, Req> Service<Req> for Reclosed<S> {
    type Response = S::Response;
    type Error = recloser::Error<S::Error>;
    type Future = RecloserFuture<S::Future, AnyError>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx).map_err(recloser::Error::Inner)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        self.breaker.call(self.inner.call(request))
    }
}

#[derive(Clone)]
struct Budgeted {
    budget: Arc<TpsBudget>,
    retries_left: u32,
}

impl<Req: Clone, Res, E> tower::retry::Policy<Req, Res, E> for Budgeted {
    type Future = tokio::time::Sleep;

    fn retry(&mut self, _: &mut Req, outcome: &mut Result<Res, E>) -> Option<Self::Future> {
        if outcome.is_ok() {
            self.budget.deposit();
            return None;
        }
        self.retries_left = self.retries_left.checked_sub(1)?;
        self.budget.withdraw().then(|| tokio::time::sleep(Duration::from_millis(100)))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}
