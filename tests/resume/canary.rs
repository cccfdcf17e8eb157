use std::cell::Cell;
use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::time::Duration;

use seawall::resume::{Canary, Finding, Stale};
use seawall::upstream::State;
use seawall::{Policy, Verdict};
use tokio::time::{Instant, sleep, timeout};

use crate::observed::Observed;
use crate::{SECOND, layer, reset};

const ASSUMED: Duration = Duration::from_secs(600);
const HOUR: Duration = Duration::from_secs(3600);

async fn take() -> Result<Instant, Infallible> {
    Ok(Instant::now())
}

#[tokio::test(start_paused = true)]
async fn reports_once_the_vendor_cuts_the_life_of_its_cursors() {
    let (observed, life) = (Observed::start(), Cell::new(ASSUMED));
    let canary = Canary::new(layer(Policy::new()).plain("crm"), ASSUMED).every(HOUR / 2);
    let mut running = Box::pin(canary.run(take, async |issued: Instant| {
        (issued.elapsed() < life.get()).then_some(()).ok_or(Stale)
    }));
    let checks = |outcome| observed.sum("seawall_canary_checks_total", &["crm", outcome]);
    let _ = timeout(2 * HOUR, &mut running).await;
    assert_eq!((checks("held"), checks("expired"), observed.log()), (4.0, 0.0, String::new()));

    life.set(60 * SECOND);
    let _ = timeout(HOUR / 2, &mut running).await;
    assert_eq!((checks("held"), checks("expired")), (4.0, 1.0));
    assert!(observed.log().contains("ERROR seawall: cursors live shorter than assumed"));
}

#[tokio::test(start_paused = true)]
async fn spends_no_budget_and_moves_no_breaker() {
    let layer = layer(Policy::new().pause_after(2).budget_per_second(0.0));
    let (canary, calls) = (Canary::new(layer.plain("crm"), ASSUMED), Cell::new(0));
    let fail = async || layer.plain("crm").retry(async || Err::<(), _>(reset())).await;
    for _ in 0..30 {
        let expired = canary.check(take, async |_| Err::<(), _>(Stale)).await;
        assert!(matches!(expired, Finding::Expired { age, .. } if age < ASSUMED));
        let broken =
            async |_| Err::<(), _>(reset()).inspect_err(|_| calls.update(|calls| calls + 1));
        assert!(matches!(canary.check(take, broken).await, Finding::Inconclusive(_)));
    }
    let status = layer.upstreams().status("crm").unwrap();
    assert_eq!((status.state, status.budget, calls.get()), (State::Closed, 100.0, 30));
    assert_eq!(fail().await.unwrap_err().report().unwrap().attempts, 2, "the run starts at zero");
}

#[tokio::test(start_paused = true)]
async fn uses_the_layers_classifier_and_pause_switch() {
    let layer = layer(Policy::new());
    let crm = layer.plain("crm").classify_error(|_: &io::Error, _| Verdict::STALE);
    let check = async || {
        Canary::new(crm.clone(), ASSUMED).check(take, async |_| Err::<(), _>(reset())).await
    };
    assert!(matches!(check().await, Finding::Expired { .. }));
    layer.upstreams().pause("crm");
    assert!(matches!(check().await, Finding::Inconclusive(_)));
}

#[tokio::test(start_paused = true)]
async fn a_slow_vendor_raises_no_false_alarm() {
    let canary = Canary::new(layer(Policy::new()).plain("crm"), 60 * SECOND);
    let late = async |_| {
        sleep(10 * SECOND).await;
        Err::<(), _>(Stale)
    };
    assert!(matches!(canary.check(take, late).await, Finding::Inconclusive(_)));
    let silent = |_| pending::<io::Result<()>>();
    assert!(matches!(canary.check(take, silent).await, Finding::Inconclusive(_)));
}
