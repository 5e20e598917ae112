//! Where a store is.

use std::fmt;
use std::path::{Path, PathBuf};

use sqlx::postgres::PgConnectOptions;

use crate::OpenError;

#[derive(Clone)]
pub(crate) enum Kind {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

/// A store's address. It displays without its password.
#[derive(Clone)]
pub struct Location(pub(crate) Kind);

impl Location {
    /// Reads `sqlite://PATH` or `postgres://...`. A relative path starts at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, OpenError> {
        let refuse = |why: &str| Err(OpenError::BadUrl(why.to_owned()));
        if url.starts_with("postgres://") || url.starts_with("postgresql://") {
            return match url.parse() {
                Ok(options) => Ok(Self(Kind::Postgres(Box::new(options)))),
                Err(error) => refuse(&format!("the PostgreSQL URL cannot be read ({error})")),
            };
        }
        match url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")) {
            None => refuse("the store's URL is of no known kind"),
            Some("") => refuse("the SQLite URL names no file"),
            Some(path) if path.contains(":memory:") => {
                refuse("a ledger in memory would forget its writes at a restart")
            }
            Some(path) if path.contains('?') => refuse("a SQLite URL takes no options"),
            Some(path) => {
                let path = folder.join(path);
                Ok(Self(Kind::Sqlite(std::path::absolute(&path).unwrap_or(path))))
            }
        }
    }

    /// The file, if it is a SQLite store.
    pub fn file(&self) -> Option<&Path> {
        match &self.0 {
            Kind::Sqlite(path) => Some(path),
            Kind::Postgres(_) => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
            Kind::Postgres(options) => {
                let (user, host, port) = (options.get_username(), options.get_host(), options.get_port());
                write!(f, "postgres://{user}@{host}:{port}/{}", options.get_database().unwrap_or(user))
            }
        }
    }
}
