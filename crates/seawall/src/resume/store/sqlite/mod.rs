//! A [`Store`] in an SQLite file, which may hold many jobs and the user's own tables.

mod database;
mod record;
mod schema;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use rusqlite;
use rusqlite::{Connection, OptionalExtension, Row, Transaction, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::BoxError;

pub use database::Database;
use record::Record;

use super::{Event, Position, Receipt, SetAside, Store};
use crate::resume::Step;

/// One job in a [`Database`]. Its checkpoint and payloads are kept as JSON.
pub struct SqliteStore<C, E> {
    database: Database,
    job: Arc<str>,
    types: PhantomData<fn() -> (C, E)>,
}

/// The user's own part of a step's transaction. See [`Step::write`].
#[derive(Default)]
pub struct Writes(Vec<Write>);

type Write = Box<dyn FnOnce(&Transaction<'_>) -> rusqlite::Result<()> + Send>;

impl<C, E> Step<C, E, Writes> {
    /// Runs `write` in the transaction that commits this step. If it fails, nothing is committed.
    #[must_use]
    pub fn write<T>(
        mut self,
        write: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Self {
        self.writes.0.push(Box::new(|transaction| write(transaction).map(drop)));
        self
    }
}

impl Database {
    /// The store of the job with this name.
    pub fn job<C, E>(&self, name: &str) -> SqliteStore<C, E> {
        SqliteStore { database: self.clone(), job: name.into(), types: PhantomData }
    }
}

impl<C, E: DeserializeOwned + Send + 'static> SqliteStore<C, E> {
    /// Up to `limit` of the oldest events that were refused for good.
    ///
    /// # Errors
    ///
    /// If the file cannot be read.
    pub async fn set_aside(&self, limit: usize) -> Result<Vec<SetAside<E>>, BoxError> {
        self.events("refusal IS NOT NULL", limit, |event, row| {
            Ok(SetAside { event, reason: row.get("refusal")? })
        })
        .await
    }

    /// Puts all that were set aside back at the front of the outbox, and returns their number.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub async fn requeue(&self) -> Result<usize, BoxError> {
        let job = self.job.clone();
        let sql = "UPDATE seawall_events SET refusal = NULL WHERE job = ? AND refusal IS NOT NULL";
        self.database.transaction(move |transaction| transaction.execute(sql, [job])).await
    }

    async fn events<T: Send + 'static>(
        &self,
        condition: &str,
        limit: usize,
        finish: fn(Event<E>, &Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, BoxError> {
        let (job, limit) = (self.job.clone(), i64::try_from(limit).unwrap_or(i64::MAX));
        let sql = format!(
            "SELECT id, key, payload, checksum, refusal FROM seawall_events
             WHERE job = ? AND {condition} ORDER BY id LIMIT ?"
        );
        self.database
            .with_connection(move |connection| {
                let read = |row: &Row<'_>| {
                    let key: String = row.get("key")?;
                    let payload = Record::read(row, "payload")?.decode(&key)?;
                    Ok(finish(Event { key, payload }, row)?)
                };
                connection
                    .prepare_cached(&sql)?
                    .query_and_then(params![job, limit], read)?
                    .collect()
            })
            .await
    }
}

impl<C, E> Store for SqliteStore<C, E>
where
    C: Serialize + DeserializeOwned + Send + Sync + 'static,
    E: Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Checkpoint = C;
    type Payload = E;
    type Writes = Writes;

    fn name(&self) -> &str {
        &self.job
    }

    async fn load(&self) -> Result<Position<C>, BoxError> {
        let job = self.job.clone();
        self.database
            .with_connection(move |connection| {
                let Some((steps, record)) = stored_position(connection, &job)? else {
                    return Ok(Position::START);
                };
                let next: Vec<C> = record.decode(&steps.to_string())?;
                Ok(Position { steps, next: next.into_iter().next() })
            })
            .await
    }

    async fn commit(
        &self,
        position: &Position<C>,
        events: &[Event<E>],
        writes: Writes,
    ) -> Result<bool, BoxError> {
        let (job, steps) = (self.job.clone(), position.steps);
        // A list of none or one, because JSON's `null` could be a checkpoint as well as the end.
        let next = Record::encode::<Vec<C>>(position.next.as_slice(), &steps.to_string())?;
        let events = events
            .iter()
            .map(|Event { key, payload }| Ok((key.clone(), Record::encode::<E>(payload, key)?)))
            .collect::<Result<Vec<_>, BoxError>>()?;
        self.database
            .transaction(move |transaction| {
                let stored = stored_position(transaction, &job)?.map_or(0, |(steps, _)| steps);
                if steps.checked_sub(1) != Some(stored) {
                    return Ok(false);
                }
                transaction
                    .prepare_cached("REPLACE INTO seawall_jobs VALUES (?, ?, ?, ?)")?
                    .execute(params![job, steps.cast_signed(), next.json, next.checksum])?;
                let mut insert = transaction.prepare_cached(
                    "INSERT INTO seawall_events (job, key, payload, checksum) VALUES (?, ?, ?, ?)",
                )?;
                for (key, payload) in events {
                    insert.execute(params![job, key, payload.json, payload.checksum])?;
                }
                writes.0.into_iter().try_for_each(|write| write(transaction))?;
                Ok(true)
            })
            .await
    }

    async fn pending(&self, limit: usize) -> Result<Vec<(u64, Event<E>)>, BoxError> {
        self.events("refusal IS NULL", limit, |event, row| Ok((unsigned(row, "id")?, event))).await
    }

    async fn settle(&self, receipts: Vec<(u64, Receipt)>) -> Result<(), BoxError> {
        self.database
            .transaction(move |transaction| {
                let mut remove = transaction.prepare_cached(
                    "DELETE FROM seawall_events WHERE id = ? AND refusal IS NULL",
                )?;
                let mut set_aside = transaction.prepare_cached(
                    "UPDATE seawall_events SET refusal = ? WHERE id = ? AND refusal IS NULL",
                )?;
                for (number, receipt) in receipts {
                    let id = number.cast_signed();
                    match receipt {
                        Receipt::Accepted => remove.execute([id])?,
                        Receipt::Refused(reason) => set_aside.execute(params![reason, id])?,
                    };
                }
                Ok(())
            })
            .await
    }
}

fn stored_position(connection: &Connection, job: &str) -> rusqlite::Result<Option<(u64, Record)>> {
    connection
        .prepare_cached("SELECT steps, next, checksum FROM seawall_jobs WHERE name = ?")?
        .query_row([job], |row| Ok((unsigned(row, "steps")?, Record::read(row, "next")?)))
        .optional()
}

fn unsigned(row: &Row<'_>, column: &str) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

impl<C, E> fmt::Debug for SqliteStore<C, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("job", &self.job).finish_non_exhaustive()
    }
}

impl fmt::Debug for Writes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writes").finish_non_exhaustive()
    }
}
