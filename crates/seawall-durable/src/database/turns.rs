//! The line in which one process's writers wait for a SQLite file. SQLite has none: its writers sleep and try again, so a
//! busy one can starve the others.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

static BY_FILE: parking_lot::Mutex<BTreeMap<PathBuf, Weak<Mutex<()>>>> = parking_lot::Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Turns(Arc<Mutex<()>>);

impl Turns {
    pub fn of(file: &Path) -> Self {
        let mut by_file = BY_FILE.lock();
        by_file.retain(|_, line| line.strong_count() > 0);
        let known = by_file.entry(file.canonicalize().unwrap_or(file.to_owned())).or_default();
        let line = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&line);
        Self(line)
    }

    pub async fn wait(&self, limit: Duration) -> sqlx::Result<OwnedMutexGuard<()>> {
        timeout(limit, self.0.clone().lock_owned()).await.map_err(|_| locked())
    }
}

pub(crate) fn locked() -> sqlx::Error {
    sqlx::Error::Io(std::io::Error::new(std::io::ErrorKind::ResourceBusy, "database is locked"))
}
