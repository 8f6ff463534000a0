//! The PostgreSQL dialect: one schema, named afresh in each transaction.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use bytes::BytesMut;
use jiff::civil::{Date, date};
use jiff::{SignedDuration, Timestamp};
use postgres::config::Host;
use postgres::error::SqlState;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{FromSql, IsNull, ToSql, Type as PgType, to_sql_checked};
use postgres::{Client, Config, RowIter, Statement};

use crate::migration::spell_types;
use crate::tls::Tls;
use crate::transaction::{Dialect, LOCK_WAIT, OnRow};
use crate::value::Source;
use crate::{Access, Cast, Error, Result, Row, Rows, Type, Value};

/// A writer that is silent for this long is taken to be frozen, and loses the lock.
const FROZEN_AFTER: Duration = Duration::from_secs(10);
const CONNECT_WAIT: Duration = Duration::from_secs(10);
const ROWS_PER_INSERT: usize = 32_768;
const DIRECT: &str = "oncebook.direct";

type Parameter<'a> = (&'a (dyn ToSql + Sync), PgType);

#[derive(Clone)]
pub(crate) struct Address {
    config: Config,
    tls: Tls,
    schema: String,
}

impl Address {
    pub(crate) fn parse(url: &str, schema: &str) -> Result<Self> {
        let plain =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte);
        if !(1..=63).contains(&schema.len())
            || !schema.bytes().all(plain)
            || schema.starts_with("pg_")
        {
            return Err(Error::BadLocation(format!(
                "{schema:?} cannot name a book; use up to 63 of a-z, 0-9, _ and -, not starting with pg_"
            )));
        }
        let (url, tls) = Tls::take_from_url(url)?;
        let mut config: Config = url.parse().map_err(|error| match Error::from(error) {
            Error::Failed(cause) => {
                Error::BadLocation(format!("the store's URL is unusable: {cause}"))
            }
            other => other,
        })?;
        config.ssl_mode(tls.mode);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_WAIT);
        }
        // A server that vanishes without a word must not hang a writer for hours.
        if config.get_tcp_user_timeout().is_none() {
            config
                .tcp_user_timeout(Duration::from_secs(30))
                .keepalives_idle(Duration::from_secs(15));
        }
        if config.get_application_name().is_none() {
            config.application_name("oncebook");
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self { config, tls, schema: schema.into() })
    }

    pub(crate) fn connect(&self) -> Result<Client> {
        Ok(self.config.connect(self.tls.connector()?)?)
    }

    /// A pooler drops or refuses a setting that it does not know, which shows that it is there.
    fn connect_marked(&self) -> Result<Client> {
        let mut marked = self.config.clone();
        marked
            .options(&format!("{} -c {DIRECT}=on", self.config.get_options().unwrap_or_default()));
        match marked.connect(self.tls.connector()?) {
            Err(error) if error.code() == Some(&SqlState::PROTOCOL_VIOLATION) => self.connect(),
            client => Ok(client?),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or("(default)");
        write!(f, "schema {} of database {database}", self.schema)?;
        if let Some(Host::Tcp(host)) = self.config.get_hosts().first() {
            write!(f, " on {host}:{}", self.config.get_ports().first().unwrap_or(&5432))?;
        }
        Ok(())
    }
}

pub(crate) struct Postgres {
    client: Client,
    /// `None` behind a pooler, where the next transaction may have another session.
    statements: Option<HashMap<String, Statement>>,
    schema: String,
    begin_read: String,
    begin_write: String,
}

