//! A write's task (claim, send, record) and its caller's wait for it. The task outlives the caller.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::Instrument;
use uuid::Uuid;

use super::claim::{Held, Intent};
use super::life::Report;
use super::written::unknown_outcome;
use super::{Attempt, Event, Key, LedgerError, Status, Step, WriteCall, WriteRequest, WriteResult, Writes, Written};
use crate::gate::Gate;
use crate::operation::Span;
use crate::stats::Count;
use crate::tries::Errand;
use crate::{Called, Certainty, Code, Context, Failure, Operation, Outcome};

/// How long past its budget a caller waits for the ledger, when that may turn "unknown" into a definite answer.
const LEDGER_GRACE: Duration = Duration::from_millis(250);
/// How long a result is held for a store that is down.
pub(super) const RECORDING_PATIENCE: Duration = Duration::from_secs(3600);

/// What the task has for its caller so far.
struct Desk<T> {
    caller_left: bool,
    caller_is_told: bool,
    claim: Option<(Uuid, Arc<Gate>)>,
    written: Option<Written<T>>,
}

/// What a caller and its task share.
struct Order<T> {
    operation: Arc<Operation>,
    context: Context,
    span: Span,
    key: Option<Key>,
    desk: Mutex<Desk<T>>,
}

/// A caller reports what it is told. The write of one that was dropped is logged and counted here.
impl<T> Drop for Order<T> {
    fn drop(&mut self) {
        if let Desk { caller_is_told: false, written: Some(written), .. } = self.desk.get_mut() {
            written.report(&self.operation, &self.context, self.span, self.key.as_ref());
        }
    }
}

/// The caller's end of the order. Once it is dropped, nothing more is sent.
struct Caller<T>(Arc<Order<T>>);

impl<T> Caller<T> {
    /// Stops further sends, and returns whether one is on the wire.
    fn stop_sends(&self) -> bool {
        let mut desk = self.0.desk.lock();
        desk.caller_left = true;
        desk.claim.as_ref().is_some_and(|(_, gate)| gate.close())
    }
}

impl<T> Drop for Caller<T> {
    fn drop(&mut self) {
        self.stop_sends();
    }
}

struct Task<C: WriteCall> {
    writes: Writes,
    wanted: Attempt,
    queue: bool,
    call: C,
    order: Arc<Order<C::Answer>>,
}

impl Writes {
    pub(super) async fn send<C: WriteCall>(
        &self,
        operation: &Arc<Operation>,
        context: &Context,
        span: Span,
        request: &WriteRequest,
        call: C,
    ) -> Written<C::Answer> {
        let desk = Mutex::new(Desk { caller_left: false, caller_is_told: false, claim: None, written: None });
        let order = Arc::new(Order {
            operation: operation.clone(),
            context: context.clone(),
            span,
            key: request.key.clone(),
            desk,
        });
        let mut wanted = request.draft(operation, context);
        wanted.detail.terms.hook.clone_from(&self.shared.hook.read());
        let queue = request.queue && request.encoded.is_some() && operation.policy.write.may_queue;
        let caller = Caller(order.clone());
        let (ready, mut is_ready) = oneshot::channel();
        let task = Task { writes: self.clone(), wanted, queue, call, order };
        match tracing::Span::current() {
            unwanted if unwanted.is_none() => self.tasks.spawn(Box::pin(task.run(ready))),
            span => self.tasks.spawn(Box::pin(task.run(ready).instrument(span))),
        };

        let clock = operation.clock;
        if clock.within(span.end, &mut is_ready).await.is_none() && !caller.stop_sends() {
            clock.within(span.end.max(span.start) + LEDGER_GRACE, &mut is_ready).await;
        }
        caller.stop_sends();
        let mut desk = caller.0.desk.lock();
        desk.caller_is_told = true;
        desk.written.take().unwrap_or_else(|| unfinished(operation, desk.claim.as_ref()))
    }
}

