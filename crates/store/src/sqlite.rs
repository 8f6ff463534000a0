//! The SQLite dialect: one file in WAL mode, synced at every commit.

use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, Statement};

use crate::migration::spell_types;
use crate::transaction::{Dialect, LOCK_WAIT, OnRow};
use crate::value::{Source, unexpected};
use crate::{Access, Cast, Error, Result, Row, Rows, Type, Value};

/// SQLite's lock has no queue: a waiter polls, and gets in only if it finds the lock free. So a
/// writer that has kept the lock for a whole turn steps aside for longer than a waiter sleeps.
const TURN: Duration = Duration::from_millis(50);
const STEP_ASIDE: Duration = Duration::from_micros(600);
const POLL: Duration = Duration::from_micros(200);
const SYNC_EVERY: Duration = Duration::from_millis(30);

const USUAL_CACHE: &str = "PRAGMA cache_size = -49152";
const SMALL_CACHE: &str = "PRAGMA cache_size = -2048";

/// Statement sizes for bulk inserts, largest first. Each is prepared once. On a STRICT table, every
/// statement first copies the pages that it will change to a journal of its own, so large ones pay.
const ROWS_PER_INSERT: [usize; 4] = [1024, 64, 8, 1];

pub(crate) struct Sqlite {
    link: rusqlite::Connection,
    writing: bool,
    has_small_cache: bool,
    /// Dropping it ends the thread of [`sync_early`].
    early_syncs: Option<Sender<()>>,
    turn_began: Instant,
    last_write_ended: Instant,
}

/// Only the owner may read a new book.
pub(crate) fn create_file(path: &Path) -> Result<()> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
            Err(Error::BadLocation(format!("cannot create {}: {error}", path.display())))
        }
        _ => Ok(()),
    }
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if !path.is_file() {
            let refusal = if path.exists() { Error::NotABook } else { Error::NoBook };
            return Err(refusal(path.display().to_string()));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut link = rusqlite::Connection::open_with_flags(path, flags)?;
        link.busy_handler(Some(wait_for_lock))?;
        link.set_prepared_statement_cache_capacity(256);
        let settings = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
            PRAGMA wal_autocheckpoint = 16384; PRAGMA journal_size_limit = 134217728;
            PRAGMA trusted_schema = OFF";
        link.execute_batch(&format!("{settings}; {USUAL_CACHE}")).map_err(|error| {
            match error.sqlite_error_code() {
                Some(ErrorCode::NotADatabase) => Error::NotABook(path.display().to_string()),
                _ => error.into(),
            }
        })?;
        let now = Instant::now();
        Ok(Self {
            link,
            writing: false,
            has_small_cache: false,
            early_syncs: None,
            turn_began: now,
            last_write_ended: now,
        })
    }

    fn end(&mut self, sql: &str) -> Result<()> {
        self.early_syncs = None;
        let ended = self.execute(sql, &[]);
        if std::mem::take(&mut self.writing) {
            self.last_write_ended = Instant::now();
        }
        ended.map(drop)
    }
}

/// Syncs the log while a long write fills it, which leaves the commit little to wait for. SQLite
/// holds no lock on that file, so closing it here drops none.
fn sync_early(log: String) -> Sender<()> {
    let (writing, ended) = channel();
    std::thread::spawn(move || {
        while ended.recv_timeout(SYNC_EVERY) == Err(RecvTimeoutError::Timeout) {
            let _ = std::fs::File::open(&log).and_then(|log| log.sync_data());
        }
    });
    writing
}

fn wait_for_lock(attempts: i32) -> bool {
    sleep(POLL);
    POLL * attempts.cast_unsigned() < LOCK_WAIT
}