impl Postgres {
    pub(crate) fn open(address: &Address) -> Result<Self> {
        let mut client = address.connect_marked()?;
        let commits = format!(
            "SELECT current_setting('synchronous_commit'), current_setting('{DIRECT}', true)"
        );
        let commits = client.query_typed_one(&commits, &[])?;
        let statements = (commits.get::<_, Option<&str>>(1) == Some("on")).then(HashMap::new);
        // A stronger setting, such as one that waits for a standby, is left as it is.
        let durable = if commits.get::<_, &str>(0) == "off" {
            "; SET LOCAL synchronous_commit = on"
        } else {
            ""
        };
        // Every query walks indexes, as in SQLite. A plan that was made while a table was tiny must
        // not go on reading all of it.
        let schema = address.schema.clone();
        let settings = format!(
            "SET LOCAL search_path = \"{schema}\"; SET LOCAL enable_seqscan = off; \
             SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off"
        );
        let begin_read = format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}");
        let begin_write = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {settings}; SET LOCAL lock_timeout = {}; \
             SET LOCAL idle_in_transaction_session_timeout = {}{durable}",
            LOCK_WAIT.as_millis(),
            FROZEN_AFTER.as_millis()
        );
        Ok(Self { client, statements, schema, begin_read, begin_write })
    }

    fn query(&mut self, sql: &str, params: Vec<Parameter<'_>>) -> Result<RowIter<'_>> {
        let Some(statements) = &mut self.statements else {
            return Ok(self.client.query_typed_raw(&sql.replace('?', "$"), params)?);
        };
        if !statements.contains_key(sql) {
            statements.insert(sql.into(), self.client.prepare(&sql.replace('?', "$"))?);
        }
        Ok(self.client.query_raw(&statements[sql], params.into_iter().map(|(value, _)| value))?)
    }

    /// Returns how many rows there were, or were changed.
    fn stream(&mut self, sql: &str, params: Vec<Parameter<'_>>, on_row: OnRow<'_>) -> Result<u64> {
        let mut rows = self.query(sql, params)?;
        while let Some(row) = rows.next()? {
            on_row(Row(Source::Postgres(&row)))?;
        }
        Ok(rows.rows_affected().unwrap_or(0))
    }

    /// Citus passes a definition on to its workers as the whole text that was sent.
    fn run_singly<'a>(&mut self, statements: impl IntoIterator<Item = &'a str>) -> Result<()> {
        Ok(statements.into_iter().try_for_each(|statement| self.client.batch_execute(statement))?)
    }

    /// Runs a query whose last column is the clock.
    fn stream_timed(&mut self, sql: &str, on_row: OnRow<'_>) -> Result<Timestamp> {
        let mut now = Timestamp::UNIX_EPOCH;
        for row in &self.query(sql, Vec::new())?.collect::<Vec<_>>()? {
            now = Row(Source::Postgres(row)).get(row.len() - 1)?;
            on_row(Row(Source::Postgres(row)))?;
        }
        Ok(now)
    }
}

impl Dialect for Postgres {
    fn begin(&mut self, access: Access) -> Result<()> {
        let sql = if access == Access::Read { &self.begin_read } else { &self.begin_write };
        Ok(self.client.batch_execute(sql)?)
    }

    fn commit(&mut self) -> Result<()> {
        Ok(self.client.batch_execute("COMMIT")?)
    }

    fn roll_back(&mut self) {
        // It fails when the link is gone, and then the server rolls back.
        let _ = self.client.batch_execute("ROLLBACK");
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.stream(sql, params.iter().map(single).collect(), &mut |_| Ok(()))
    }

    fn for_each(&mut self, sql: &str, params: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
        self.stream(sql, params.iter().map(single).collect(), on_row).map(drop)
    }

