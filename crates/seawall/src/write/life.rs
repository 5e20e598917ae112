//! The changes in a write's life, as plain functions of the stored record and the time.
//!
//! Each returns the record's next generation, which the ledger stores only if nothing else has changed it meanwhile.

use std::time::Duration;

use bytes::Bytes;

use super::case::BY_ITSELF;
use super::{Attempt, Category, Detail, Event, Status, Step, Timestamp};
use crate::{Certainty, Digest};

/// How long a node may take to note that a keyless write's caller has its answer.
const DELIVERY_NOTE_TIME: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What a request is to get, given that a record holds its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeat {
    /// The key is free: claim it and send.
    Free,
    /// The outcome is unknown, but the dependency deduplicates: send again.
    Resend,
    /// The key is settled.
    Replay,
    /// It was accepted and is still to be delivered.
    Queued,
    /// Its first request is still running.
    InProgress,
    /// The outcome is unknown, and sending again could apply it twice.
    Unknown,
    /// The key belongs to another request.
    Reused,
    /// A keyless twin was settled only just now, and its caller may well have the answer. Look again shortly.
    Undecided,
    /// A keyless twin from too long ago: this is a new write.
    Unrelated,
}

/// Which claim a result belongs to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub mark: u32,
    pub round: u32,
    pub fingerprint: Digest,
}

/// What the owner of a claim found out.
#[derive(Debug)]
pub(super) struct Report {
    pub claim: Claim,
    pub certainty: Certainty,
    pub response: Option<Bytes>,
    /// The least wait before the dependency is troubled with it again.
    pub retry_after: Option<Duration>,
    pub steps: Vec<Step>,
    /// Its caller had gone, or been told "unknown", before this was found out.
    pub is_late: bool,
}

impl Attempt {
    /// Until when a send of unknown outcome may be repeated, by this record's terms and by today's alike.
    pub(super) fn resend_until(&self, wanted: &Self) -> Option<Timestamp> {
        let (then, today) = (&self.detail.terms, &wanted.detail.terms);
        let window = then.resend_within_ms?.min(today.resend_within_ms?);
        (then.target == today.target).then_some(self.detail.first_sent_at + Duration::from_millis(window))
    }

    pub(super) fn on_repeat(&self, wanted: &Self, now: Timestamp) -> Repeat {
        let is_running = self.status == Status::Pending && now < self.timeout_at;
        let settled_for = now - self.updated_at;
        match self.certainty {
            _ if self.tenant != wanted.tenant => Repeat::Reused,
            // Another request must not close the case of a write that was accepted and never delivered.
            Certainty::NotApplied if self.fingerprint == wanted.fingerprint || self.open_case().is_none() => {
                Repeat::Free
            }
            _ if self.fingerprint != wanted.fingerprint => Repeat::Reused,
            _ if self.status == Status::Queued || is_running && self.detail.accepted.is_some() => Repeat::Queued,
            _ if is_running => Repeat::InProgress,
            Certainty::Unknown if self.resend_until(wanted).is_some_and(|end| now < end) => Repeat::Resend,
            Certainty::Unknown => Repeat::Unknown,
            _ if wanted.twin.is_none() => Repeat::Replay,
            _ if settled_for >= self.settle_time() => Repeat::Unrelated,
            _ if settled_for < DELIVERY_NOTE_TIME.min(self.settle_time() / 2) => Repeat::Undecided,
            _ => Repeat::Replay,
        }
    }

    /// The next generation of a record with no send outstanding, now standing for the request `wanted`.
    fn taken_for(&self, wanted: &Self, now: Timestamp) -> Self {
        let detail = Detail {
            external_key: self.detail.external_key.clone(),
            round: self.detail.round + 1,
            first_sent_at: if self.may_be_remembered(now) { self.detail.first_sent_at } else { now },
            case: self.detail.case.clone(),
            history: self.detail.history.clone(),
            ..wanted.detail.clone()
        };
        let mut next = Self {
            id: self.id,
            entity: wanted.entity.clone().or_else(|| self.entity.clone()),
            generation: self.generation + 1,
            key: self.key.clone(),
            twin: self.twin,
            certainty: Certainty::Unknown,
            created_at: if self.generation == 0 { now } else { self.created_at },
            updated_at: now,
            timeout_at: now,
            detail,
            ..wanted.clone()
        };
        // A decision on the old case must not land on the new send.
        next.close_case(Certainty::NotApplied, BY_ITSELF, "its caller has made the write again");
        next
    }

