//! Changes of state, as an endless stream of JSON lines.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use tokio::sync::broadcast::Receiver;

use super::reply::line;
use crate::Upstreams;
use crate::upstream::{State, StateChange};

/// An empty line this often keeps proxies from closing the stream, and finds a reader that is gone.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// What to send, and where to read on.
type Chunk = (Bytes, Receiver<StateChange>);

/// Every upstream's state as it is now, and then each change.
pub(super) fn stream(upstreams: Upstreams) -> impl Stream<Item = Bytes> {
    let (first, changes) = present(&upstreams);
    let rest = stream::unfold((upstreams, changes), |(upstreams, changes)| async {
        let (lines, changes) = following(&upstreams, changes).await;
        Some((lines, (upstreams, changes)))
    });
    stream::iter([first]).chain(rest)
}

fn present(upstreams: &Upstreams) -> Chunk {
    // In this order a change may show twice, but none is missed.
    let changes = upstreams.subscribe();
    let all = upstreams.list();
    (all.iter().flat_map(|status| entry(&status.name, None, status.state)).collect(), changes)
}

async fn following(upstreams: &Upstreams, mut changes: Receiver<StateChange>) -> Chunk {
    match tokio::time::timeout(HEARTBEAT, changes.recv()).await {
        Ok(Ok(change)) => (entry(&change.upstream, change.route.as_deref(), change.state), changes),
        // The reader has fallen behind, and starts again from the present.
        Ok(Err(_)) => present(upstreams),
        Err(_) => (Bytes::from_static(b"\n"), changes),
    }
}

fn entry(name: &str, route: Option<&str>, state: State) -> Bytes {
    line(&json!({ "name": name, "route": route, "state": state.as_str() }))
}