    fn for_each_of(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        list: &[Value<'_>],
        on_row: OnRow<'_>,
    ) -> Result<()> {
        // Left to itself, the planner may take the list for a filter over a whole index. OFFSET
        // makes it run the query once for each value.
        let (at, element) = (params.len() + 1, list[0].kind().map_or("text", type_name));
        let each = sql.replace(&format!("ANY(?{at})"), "wanted");
        let sql = format!(
            "SELECT found.* FROM unnest(?{at}::{element}[]) AS wanted, LATERAL ({each} OFFSET 0) AS found"
        );
        let params = params
            .iter()
            .map(single)
            .chain([(&list as _, array_of(list[0].kind().unwrap_or(Type::Text)))]);
        self.stream(&sql, params.collect(), on_row).map(drop)
    }

    fn lock_row(&mut self, sql: &str, on_row: OnRow<'_>) -> Result<Timestamp> {
        self.stream_timed(
            &format!("SELECT *, clock_timestamp() FROM ({sql} FOR UPDATE) AS locked"),
            on_row,
        )
    }

    fn clock(&mut self) -> Result<Timestamp> {
        self.stream_timed("SELECT clock_timestamp()", &mut |_| Ok(()))
    }

    fn insert(&mut self, rows: &Rows<'_>, conflict_clause: &str) -> Result<()> {
        let (name, width) = (rows.table.name, rows.table.columns.len());
        let arrays = rows
            .table
            .columns
            .iter()
            .zip(1..)
            .map(|((_, kind), at)| format!("unnest(?{at}::{}[])", type_name(*kind)));
        let (columns, arrays) = (rows.table.column_list(), arrays.collect::<Vec<_>>().join(", "));
        let sql = format!("INSERT INTO {name} ({columns}) SELECT {arrays} {conflict_clause}");
        for chunk in rows.cells.chunks(ROWS_PER_INSERT * width) {
            let column = |at| chunk[at..].iter().step_by(width).copied().collect();
            let arrays: Vec<Vec<Value<'_>>> = (0..width).map(column).collect();
            let params = arrays
                .iter()
                .zip(rows.table.columns)
                .map(|(array, (_, kind))| (array as _, array_of(*kind)));
            self.stream(&sql, params.collect(), &mut |_| Ok(()))?;
        }
        Ok(())
    }

    fn prepare_place(&mut self) -> Result<()> {
        // The schema is made under the lock, where two processes cannot race to do it.
        Ok(())
    }

    fn lock_definitions(&mut self) -> Result<()> {
        let schema = &self.schema.clone();
        self.execute(
            "SELECT pg_advisory_xact_lock(hashtext('oncebook ' || ?1))",
            &[schema.as_str().into()],
        )?;
        // IF NOT EXISTS would demand the right to create schemas even where one was made for us.
        if self.execute(
            "SELECT 1 FROM pg_namespace WHERE CAST(nspname AS text) = ?1",
            &[schema.as_str().into()],
        )? == 0
        {
            self.client.batch_execute(&format!("CREATE SCHEMA \"{schema}\""))?;
        }
        // The search path was resolved before the wait, perhaps while the schema did not exist.
        Ok(self.client.batch_execute(&format!("SET LOCAL search_path = \"{schema}\", pg_temp"))?)
    }

    fn define(&mut self, script: &str) -> Result<()> {
        // Text sorts by its bytes, as in SQLite.
        let names = [
            "bigint PRIMARY KEY",
            "bigint",
            "text COLLATE \"C\"",
            "bytea",
            "date",
            "timestamptz",
            "",
            "",
        ];
        let script = spell_types(script, names);
        let lines: Vec<_> =
            script.lines().filter(|line| !line.trim_start().starts_with("--")).collect();
        self.run_singly(lines.join("\n").split(';'))
    }

    fn element(&self, array: &str, at: usize) -> String {
        format!("CAST({array} AS json) ->> {at}")
    }

    fn type_for(&self, cast: Cast) -> &'static str {
        match cast {
            Cast::Text => "text",
            Cast::Number => "numeric",
            Cast::Date => "date",
            Cast::Instant => "timestamptz",
            Cast::LocalTime => "timestamp",
        }
    }

    fn redefine_view(&mut self, name: &str, definition: &str) -> Result<()> {
        self.run_singly([&format!("DROP VIEW IF EXISTS {name}"), definition])
    }

    fn make_append_only(&mut self, table: &str) -> Result<()> {
        self.run_singly([
            "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS
               $$ BEGIN RAISE EXCEPTION 'the table % is append-only', TG_TABLE_NAME; END $$",
            // On Citus, an UPDATE or a DELETE fires only the triggers of rows.
            &format!("CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION refuse_change()"),
            &format!("CREATE TRIGGER never_emptied BEFORE TRUNCATE ON {table} EXECUTE FUNCTION refuse_change()"),
        ])
    }