/// Until it is signed, and for the settle time at most, a request that is identical to a keyless write is its repeat.
pub struct Receipt(Writes, Arc<Attempt>);

impl std::fmt::Debug for Receipt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Receipt({})", self.1.id)
    }
}

impl Receipt {
    /// The next identical request is a new write. This is stored after the answer and not with the result: a crash in
    /// between then causes a replay, and never a second send.
    pub fn sign(self) {
        let Self(writes, record) = self;
        writes.tasks.clone().spawn(async move {
            let part = |current: &Attempt| current.twin.map(|_| current.parted_from_twin());
            if let Err(error) = writes.amend(record.id, Some(record), part).await {
                tracing::warn!(%error, "the delivery of a keyless write's answer could not be recorded");
            }
        });
    }
}

/// The answer for a caller whose time is up while the task has none.
fn unfinished<T>(operation: &Operation, claim: Option<&(Uuid, Arc<Gate>)>) -> Written<T> {
    let Some((id, gate)) = claim else {
        let error = LedgerError::unchanged("it did not answer in time");
        return Written::without_ledger(error);
    };
    let (failure, outcome) = match gate.certainty() {
        Certainty::NotApplied => (operation.out_of_time(), unrecorded_outcome(operation)),
        _ => (unknown_outcome(operation.dependency(), "no answer within the time allowed", None), Outcome::Unknown),
    };
    Written { tries: gate.tries_begun(), ..Written::failed(failure, outcome, Some(*id)) }
}

/// What to say of a write that was not applied while the ledger does not know so. Should the record turn unknown, it
/// may be sent again to a dependency that deduplicates, and "not applied" would then have been untrue.
fn unrecorded_outcome(operation: &Operation) -> Outcome {
    if operation.policy.write.dedupe_window.is_some() { Outcome::Unknown } else { Outcome::NotApplied }
}

impl<C: WriteCall> Task<C> {
    async fn run(self, ready: oneshot::Sender<()>) {
        let Self { writes, wanted, queue, call, order } = &self;
        let Order { operation, context, span, desk, .. } = &**order;
        let intent = match queue {
            true if writes.shared.queue_is_full.load(Relaxed) => {
                let failure = Failure::new(Code::BulkheadFull, "too many writes are waiting to be delivered");
                Intent::Refuse(failure.with_retry_after(Duration::from_secs(5)))
            }
            true => operation
                .foresee_rate_limit(context, operation.clock.now())
                .map_or_else(Intent::Refuse, |()| Intent::Queue),
            false => operation
                .foresee_refusal(context, *span, operation.clock.now())
                .map_or_else(Intent::Refuse, |()| Intent::Send),
        };
        let held = match writes.claim(operation, context, *span, wanted, intent).await {
            Ok(held) => held,
            Err(written) => {
                desk.lock().written = Some(written);
                return;
            }
        };
        operation.stats.count(Count::KeyClaimed);
        {
            let mut desk = desk.lock();
            desk.claim = Some((held.record.id, held.gate.clone()));
            if desk.caller_left {
                held.gate.close();
            }
        }
        let called = operation.run(context, Errand::Write(span, &held.gate), call).await;
        let mut report = held.report(&called, call, writes);
        {
            let mut desk = desk.lock();
            desk.written = Some(self.unrecorded(called, &held, report.certainty));
            report.is_late = desk.caller_left;
        }
        let recorded = writes.record(held.record.id, Some(held.record.clone()), &report).await;
        if let Ok(Some(record)) = &recorded {
            self.confirm(record, report.certainty);
        }
        drop(ready);
        if let Err(error) = recorded {
            tracing::error!(command_id = %held.record.id, %error, "a write's result is not recorded yet");
            // The request's body and an unclaimed answer need not wait for the store.
            let writes = writes.clone();
            drop(self);
            writes.record_eventually(held.record.id, &report, RECORDING_PATIENCE).await;
        }
    }

