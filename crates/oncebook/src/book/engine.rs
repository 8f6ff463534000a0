//! Owns a book's connections, and lends them out for reading and for writing.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use oncebook_store::{
    Access, Connection, Error as StoreError, Location, Migration, Rows, Table, Transaction, values,
};
use parking_lot::Mutex;

use super::commit::Memory;
use super::crash_point;
use super::gauges::Stopwatch;
use super::news::News;
use super::{Actor, BookOptions, Commit, SETTING, Settings, clock, head_position};
use crate::Result;

const MAX_IDLE_READERS: usize = 16;

/// The stored format, as the capabilities together define it.
#[derive(Debug)]
pub(crate) struct Schema {
    pub migrations: &'static [Migration],
    /// The tables that the hash chain covers. Each has an ascending integer key as its first
    /// column, and a column `position` that never falls as the key rises.
    pub history: &'static [&'static Table],
}

#[derive(Debug)]
pub struct Engine {
    pub(crate) settings: Settings,
    pub(crate) schema: &'static Schema,
    location: Location,
    // This lock is fair in the long run, so a busy poster cannot starve another writer.
    writer: Mutex<Writer>,
    readers: Mutex<Vec<Connection>>,
    last_written: AtomicI64,
    pub(super) news: News,
    pub(crate) commits: Stopwatch,
}

#[derive(Debug, Default)]
struct Writer {
    connection: Option<Connection>,
    memory: Memory,
}

impl Engine {
    /// Also says whether the book is new. If it is, `furnish` runs in its first commit.
    pub(crate) fn init(
        location: &Location,
        schema: &'static Schema,
        options: &BookOptions,
        actor: &Actor,
        furnish: impl FnOnce(&mut Commit<'_>) -> Result<()>,
    ) -> Result<(Self, bool)> {
        let fresh = Settings::new(options)?;
        let mut connection = Connection::create(location)?;
        let found = connection.migrate(schema.migrations, |mut sql, found| {
            if found > 0 {
                return mark_format(sql, schema);
            }
            let real = sql.clock()?;
            let offset = clock::offset(real, options.clock.unwrap_or(real));
            let first_head =
                values![&[0_u8; 32][..], clock::shown(real, offset - 1), schema.format(), offset];
            sql.execute("INSERT INTO head VALUES (1, 0, ?1, ?2, ?3, ?4, 0)", &first_head)?;
            let mut commit = Commit::begin(sql, &fresh, schema, Memory::default())?;
            fresh.write(&mut commit, actor)?;
            furnish(&mut commit)?;
            crash_point(format_args!("book.migrated"));
            commit.finish().map(drop)
        })?;
        let engine = Self::over(connection, location, schema)?;
        engine.settings.check_against(options)?;
        Ok((engine, found == 0))
    }

    pub(crate) fn open(location: &Location, schema: &'static Schema) -> Result<Self> {
        let mut connection = Connection::open(location)?;
        let found = connection.format()?;
        if found == 0 {
            return Err(StoreError::NoBook(location.to_string()).into());
        }
        if found != schema.format() {
            connection.migrate(schema.migrations, |sql, _| mark_format(sql, schema))?;
        }
        Self::over(connection, location, schema)
    }

    /// Commits a restored book, whose ids from here on are unlike any that it has lost. `work` records its first event.
    pub(crate) fn begin_epoch(
        mut sql: Transaction<'_>,
        schema: &Schema,
        mut settings: Settings,
        work: impl FnOnce(&mut Commit<'_>) -> Result<()>,
    ) -> Result<()> {
        sql.execute("UPDATE head SET format = ?1", &values![schema.format()])?;
        let first = head_position(&mut sql)? + 1;
        let epoch = settings.draw_epoch(first);
        let mut commit = Commit::begin(sql, &settings, schema, Memory::default())?;
        let id = commit.next_id(&SETTING)?;
        commit.append(&Rows::one(&SETTING, values![id, first, "epoch", epoch.as_str()]))?;
        work(&mut commit).and_then(|()| commit.finish().map(drop))
    }

    fn over(
        mut connection: Connection,
        location: &Location,
        schema: &'static Schema,
    ) -> Result<Self> {
        let settings = Settings::read(&mut connection.begin(Access::Read)?)?;
        let readers = Mutex::new(vec![connection]);
        Ok(Self {
            settings,
            schema,
            location: location.clone(),
            writer: Mutex::default(),
            readers,
            last_written: AtomicI64::new(0),
            news: News::default(),
            commits: Stopwatch::default(),
        })
    }

    fn idle_connection(&self) -> Result<Connection> {
        let idle = self.readers.lock().pop();
        Ok(idle.map_or_else(|| Connection::open(&self.location), Ok)?)
    }

    /// Reads one snapshot, which holds every write that has been answered.
    pub(crate) fn read<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.idle_connection()?;
        let result = work(&mut connection.begin(Access::Read)?);
        let mut readers = self.readers.lock();
        if readers.len() < MAX_IDLE_READERS {
            readers.push(connection);
        }
        result
    }

    /// The one write path: locks the book, runs `work`, commits, and only then returns. If `work`
    /// fails, nothing of it is kept.
    pub(crate) fn write<T>(&self, work: impl FnOnce(&mut Commit<'_>) -> Result<T>) -> Result<T> {
        let began_at = std::time::Instant::now();
        let Writer { connection, memory } = &mut *self.writer.lock();
        let connection = match connection {
            Some(connection) => connection,
            None => connection.insert(self.idle_connection()?),
        };
        let sql = connection.begin(Access::Write)?;
        // Only a commit that succeeds gives the memory back.
        let mut commit = Commit::begin(sql, &self.settings, self.schema, std::mem::take(memory))?;
        let result = work(&mut commit)?;
        let position = commit.position();
        *memory = commit.finish()?;
        self.commits.note(began_at.elapsed());
        self.last_written.store(position, Ordering::Relaxed);
        self.news.announce(position);
        Ok(result)
    }

    /// The position at which this process last left the book.
    pub(crate) fn last_written(&self) -> i64 {
        self.last_written.load(Ordering::Relaxed)
    }
}

impl Schema {
    pub fn format(&self) -> i64 {
        self.migrations.len() as i64
    }
}

/// Stops any older program that still has the book open, at its next write.
fn mark_format(mut sql: Transaction<'_>, schema: &Schema) -> Result<()> {
    sql.execute("UPDATE head SET format = ?1", &values![schema.format()])?;
    Ok(sql.commit()?)
}

/// The last position that had been recorded at `instant`, or that has been by now.
pub(crate) fn known_position(sql: &mut Transaction<'_>, instant: Option<Timestamp>) -> Result<i64> {
    let last =
        "SELECT position FROM chain WHERE recorded_at <= ?1 ORDER BY recorded_at DESC LIMIT 1";
    Ok(sql.number(last, &values![instant.unwrap_or(Timestamp::MAX)])?.unwrap_or(0))
}
