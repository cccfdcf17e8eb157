//! The shape of a policy file: `[default]`, `[upstream.NAME]` and `[[route]]`.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::entry::Entry;
use super::grpc::Import;
use super::value::Spelled;
use crate::backoff::{Growth, JitterBackoff};
use crate::policy::Rules;
use crate::policy::error::Part;
use crate::policy::options::{FIELDS, Overrides, Scope};
use crate::policy::preset::Preset;
use crate::{Policy, PolicyError, Route, UpstreamPolicy};

const SERVICE_CONFIG: &str = "grpc_service_config";
const UPSTREAM_KEYS: &[&str] = &["url", SERVICE_CONFIG];
const ROUTE_KEYS: &[&str] = &["name", "method", "path", "upstream"];

#[derive(Default)]
struct Reader {
    top: Policy,
    upstreams: Vec<UpstreamPolicy>,
    routes: Vec<Route>,
    /// With the index of the upstream that each is for, and its offset.
    imports: Vec<(usize, usize, Import)>,
    /// Where each key stands, for the faults that only the whole policy shows. A part's own key is
    /// empty.
    offsets: Vec<(Part, String, usize)>,
}

pub(super) fn read(text: &str) -> Result<Policy, PolicyError> {
    let table = DeTable::parse(text).map_err(|error| syntax_error(text, &error))?;
    let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    let root = Entry { text, name: "", key: String::new(), offset: 0, value: &root, none: None };

    let mut reader = Reader::default();
    for entry in root.entries("a table")? {
        match entry.name {
            "default" => reader.top(entry)?,
            "upstream" => {
                let upstreams = entry.entries("tables that each start with [upstream.NAME]")?;
                upstreams.into_iter().try_for_each(|entry| reader.upstream(entry))?;
            }
            "route" => {
                let routes = entry.items("tables that each start with [[route]]")?;
                routes.into_iter().try_for_each(|entry| reader.route(entry))?;
            }
            name if keys_in("", Scope::Stack).contains(&name) => {
                return Err(entry.error("must stand under [default], an upstream or a route"));
            }
            _ => return Err(entry.unknown(["default", "upstream", "route"])),
        }
    }

    let Reader { top, upstreams, routes, imports, mut offsets } = reader;
    let mut policy = Policy { upstreams, routes, ..top };
    for (upstream, offset, import) in imports {
        let first = policy.routes.len();
        import.add_to(&mut policy, upstream);
        offsets.extend(
            (first..policy.routes.len()).map(|it| (Part::Route(it), String::new(), offset)),
        );
    }
    Rules::new(policy).map(|rules| rules.policy).map_err(|error| {
        let nearest = offsets
            .iter()
            .filter(|(part, key, _)| *part == error.0.part && error.key().starts_with(key.as_str()))
            .max_by_key(|(_, key, _)| key.len());
        let offset = nearest.map_or(0, |(_, _, offset)| *offset);
        error.at(text.as_bytes(), offset)
    })
}

impl Reader {
    fn top(&mut self, table: Entry<'_>) -> Result<(), PolicyError> {
        let entries = self.enter(Part::Top, table, "a table that starts with [default]")?;
        self.top = self.options(Part::Top, &entries, &[])?;
        Ok(())
    }

    fn upstream(&mut self, table: Entry<'_>) -> Result<(), PolicyError> {
        let (index, mut upstream) =
            (self.upstreams.len(), UpstreamPolicy::new(table.name, Policy::new()));
        let part = Part::Upstream(index);
        let entries = self.enter(part, table, "a table that starts with [upstream.NAME]")?;
        let mut fill = |upstream: &mut UpstreamPolicy| {
            upstream.url = string(&entries, "url")?;
            upstream.policy = self.options(part, &entries, UPSTREAM_KEYS)?;
            if let Some(entry) = entries.iter().find(|entry| entry.name == SERVICE_CONFIG) {
                let import = Import::read(&upstream.name, entry.string()?)
                    .map_err(|error| entry.error(format!("cannot be imported: {error}")))?;
                self.imports.push((index, entry.offset, import));
            }
            Ok(())
        };
        fill(&mut upstream).map_err(|error| upstream.blame(index, error))?;
        self.upstreams.push(upstream);
        Ok(())
    }

    fn route(&mut self, table: Entry<'_>) -> Result<(), PolicyError> {
        let (index, mut route) = (self.routes.len(), Route::new("", Policy::new()));
        let part = Part::Route(index);
        let entries = self.enter(part, table, "tables that each start with [[route]]")?;
        let mut fill = |route: &mut Route| {
            route.name = string(&entries, "name")?.unwrap_or_default();
            route.path = string(&entries, "path")?.unwrap_or_default();
            route.method = string(&entries, "method")?.map(|method| method.to_ascii_uppercase());
            route.upstream = string(&entries, "upstream")?;
            route.policy = self.options(part, &entries, ROUTE_KEYS)?;
            Ok(())
        };
        fill(&mut route).map_err(|error| route.blame(index, error))?;
        self.routes.push(route);
        Ok(())
    }