    /// Whether the dependency has seen the key so recently that its dedupe window may run from then.
    fn may_be_remembered(&self, now: Timestamp) -> bool {
        let has_left = |step: &Step| {
            matches!(step.event, Event::Tried { status: Some(_), .. } | Event::Tried { result: Certainty::Unknown, .. })
        };
        let whole_window = Duration::from_millis(self.detail.terms.resend_within_ms.unwrap_or(0)) / 9 * 10;
        now - self.detail.first_sent_at < whole_window
            && self.detail.history.iter().any(|step| step.at >= self.detail.first_sent_at && has_left(step))
    }

    /// New, free or QUEUED → PENDING, for the request `wanted`. UNKNOWN → PENDING, for the same request again.
    pub(super) fn claimed(&self, wanted: &Self, mark: u32, lease: Duration, now: Timestamp) -> Self {
        let mut next = if self.status == Status::Unknown { self.next(now) } else { self.taken_for(wanted, now) };
        next.status = Status::Pending;
        next.detail.claim = Some(mark);
        next.timeout_at = now + lease;
        next.due_at = Some(next.timeout_at);
        next.add_step(now, Event::Claimed);
        next
    }

    /// New or free → QUEUED.
    pub(super) fn queued(&self, wanted: &Self, deliver_within: Duration, now: Timestamp) -> Self {
        let mut next = self.taken_for(wanted, now);
        next.detail.accepted = Some((now, now + deliver_within));
        next.requeue(now);
        next
    }

