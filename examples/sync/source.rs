//! The source: `GET /items`, with `?cursor=C` to go on, or `?after=ID` once the cursor has died.

use std::collections::HashSet;
use std::convert::Infallible;
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use seawall::peek::Peek;
use seawall::resume::sqlite::{Database, Writes};
use seawall::resume::{Step, check_status};
use seawall::{Seawall, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower::{BoxError, Layer, ServiceExt};

use crate::client::{self, Client};

const LARGEST_PAGE_MIB: usize = 8;
const PAGE_TIME: Duration = Duration::from_secs(30);
/// How many pages in a row may bring no new item.
const MOST_BARREN_PAGES: usize = 1000;
/// All but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Item {
    /// Wide enough for signed and unsigned 64-bit ids.
    id: i128,
}

/// The cursor, and the last item's id for when the cursor dies.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    cursor: Option<String>,
    after: Option<i128>,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Item>,
    /// Must be there even when it is null, or a page without it would look like the last.
    #[serde(deserialize_with = "Option::deserialize")]
    next: Option<String>,
}

pub(crate) struct Source {
    url: String,
    client: Seawall<Peek<Client>>,
    database: Database,
    /// Hashes of the cursors that have come since the last new item.
    barren: Mutex<HashSet<u64>>,
}

pub(crate) async fn without_cursor(stale: Checkpoint) -> Result<Checkpoint, Infallible> {
    Ok(Checkpoint { cursor: None, ..stale })
}

impl Source {
    pub(crate) async fn new(url: &Uri, database: Database) -> Result<Self, BoxError> {
        if url.query().is_some() {
            return Err("the source's URL must not have a query".into());
        }
        let table = "CREATE TABLE IF NOT EXISTS sync_fetched (id TEXT PRIMARY KEY) WITHOUT ROWID";
        database.transaction(|transaction| transaction.execute(table, [])).await?;
        let layer = client::layer()?.classify_body(|response, body, verdict| {
            let body: Value = serde_json::from_slice(body).unwrap_or_default();
            let is_dead =
                response.status == StatusCode::BAD_REQUEST && body["error"] == "InvalidCursor";
            if is_dead { Verdict::STALE } else { verdict }
        });
        Ok(Self {
            url: format!("{}/items", url.to_string().trim_end_matches('/')),
            client: layer.layer(client::connect(url)?),
            database,
            barren: Mutex::default(),
        })
    }

    /// One step: a page's new items, and the checkpoint after them.
    pub(crate) async fn page(
        &self,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Step<Checkpoint, Item, Writes>, BoxError> {
        let from = checkpoint.unwrap_or_default();
        let Page { items, next } = self.fetch(&from).await?;
        let after = items.last().map(|item| item.id).or(from.after);
        let items = self.only_new(items).await?;
        if let Some(next) = &next {
            self.check_progress(!items.is_empty() || from.cursor.is_none(), next)?;
        }
        let next = next.map(|cursor| Checkpoint { cursor: Some(cursor), after });
        Ok(Step::new(items.clone(), next).write(move |transaction| {
            let mut insert = transaction.prepare("INSERT INTO sync_fetched VALUES (?)")?;
            items.iter().try_for_each(|item| insert.execute([item.id.to_string()]).map(drop))
        }))
    }

    async fn fetch(&self, from: &Checkpoint) -> Result<Page, BoxError> {
        let url = match (&from.cursor, from.after) {
            (Some(cursor), _) => {
                format!("{}?cursor={}", self.url, utf8_percent_encode(cursor, ESCAPED))
            }
            (None, Some(after)) => format!("{}?after={after}", self.url),
            (None, None) => self.url.clone(),
        };
        let request = Request::get(url).body(Bytes::new().into())?;
        let response = self.client.clone().oneshot(request).await?;
        check_status(&response)?;
        let body = client::read(response.into_body(), LARGEST_PAGE_MIB, PAGE_TIME).await?;
        // serde's own message would quote the page.
        serde_json::from_slice(&body).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            format!(
                "the source's answer is not a page like {{\"items\":[{{\"id\":1}}],\"next\":null}}: \
                 see line {line}, column {column}"
            )
            .into()
        })
    }

    /// Drops the items that came before, so that pages which overlap or loop emit nothing twice.
    async fn only_new(&self, items: Vec<Item>) -> Result<Vec<Item>, BoxError> {
        self.database
            .transaction(move |transaction| {
                let mut known = transaction.prepare("SELECT 1 FROM sync_fetched WHERE id = ?")?;
                let (mut on_page, mut new) = (HashSet::new(), Vec::new());
                for item in items {
                    if on_page.insert(item.id) && !known.exists([item.id.to_string()])? {
                        new.push(item);
                    }
                }
                Ok(new)
            })
            .await
    }

    fn check_progress(&self, is_fresh_start: bool, next: &str) -> Result<(), BoxError> {
        let mut barren = self.barren.lock().expect("nothing panics under this lock");
        if is_fresh_start {
            barren.clear();
        }
        let next = barren.hasher().hash_one(next);
        if !barren.insert(next) {
            Err("the source loops: it repeats a cursor, and brings no new item".into())
        } else if barren.len() > MOST_BARREN_PAGES {
            Err(format!("the source loops: {MOST_BARREN_PAGES} pages brought no new item").into())
        } else {
            Ok(())
        }
    }
}
