//! The public face: it opens a book and joins the capabilities.

mod schema;

use std::sync::Arc;

use oncebook_store::Location;

use self::schema::SCHEMA;
use crate::Result;
use crate::book::{Actor, BookOptions, Engine, Head};
use crate::breaks::Breaks;
use crate::imports::Imports;
use crate::ledger::Ledger;
use crate::monitors::{self, Verification};
use crate::reconcile::Reconciliations;

/// One SQLite file or one PostgreSQL schema. Any number of processes may have it open.
#[derive(Debug)]
pub struct Book {
    ledger: Ledger,
    imports: Imports,
    reconciliations: Reconciliations,
    breaks: Breaks,
    engine: Arc<Engine>,
    is_new: bool,
}

impl Book {
    /// Creates the book, or opens it if it exists.
    pub fn init(location: &Location, options: &BookOptions, actor: &Actor) -> Result<Self> {
        let (engine, is_new) = Engine::init(location, &SCHEMA, options, actor)?;
        Ok(Self::over(engine, is_new))
    }

    /// Opens a book that exists, and brings an older format up to date. A newer one is refused.
    pub fn open(location: &Location) -> Result<Self> {
        Ok(Self::over(Engine::open(location, &SCHEMA)?, false))
    }

    fn over(engine: Engine, is_new: bool) -> Self {
        let engine = Arc::new(engine);
        Self {
            ledger: Ledger::start(engine.clone()),
            imports: Imports(engine.clone()),
            reconciliations: Reconciliations(engine.clone()),
            breaks: Breaks(engine.clone()),
            engine,
            is_new,
        }
    }

    /// Whether [`Book::init`] created it just now.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub fn time_zone(&self) -> &str {
        self.engine.settings.time_zone_name()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn imports(&self) -> &Imports {
        &self.imports
    }

    pub fn reconciliations(&self) -> &Reconciliations {
        &self.reconciliations
    }

    pub fn breaks(&self) -> &Breaks {
        &self.breaks
    }

    /// Reads the whole book and checks it, without holding up writers. Only a head that was `kept`
    /// elsewhere can show that the newest history was cut off, or that all of it was rewritten.
    pub fn verify(&self, kept: Option<Head>) -> Result<Verification> {
        monitors::verify(&self.engine, kept)
    }
}
