//! One replica's part of one budget: pure functions of state, terms and time.
//!
//! Calls earn into the lease and pay from it. What it cannot hold goes to the fleet's pool, and what
//! it lacks comes from there, each time it is settled.

use std::mem::take;
use std::time::Duration;

use seawall::budget::Terms;
use tokio::time::Instant;

use super::recent::Recent;

/// The part of a reserve that is left for quiet replicas, which busy ones would otherwise starve.
const QUIET_SHARE: f64 = 0.1;
/// A replica is quiet if it has lately asked for no more retries than two calls make.
const QUIET_DEMAND: f64 = 6.0;

/// How soon a lease that is running out is refilled: well within the first backoff.
const HURRY: Duration = Duration::from_millis(10);
/// A lease that nobody draws on asks a dry pool ever more seldom, down to this many doublings.
const MOST_DOUBLINGS: u32 = 5;

/// What a lease tells the pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Claim {
    pub(crate) terms: Terms,
    /// Retries for the pool or, if negative, taken from it while Redis was away.
    pub(crate) credit: f64,
    /// By how much successes raise the pool's cap, and for how long.
    pub(crate) room: f64,
    pub(crate) room_life: Duration,
    pub(crate) want: f64,
    /// What must stay in the pool.
    pub(crate) leave: f64,
    /// When the pool was last seen, or 0, and what it should hold by now, in case Redis has lost it.
    pub(crate) seen_at: u64,
    pub(crate) expected: f64,
}

/// What the pool answers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grant {
    pub(crate) tokens: f64,
    /// What is left in it.
    pub(crate) pool: f64,
    /// Milliseconds on the server's clock.
    pub(crate) at: u64,
}

#[derive(Debug)]
pub(super) struct Lease {
    terms: Terms,
    replicas: f64,
    now: Instant,
    tokens: f64,
    credit: f64,
    /// What successes have earned since the last claim, and when the first of them came.
    unreported: Option<(f64, Instant)>,
    /// What successes have earned, and the retries asked for, in the last half window.
    earnings: Recent,
    recent_earnings: f64,
    demand: Recent,
    is_quiet: bool,
    standing: Standing,
    last_grant: Option<(Grant, Instant)>,
    last_review: Instant,
    /// Claims in a row that the pool could not meet, with no retry asked for in between.
    refusals: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    New,
    /// A busy replica may not draw on the pool before the given time.
    Joined {
        draws_from: Instant,
    },
    Alone,
}

impl Lease {
    /// A new lease is an advance, because the first call cannot wait for Redis.
    pub(super) fn new(terms: Terms, replicas: u32, now: Instant) -> Self {
        let mut lease = Self {
            terms,
            replicas: replicas.into(),
            now,
            tokens: 0.0,
            credit: 0.0,
            unreported: None,
            earnings: Recent::new(now),
            recent_earnings: 0.0,
            demand: Recent::new(now),
            is_quiet: true,
            standing: Standing::New,
            last_grant: None,
            last_review: now,
            refusals: None,
        };
        lease.tokens = lease.base().min(terms.reserve);
        lease
    }

    /// Brings the lease up to date. All other methods act as of this moment.
    pub(super) fn advance(&mut self, terms: Option<Terms>, replicas: u32, now: Instant) {
        self.terms = terms.unwrap_or(self.terms);
        let elapsed = now - self.now;
        (self.replicas, self.now) = (replicas.into(), self.now.max(now));
        self.recent_earnings = self.earnings.add(0.0, self.half_window(), self.now);
        self.is_quiet = self.demand.add(0.0, self.half_window(), self.now) <= QUIET_DEMAND;
        let time_earned = elapsed.as_secs_f64() * self.terms.per_second / self.replicas;
        self.borrow(if self.is_alone() { time_earned } else { 0.0 });
    }

    pub(super) fn deposit(&mut self, successes: u32, since: Instant) {
        let earned = f64::from(successes) * self.terms.ratio;
        // A batch that took long to fill is only partly recent.
        let recent = earned * self.half_window().div_duration_f64(self.now - since).min(1.0);
        self.recent_earnings = self.earnings.add(recent, self.half_window(), self.now);
        self.unreported.get_or_insert((0.0, self.now)).0 += recent;
        self.add(earned);
    }

    pub(super) fn withdraw(&mut self) -> bool {
        self.is_quiet = self.demand.add(1.0, self.half_window(), self.now) <= QUIET_DEMAND;
        self.refusals = self.refusals.map(|_| 0);
        let granted = reaches(self.tokens, 1.0);
        if granted {
            self.tokens = (self.tokens - 1.0).max(0.0);
        }
        granted
    }

    pub(super) fn refund(&mut self) {
        self.add(1.0);
    }

    /// This lease and, while it can be reached, the pool as far as it is known.
    pub(super) fn balance(&self) -> f64 {
        self.tokens + if self.is_alone() { 0.0 } else { self.expected_pool() }
    }

    pub(super) fn is_low(&self) -> bool {
        !reaches(self.tokens, (self.base() / 2.0).max(1.0))
    }

    fn is_alone(&self) -> bool {
        self.standing == Standing::Alone
    }

