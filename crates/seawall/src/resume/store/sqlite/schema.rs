//! The stored format. Every later release must open it: to change it, add a migration.

use std::num::NonZeroU32;

use rusqlite::Transaction;
use tower::BoxError;

/// Each leads from the version that is its index to the next. The version has a table of its own,
/// because `user_version` is the user's.
///
/// Events are found by `id`, which `AUTOINCREMENT` keeps from being used twice. Their keys are
/// random, so an index on those would make each event cost a page of its own in each commit.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE seawall_schema (version INTEGER NOT NULL);
    INSERT INTO seawall_schema VALUES (0);
    CREATE TABLE seawall_jobs (
        name TEXT NOT NULL PRIMARY KEY,
        steps INTEGER NOT NULL,
        next TEXT NOT NULL,
        checksum INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE seawall_events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        job TEXT NOT NULL,
        key TEXT NOT NULL,
        payload TEXT NOT NULL,
        checksum INTEGER NOT NULL,
        refusal TEXT
    ) STRICT;
    CREATE INDEX seawall_outbox ON seawall_events (job, refusal);
"];

/// Brings seawall's tables up to date, and makes sure that they are whole.
pub(super) fn prepare(transaction: &Transaction<'_>) -> Result<(), BoxError> {
    let version = stored_version(transaction)?;
    let Some(missing) = MIGRATIONS.get(version..) else {
        let known = MIGRATIONS.len();
        return Err(format!(
            "a newer seawall wrote it: its schema is version {version}, and this one reads up to {known}"
        )
        .into());
    };
    for migration in missing {
        transaction.execute_batch(migration)?;
        transaction.execute("UPDATE seawall_schema SET version = version + 1", [])?;
    }
    // A damaged index hides rows without any error.
    for table in ["seawall_jobs", "seawall_events"] {
        let sql = format!("PRAGMA integrity_check({table})");
        if transaction.query_row(&sql, [], |row| row.get::<_, String>(0))? != "ok" {
            return Err(format!("the file is damaged: {table} fails its integrity check").into());
        }
    }
    Ok(())
}

/// 0 for a file that has none of seawall's tables yet.
fn stored_version(transaction: &Transaction<'_>) -> Result<usize, BoxError> {
    // A query, because `table_exists` reads a cached schema that may be older than the write lock.
    let has_version = "SELECT 1 FROM sqlite_schema WHERE name = 'seawall_schema'";
    if !transaction.prepare(has_version)?.exists([])? {
        return Ok(0);
    }
    let version: NonZeroU32 = transaction
        .query_one("SELECT version FROM seawall_schema", [], |row| row.get(0))
        .map_err(|error| format!("cannot read the version in seawall_schema: {error}"))?;
    Ok(version.get() as usize)
}
