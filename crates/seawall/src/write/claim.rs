//! Claims a write's key in the ledger, or finds out why the request is not to be sent.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::life::{Claim, Repeat, Report};
use super::written::store_unavailable;
use super::{Attempt, Event, LedgerError, Step, Timestamp, Writes, Written};
use crate::gate::{Gate, SendLimits};
use crate::operation::Span;
use crate::stats::Count;
use crate::{Certainty, Code, Failure, Moment, Operation, Outcome};

/// Time for the result's commit, between the end of the last possible try and the row's deadline.
const RECORDING_TIME: Duration = Duration::from_millis(500);
const UNDECIDED_PAUSE: Duration = Duration::from_millis(5);
/// Every lost race means that another request has made progress, so only a broken store can use these up.
const MOST_RACES: u32 = 200;

/// A key that this node holds, on disk.
pub(super) struct Held {
    pub record: Arc<Attempt>,
    pub claim: Claim,
    pub gate: Arc<Gate>,
    /// The engine's time when the store's was `record.updated_at`.
    pub claimed_at: Moment,
}

impl Writes {
    /// Claims the key for `wanted`. With a `refusal` foreseen it only reads, so that refusals cost no commits.
    pub(super) async fn claim<T>(
        &self,
        operation: &Operation,
        span: Span,
        wanted: &Attempt,
        mut refusal: Option<Failure>,
    ) -> Result<Held, Written<T>> {
        let mut stored = None;
        for race in 0..MOST_RACES {
            // A key is usually new, so the first pass goes straight to the insert.
            if race > 0 || refusal.is_some() {
                stored = self.find(wanted).await.map_err(|error| {
                    let failure = refusal.clone().unwrap_or_else(|| store_unavailable(&error));
                    Written::failed(failure, Outcome::Unknown, None)
                })?;
            }
            let now = self.ledger.now();
            let repeat = stored.as_ref().map(|stored| (stored, stored.on_repeat(wanted, now)));
            let lapsed = stored.as_ref().and_then(|stored| stored.expired(now));
            let basis = match (repeat, lapsed, &refusal) {
                (Some((_, Repeat::Undecided)), ..) => {
                    tokio::time::sleep(UNDECIDED_PAUSE).await;
                    continue;
                }
                (Some((stored, Repeat::Unrelated)), _, None) => {
                    refusal =
                        self.ledger.put(Arc::new(stored.parted_from_twin())).await.err().map(|e| store_unavailable(&e));
                    continue;
                }
                (Some((_, Repeat::Resend | Repeat::Unknown)), Some(lapsed), None) => {
                    refusal = self.store_expiry(Some(operation), lapsed).await.err().map(|e| store_unavailable(&e));
                    continue;
                }
                (None, _, None) => wanted,
                (Some((stored, Repeat::Free | Repeat::Resend)), _, None) => stored,
                _ => return Err(answer_unsent(operation, wanted, repeat, refusal)),
            };
            let held = self.prepare(operation, span, basis, wanted);
            match self.ledger.put(held.record.clone()).await {
                Ok(true) => return Ok(held),
                Ok(false) => {}
                Err(error) if error.maybe_stored => {
                    self.withdraw(held);
                    return Err(Written::failed(store_unavailable(&error), Outcome::Unknown, None));
                }
                // A store that cannot be written to, as on a full disk, may still hold an answer to replay.
                Err(error) => refusal = Some(store_unavailable(&error)),
            }
        }
        let error = LedgerError::unchanged("the key's record keeps changing");
        Err(Written::failed(store_unavailable(&error), Outcome::Unknown, None))
    }

    pub(super) async fn find(&self, wanted: &Attempt) -> Result<Option<Attempt>, LedgerError> {
        match wanted.twin {
            Some(twin) => self.ledger.get_twin(twin).await,
            None => self.ledger.get(wanted.id).await,
        }
    }

    fn prepare(&self, operation: &Operation, span: Span, basis: &Attempt, wanted: &Attempt) -> Held {
        // Our own clocks are read before the store's, so that a pause in between makes our limits early and not late.
        let (claimed_at, wall) = (operation.clock.now(), SystemTime::now());
        let now = self.ledger.now();
        let lease = (span.end - claimed_at).saturating_add(operation.policy.timeout).saturating_add(RECORDING_TIME);
        let mark = fastrand::u32(..);
        let record = basis.claimed(wanted, mark, lease, now);
        let limits = SendLimits {
            any_send: span.end,
            repeated_send: record.resend_until(wanted).map_or(Moment(0), |end| claimed_at + (end - now)),
            wall: wall.checked_add(lease),
        };
        let gate = Arc::new(Gate::new(record.detail.external_key.clone(), limits, record.is_in_doubt()));
        Held { claim: Claim { mark, round: record.detail.round }, record: Arc::new(record), gate, claimed_at }
    }

    /// Frees a key whose claim may be on disk although it was not acknowledged, and so was never sent.
    fn withdraw(&self, held: Held) {
        let step = Step::refused(self.ledger.now(), Code::StoreUnavailable);
        let report = Report { claim: held.claim, certainty: held.gate.certainty(), response: None, steps: vec![step] };
        let writes = self.clone();
        self.tasks.spawn(async move {
            let lease = held.record.timeout_at - held.record.updated_at;
            writes.record_eventually(held.record.id, &report, lease).await;
        });
    }
}

impl Step {
    pub(super) fn refused(at: Timestamp, code: Code) -> Self {
        Self { at, event: Event::Refused { code: code.as_str().into() } }
    }
}

/// The answer to a request that is not sent: the record's if it has one, and otherwise the refusal.
fn answer_unsent<T>(
    operation: &Operation,
    wanted: &Attempt,
    repeat: Option<(&Attempt, Repeat)>,
    refusal: Option<Failure>,
) -> Written<T> {
    let from_record =
        repeat.and_then(|(stored, repeat)| Written::from_record(stored, repeat, stored.tenant == wanted.tenant));
    if let Some((written, count)) = from_record {
        operation.stats.count(count);
        return written;
    }
    let free_record = repeat.filter(|(stored, _)| stored.certainty == Certainty::NotApplied);
    let failure = refusal.unwrap_or_else(|| operation.out_of_time());
    Written::failed(failure, Outcome::NotApplied, free_record.map(|(stored, _)| stored.id))
}

impl Writes {
    /// Stores a PENDING record's change to UNKNOWN, unless something else has changed it first.
    pub(super) async fn store_expiry(&self, operation: Option<&Operation>, lapsed: Attempt) -> Result<(), LedgerError> {
        let lapsed = Arc::new(lapsed);
        if self.ledger.put(lapsed.clone()).await? {
            operation.inspect(|operation| operation.stats.count(Count::UnknownOutcome));
            tracing::warn!(
                correlation_id = lapsed.correlation_id.as_str(),
                tenant_id = lapsed.tenant.as_deref(),
                command_id = %lapsed.id,
                business_entity_id = lapsed.entity.as_ref().map(tracing::field::display),
                dependency_id = lapsed.dependency.as_str(),
                operation = lapsed.operation.as_str(),
                idempotency_key = lapsed.key.as_str(),
                failure_category = Code::UnknownExternalOutcome.kind().as_str(),
                "a write passed its deadline with no result, and is now unknown"
            );
        }
        Ok(())
    }
}
