use tower::Service;

/// Calls a service that is ready, or else gives back the slot that its `poll_ready` has reserved.
#[inline(always)]
pub(crate) fn call_if<S: Service<Req> + Clone, Req>(
    may_go: bool,
    service: &mut S,
    request: Req,
) -> Option<S::Future> {
    if may_go {
        return Some(service.call(request));
    }
    unready(service, request);
    None
}

/// A clone is not ready. If the caller dropped the request, it would also copy it for each call.
#[cold]
fn unready<S: Clone, Req>(service: &mut S, _: Req) {
    *service = service.clone();
}
