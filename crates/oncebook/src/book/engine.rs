//! Owns a book's connections, and lends them out for reading and for writing.

use jiff::Timestamp;
use oncebook_store::{
    Access, Connection, Error as StoreError, Location, Migration, Table, Transaction, values,
};
use parking_lot::Mutex;

use super::commit::Memory;
use super::{Actor, BookOptions, Commit, Settings};
use crate::Result;

const MAX_IDLE_READERS: usize = 8;
const MAX_PLANS: usize = 100;

/// The stored format, as the capabilities together define it.
#[derive(Debug)]
pub(crate) struct Schema {
    pub migrations: &'static [Migration],
    /// The tables that the hash chain covers. Each has an ascending integer key as its first
    /// column, and a column `position` that never falls as the key rises.
    pub history: &'static [&'static Table],
}

#[derive(Debug)]
pub(crate) struct Engine {
    pub settings: Settings,
    pub schema: &'static Schema,
    location: Location,
    // This lock is fair in the long run, so a busy poster cannot starve another writer.
    writer: Mutex<Writer>,
    readers: Mutex<Vec<Connection>>,
}

#[derive(Debug, Default)]
struct Writer {
    connection: Option<Connection>,
    memory: Memory,
}

impl Engine {
    /// Also says whether the book is new.
    pub fn init(
        location: &Location,
        schema: &'static Schema,
        options: &BookOptions,
        actor: &Actor,
    ) -> Result<(Self, bool)> {
        let fresh = Settings::new(options)?;
        let mut connection = Connection::create(location)?;
        let found = connection.migrate(schema.migrations, |mut sql, found| {
            if found > 0 {
                return mark_format(sql, schema);
            }
            let first_head = values![&[0_u8; 32][..], Timestamp::UNIX_EPOCH, schema.format()];
            sql.execute("INSERT INTO head VALUES (1, 0, ?1, ?2, ?3)", &first_head)?;
            let mut commit = Commit::begin(sql, &fresh, schema, Memory::default())?;
            fresh.write(&mut commit, actor)?;
            commit.finish().map(drop)
        })?;
        let engine = Self::over(connection, location, schema)?;
        engine.settings.check_against(options)?;
        Ok((engine, found == 0))
    }

    pub fn open(location: &Location, schema: &'static Schema) -> Result<Self> {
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

    fn over(
        mut connection: Connection,
        location: &Location,
        schema: &'static Schema,
    ) -> Result<Self> {
        let settings = Settings::read(&mut connection.begin(Access::Read)?)?;
        let readers = Mutex::new(vec![connection]);
        Ok(Self { settings, schema, location: location.clone(), writer: Mutex::default(), readers })
    }

    fn idle_connection(&self) -> Result<Connection> {
        let idle = self.readers.lock().pop();
        Ok(idle.map_or_else(|| Connection::open(&self.location), Ok)?)
    }

    /// Reads one snapshot, which holds every write that has been answered.
    pub fn read<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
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
    pub fn write<T>(&self, work: impl FnOnce(&mut Commit<'_>) -> Result<T>) -> Result<T> {
        let Writer { connection, memory } = &mut *self.writer.lock();
        let connection = match connection {
            Some(connection) => connection,
            None => connection.insert(self.idle_connection()?),
        };
        let sql = connection.begin(Access::Write)?;
        // Only a commit that succeeds gives the memory back.
        let mut commit = Commit::begin(sql, &self.settings, self.schema, std::mem::take(memory))?;
        let result = work(&mut commit)?;
        *memory = commit.finish()?;
        Ok(result)
    }

    /// For long work, which must not hold the lock. It is planned on a snapshot, and published
    /// only if `version` is still what it was then. Otherwise it is planned again.
    pub fn plan_and_write<V: PartialEq, P, T>(
        &self,
        version: impl Fn(&mut Transaction<'_>) -> Result<V>,
        plan: impl Fn(&mut Transaction<'_>) -> Result<P>,
        publish: impl Fn(&mut Commit<'_>, &P) -> Result<T>,
    ) -> Result<T> {
        for _ in 0..MAX_PLANS {
            let (planned_at, plan) = self.read(|sql| Ok((version(sql)?, plan(sql)?)))?;
            let published = self.write(|commit| {
                let unchanged = version(&mut commit.sql)? == planned_at;
                unchanged.then(|| publish(commit, &plan)).transpose()
            })?;
            if let Some(result) = published {
                return Ok(result);
            }
        }
        Err(StoreError::Failed(format!(
            "others changed the same records {MAX_PLANS} times over; try again"
        ))
        .into())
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

/// The last position that had been recorded at `instant`, or 0.
pub(crate) fn position_known_at(sql: &mut Transaction<'_>, instant: Timestamp) -> Result<i64> {
    let last =
        "SELECT position FROM chain WHERE recorded_at <= ?1 ORDER BY recorded_at DESC LIMIT 1";
    Ok(sql.number(last, &values![instant])?.unwrap_or(0))
}
