//! The names of the keys. They are a stored format, which docs/fleets.md describes.

use std::borrow::Cow;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::Error;

pub(super) const VERSION: &str = "v1";
const LONGEST_NAMESPACE: usize = 64;

/// A cluster would read braces as a hash tag. `#` and the space are our separators.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'{').add(b'}').add(b'#').add(b' ');

/// The keys of one namespace. Every script takes one key, so a cluster may put each anywhere.
#[derive(Clone, Debug)]
pub(super) struct Keys {
    pub(super) namespace: Arc<str>,
}

impl Keys {
    pub(super) fn new(namespace: &str) -> Result<Self, Error> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
        if !(1..=LONGEST_NAMESPACE).contains(&namespace.len()) || !namespace.bytes().all(is_plain) {
            return Err(Error::lasting(format!(
                "a namespace must be 1 to {LONGEST_NAMESPACE} ASCII letters, digits, `-`, `_`, `.` or `:`"
            )));
        }
        Ok(Self { namespace: namespace.into() })
    }

    pub(super) fn pool(&self, upstream: &str, route: Option<&str>) -> String {
        let route = route.map(|route| format!("#{}", escape(route))).unwrap_or_default();
        self.key(&format!("budget:{}{route}", escape(upstream)))
    }

    pub(super) fn pauses(&self) -> String {
        self.key("pauses")
    }

    pub(super) fn replicas(&self) -> String {
        self.key("replicas")
    }

    pub(super) fn upstreams(&self) -> String {
        self.key("upstreams")
    }

    fn key(&self, rest: &str) -> String {
        format!("{}:{VERSION}:{rest}", self.namespace)
    }
}

impl Default for Keys {
    fn default() -> Self {
        Self { namespace: "seawall".into() }
    }
}

pub(super) fn escape(name: &str) -> Cow<'_, str> {
    utf8_percent_encode(name, ESCAPED).into()
}

pub(super) fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_keys_stay_text() {
        let keys = Keys::default();
        assert_eq!(keys.pool("https://a:8", None), "seawall:v1:budget:https://a:8");
        assert_eq!(keys.pool("a", Some("b")), "seawall:v1:budget:a#b");
        assert_eq!(keys.pool("a#b", None), "seawall:v1:budget:a%23b");
        assert_eq!(keys.pool("{é} 5%\n", None), "seawall:v1:budget:%7B%C3%A9%7D%205%25%0A");
        assert_eq!(unescape(&escape("{é} 5%25\n")), "{é} 5%25\n");
    }

    #[test]
    fn a_namespace_is_a_plain_word() {
        assert_eq!(Keys::new("shop:eu-1").unwrap().pauses(), "shop:eu-1:v1:pauses");
        for bad in ["", "{tag}", "a b", "a*", &"n".repeat(65), &"n".repeat(640)] {
            assert!(Keys::new(bad).unwrap_err().to_string().contains("1 to 64"), "{bad}");
        }
    }
}
