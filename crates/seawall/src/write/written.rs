//! What a write's caller is told.

use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;

use super::life::Repeat;
use super::{Attempt, Event, Key, LedgerError, Receipt};
use crate::operation::Span;
use crate::report::{Ending, WriteFacts};
use crate::stats::Count;
use crate::{Certainty, Code, Context, Failure, Operation, Outcome, Reply};

/// What a caller is told to wait when its key is busy.
const SHORT_WAIT: Duration = Duration::from_secs(1);

/// How a write ended for its caller.
#[derive(Debug)]
#[must_use]
pub struct Written<T> {
    /// The answer, or why there is none.
    pub result: WriteResult<T>,
    /// What is known of the key, and not just of this request.
    pub outcome: Outcome,
    /// The key's record in the ledger, if it has one.
    pub attempt: Option<Uuid>,
    /// Tries that this request made.
    pub tries: u32,
    /// For a write that came without a key: to be signed once its caller has the whole answer.
    pub receipt: Option<Receipt>,
}

/// The answer to a write.
#[derive(Debug)]
pub enum WriteResult<T> {
    /// The dependency answered this very request.
    Answered(Reply<T>),
    /// Nothing was sent. This is the stored answer to the key's first request.
    Replayed(Bytes),
    /// It is on disk and will be sent in the background.
    Queued,
    /// There is no answer. [`Written::outcome`] says whether the write was applied.
    Failed(Failure),
}

pub(super) fn unknown_outcome(dependency: &str, cause: &str, status: Option<u16>) -> Failure {
    let message =
        format!("{dependency} may or may not have applied this write ({cause}); do not repeat it under a new key");
    Failure::new(Code::UnknownExternalOutcome, message).with_dependency_status(status)
}

impl<T> Written<T> {
    pub(super) fn failed(failure: Failure, outcome: Outcome, attempt: Option<Uuid>) -> Self {
        Self { result: WriteResult::Failed(failure), outcome, attempt, tries: 0, receipt: None }
    }

    /// The answer when the ledger could not be consulted, so that nothing is known of the key.
    pub(super) fn without_ledger(error: LedgerError) -> Self {
        Self::failed(error.into(), Outcome::Unknown, None)
    }

    pub(super) fn queued(attempt: Uuid) -> Self {
        Self { result: WriteResult::Queued, outcome: Outcome::Unknown, attempt: Some(attempt), tries: 0, receipt: None }
    }

    /// The answer that `stored` gives to a request that is not sent, and what that is counted as. `None` if the record
    /// has nothing to say of it.
    pub(super) fn from_record(stored: &Attempt, repeat: Repeat, same_tenant: bool) -> Option<(Self, Count)> {
        let (failure, count) = match (repeat, &stored.response) {
            (Repeat::Free | Repeat::Unrelated, _) => return None,
            (Repeat::Replay | Repeat::Undecided, Some(response)) => {
                let result = WriteResult::Replayed(response.clone());
                let written =
                    Self { result, outcome: stored.outcome(), attempt: Some(stored.id), tries: 0, receipt: None };
                return Some((written, Count::KeyReplayed));
            }
            (Repeat::Replay | Repeat::Undecided, None) if stored.certainty == Certainty::Applied => {
                let message = "this write was applied, but its response is not stored";
                (Failure::new(Code::AlreadyApplied, message), Count::KeyReplayed)
            }
            (Repeat::Replay | Repeat::Undecided, None) => {
                let failure =
                    Failure::new(Code::DependencyRejected, "this write was rejected, and its response is not stored");
                (failure.with_dependency_status(stored.last_status()), Count::KeyReplayed)
            }
            (Repeat::Queued, _) => return Some((Self::queued(stored.id), Count::KeyInProgress)),
            (Repeat::InProgress, _) => {
                let failure = Failure::new(Code::RequestInProgress, "the first request with this key is still running");
                (failure.with_retry_after(SHORT_WAIT), Count::KeyInProgress)
            }
            (Repeat::Unknown | Repeat::Resend, _) => {
                let cause = "an earlier request with this key is not settled";
                (unknown_outcome(&stored.dependency, cause, stored.last_status()), Count::KeyUnknown)
            }
            (Repeat::Reused, _) => {
                let message = "this key was first used for another request; give each request a key of its own";
                (Failure::new(Code::IdempotencyKeyReused, message), Count::KeyReused)
            }
        };
        // Another tenant learns nothing of the record.
        let (outcome, attempt) =
            if same_tenant { (stored.outcome(), Some(stored.id)) } else { (Outcome::Unknown, None) };
        Some((Self::failed(failure, outcome, attempt), count))
    }

    pub(super) fn report(&self, operation: &Operation, context: &Context, span: Span, key: Option<&Key>) {
        let mut ending = match &self.result {
            WriteResult::Answered(reply) => Ending::answered(&reply.verdict, self.tries),
            WriteResult::Failed(failure) => Ending::failed(failure, self.tries),
            WriteResult::Replayed(_) => Ending::unsent(Count::CallReplayed),
            WriteResult::Queued => Ending::unsent(Count::CallQueued),
        };
        ending.write = Some(WriteFacts { attempt: self.attempt, key: key.map(Key::as_str), outcome: self.outcome });
        operation.report(context, span, operation.clock.now(), &ending);
    }

    /// Whether this is a failure that has been retried already, here or further down.
    pub fn is_retried_failure(&self) -> bool {
        match &self.result {
            WriteResult::Answered(reply) => reply.verdict.is_retried_failure(self.tries),
            _ => self.tries > 1,
        }
    }
}

impl Attempt {
    /// The status of the latest try that was, or may have been, taken up.
    fn last_status(&self) -> Option<u16> {
        let mut steps = self.detail.history.iter().rev();
        steps.find_map(|step| match step.event {
            Event::Tried { status, result, .. } if result != Certainty::NotApplied => Some(status),
            _ => None,
        })?
    }
}
