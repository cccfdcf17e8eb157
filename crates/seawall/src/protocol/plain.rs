use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::{Address, Judge, Protocol, Refine, Replay, Saved};
use crate::Verdict;
use crate::classify::judge_common;
use crate::error::{DynError, causes};
use crate::policy::Settings;
use crate::upstream::Key;

/// Any request that can be cloned.
///
/// An `Ok` is a success. Connect, reset and timeout errors are transient, and any other error is
/// final until a classifier says otherwise.
///
/// Choosing it states that the requests are idempotent. Where they are not, set
/// [`Repeat::IfUnsent`](crate::Repeat::IfUnsent), and mark the errors that come before any effect
/// with [`Verdict::unsent`] in `classify_error`. A refused connection is no proof by itself, since
/// the work may have used another before it.
///
/// `K` names the upstream and `C` judges `Ok` values. Both change only by a layer's `key_by` and
/// `classify`.
#[derive(Clone)]
pub struct Plain<K = Arc<str>, C = ()> {
    pub(crate) key: K,
    pub(crate) classifier: C,
}

/// Judges the `Ok` values of a [`Plain`] service.
pub trait ValueClassifier<Res> {
    fn classify(&self, response: &Res) -> Verdict;
}

impl<Res> ValueClassifier<Res> for () {
    #[inline]
    fn classify(&self, _: &Res) -> Verdict {
        Verdict::HEALTHY
    }
}

impl<Res, F: Fn(&Res, Verdict) -> Verdict> ValueClassifier<Res> for F {
    #[inline]
    fn classify(&self, response: &Res) -> Verdict {
        self(response, Verdict::HEALTHY)
    }
}

/// Names the upstream of a [`Plain`] request.
pub trait KeySource<Req> {
    fn key<'a>(&'a self, request: &'a Req) -> Cow<'a, str>;
}

impl<Req> KeySource<Req> for Arc<str> {
    #[inline]
    fn key<'a>(&'a self, _: &'a Req) -> Cow<'a, str> {
        Cow::Borrowed(self)
    }
}

impl<Req, F: Fn(&Req) -> Cow<'_, str>> KeySource<Req> for F {
    #[inline]
    fn key<'a>(&'a self, request: &'a Req) -> Cow<'a, str> {
        self(request)
    }
}

impl<K, C: Clone> Protocol for Plain<K, C> {
    type Judge = Plain<(), C>;

    #[inline]
    fn judge(&self) -> Self::Judge {
        Plain { key: (), classifier: self.classifier.clone() }
    }
}

impl<K: KeySource<Req>, C: Clone, Req> Address<Req> for Plain<K, C> {
    #[inline]
    fn key<'a>(&'a self, request: &'a Req) -> Key<'a> {
        Key::name(self.key.key(request))
    }
}

impl<K: KeySource<Req>, C: Clone, Req: Clone> Replay<Req> for Plain<K, C> {
    type Saved = Cloned<Req>;

    #[inline]
    fn save(&self, request: &mut Req, _: &Settings) -> Cloned<Req> {
        Cloned(request.clone())
    }

    #[inline]
    fn first(request: Req, _: &mut Cloned<Req>, _: &Settings) -> Req {
        request
    }
}

impl<C: ValueClassifier<Res>, Res> Judge<Res> for Plain<(), C> {
    #[inline]
    fn response(&self, response: &Res, _: &Settings) -> Verdict {
        self.classifier.classify(response)
    }

    fn error(&self, error: &DynError, _: &Settings) -> Verdict {
        causes(error).find_map(judge_common).unwrap_or(Verdict::INCONCLUSIVE)
    }
}

/// A plain value has no place for a stamp, so each layer asks the classifier itself.
impl<K, C, Res> Refine<Res> for Plain<K, C> {}

impl<K, C> fmt::Debug for Plain<K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plain").finish_non_exhaustive()
    }
}

/// A request that is kept by cloning it.
#[derive(Debug)]
pub struct Cloned<Req>(Req);

impl<Req: Clone> Saved for Cloned<Req> {
    type Request = Req;

    fn is_idempotent(&self) -> bool {
        true
    }

    fn rebuild(&mut self) -> Option<Req> {
        Some(self.0.clone())
    }
}
