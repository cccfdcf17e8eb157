use crate::PolicyError;
use crate::policy::error::quote;

const LONGEST: usize = 1024;
/// Matching recurses once for each.
const MOST_SEGMENTS: usize = 64;

/// A path pattern that some request could match, split at its slashes.
pub(crate) struct Pattern(pub(super) Vec<(Kind, String)>);

/// What follows the text of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// Nothing.
    Text,
    /// `{name}`: the rest of the segment.
    Parameter,
    /// `{*name}`: the rest of the path.
    CatchAll,
}

impl Pattern {
    pub(crate) fn parse(path: &str) -> Result<Self, PolicyError> {
        segments(path).map(Self).map_err(|problem| PolicyError::new("path", problem))
    }
}

fn segments(path: &str) -> Result<Vec<(Kind, String)>, String> {
    if path.is_empty() {
        return Err("is missing: a route needs a pattern such as `/v1/items/{id}`".into());
    }
    let Some(relative) = path.strip_prefix('/') else {
        return Err(if path.contains("://") {
            "must be a path such as `/v1/items`, not a URL: the host is an upstream's `url`".into()
        } else {
            "must start with `/`".into()
        });
    };
    if path.len() > LONGEST || relative.split('/').count() > MOST_SEGMENTS {
        return Err(format!("must have at most {LONGEST} bytes and {MOST_SEGMENTS} segments"));
    }
    if path.contains(['?', '#']) {
        return Err("cannot have a query or a fragment: only a request's path is matched".into());
    }
    let segments = relative.split('/').map(segment).collect::<Result<Vec<_>, _>>()?;
    if segments.iter().rev().skip(1).any(|(kind, _)| *kind == Kind::CatchAll) {
        return Err("can have `{*name}` only at its end".into());
    }
    Ok(segments)
}

fn segment(source: &str) -> Result<(Kind, String), String> {
    let fault = |advice: &str| Err(format!("has the segment {}: {advice}", quote(source)));
    let mut text = String::new();
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        match character {
            '{' | '}' if characters.as_str().starts_with(character) => {
                text.extend(characters.next());
            }
            '{' | '}' => {
                let kind = parameter(characters.as_str()).filter(|_| character == '{');
                let advice = "a parameter is a plain `{name}` or `{*name}` that ends its segment";
                return kind.map_or_else(|| fault(advice), |kind| Ok((kind, text)));
            }
            ':' if text.is_empty() => return fault("write a parameter as `{name}`"),
            '<' | '>' => return fault("write a parameter as `{name}`"),
            '*' => return fault("write `{name}` for one segment, or `{*name}` for all the rest"),
            _ if character.is_ascii_graphic() => text.push(character),
            _ => return fault("percent-encode spaces and what is not ASCII, as a request does"),
        }
    }
    Ok((Kind::Text, text))
}

/// The parameter that `rest`, which follows an opening brace, is all of.
fn parameter(rest: &str) -> Option<Kind> {
    let inside = rest.strip_suffix('}')?;
    let (kind, name) = match inside.strip_prefix('*') {
        Some(name) => (Kind::CatchAll, name),
        None => (Kind::Parameter, inside),
    };
    let is_allowed = |it: char| it.is_alphanumeric() || matches!(it, '_' | '-');
    (!name.is_empty() && name.chars().all(is_allowed)).then_some(kind)
}