impl Dialect for Sqlite {
    fn begin(&mut self, access: Access) -> Result<()> {
        if std::mem::take(&mut self.has_small_cache) {
            self.link.execute_batch(USUAL_CACHE)?;
        }
        if access == Access::Read {
            return self.execute("BEGIN", &[]).map(drop);
        }
        let idle = self.last_write_ended.elapsed();
        if idle >= STEP_ASIDE || self.turn_began.elapsed() >= TURN {
            sleep(STEP_ASIDE.saturating_sub(idle));
            self.turn_began = Instant::now();
        }
        self.execute("BEGIN IMMEDIATE", &[])?;
        self.writing = true;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.end("COMMIT")
    }

    fn roll_back(&mut self) {
        // It fails when SQLite has rolled back by itself; any other failure stops the next BEGIN.
        let _ = self.end("ROLLBACK");
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        let mut statement = self.link.prepare_cached(sql)?;
        bind_all(&mut statement, params)?;
        Ok(statement.raw_execute()? as u64)
    }

    fn for_each(&mut self, sql: &str, params: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
        let mut statement = self.link.prepare_cached(sql)?;
        bind_all(&mut statement, params)?;
        step_through(&mut statement, on_row)
    }

    fn for_each_of(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        list: &[Value<'_>],
        on_row: OnRow<'_>,
    ) -> Result<()> {
        let mut statement = self.link.prepare_cached(&sql.replace("= ANY(", "= ("))?;
        bind_all(&mut statement, params)?;
        for value in list {
            bind(&mut statement, params.len() + 1, *value)?;
            step_through(&mut statement, on_row)?;
        }
        Ok(())
    }

    fn lock_row(&mut self, sql: &str, on_row: OnRow<'_>) -> Result<Timestamp> {
        self.for_each(sql, &[], on_row)?;
        self.clock()
    }

    fn clock(&mut self) -> Result<Timestamp> {
        Timestamp::from_microsecond(Timestamp::now().as_microsecond())
            .map_err(|error| unexpected(&error))
    }

    fn expect_one_pass(&mut self) -> Result<()> {
        self.has_small_cache = true;
        // Only Linux also tells SQLite's own descriptor of a sync that has failed on another.
        if self.writing && cfg!(target_os = "linux") {
            self.early_syncs = self.link.path().map(|book| sync_early(format!("{book}-wal")));
        }
        Ok(self.link.execute_batch(SMALL_CACHE)?)
    }

    fn insert(&mut self, rows: &Rows<'_>, conflict_clause: &str) -> Result<()> {
        let (name, width) = (rows.table.name, rows.table.columns.len());
        let (columns, row) =
            (rows.table.column_list(), format!("({})", vec!["?"; width].join(",")));
        let mut rest = &rows.cells[..];
        for count in ROWS_PER_INSERT {
            let chunks = rest.chunks_exact(count * width);
            if chunks.len() == 0 {
                continue;
            }
            rest = chunks.remainder();
            let tuples = vec![row.as_str(); count].join(",");
            let sql = format!(
                "INSERT OR ROLLBACK INTO {name} ({columns}) VALUES {tuples} {conflict_clause}"
            );
            let mut statement = self.link.prepare_cached(&sql)?;
            let mut bound: &[Value<'_>] = &[];
            for chunk in chunks {
                for (at, value) in chunk.iter().enumerate() {
                    // A binding outlasts the execution, and many columns repeat.
                    if bound.get(at) != Some(value) {
                        bind(&mut statement, at + 1, *value)?;
                    }
                }
                statement.raw_execute()?;
                bound = chunk;
            }
        }
        Ok(())
    }

    fn prepare_place(&mut self) -> Result<()> {
        // Smaller pages slow bulk writes, and larger ones slow small commits.
        self.link.pragma_update(None, "page_size", 8192)?;
        // When two processes switch at once, one is told "busy" without its handler being asked.
        let mut attempts = 0..;
        loop {
            match self
                .link
                .query_one("PRAGMA journal_mode = WAL", [], |row| row.get::<_, String>(0))
            {
                Ok(mode) if mode == "wal" => return Ok(()),
                Ok(_) => {
                    return Err(Error::BadLocation(
                        "this file system cannot hold a book; use a local disk".into(),
                    ));
                }
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && attempts.next().is_some_and(wait_for_lock) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn lock_definitions(&mut self) -> Result<()> {
        // A write transaction already holds the whole file.
        Ok(())
    }

    fn define(&mut self, script: &str) -> Result<()> {
        let names = [
            "INTEGER PRIMARY KEY",
            "INTEGER",
            "TEXT",
            "BLOB",
            "TEXT",
            "INTEGER",
            "STRICT",
            // Not STRICT, which would journal each statement of a large load.
            "WITHOUT ROWID",
        ];
        Ok(self.link.execute_batch(&spell_types(script, names))?)
    }

    fn element(&self, array: &str, at: usize) -> String {
        format!("json_extract({array}, '$[{at}]')")
    }

    fn type_for(&self, cast: Cast) -> &'static str {
        if cast == Cast::Number { "NUMERIC" } else { "TEXT" }
    }

    fn redefine_view(&mut self, name: &str, definition: &str) -> Result<()> {
        Ok(self.link.execute_batch(&format!("DROP VIEW IF EXISTS {name}; {definition}"))?)
    }

    fn make_append_only(&mut self, table: &str) -> Result<()> {
        guards(table).iter().try_for_each(|guard| self.define(guard))
    }

    fn is_append_only(&mut self, table: &str) -> Result<bool> {
        let mut found = self.link.prepare_cached("SELECT 1 FROM sqlite_master WHERE sql = ?1")?;
        let [update, delete] = guards(table);
        Ok(found.exists([update])? && found.exists([delete])?)
    }

    fn tables_query(&self) -> &'static str {
        "SELECT name FROM sqlite_master WHERE type = 'table'"
    }
}

fn guards(table: &str) -> [String; 2] {
    ["update", "delete"].map(|change| {
        format!(
            "CREATE TRIGGER {table}_refuses_{change} BEFORE {change} ON {table} \
             BEGIN SELECT RAISE(ABORT, 'the table {table} is append-only'); END"
        )
    })
}

fn step_through(statement: &mut Statement<'_>, on_row: OnRow<'_>) -> Result<()> {
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        on_row(Row(Source::Sqlite(row)))?;
    }
    Ok(())
}

fn bind_all(statement: &mut Statement<'_>, params: &[Value<'_>]) -> rusqlite::Result<()> {
    params.iter().zip(1..).try_for_each(|(value, at)| bind(statement, at, *value))
}

#[inline]
fn bind(statement: &mut Statement<'_>, at: usize, value: Value<'_>) -> rusqlite::Result<()> {
    match value {
        Value::Null => statement.raw_bind_parameter(at, rusqlite::types::Null),
        Value::Int(number) | Value::Instant(number) => statement.raw_bind_parameter(at, number),
        Value::Text(text) => statement.raw_bind_parameter(at, text),
        Value::Bytes(bytes) => statement.raw_bind_parameter(at, bytes),
        Value::Date(day) => statement.raw_bind_parameter(at, day.to_string()),
    }
}

#[inline(always)]
pub(crate) fn value<'a>(
    row: &'a rusqlite::Row<'_>,
    column: usize,
    expected: Type,
) -> Result<Value<'a>> {
    let stored = row.get_ref(column)?;
    let value = match (stored, expected) {
        (ValueRef::Null, _) => Some(Value::Null),
        (ValueRef::Integer(number), Type::Int) => Some(Value::Int(number)),
        (ValueRef::Integer(micros), Type::Instant) => Some(Value::Instant(micros)),
        (ValueRef::Text(text), Type::Text) => str::from_utf8(text).ok().map(Value::Text),
        (ValueRef::Text(text), Type::Date) if text.len() == "YYYY-MM-DD".len() => {
            jiff::fmt::temporal::DateTimeParser::new().parse_date(text).ok().map(Value::Date)
        }
        (ValueRef::Blob(bytes), Type::Bytes) => Some(Value::Bytes(bytes)),
        _ => None,
    };
    value.ok_or_else(|| unexpected(&stored))
}
