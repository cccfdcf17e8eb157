//! Threads that race for one budget, in every order.

use tokio::time::Instant;

use super::{Budget, RetryToken};
use crate::support::sync::{model, spawn};
use crate::{Policy, SeawallLayer};

fn budget_of(reserve: u32) -> Budget {
    let policy = Policy::new().budget_reserve(reserve).budget_ratio(1.0);
    SeawallLayer::new(policy).unwrap().upstreams().named_lane("upstream").budget.clone()
}

fn spend(budget: &Budget) -> u32 {
    budget.reserve().map(RetryToken::spend).is_some().into()
}

#[test]
fn the_last_retry_is_granted_once() {
    model(|| {
        let budget = budget_of(1);
        let rivals = [budget.clone(), budget.clone()].map(|budget| spawn(move || spend(&budget)));
        assert_eq!(rivals.map(|rival| rival.join().unwrap()).iter().sum::<u32>(), 1);
        assert_eq!(budget.balance(), 0.0);
    });
}

#[test]
fn no_refund_or_deposit_is_lost_and_the_low_flag_follows_the_balance() {
    model(|| {
        let budget = budget_of(4);
        let token = budget.reserve().unwrap();
        (0..3).for_each(|_| assert_eq!(spend(&budget), 1));

        let (depositor, now) = (budget.clone(), Instant::now());
        let others = [spawn(move || drop(token)), spawn(move || depositor.deposit(1, now, now))];
        let spent = spend(&budget);
        others.into_iter().for_each(|other| other.join().unwrap());

        // First, because reading the balance sets the flag anew.
        assert_eq!(budget.account().is_low(), spent == 1);
        assert_eq!(budget.balance(), f64::from(2 - spent));
    });
}
