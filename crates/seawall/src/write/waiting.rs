//! Work that waits for a write to be settled, and how it learns of that.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Attempt, Category, LedgerError, Timestamp, Writes};
use crate::{Certainty, Text};

/// The news that a write which was unknown or queued has an outcome, or that its outcome has proved wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settled {
    /// Its record.
    pub attempt: Uuid,
    /// The dependency's name.
    pub dependency: Text,
    /// The operation's name.
    pub operation: Text,
    /// The caller's key.
    pub key: Text,
    /// What became of it.
    pub result: Certainty,
}

impl From<&Attempt> for Settled {
    fn from(attempt: &Attempt) -> Self {
        let (dependency, operation, key) = (attempt.dependency.clone(), attempt.operation.clone(), attempt.key.clone());
        Self { attempt: attempt.id, dependency, operation, key, result: attempt.certainty }
    }
}

impl Attempt {
    /// Whether `next` knows an outcome that this write's caller was not told.
    pub(super) fn is_settled_by(&self, next: &Self) -> bool {
        let is_changed = next.certainty != self.certainty && next.certainty != Certainty::Unknown;
        is_changed && (self.is_awaited() || self.open_case().or(next.open_case()).is_some())
    }

    fn is_awaited(&self) -> bool {
        self.certainty == Certainty::Unknown && (self.is_in_doubt() || self.detail.accepted.is_some())
    }

    /// `None` if there is nothing to store.
    fn awaited(&self, hook: Option<&Text>, now: Timestamp) -> Option<Self> {
        let mut next = self.is_awaited().then(|| self.next(now))?;
        next.detail.has_paused_work = true;
        next.detail.terms.hook = self.detail.terms.hook.clone().or_else(|| hook.cloned());
        if self.is_in_doubt() && self.open_case().is_none() {
            match self.due_at.and(self.detail.terms.give_up_after_ms) {
                Some(_) => {
                    next.raise_case(Category::WorkPaused, "work waits for its outcome, which is being reconciled")
                }
                None => {
                    next.raise_case(Category::UnknownOutcome, "work waits for its outcome, which nothing reconciles")
                }
            }
        }
        (next.detail != self.detail).then_some(next)
    }
}

impl Writes {
    /// From now on, each write that is made here asks for a job of `kind` when it is [`Settled`]. The job commits with
    /// the outcome, on whichever node that is found or decided.
    pub fn announce_settled(&self, kind: &str) {
        *self.shared.hook.write() = Some(kind.into());
    }

    /// Says that work waits for a write. If its outcome is in doubt, its one case is opened now, and reconciliation goes
    /// on. `true` means that its settling will be announced. `false` means that it is settled already or is still on its
    /// first way, so the work should ask again shortly.
    pub async fn pause_on(&self, attempt: Uuid) -> Result<bool, LedgerError> {
        let hook = self.shared.hook.read().clone();
        let stored = self.amend(attempt, None, |current| current.awaited(hook.as_ref(), self.ledger.now())).await?;
        Ok(stored.is_some_and(|stored| stored.is_awaited()))
    }
}
