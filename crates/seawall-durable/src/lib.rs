//! What survives a crash, on SQLite or PostgreSQL: the ledger and its cases; the unit of work with its commands, audit
//! trail and inbox; the outbox's relay; and jobs. The SQL is written once, over the little in which the two differ.

mod audit;
mod background;
mod backlog;
mod cases;
mod circuits;
mod commit;
mod database;
mod figures;
mod inbox;
mod jobs;
mod ledger;
mod lists;
mod location;
mod outbox;
mod parked;
mod restore;
mod retention;
mod row;
mod schema;
mod webhook;
mod work;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use seawall::write::LedgerError;

pub use audit::AuditEntry;
pub use background::Background;
pub use backlog::{Backlog, Pile, Piles};
pub use cases::{CaseFilter, Subject};
pub use circuits::{CircuitAction, CircuitOrder};
pub use figures::Lag;
pub use inbox::{Inbox, Incoming, Message, Received};
pub use jobs::{Jobs, UnknownKind, Workers};
pub use lists::{AttemptFilter, Cursor, Page, PageRequest};
pub use location::Location;
pub use outbox::Relay;
pub use parked::{Parked, ParkedKind};
pub use schema::FORMAT_VERSION;
pub use work::{Backend, Executed, Handler, Limits, NewEvent, Tx, TxError, UnitOfWork};

use crate::commit::Committer;
use crate::database::Database;

/// The real store on a simulated disk.
#[cfg(feature = "simulation")]
pub mod simulation {
    use seawall::write::LedgerError;

    pub use crate::database::Row;
    use crate::database::simulated::Simulated;
    pub use crate::database::simulated::{Disk, Transaction, Way};
    use crate::{Database, Store};

    /// One node's store.
    pub fn connect(disk: &Disk, way: impl Way) -> Store {
        Store::on(Database::Simulated(Simulated(disk.clone(), Box::new(way))))
    }

    /// Makes the tables.
    pub async fn migrate(store: &Store) -> Result<(), LedgerError> {
        crate::schema::migrate(&store.database).await.map(drop)
    }
}

/// Why a store cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The URL is not one of a store.
    #[error("{0}; a store is sqlite://PATH or postgres://USER:PASSWORD@HOST/DATABASE")]
    BadUrl(String),
    /// It cannot be reached, read or written.
    #[error("the store {store} cannot be used: {cause}")]
    Unusable {
        /// The store, without its password.
        store: String,
        /// What went wrong.
        cause: String,
    },
    /// A newer release has written to it.
    #[error(
        "the store {store} has format version {found}, written by a newer release; this one reads up to version \
         {FORMAT_VERSION}. Run the newer release, since an older one could misread its records"
    )]
    TooNew {
        /// The store, without its password.
        store: String,
        /// Its version.
        found: i64,
    },
}

/// A ledger in a database. Any number of processes may have one store open at once.
pub struct Store {
    database: Arc<Database>,
    committer: Committer,
    obeyed: circuits::Obeyed,
    figures: figures::Figures,
    sends_webhooks: AtomicBool,
}

impl Store {
    /// Opens a store, and brings its tables up to this release's format. Its connections live on the current runtime.
    pub async fn open(location: &Location) -> Result<Self, OpenError> {
        let store = location.to_string();
        let unusable = |error: LedgerError| OpenError::Unusable { store: store.clone(), cause: error.cause };
        let database = Database::open(location).await.map_err(unusable)?;
        match schema::migrate(&database).await.map_err(unusable)? {
            FORMAT_VERSION => Ok(Self::on(database)),
            found => Err(OpenError::TooNew { store, found }),
        }
    }

    fn on(database: Database) -> Self {
        let database = Arc::new(database);
        Self {
            committer: Committer::start(database.clone()),
            database,
            obeyed: Default::default(),
            figures: Default::default(),
            sends_webhooks: Default::default(),
        }
    }

    /// Closes the idle connections, which lets SQLite fold its log into the main file.
    pub async fn close(&self) {
        self.database.close().await;
    }
}
