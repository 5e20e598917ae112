//! Background work on one record that has fallen due: expiry, delivery, resending and lookups.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::life::next_go;
use super::lookup::Finding;
use super::send::RECORDING_PATIENCE;
use super::{Attempt, Category, Detail, LedgerError, Status, Terms, Timestamp, WriteCall, WriteRequest, Writes};
use crate::operation::Span;
use crate::report::{Ending, WriteFacts};
use crate::tries::Errand;
use crate::{Call, Context, Operation, Reconcile};

/// A worker that met a refusal rests this long, so that a backlog behind an open circuit does not spin on the store.
pub(super) const REST_AFTER_REFUSAL: Duration = Duration::from_millis(50);

/// An operation as the background needs it. A protocol implements this, since closures do not survive a crash.
pub trait Recoverable: Send + Sync {
    /// A stored request, ready to send.
    type Request: WriteCall;
    /// A question to the dependency about one write.
    type Lookup: Call<Answer = Finding> + Send;

    /// The operation under today's policy.
    fn operation(&self) -> &Arc<Operation>;

    /// Where its writes go today, as in [`WriteRequest::target`].
    fn target(&self) -> &str;

    /// Rebuilds a request from its [`WriteRequest::encoded`].
    fn request(&self, encoded: &Bytes) -> Option<Self::Request>;

    /// The lookup for this write, or why there can be none.
    fn lookup(&self, attempt: &Attempt) -> Result<Self::Lookup, String>;

    /// The operation that took its requests before the policy had this one.
    fn predecessor(&self) -> Option<&str> {
        None
    }

    /// How its unknown writes are settled.
    fn reconcile(&self) -> Reconcile {
        self.operation().policy.write.reconcile
    }
}

impl Attempt {
    /// The context of the request that made this write, less its budget.
    pub fn context(&self) -> Context {
        Context {
            correlation_id: self.correlation_id.clone(),
            tenant: self.tenant.clone(),
            client: self.detail.client.clone(),
            actor: self.detail.actor.clone(),
            entity: self.entity.clone(),
            ..Default::default()
        }
    }

    pub(super) fn unknown_since(&self) -> Timestamp {
        self.detail.unknown_since.unwrap_or(self.updated_at)
    }

    pub(super) fn gives_up_at(&self) -> Timestamp {
        self.unknown_since() + Duration::from_millis(self.detail.terms.give_up_after_ms.unwrap_or(0))
    }

    /// Another go later, or a case if the time for that is over. `why` says what the last go came to.
    pub(super) fn undecided(&self, why: &str, now: Timestamp) -> Self {
        let category = self.open_case().map(|case| case.category).filter(|&category| category != Category::WorkPaused);
        if now >= self.gives_up_at() || category.is_some() {
            let category = category.filter(|category| category.severity() == "high");
            let summary = format!("it could not be reconciled in time: {why}");
            return self.handed_over(category.unwrap_or(Category::ReconciliationExhausted), &summary, now);
        }
        let settles_at = self.settles_at().filter(|&settles_at| settles_at > now);
        let due_at = next_go(self.unknown_since(), now).min(self.gives_up_at());
        self.postponed(settles_at.map_or(due_at, |settles_at| settles_at.min(due_at)), now)
    }

    /// This record's request, as if it were made under today's policy.
    fn as_of_today(&self, route: &impl Recoverable) -> Self {
        let request = WriteRequest {
            target: route.target().into(),
            reconcile: Some(route.reconcile()),
            cannot_carry_key: self.twin.is_some() && self.detail.terms.resend_within_ms.is_none(),
            ..Default::default()
        };
        let terms = Terms { hook: self.detail.terms.hook.clone(), ..Terms::of(route.operation(), &request) };
        Self { detail: Detail { terms, ..self.detail.clone() }, ..self.clone() }
    }
}

