//! Interleaved timing on one and two threads.

use std::hint::{black_box, spin_loop};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tower::Service;

use crate::median;

/// How long one contestant runs in one turn: short, so that noise hits all alike.
const TURN: Duration = Duration::from_millis(4);
const WARM_UP: usize = 2048;

/// Makes this many calls.
pub type Worker = Box<dyn FnMut(usize) + Send>;

pub struct Contestant {
    pub name: &'static str,
    /// All workers share one stack.
    pub worker: Box<dyn Fn() -> Worker>,
}

pub struct Row {
    pub name: &'static str,
    pub bare: Contestant,
    pub seawall: Contestant,
    pub peers: Vec<Contestant>,
}

/// What is added to the bare service, per call.
pub struct Cost {
    /// On one thread, and on two.
    pub nanos: [f64; 2],
    pub allocations: f64,
}

/// How a caller uses a service.
#[derive(Clone, Copy)]
pub enum Usage {
    OneByOne,
    ClonePerCall,
    InFlight(usize),
}

impl Contestant {
    pub fn service<S, Req>(
        name: &'static str,
        service: S,
        request: fn(usize) -> Req,
        usage: Usage,
    ) -> Self
    where
        S: Service<Req, Future: Send> + Clone + Send + 'static,
        Req: 'static,
    {
        Self { name, worker: Box::new(move || worker(service.clone(), request, usage)) }
    }

    /// `call` makes one call, and is cloned for each thread.
    pub fn function(name: &'static str, call: impl FnMut(usize) + Clone + Send + 'static) -> Self {
        let worker = move || {
            let mut call = call.clone();
            Box::new(move |calls| (0..calls).for_each(&mut call)) as Worker
        };
        Self { name, worker: Box::new(worker) }
    }

    /// Runs each turn inside `around`.
    pub fn inside(self, around: impl Fn(&mut dyn FnMut()) + Clone + Send + 'static) -> Self {
        let worker = move || {
            let (mut worker, around) = ((self.worker)(), around.clone());
            Box::new(move |calls| around(&mut || worker(calls))) as Worker
        };
        Self { name: self.name, worker: Box::new(worker) }
    }
}

fn worker<S, Req>(mut service: S, request: fn(usize) -> Req, usage: Usage) -> Worker
where
    S: Service<Req, Future: Send> + Clone + Send + 'static,
    Req: 'static,
{
    let start = move |service: &mut S, number| {
        assert!(finish(std::future::poll_fn(|cx| service.poll_ready(cx))).is_ok());
        service.call(black_box(request(number)))
    };
    match usage {
        Usage::OneByOne => Box::new(move |calls| {
            (0..calls).for_each(|number| drop(finish(start(&mut service, number))));
        }),
        Usage::ClonePerCall => Box::new(move |calls| {
            (0..calls).for_each(|number| drop(finish(start(&mut service.clone(), number))));
        }),
        Usage::InFlight(count) => {
            let mut slots: Vec<Pin<Box<Option<S::Future>>>> =
                (0..count).map(|_| Box::pin(None)).collect();
            Box::new(move |calls| {
                for number in 0..calls {
                    let slot = &mut slots[number % count];
                    drop(slot.as_mut().as_pin_mut().map(finish));
                    slot.set(None);
                    slot.set(Some(start(&mut service, number)));
                    assert!(slot.as_mut().as_pin_mut().is_some_and(|call| poll(call).is_pending()));
                }
            })
        }
    }
}

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    black_box(future).poll(&mut Context::from_waker(black_box(Waker::noop())))
}

pub fn finish<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = poll(future.as_mut()) {
            return black_box(output);
        }
    }
}

impl Row {
    pub fn contestants(&self) -> impl Iterator<Item = &Contestant> {
        [&self.seawall].into_iter().chain(&self.peers)
    }

    /// The median, over `rounds`, of what each contestant takes more than the bare service did in
    /// the same round.
    pub fn measure(&self, rounds: usize) -> Vec<Cost> {
        let mut runners: Vec<_> =
            [&self.bare].into_iter().chain(self.contestants()).map(Runner::new).collect();
        let [alone, together] = [1, 2].map(|threads| {
            let mut round =
                || runners.iter_mut().map(|runner| runner.time(threads)).collect::<Vec<_>>();
            (0..rounds).map(|_| round()).collect::<Vec<_>>()
        });
        let added = |rounds: &[Vec<f64>], index: usize| {
            median(rounds.iter().map(|round| round[index] - round[0]))
        };
        let cost = |index: usize| Cost {
            nanos: [added(&alone, index), added(&together, index)],
            allocations: runners[index].allocations - runners[0].allocations,
        };
        (1..runners.len()).map(cost).collect()
    }
}

/// A new thread frees a few blocks that its parent allocated, next to those of its sibling. Requests
/// that were built in them would make the two threads share a cache line, whatever the contestant.
fn blocks_of_the_parent() -> Vec<Vec<u8>> {
    let each_small_size = (8..1024).step_by(16).cycle().take(8 * 64);
    black_box(each_small_size.map(Vec::with_capacity).collect())
}

struct Runner {
    workers: [Worker; 2],
    calls_per_turn: usize,
    allocations: f64,
}

impl Runner {
    fn new(contestant: &Contestant) -> Self {
        let mut workers = [(contestant.worker)(), (contestant.worker)()];
        workers[0](WARM_UP);
        let start = Instant::now();
        let counted = allocation_counter::measure(|| workers[0](WARM_UP)).count_total;
        let calls_per_turn = (TURN.div_duration_f64(start.elapsed()) * WARM_UP as f64) as usize;
        Self {
            workers,
            calls_per_turn: calls_per_turn.max(WARM_UP),
            allocations: counted as f64 / WARM_UP as f64,
        }
    }

    /// Nanoseconds per call. A turn counts only if its threads really ran at the same time.
    fn time(&mut self, threads: usize) -> f64 {
        for _ in 0..200 {
            let spans = self.turn(threads);
            let mean = spans.iter().map(|(_, took)| *took).sum::<Duration>() / threads as u32;
            let (first, last) = (spans[0].0, spans[threads - 1].0);
            if first.max(last) - first.min(last) < mean / 10 {
                return mean.as_nanos() as f64 / self.calls_per_turn as f64;
            }
        }
        panic!("two threads never ran at once: this needs two idle cores");
    }

    /// When each thread began, and how long it took.
    fn turn(&mut self, threads: usize) -> Vec<(Instant, Duration)> {
        let (ready, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let (calls, runtime) = (self.calls_per_turn, tokio::runtime::Handle::current());
        let run = |worker: &mut Worker| {
            let _context = runtime.enter();
            let _held = blocks_of_the_parent();
            worker(WARM_UP);
            ready.fetch_add(1, SeqCst);
            while ready.load(SeqCst) < threads {
                spin_loop();
            }
            let start = Instant::now();
            allocation_counter::opt_out(|| worker(calls));
            let took = start.elapsed();
            // The quicker thread goes on, so that the other never has the stack to itself.
            done.fetch_add(1, SeqCst);
            while done.load(SeqCst) < threads {
                worker(16);
            }
            (start, took)
        };
        std::thread::scope(|scope| {
            let running: Vec<_> = self.workers[..threads]
                .iter_mut()
                .map(|worker| scope.spawn(|| run(worker)))
                .collect();
            running.into_iter().map(|thread| thread.join().expect("a worker panicked")).collect()
        })
    }
}