    /// When to call [`review`](Self::review) next, unless nothing can come of it.
    pub(super) fn next_review(&self) -> Option<Instant> {
        let wait = match (self.standing, self.refusals) {
            (Standing::New, _) => Duration::ZERO,
            (Standing::Alone, _) => self.period(),
            (_, None) if self.is_short() && self.tokens <= self.size() / 2.0 => HURRY,
            // What recent successes added to the lease is handed in as they age.
            _ if self.has_credit() || self.recent_earnings >= 1.0 => self.period(),
            (_, refusals) if self.is_short() => self.period() * 2u32.pow(refusals.unwrap_or(0)),
            _ => return None,
        };
        Some(self.last_review + wait)
    }

    /// The claim to send, if there is anything to settle.
    pub(super) fn review(&mut self) -> Option<Claim> {
        self.last_review = self.now;
        let may_draw = match self.standing {
            Standing::Joined { .. } if !self.is_short() && !self.has_credit() => return None,
            Standing::Joined { draws_from } => self.is_quiet || draws_from <= self.now,
            Standing::New => true,
            Standing::Alone => false,
        };
        let (earned, since) = self.unreported.take().unwrap_or((0.0, self.now));
        Some(Claim {
            terms: self.terms,
            credit: take(&mut self.credit),
            // The other quarter is in the lease's size.
            room: earned * 0.75,
            room_life: self.terms.window.saturating_sub((self.now - since) / 2),
            want: if may_draw { (self.size() - self.tokens).max(0.0) } else { 0.0 },
            leave: if self.is_quiet { 0.0 } else { self.terms.reserve * QUIET_SHARE },
            seen_at: self.last_grant.map_or(0, |(grant, _)| grant.at),
            expected: self.expected_pool(),
        })
    }

    pub(super) fn granted(&mut self, claim: Claim, grant: Grant) {
        self.standing = match self.standing {
            Standing::New => Standing::Joined { draws_from: self.now },
            // The pool looks fuller than it is until the other replicas have said what they took.
            Standing::Alone => Standing::Joined { draws_from: self.now + 2 * self.period() },
            joined => joined,
        };
        self.last_grant = Some((grant, self.now));
        self.add(grant.tokens);
        let was_met = claim.want > 0.0 && reaches(grant.tokens, claim.want);
        let refusals = self.refusals.map_or(0, |count| (count + 1).min(MOST_DOUBLINGS));
        self.refusals = (self.is_short() && !was_met).then_some(refusals);
    }

    /// Redis did not answer, so the lease takes its share of the pool and goes on alone.
    pub(super) fn unanswered(&mut self, claim: Claim) {
        // The claim may have been settled all the same. Paying twice is safe, earning twice is not.
        self.credit += claim.credit.min(0.0);
        if !self.is_alone() {
            self.standing = Standing::Alone;
            // If this lease has just been refilled, so may all the others have been, after it.
            let is_fresh = |when| self.now - when < self.period();
            let was_drawing =
                self.last_grant.is_some_and(|(grant, when)| grant.tokens > 0.0 && is_fresh(when));
            let refills = if was_drawing { self.replicas * self.base() } else { 0.0 };
            self.borrow(self.share_of(self.expected_pool() - refills));
        }
    }

    /// What any replica holds: a quarter of the reserve divided among them, within limits.
    fn base(&self) -> f64 {
        let reserve = self.terms.reserve;
        (reserve / (4.0 * self.replicas.max(3.0))).floor().max(2.0).min(reserve.max(1.0))
    }

    /// The most that the lease holds. Its base is raised by a quarter of what its own successes of
    /// the last window have earned, so that a busy replica can retry all that was in flight when a
    /// connection dropped. Alone, it holds all of that, and its share of the reserve.
    fn size(&self) -> f64 {
        match self.is_alone() {
            true => self.base() + self.recent_earnings * 2.0 + self.share_of(self.terms.reserve),
            false => self.base() + self.recent_earnings / 2.0,
        }
    }

    fn share_of(&self, pool: f64) -> f64 {
        (pool - self.terms.reserve * QUIET_SHARE).max(0.0) / self.replicas
    }

    /// What the pool would hold if nobody had used it since it was last seen.
    fn expected_pool(&self) -> f64 {
        let Some((grant, when)) = self.last_grant else { return self.terms.reserve };
        let age = self.now - when;
        let filled = grant.pool + age.as_secs_f64() * self.terms.per_second;
        let room_lasts = age < self.half_window();
        filled.min(if room_lasts { grant.pool.max(self.terms.reserve) } else { self.terms.reserve })
    }

    /// How often a lease is settled when it is in no hurry. Longer in a large fleet, to spare Redis.
    fn period(&self) -> Duration {
        let period = Duration::from_secs_f64((self.replicas / 100.0).clamp(1.0, 5.0));
        period.min(self.half_window()).max(HURRY)
    }

    fn half_window(&self) -> Duration {
        (self.terms.window / 2).max(Duration::from_nanos(1))
    }

    fn is_short(&self) -> bool {
        reaches(self.size() - self.tokens, 1.0) || !reaches(self.tokens, 1.0)
    }

    fn has_credit(&self) -> bool {
        reaches(self.credit.abs(), 1.0)
    }

    /// Takes from the pool without asking. It is told with the next claim.
    fn borrow(&mut self, tokens: f64) {
        self.credit -= tokens;
        self.add(tokens);
    }

    fn add(&mut self, tokens: f64) {
        let total = self.tokens + tokens;
        self.tokens = total.min(self.size());
        self.credit += total - self.tokens;
    }
}

/// `amount >= mark`, for sums of fractions that have been through Redis, which keeps 14 digits.
fn reaches(amount: f64, mark: f64) -> bool {
    amount >= mark * (1.0 - 1e-9)
}

#[cfg(test)]
mod tests;
