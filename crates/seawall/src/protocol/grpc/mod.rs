//! gRPC, as tonic speaks it. See [`SeawallLayer::grpc`].
//!
//! ```text
//! generated client → GrpcService → the three layers → Transport → Channel
//! ```

mod body;
mod protocol;
mod service;
mod status;
mod transport;
mod verdict;

use tower::Layer;

use protocol::Grpc;
pub use service::{GrpcService, ResponseFuture};
use transport::Transport;

use crate::{Policy, Repeat, Route, SeawallLayer, Upstreams};

/// A [`SeawallLayer`] for a tonic `Channel`.
#[derive(Clone, Debug)]
pub struct GrpcLayer(SeawallLayer<Grpc>);

impl SeawallLayer {
    /// The same stack for a tonic `Channel`, as one upstream of this name. It shares this layer's
    /// policy, classifiers, budgets and breakers.
    ///
    /// ```
    /// use seawall::{Policy, SeawallLayer};
    /// use tower::Layer;
    ///
    /// # fn example(channel: ()) -> Result<(), seawall::PolicyError> {
    /// let layer = SeawallLayer::new(Policy::new().idempotent_rpc("shop.Stock/Count"))?;
    /// let channel = layer.grpc("stock").layer(channel);
    /// # Ok(()) }
    /// ```
    ///
    /// A call is repeated only if it provably was not processed, unless the policy says that it is
    /// safe to, and never once its response headers have come.
    /// [`Report::of_status`](crate::Report::of_status) tells what happened to a call that failed.
    pub fn grpc(&self, upstream: &str) -> GrpcLayer {
        let (http, upstreams) = self.parts();
        GrpcLayer(self.with_parts(Grpc::new(upstream, http.clone()), upstreams.clone()))
    }
}

impl GrpcLayer {
    /// The handle to pause, resume and watch this layer's upstream, and to reload its policy.
    pub fn upstreams(&self) -> &Upstreams {
        self.0.upstreams()
    }
}

impl<S: Clone> Layer<S> for GrpcLayer {
    type Service = GrpcService<S>;

    fn layer(&self, channel: S) -> GrpcService<S> {
        GrpcService::new(self.0.layer(Transport(channel)))
    }
}

impl Policy {
    /// Marks a gRPC method (`pkg.Service/Method`) or a whole service (`pkg.Service`) as safe to
    /// repeat. It is short for a [`Route`] of that name with [`Repeat::Always`].
    pub fn idempotent_rpc(self, name: &str) -> Self {
        let name = name.trim().trim_matches('/');
        let path =
            if name.contains('/') { format!("/{name}") } else { format!("/{name}/{{method}}") };
        self.route(Route::new(path, Self::new().repeat(Repeat::Always)).name(name))
    }
}
