//! The layers alone, nested, and among foreign ones.

use std::cell::Cell;
use std::io;

use futures_util::future::join_all;
use seawall::{
    CircuitBreakerLayer, ClassifyLayer, Error, ErrorKind, Policy, RetryLayer, Seawall,
    SeawallLayer, Stop,
};
use tokio::time::timeout;
use tower::util::BoxCloneService;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt};

use crate::mock::*;

#[tokio::test(start_paused = true)]
async fn nested_stacks_do_not_multiply_attempts() {
    for answer in [UNAVAILABLE, RESET] {
        let upstream = Mock::answering([answer]);
        let client = ServiceBuilder::new()
            .layer(SeawallLayer::default())
            .timeout(ms(60_000))
            .layer(SeawallLayer::default())
            .service(upstream.clone());
        let outcome = send(&client, get(HOST)).await;
        assert_eq!((upstream.count(), report(&outcome).attempts), (4, 4));
        assert!(outcome.err().is_none_or(|error| error.downcast::<io::Error>().is_ok()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stack_inside_a_foreign_error_is_not_multiplied_either() {
    let upstream = Mock::answering([RESET]);
    let client = ServiceBuilder::new()
        .layer(SeawallLayer::default())
        .map_err(io::Error::other)
        .layer(SeawallLayer::default())
        .service(upstream.clone());
    assert_eq!(report(&send(&client, get(HOST)).await).stop, Stop::AttemptsExhausted);
    assert_eq!(upstream.count(), 4);
}

/// The same upstream behind a single slot, in both ways that tower has.
fn single_slots(
    upstream: &Mock,
) -> [BoxCloneService<Call, <Mock as Service<Call>>::Response, Error>; 2] {
    let limited = ServiceBuilder::new()
        .layer(layer(Policy::new()))
        .concurrency_limit(1)
        .service(upstream.clone());
    let buffered = ServiceBuilder::new()
        .layer(layer(Policy::new()))
        .buffer(1)
        .concurrency_limit(1)
        .service(upstream.clone());
    [limited.boxed_clone(), buffered.boxed_clone()]
}

#[tokio::test(start_paused = true)]
async fn a_call_that_sleeps_holds_no_slot() {
    let upstream =
        Mock::new(|arrival| if arrival.head.uri.path() == "/bad" { UNAVAILABLE } else { OK });
    for client in single_slots(&upstream) {
        let mut sleeper = Box::pin(send(&client, get("http://host/bad")));
        assert!(timeout(ms(10), &mut sleeper).await.is_err());
        assert!(timeout(ms(1), send(&client, get(HOST))).await.is_ok());
        assert_eq!(report(&sleeper.await).attempts, 4);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_ride_through_hold_no_slot_even_on_a_long_lived_handle() {
    for index in 0..2 {
        let upstream = Mock::new(|arrival| if arrival.at < ms(1000) { REFUSED } else { OK });
        let client = single_slots(&upstream)[index].clone();
        let call = async |mut handle: BoxCloneService<_, _, Error>| {
            handle.ready().await?.call(get(HOST)).await
        };
        let outcomes =
            timeout(ms(5000), join_all((0..100).map(|_| call(client.clone())))).await.unwrap();
        assert!(outcomes.iter().all(Result::is_ok));
    }
}

#[tokio::test(start_paused = true)]
async fn separate_layers_judge_a_foreign_timeout_and_ride_through_boxed_errors() {
    let upstream = Mock::new(|arrival| if arrival.at < ms(500) { NEVER } else { OK });
    let breaker = CircuitBreakerLayer::default();
    let mut changes = breaker.upstreams().subscribe();
    let client = ServiceBuilder::new()
        .layer(RetryLayer::default())
        .map_err(BoxError::from)
        .layer(breaker)
        .timeout(ms(5))
        .layer(ClassifyLayer::default())
        .service(upstream.clone());
    let outcomes = join_all((0..50).map(|_| send(&client, get(HOST)))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(changes.try_recv().unwrap().state, seawall::upstream::State::Open);
    assert!(upstream.count() < 115, "{}", upstream.count());
}

#[tokio::test(start_paused = true)]
async fn a_service_that_dies_between_attempts_ends_the_call() {
    #[derive(Clone)]
    struct Dying(std::rc::Rc<Cell<bool>>);

    impl Service<()> for Dying {
        type Response = ();
        type Error = io::Error;
        type Future = std::future::Ready<io::Result<()>>;

        fn poll_ready(
            &mut self,
            _: &mut std::task::Context<'_>,
        ) -> std::task::Poll<io::Result<()>> {
            if self.0.get() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }.into()
        }

        fn call(&mut self, (): ()) -> Self::Future {
            self.0.set(true);
            std::future::ready(Err(io::ErrorKind::TimedOut.into()))
        }
    }

    let error = SeawallLayer::default()
        .plain("x")
        .layer(Dying(Default::default()))
        .oneshot(())
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.report().unwrap().attempts), (ErrorKind::Failed, 1));
    assert_eq!(error.find::<io::Error>().unwrap().kind(), io::ErrorKind::BrokenPipe);
}

#[test]
fn services_are_clone_send_and_sync_also_with_a_body_that_is_not_sync() {
    fn shareable<S: Service<Req, Future: Send, Error: Send + Sync> + Clone + Send + Sync, Req>() {}
    type Unsync = http::Request<axum::body::Body>;
    shareable::<Seawall<Mock>, Unsync>();
    shareable::<seawall::retry::Retry<Mock>, Unsync>();
    shareable::<seawall::breaker::CircuitBreaker<Mock>, Unsync>();
    shareable::<seawall::classify::Classify<Mock>, Unsync>();
    shareable::<seawall::BudgetService, &str>();
}
