//! Makes the compiler name the cure when a stack is put together wrongly.
//! `tests/package/mistakes.rs` has the messages.

use std::marker::PhantomData;
use std::ops::Deref;

use tower::util::{Oneshot, Ready};
use tower::{Service, ServiceExt};

use crate::breaker::CircuitBreaker;
use crate::classify::Classify;
use crate::retry::Retry;

/// Where a method of `ServiceExt` does not apply, the compiler says only that the stack is no
/// `Service`. It looks here next, and of these methods it says which requirement fails.
#[derive(Debug)]
pub struct Unfit<S>(PhantomData<fn() -> S>);

#[doc(hidden)]
impl<S, P> Deref for Retry<S, P> {
    type Target = Unfit<Self>;

    fn deref(&self) -> &Unfit<Self> {
        &Unfit(PhantomData)
    }
}

impl<S> Unfit<S> {
    pub fn oneshot<Req>(&self, _: Req) -> Oneshot<Given<Req, S>, Req>
    where
        Given<Req, S>: Service<Req>,
        Self: Never,
    {
        unreachable!("nothing is `Never`")
    }

    pub fn ready<Req>(&self) -> Ready<'_, S, Req>
    where
        S: Service<Req>,
        Self: Never,
    {
        unreachable!("nothing is `Never`")
    }
}

#[diagnostic::on_unimplemented(
    message = "this seawall stack does not fit its client or its request, or `tower::ServiceExt` is not imported",
    label = "if an error follows, it says what does not fit",
    note = "for requests that are not `http::Request`s, add `.plain(\"name\")` to the layer",
    note = "an HTTP client gets each body `B` as a `seawall::ReplayBody<B>`: let hyper's be inferred, or write `Client<_, ReplayBody<B>>`",
    note = "for a client that is fixed to a body such as axum's, put `.map_request(|request: Request<_>| request.map(Body::new))` below the layer"
)]
pub trait Never {}

/// Just `T`, but a bound on it waits until `Req` is known. Otherwise the compiler would guess the
/// request from the stack, and blame the argument for not being that guess.
type Given<Req, T> = <Req as Known<T>>::Then;

pub trait Known<T> {
    type Then;
}

impl<Req, T> Known<T> for Req {
    type Then = T;
}

/// Another order works, but saves fewer calls. So these shadow the traits' methods, to warn.
macro_rules! out_of_order {
    ($(<$($parameter:ident),*> $stack:ty;)*) => {$(
        #[doc(hidden)]
        #[deprecated(note = "these layers are out of order: from the outside in, put `RetryLayer`, \
            `CircuitBreakerLayer`, `ClassifyLayer`, or use `SeawallLayer`; if this order \
            is meant, allow `deprecated` here")]
        impl<$($parameter),*> $stack {
            pub fn call<Req>(&mut self, request: Req) -> <Self as Service<Req>>::Future
            where
                Self: Service<Req>,
            {
                Service::call(self, request)
            }

            pub fn oneshot<Req>(self, request: Req) -> Oneshot<Self, Req>
            where
                Self: Service<Req>,
            {
                ServiceExt::oneshot(self, request)
            }
        }
    )*};
}

out_of_order! {
    <S, P, Q> CircuitBreaker<Retry<S, Q>, P>;
    <S, P, Q> Classify<Retry<S, Q>, P>;
    <S, P, Q> Classify<CircuitBreaker<S, Q>, P>;
    <S, P, Q, R> CircuitBreaker<Classify<Retry<S, R>, Q>, P>;
    <S, P, Q, R> Retry<Classify<CircuitBreaker<S, R>, Q>, P>;
}