impl Writes {
    /// Does what a due record needs, and leaves it settled, in a case, or due again later. Any number of nodes may do
    /// this at once: each step is fenced by the record's generation. `route` is `None` if this node's policy does not
    /// have the record's operation.
    pub async fn tend(&self, attempt: Attempt, route: Option<&impl Recoverable>) -> Result<(), LedgerError> {
        let now = self.ledger.now();
        let hand_over = |why: &str| Some(attempt.handed_over(Category::UnknownOutcome, why, now));
        let next = match (attempt.status, route) {
            (Status::Pending, _) => attempt.expired(now),
            (Status::Queued, _) => self.deliver(&attempt, route).await?,
            (Status::Unknown, None) if attempt.detail.terms.give_up_after_ms.is_some() => {
                // Another node may have the operation, so this one only keeps the time.
                Some(attempt.undecided("its operation is not in the policy", now))
            }
            (Status::Unknown, Some(route)) if route.reconcile() != Reconcile::Manual => match route.reconcile() {
                _ if route.target() != attempt.detail.terms.target => {
                    hand_over("the dependency's `url` or `key` has changed since it was sent")
                }
                Reconcile::Resend => self.resend(&attempt, route).await?,
                _ => return self.look_up(&attempt, route).await,
            },
            (Status::Unknown, _) => hand_over("the policy gives no way to reconcile it"),
            _ => Some(Attempt { due_at: None, ..attempt.next(attempt.updated_at) }),
        };
        match next {
            Some(next) => self.store(&attempt, next).await.map(drop),
            None => Ok(()),
        }
    }

    /// Returns the change to store, if it was not sent.
    async fn deliver(
        &self,
        queued: &Attempt,
        route: Option<&impl Recoverable>,
    ) -> Result<Option<Attempt>, LedgerError> {
        let now = self.ledger.now();
        let Some((since, deliver_by)) = queued.detail.accepted.filter(|(_, deliver_by)| now < *deliver_by) else {
            return Ok(Some(queued.undelivered(route.is_some(), now)));
        };
        let was_tried = match route {
            Some(route) => self.send_stored(queued, route).await?,
            None => false,
        };
        Ok((!was_tried).then(|| queued.postponed(next_go(since, now).min(deliver_by), now)))
    }

    /// Returns the change to store, if it was not sent.
    async fn resend(&self, unknown: &Attempt, route: &impl Recoverable) -> Result<Option<Attempt>, LedgerError> {
        let now = self.ledger.now();
        let hand_over = |why: &str| Ok(Some(unknown.handed_over(Category::UnknownOutcome, why, now)));
        if unknown.detail.terms.own_credentials {
            return hand_over("it was sent with the caller's own credentials, so only the caller can send it again");
        }
        if unknown.resend_until(&unknown.as_of_today(route)).is_none_or(|end| now >= end) {
            return hand_over("it is outside the dedupe window, so sending it again could apply it twice");
        }
        if !unknown.detail.has_request {
            return hand_over("its request was not stored");
        }
        // Even after a long stop of the gateway, it gets one go.
        let had_last_go = unknown.detail.given_up_at.is_some_and(|given_up| given_up >= unknown.gives_up_at());
        if had_last_go && !unknown.is_requested() {
            return Ok(Some(unknown.undecided("sending it again brought no success", now)));
        }
        let was_tried = self.send_stored(unknown, route).await?;
        Ok((!was_tried).then(|| unknown.undecided("the dependency could not be called", self.ledger.now())))
    }

    /// Claims a record and sends its request. Returns false if that cannot be done now.
    async fn send_stored(&self, stored: &Attempt, route: &impl Recoverable) -> Result<bool, LedgerError> {
        let (operation, context) = (route.operation().clone(), stored.context());
        let span = Span { is_counted: true, ..operation.begin(&context) };
        if operation.foresee_refusal(&context, span, span.start).is_err() {
            tokio::time::sleep(REST_AFTER_REFUSAL).await;
            return Ok(false);
        }
        let Some(request) = self.ledger.request(stored.id).await?.and_then(|encoded| route.request(&encoded)) else {
            return Ok(false);
        };
        let (writes, stored, wanted) = (self.clone(), stored.clone(), stored.as_of_today(route));
        // Like any write it is a task of its own, which a shutdown waits for.
        let task = self.tasks.spawn(async move {
            let Some(held) = writes.hold(&operation, span, &stored, &wanted).await? else { return Ok(true) };
            let called = operation.run(&context, Errand::Write(&span, &held.gate), &request).await;
            let report = held.report(&called, &request, &writes);
            let write =
                WriteFacts { attempt: Some(stored.id), key: Some(&stored.key), outcome: report.certainty.outcome() };
            operation.report(
                &context,
                span,
                operation.clock.now(),
                &Ending { write: Some(write), ..Ending::of(&called) },
            );
            drop(called);
            if writes.record(stored.id, Some(held.record), &report).await.is_err() {
                writes.record_eventually(stored.id, &report, RECORDING_PATIENCE).await;
            }
            Ok(true)
        });
        // If the task died, the row's deadline takes over.
        task.await.unwrap_or(Ok(true))
    }
}
