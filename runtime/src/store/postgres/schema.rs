//! The tables in PostgreSQL, how they are made and migrated, and the settings that the promises need.

use super::link::{Link, failure};
use crate::model::{Result, error::refuse};

/// The store's format is the number of these that it has been through. One that has been released never changes.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE format (version integer NOT NULL);
    INSERT INTO format VALUES (0);

    CREATE TABLE nodes (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        seat text NOT NULL,
        system text NOT NULL,
        url text,
        version text NOT NULL,
        started_at bigint NOT NULL,
        lease_ends timestamptz NOT NULL,
        is_draining boolean NOT NULL DEFAULT false
    );
    CREATE SEQUENCE epochs;
    CREATE TABLE partitions (id bigint PRIMARY KEY, node bigint, epoch bigint NOT NULL DEFAULT nextval('epochs'));
    CREATE TABLE stamps (partition bigint PRIMARY KEY, stamp bigint NOT NULL);

    CREATE TABLE journal (
        partition bigint, position bigint, checksum bigint NOT NULL, record bytea NOT NULL,
        PRIMARY KEY (partition, position)
    ) WITH (toast_tuple_target = 8160, vacuum_truncate = false, toast.vacuum_truncate = false);
    CREATE TABLE folded (partition bigint PRIMARY KEY, position bigint NOT NULL);
    CREATE TABLE pages (partition bigint, low bytea, page bytea NOT NULL, PRIMARY KEY (partition, low))
        WITH (toast_tuple_target = 8160);
    CREATE TABLE large_values (partition bigint, key bytea, value bytea NOT NULL, PRIMARY KEY (partition, key));

    -- Compression would cost more processor time than all else that the database does for a unit.
    ALTER TABLE journal ALTER record SET STORAGE EXTERNAL;
    ALTER TABLE pages ALTER page SET STORAGE EXTERNAL;
    ALTER TABLE large_values ALTER value SET STORAGE EXTERNAL;
"];

/// The name of a setting that lets a commit be lost, if there is one.
pub const UNSAFE_SETTING: &str = "
    SELECT name FROM unnest(ARRAY['fsync', 'full_page_writes', 'synchronous_commit']) name
    WHERE current_setting(name) = 'off'";

pub fn refuse_unsafe(settings: &[tokio_postgres::Row]) -> Result<()> {
    let Some(setting) = settings.first() else { return Ok(()) };
    Err(failure(format_args!("`{}` is off, so commits are not durable: turn it on", setting.try_get::<_, &str>(0)?)))
}

/// Opens a transaction in which the tables have this release's format, and no other process makes or joins them.
pub fn begin_joining(link: &Link, schema: &str) -> Result<()> {
    if link.row("SELECT pg_is_in_recovery()", &[])?.try_get(0)? {
        return Err(failure("this server is a standby: give the primary's address, or all addresses"));
    }
    refuse_unsafe(&link.query(UNSAFE_SETTING, &[])?)?;
    link.run("BEGIN")?;
    link.query("SELECT pg_advisory_xact_lock(hashtext('tidegate'), hashtext($1))", &[&schema])?;
    let missing = missing_migrations(link, schema)?;
    // Asked first, since a role that was given its schema may have no right to create one.
    if link.query("SELECT FROM pg_namespace WHERE nspname = $1", &[&schema])?.is_empty() {
        link.run(&format!("CREATE SCHEMA \"{schema}\""))?;
    }
    missing.iter().try_for_each(|migration| link.run(&format!("{migration} UPDATE format SET version = version + 1")))
}

pub fn missing_migrations(link: &Link, schema: &str) -> Result<&'static [&'static str]> {
    let found = link.query("SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'format'", &[&schema])?;
    let format: i32 = if found.is_empty() { 0 } else { link.row("SELECT version FROM format", &[])?.try_get(0)? };
    let newest = MIGRATIONS.len();
    let Some(missing) = MIGRATIONS.get(format as usize..) else {
        refuse!(Storage, "the store has format {format} and this Tidegate reads format {newest}: use a newer one");
    };
    Ok(missing)
}
