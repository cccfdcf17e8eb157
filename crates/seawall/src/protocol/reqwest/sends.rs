//! How many requests reqwest made for one attempt. Its error is about the last of them, so it
//! tells what became of ours only if there was no other.

use std::cell::Cell;

tokio::task_local!(static SENDS: Cell<Sends>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sends {
    /// The client has a retry policy of its own.
    Uncounted,
    One,
    /// A redirect was followed, or a later middleware made requests of its own.
    Several,
}

/// A retry policy for a `reqwest::Client` that leaves all retries to seawall.
///
/// ```
/// use seawall::hand_over;
///
/// let client = reqwest::Client::builder().retry(hand_over()).build()?;
/// # Ok::<(), reqwest::Error>(())
/// ```
///
/// reqwest's default policy can send a POST twice when an HTTP/2 server restarts. This one never
/// sends anything again.
///
/// It also tells the middleware whether a redirect was followed, which reqwest's errors do not.
/// Without that, a connect error may have come after a POST was served, so the POST is not
/// repeated.
pub fn hand_over() -> reqwest::retry::Builder {
    reqwest::retry::for_host(NoHost).no_budget()
}

/// reqwest asks whether a host is in the policy's scope before each request that it sends, also
/// after a redirect.
struct NoHost;

impl PartialEq<&str> for NoHost {
    fn eq(&self, _: &&str) -> bool {
        // The client may also be used without the middleware.
        let _ = SENDS.try_with(|sends| {
            sends.set(if sends.get() == Sends::Uncounted { Sends::One } else { Sends::Several });
        });
        false
    }
}

pub(super) async fn count<T>(attempt: impl Future<Output = T>) -> (T, Sends) {
    SENDS.scope(Cell::new(Sends::Uncounted), async { (attempt.await, SENDS.with(Cell::get)) }).await
}