    /// Whether a send of this round has had an unknown outcome, after which only a success proves anything.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.detail.given_up_at.is_some()
    }

    /// PENDING → SUCCEEDED, FAILED, UNKNOWN or back to QUEUED. A report that comes after its claim has ended settles
    /// nothing unless it is a success. `None` if there is nothing to store.
    pub(super) fn reported(&self, report: &Report, now: Timestamp) -> Option<Self> {
        let is_awaited = self.detail.claim == Some(report.claim.mark);
        let is_success = report.certainty == Certainty::Applied;
        let is_ruled_out = self.detail.round != report.claim.round
            || self.certainty == Certainty::NotApplied
            || self.status == Status::Queued;
        if is_success && is_ruled_out {
            return self.contradicted(report, now);
        }
        if !is_awaited && (!is_success || self.certainty == Certainty::Applied) {
            return None;
        }
        let mut next = self.with_steps(report, now);
        next.detail.claim = None;
        match (report.certainty, self.status, self.detail.accepted) {
            (Certainty::Applied, ..) => {
                next.close_answered_case(Certainty::Applied, "the dependency confirmed it");
                // After a contradiction the record may stand for another request, which must not get this response.
                next.fingerprint = report.claim.fingerprint;
                next.settle(Status::Succeeded, Certainty::Applied, report.response.clone());
            }
            (Certainty::Unknown, Status::Pending | Status::Unknown, _) => next.give_up(now),
            (Certainty::NotApplied, Status::Pending, Some((since, _))) => next.requeue(next_go(since, now)),
            (certainty, Status::Pending, accepted) => {
                if accepted.is_some() {
                    next.raise_case(
                        Category::DeliveryRejected,
                        "the dependency rejected a write that had been accepted",
                    );
                }
                next.settle(Status::Failed, certainty, report.response.clone());
            }
            _ => {}
        }
        next.wait_at_least(report.retry_after);
        next.news.is_settled = report.is_late && next.certainty != Certainty::Unknown;
        Some(next)
    }

    /// Honours a `Retry-After`, though not past the time at which a case is to open.
    pub(super) fn wait_at_least(&mut self, wait: Option<Duration>) {
        let last = match (self.status, self.detail.accepted) {
            (Status::Queued, Some((_, deliver_by))) => deliver_by,
            _ => self.gives_up_at(),
        };
        self.due_at = self.due_at.map(|due_at| due_at.max(last.min(self.updated_at + wait.unwrap_or_default())));
    }

    fn with_steps(&self, report: &Report, now: Timestamp) -> Self {
        let mut next = self.next(now);
        report.steps.iter().for_each(|step| next.add_step(step.at, step.event.clone()));
        next
    }

    /// A success for a send that had been called not applied. The key is applied after all, and a person must look.
    fn contradicted(&self, report: &Report, now: Timestamp) -> Option<Self> {
        let event = Event::Contradicted { claim: report.claim.mark };
        if self.detail.history.iter().any(|step| step.event == event) {
            return None;
        }
        let mut next = self.with_steps(report, now);
        next.add_step(now, event);
        next.raise_case(
            Category::Contradicted,
            "it succeeded after it had been called not applied, and may have been made twice",
        );
        if self.certainty != Certainty::Applied {
            next.fingerprint = report.claim.fingerprint;
            next.settle(Status::Succeeded, Certainty::Applied, report.response.clone());
        }
        Some(next)
    }

    /// PENDING → UNKNOWN, if the deadline has passed.
    pub(super) fn expired(&self, now: Timestamp) -> Option<Self> {
        (self.status == Status::Pending && now >= self.timeout_at).then(|| {
            let mut next = self.next(now);
            next.add_step(now, Event::Expired);
            next.give_up(self.timeout_at);
            next
        })
    }

    /// QUEUED → UNKNOWN, in a store that may have forgotten its delivery.
    pub(super) fn doubted(&self, now: Timestamp) -> Option<Self> {
        (self.status == Status::Queued).then(|| {
            let mut next = self.next(now);
            next.add_step(now, Event::Restored);
            next.give_up(now);
            // Its delivery is owed even if its reconciliation is waived.
            Self { due_at: Some(now), ..next }
        })
    }

    /// UNKNOWN → RECONCILED, on a lookup's word. A write that was accepted and not applied is still owed: → QUEUED.
    pub(super) fn reconciled(&self, result: Certainty, response: Option<Bytes>, now: Timestamp) -> Self {
        let mut next = self.next(now);
        next.add_step(now, Event::Reconciled { result });
        next.close_answered_case(result, "a lookup settled it");
        if result == Certainty::NotApplied && self.detail.accepted.is_some() {
            next.requeue(now);
        } else {
            next.settle(Status::Reconciled, result, response);
        }
        next
    }

    /// QUEUED → FAILED, with a case.
    pub(super) fn undelivered(&self, has_operation: bool, now: Timestamp) -> Self {
        let (mut next, why) =
            (self.next(now), if has_operation { " in time" } else { ": its operation is not in the policy" });
        next.raise_case(
            Category::DeliveryExpired,
            &format!("a write that had been accepted could not be delivered{why}"),
        );
        next.settle(Status::Failed, Certainty::NotApplied, None);
        next
    }

    /// It stays UNKNOWN, and waits for an operator.
    pub(super) fn handed_over(&self, category: Category, summary: &str, now: Timestamp) -> Self {
        let mut next = Self { due_at: None, ..self.next(now) };
        next.raise_case(category, summary);
        next
    }

    /// Nothing changes but when the background next looks at it.
    pub(super) fn postponed(&self, due_at: Timestamp, now: Timestamp) -> Self {
        Self { due_at: Some(due_at), ..self.next(now) }
    }

    /// A settled keyless write stops standing for identical requests.
    pub(super) fn parted_from_twin(&self) -> Self {
        Self { twin: None, ..self.next(self.updated_at) }
    }

    pub(super) fn settle(&mut self, status: Status, certainty: Certainty, response: Option<Bytes>) {
        (self.status, self.certainty, self.response) = (status, certainty, response);
        self.due_at = None;
        let retention = Duration::from_millis(self.detail.terms.retention_ms);
        let kept_for = if self.twin.is_some() { retention.max(self.settle_time()) } else { retention };
        self.expires_at = self.open_case().is_none().then_some(self.updated_at + kept_for);
    }

    pub(super) fn requeue(&mut self, due_at: Timestamp) {
        self.status = Status::Queued;
        (self.detail.given_up_at, self.detail.unknown_since, self.detail.claim) = (None, None, None);
        self.due_at = Some(self.detail.accepted.map_or(due_at, |(_, deliver_by)| due_at.min(deliver_by)));
        self.add_step(self.updated_at, Event::Queued);
    }

    fn give_up(&mut self, at: Timestamp) {
        let now = self.updated_at;
        self.status = Status::Unknown;
        self.detail.given_up_at = self.detail.given_up_at.max(Some(at));
        let since = *self.detail.unknown_since.get_or_insert(now);
        let terms = &self.detail.terms;
        // With no way to reconcile there is nothing to wait for, and the case opens at once.
        let first_look = if terms.give_up_after_ms.is_some() { next_go(since, now) } else { now };
        self.due_at = terms.requires_reconciliation.then_some(first_look);
    }
}

/// When to have another go at something that has been waiting since `since`. Each pause is a share of the wait so far,
/// which is exponential backoff without a count to keep.
pub(super) fn next_go(since: Timestamp, now: Timestamp) -> Timestamp {
    let pause = ((now - since) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    now + pause.mul_f64(1.0 - fastrand::f64() / 2.0)
}
