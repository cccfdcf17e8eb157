//! The layers around work that is a function and not a service.

use std::sync::Arc;

use tower::BoxError;

use super::SeawallLayer;
use crate::protocol::{Address, Judge, Plain, Refine, Replay, Saved};
use crate::{Error, RetryLayer};

impl<P: Clone> SeawallLayer<P> {
    /// Makes one call through the three layers, with `send` at the bottom. It may borrow.
    #[inline]
    pub(crate) fn run<Req, Res, E, Fut>(
        &self,
        request: Req,
        mut send: impl FnMut(<P::Saved as Saved>::Request) -> Fut,
    ) -> impl Future<Output = Result<Res, Error>>
    where
        P: Replay<Req, Judge: Judge<Res>> + Address<<P::Saved as Saved>::Request> + Refine<Res>,
        Fut: Future<Output = Result<Res, E>>,
        E: Into<BoxError>,
    {
        self.retry.run(
            request,
            #[inline(always)]
            move |request| {
                self.breaker.attempt(
                    request,
                    #[inline(always)]
                    |request| self.classify.attempt(request, &mut send),
                )
            },
        )
    }
}

impl<C: Clone> SeawallLayer<Plain<Arc<str>, C>> {
    /// Runs `work`, and again after a transient failure, with this layer's classifier, backoff,
    /// budget and breaker. `work` may borrow, and must be safe to repeat.
    ///
    /// ```
    /// # async fn example() -> Result<(), seawall::Error> {
    /// # async fn load(_: &str) -> std::io::Result<u32> { Ok(7) }
    /// let database = seawall::SeawallLayer::default().plain("database");
    /// let key = String::from("answer");
    /// let value = database.retry(|| load(&key)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The last failure, from which [`Error::downcast`] gets the error of `work`.
    pub async fn retry<T, E, Fut>(&self, mut work: impl FnMut() -> Fut) -> Result<T, Error>
    where
        Fut: Future<Output = Result<T, E>>,
        E: Into<BoxError>,
        Plain<(), C>: Judge<T>,
    {
        self.run((), |()| work()).await
    }
}

impl<C: Clone> RetryLayer<Plain<Arc<str>, C>> {
    /// As [`SeawallLayer::retry`], without a breaker or a classifier of errors.
    ///
    /// # Errors
    ///
    /// The last failure, from which [`Error::downcast`] gets the error of `work`.
    pub async fn retry<T, E, Fut>(&self, mut work: impl FnMut() -> Fut) -> Result<T, Error>
    where
        Fut: Future<Output = Result<T, E>>,
        E: Into<BoxError>,
        Plain<(), C>: Judge<T>,
    {
        self.run((), |()| work()).await
    }
}
