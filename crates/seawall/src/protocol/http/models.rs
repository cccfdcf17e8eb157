//! A retry that takes over a body while the earlier attempt still reads it, in every order.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body::{Body, Frame};

use super::{ReplayBody, SavedRequest};
use crate::policy::Settings;
use crate::protocol::Saved;
use crate::support::sync::{model, spawn};

/// What a reader makes of the whole of [`upload`]. The `!` stands for the trailers.
const WHOLE: &str = "abc!";

/// Gives its frames, and then ends or stalls for good.
struct Source {
    frames: VecDeque<Frame<Bytes>>,
    stalls: bool,
}

impl Body for Source {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        match self.frames.pop_front() {
            None if self.stalls => Poll::Pending,
            frame => Poll::Ready(frame.map(Ok)),
        }
    }
}

fn upload(max_replay_bytes: usize, stalls: bool) -> (ReplayBody<Source>, SavedRequest<Source>) {
    let chunks = ["a", "b", "c"].map(|chunk| Frame::data(Bytes::from(chunk)));
    let trailers = (!stalls).then(|| Frame::trailers(HeaderMap::new()));
    let source = Source { frames: chunks.into_iter().chain(trailers).collect(), stalls };
    let settings = Settings { max_replay_bytes, ..Settings::default() };
    let request = Request::new(source);
    let mut saved = SavedRequest::of(&request, true);
    (saved.record(request.into_body(), &settings), saved)
}

#[derive(Debug, PartialEq)]
enum End {
    Clean,
    Cut,
    Stalled,
}

fn read(mut body: ReplayBody<Source>, waker: &Waker) -> (String, End) {
    let mut text = String::new();
    let end = loop {
        match Pin::new(&mut body).poll_frame(&mut Context::from_waker(waker)) {
            Poll::Ready(Some(Ok(frame))) => {
                text += frame.data_ref().map_or("!", |data| str::from_utf8(data).unwrap());
            }
            Poll::Ready(Some(Err(_))) => break End::Cut,
            Poll::Ready(None) => break End::Clean,
            Poll::Pending => break End::Stalled,
        }
    };
    assert!(WHOLE.starts_with(&text), "read {text}");
    assert_eq!(end == End::Clean, text == WHOLE, "read {text}");
    (text, end)
}

/// Returns how the first attempt ended, and how the retry did if there was one.
fn hand_over(max_replay_bytes: usize) -> (End, Option<End>) {
    let (first, mut saved) = upload(max_replay_bytes, false);
    let first = spawn(|| read(first, Waker::noop()).1);
    let retry = saved.rebuild().map(|retry| read(retry.into_body(), Waker::noop()).1);
    (first.join().unwrap(), retry)
}

#[test]
fn the_retry_gets_all_of_the_body() {
    model(|| assert_eq!(hand_over(3).1, Some(End::Clean)));
}

#[test]
fn one_attempt_gets_all_of_a_body_past_the_cap() {
    model(|| {
        let (first, retry) = hand_over(1);
        assert_eq!(retry.unwrap_or(first), End::Clean);
    });
}

#[test]
fn a_retry_outlives_its_call() {
    model(|| {
        let (first, mut saved) = upload(3, false);
        let first = spawn(|| read(first, Waker::noop()));
        let retry = saved.rebuild().unwrap().into_body();
        let retry = spawn(|| read(retry, Waker::noop()));
        drop(saved);
        assert_eq!(retry.join().unwrap().1, End::Clean);
        first.join().unwrap();
    });
}

#[test]
fn an_attempt_that_waits_for_the_source_learns_that_it_is_cut_off() {
    struct Alarm(AtomicBool);

    impl Wake for Alarm {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    model(|| {
        let (first, mut saved) = upload(3, true);
        let alarm = Arc::new(Alarm(false.into()));
        let waker = Waker::from(alarm.clone());
        let first = spawn(move || read(first, &waker).1);
        let retry = read(saved.rebuild().unwrap().into_body(), Waker::noop());
        assert_eq!(retry, ("abc".into(), End::Stalled));
        assert!(first.join().unwrap() == End::Cut || alarm.0.load(Relaxed));
    });
}