    fn is_append_only(&mut self, table: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM pg_trigger
            WHERE tgrelid = to_regclass(?1) AND tgname IN ('append_only', 'never_emptied') AND tgenabled IN ('O', 'A')";
        Ok(self.execute(sql, &[table.into()])? == 2)
    }

    fn tables_query(&self) -> &'static str {
        "SELECT CAST(relname AS text) FROM pg_class WHERE relkind = 'r'
         AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
    }
}

fn types_of(kind: Type) -> [PgType; 2] {
    match kind {
        Type::Int => [PgType::INT8, PgType::INT8_ARRAY],
        Type::Text => [PgType::TEXT, PgType::TEXT_ARRAY],
        Type::Bytes => [PgType::BYTEA, PgType::BYTEA_ARRAY],
        Type::Date => [PgType::DATE, PgType::DATE_ARRAY],
        Type::Instant => [PgType::TIMESTAMPTZ, PgType::TIMESTAMPTZ_ARRAY],
    }
}

fn single<'a>(value: &'a Value<'_>) -> Parameter<'a> {
    (value, value.kind().map_or(PgType::UNKNOWN, |kind| types_of(kind)[0].clone()))
}

fn array_of(kind: Type) -> PgType {
    types_of(kind)[1].clone()
}

fn type_name(kind: Type) -> &'static str {
    match kind {
        Type::Int => "bigint",
        Type::Text => "text",
        Type::Bytes => "bytea",
        Type::Date => "date",
        Type::Instant => "timestamptz",
    }
}

#[inline]
pub(crate) fn value(row: &postgres::Row, column: usize) -> Result<Value<'_>> {
    Ok(row.try_get(column)?)
}

/// On the wire, dates count days and instants count microseconds from the start of 2000.
const EPOCH_DATE: Date = date(2000, 1, 1);
const EPOCH_MICROS: i64 = 946_684_800_000_000;

type WireResult<T> = Result<T, Box<dyn std::error::Error + Sync + Send>>;

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &PgType, out: &mut BytesMut) -> WireResult<IsNull> {
        match (*self, kind) {
            (Self::Null, _) => Ok(IsNull::Yes),
            (Self::Int(number), &PgType::INT8) => number.to_sql(kind, out),
            (Self::Text(text), &PgType::TEXT) => text.to_sql(kind, out),
            (Self::Bytes(bytes), &PgType::BYTEA) => bytes.to_sql(kind, out),
            (Self::Date(day), &PgType::DATE) => {
                i32::try_from(day.duration_since(EPOCH_DATE).as_hours() / 24)?.to_sql(kind, out)
            }
            (Self::Instant(micros), &PgType::TIMESTAMPTZ) => {
                (micros - EPOCH_MICROS).to_sql(kind, out)
            }
            _ => Err(format!("the value is no {kind}").into()),
        }
    }

    fn accepts(_: &PgType) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(kind: &PgType, raw: &'a [u8]) -> WireResult<Self> {
        Ok(match *kind {
            PgType::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            PgType::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            PgType::TEXT => Self::Text(FromSql::from_sql(kind, raw)?),
            PgType::BYTEA => Self::Bytes(raw),
            PgType::DATE => {
                let hours = i64::from(i32::from_sql(kind, raw)?) * 24;
                Self::Date(EPOCH_DATE.checked_add(SignedDuration::from_hours(hours))?)
            }
            PgType::TIMESTAMPTZ => {
                Self::Instant(i64::from_sql(kind, raw)?.saturating_add(EPOCH_MICROS))
            }
            _ => return Err(format!("no value is a {kind}").into()),
        })
    }

    fn from_sql_null(_: &PgType) -> WireResult<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &PgType) -> bool {
        true
    }
}