    /// What the caller is told if it cannot wait for the result's commit, or the commit fails.
    fn unrecorded(&self, called: Called<C::Answer>, held: &Held, certainty: Certainty) -> Written<C::Answer> {
        let operation = &self.order.operation;
        let result = match (certainty, called.result) {
            (Certainty::Unknown, last) => {
                let (cause, status) = match &last {
                    Ok(reply) => ("its answer does not say", reply.verdict.status),
                    Err(failure) => (failure.message(), failure.dependency_status()),
                };
                WriteResult::Failed(unknown_outcome(operation.dependency(), cause, status))
            }
            (_, Ok(reply)) => WriteResult::Answered(reply),
            (_, Err(failure)) => WriteResult::Failed(failure),
        };
        let outcome = match certainty {
            Certainty::NotApplied | Certainty::Rejected => unrecorded_outcome(operation),
            _ => certainty.outcome(),
        };
        Written { result, outcome, attempt: Some(held.record.id), tries: called.tries, receipt: None }
    }

    /// Brings the caller's answer into line with the record as it now stands.
    fn confirm(&self, record: &Arc<Attempt>, reported: Certainty) {
        let desk = &mut *self.order.desk.lock();
        let Some(written) = &mut desk.written else { return };
        let is_settled = matches!(record.status, Status::Succeeded | Status::Failed) && record.certainty == reported;
        if is_settled && reported != Certainty::NotApplied && record.twin.is_some() {
            written.receipt = Some(Receipt(self.writes.clone(), record.clone()));
        }
        match reported {
            Certainty::Applied | Certainty::Unknown => {}
            _ if record.certainty == reported => written.outcome = Outcome::NotApplied,
            // Our claim ran out meanwhile, so the key's story is no longer ours to tell.
            _ => {
                let repeat = record.on_repeat(&self.wanted, self.writes.ledger.now());
                if let Some((answer, _)) = Written::from_record(record, repeat, true) {
                    *written = answer;
                }
            }
        }
    }
}

impl Held {
    pub fn report<C: WriteCall>(&self, called: &Called<C::Answer>, call: &C, writes: &Writes) -> Report {
        let certainty = self.gate.certainty();
        let tried = self.gate.tries().into_iter().map(|note| Step {
            at: self.record.updated_at + (note.started - self.claimed_at),
            event: Event::Tried {
                result: note.certainty,
                status: note.status,
                cause: note.cause,
                took_ms: note.took.as_millis() as u64,
            },
        });
        let retry_after = called.result.as_ref().ok().and_then(|reply| reply.verdict.retry_after);
        let mut report = Report {
            claim: self.claim,
            certainty,
            response: None,
            retry_after,
            steps: tried.collect(),
            is_late: false,
        };
        match &called.result {
            Ok(reply) if matches!(certainty, Certainty::Applied | Certainty::Rejected) => {
                report.response = call.snapshot(&reply.answer, certainty);
            }
            Err(refusal) if called.tries == 0 => report.steps.push(Step::refused(writes.ledger.now(), refusal.code())),
            _ => {}
        }
        report
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::SendLimits;
    use crate::{Effect, Engine, Moment, OperationPolicy, Policy};

    #[test]
    fn a_caller_whose_task_lags_is_told_not_applied_only_if_nothing_has_left() {
        let engine = Engine::new(&Policy::single("pay", "op", OperationPolicy::new(Effect::Write))).unwrap();
        let limits = SendLimits { any_send: Moment::NEVER, repeated_send: Moment(0), wall: None };
        let claim = (Uuid::nil(), Arc::new(Gate::new("k".into(), limits, false)));
        let outcome = || unfinished::<()>(&engine.operation("pay", "op").unwrap(), Some(&claim)).outcome;
        assert_eq!((outcome(), claim.1.pass(Moment(0)), outcome()), (Outcome::NotApplied, true, Outcome::Unknown));
    }
}
