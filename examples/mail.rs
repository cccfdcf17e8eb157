//! Sends mail at least once, through a queue and a flaky provider.
//!
//! The worker never sleeps on a job. It makes one attempt, asks seawall what to do, and either
//! acknowledges the job or puts it back with a delay.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use seawall::{Decision, Policy, SeawallLayer, Verdict};
use tokio::time::{Instant, sleep, sleep_until};
use tower::BoxError;

const MAILS: usize = 200;

/// As a broker would keep it, ordered by when it is due.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Job {
    due: Instant,
    to: String,
    attempts: u32,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // A password reset is better sent twice than never, and `plain` work may be repeated.
    let mail = SeawallLayer::new(Policy::new().max_attempts(8))?
        .plain("mail")
        .classify_error(|_: &NoSuchMailbox, _| Verdict::HEALTHY);

    let addresses =
        (1..MAILS).map(|n| format!("user{n}@example.com")).chain(["typo@example".into()]);
    let mut queue: BinaryHeap<_> =
        addresses.map(|to| Reverse(Job { due: Instant::now(), to, attempts: 0 })).collect();
    let mut provider = Provider { luck: SmallRng::seed_from_u64(1), inboxes: BTreeMap::new() };
    let mut requeued = 0;

    while let Some(Reverse(job)) = queue.pop() {
        // The broker's part: hand a job out when it is due.
        sleep_until(job.due).await;

        let outcome = mail.attempt(provider.send(&job.to)).await;
        match mail.decide(job.attempts + 1, outcome) {
            Decision::Done(()) => {}
            Decision::Requeue { after, attempts } => {
                requeued += 1;
                queue.push(Reverse(Job { due: Instant::now() + after, attempts, ..job }));
            }
            Decision::GiveUp { stop, error } => {
                let cause = error.source().map_or(String::new(), ToString::to_string);
                println!("set aside the mail to {} ({stop}): {cause}", job.to);
            }
        }
    }

    let twice = provider.inboxes.values().filter(|copies| **copies > 1).count();
    println!("{} of {MAILS} mails arrived, {twice} of them more than once", provider.inboxes.len());
    println!("jobs went back to the queue {requeued} times");
    Ok(())
}

/// Fails a fifth of its calls, some of them after it has delivered the mail.
struct Provider {
    luck: SmallRng,
    inboxes: BTreeMap<String, u32>,
}

impl Provider {
    async fn send(&mut self, to: &str) -> Result<(), BoxError> {
        sleep(Duration::from_millis(2)).await;
        if !to.ends_with(".com") {
            return Err(NoSuchMailbox.into());
        }
        if self.luck.random_bool(0.15) {
            return Err(io::Error::from(io::ErrorKind::ConnectionRefused).into());
        }
        *self.inboxes.entry(to.to_owned()).or_default() += 1;
        if self.luck.random_bool(0.05) {
            return Err(io::Error::from(io::ErrorKind::TimedOut).into());
        }
        Ok(())
    }
}

#[derive(Debug)]
struct NoSuchMailbox;

impl fmt::Display for NoSuchMailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no such mailbox")
    }
}

impl Error for NoSuchMailbox {}