    fn enter<'a>(
        &mut self,
        part: Part,
        table: Entry<'a>,
        expected: &str,
    ) -> Result<Vec<Entry<'a>>, PolicyError> {
        self.offsets.push((part, String::new(), table.offset));
        table.into_part(expected)
    }

    /// Reads all of a part's entries but its `own`, which say what it applies to.
    fn options(
        &mut self,
        part: Part,
        entries: &[Entry<'_>],
        own: &[&str],
    ) -> Result<Policy, PolicyError> {
        let mut policy = Policy::new();
        for entry in entries {
            self.offsets.push((part, entry.key.clone(), entry.offset));
            match entry.name {
                "preset" => policy.preset = Some(Preset::parse(entry)?),
                name if own.contains(&name) => {}
                _ => self.option(part, entry, own, &mut policy.overrides)?,
            }
        }
        // A schedule of another kind has no use for the numbers of the one that it replaces.
        if let Some(growth) = policy.overrides.backoff_growth {
            let afresh = match growth {
                Growth::Immediate => JitterBackoff::immediate(),
                growth => JitterBackoff { growth, ..JitterBackoff::default() },
            };
            policy.overrides.fill_from(Policy::new().backoff(afresh).overrides);
        }
        if let Some(preset) = policy.preset {
            policy.overrides.fill_from(preset.policy().overrides);
        }
        Ok(policy)
    }

    /// Reads one option, or a group such as `backoff`.
    fn option(
        &mut self,
        part: Part,
        entry: &Entry<'_>,
        own: &[&str],
        overrides: &mut Overrides,
    ) -> Result<(), PolicyError> {
        let group = &entry.key[..entry.key.len() - entry.name.len()];
        if !keys_in(group, Scope::Stack).contains(&entry.name) {
            let scope = match part {
                Part::Top => Scope::Stack,
                Part::Upstream(_) => Scope::Upstream,
                Part::Route(_) => Scope::Route,
            };
            return Err(entry.unknown(own.iter().copied().chain(keys_in(group, scope))));
        }
        if let Some(field) = FIELDS.iter().find(|field| field.key == entry.key) {
            let inner = entry.value().is_table().then(|| entry.entries("a table")).transpose()?;
            self.offsets.extend(inner.into_iter().flatten().map(|it| (part, it.key, it.offset)));
            return (field.read)(overrides, entry);
        }
        let members = keys_in(&format!("{}.", entry.key), Scope::Stack).join(", ");
        for member in entry.entries(&format!("a table with any of {members}"))? {
            self.offsets.push((part, member.key.clone(), member.offset));
            self.option(part, &member, &[], overrides)?;
        }
        Ok(())
    }
}

/// The options and groups whose keys start with `group`, which is empty or ends in a dot, and that
/// may stand at `scope`.
fn keys_in(group: &str, scope: Scope) -> Vec<&'static str> {
    let fields = FIELDS.iter().filter(|field| field.scope >= scope);
    let keys = ["preset"].into_iter().chain(fields.map(|field| field.key));
    let mut keys: Vec<_> =
        keys.filter_map(|key| key.strip_prefix(group)?.split('.').next()).collect();
    keys.dedup();
    keys
}

fn string(entries: &[Entry<'_>], name: &str) -> Result<Option<String>, PolicyError> {
    let entry = entries.iter().find(|entry| entry.name == name);
    entry.map(|entry| entry.string().map(String::from)).transpose()
}

/// Names the key instead of repeating the line, which may hold a password.
fn syntax_error(text: &str, error: &toml::de::Error) -> PolicyError {
    let span = error.span().unwrap_or_default();
    let is_in_key = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
    let line = text.get(..span.start).unwrap_or_default().rsplit('\n').next().unwrap_or_default();
    let key = match line.trim_end().strip_suffix('=') {
        None if error.message() == "duplicate key" => text.get(span.clone()),
        Some(before) => before.trim_end().rsplit(|it| !is_in_key(it)).next(),
        None => line.split_once('=').map(|(before, _)| before.trim()),
    };
    let key = key.filter(|key| key.chars().all(is_in_key)).unwrap_or_default();
    let subject = if key.is_empty() { "this " } else { "" };
    let mut problem = format!("{subject}is not valid TOML: {}", error.message());
    // A no-break space or a curly quote, pasted from a page, looks just like the plain one.
    let lookalike = |it: &char| !it.is_ascii() && !it.is_alphanumeric();
    let ahead = text.get(span.start..).unwrap_or_default().split(['\n', '#']).next();
    if let Some(character) = ahead.unwrap_or_default().chars().find(lookalike) {
        let code = u32::from(character);
        problem += &format!("; the line has U+{code:04X}, which is no plain space, quote or dash");
    }
    PolicyError::new(key, problem).at(text.as_bytes(), span.start)
}
