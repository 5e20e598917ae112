//! Settles an unknown write by asking the dependency, and decides how far the answer can be believed.

use std::time::Duration;

use bytes::Bytes;

use super::recover::REST_AFTER_REFUSAL;
use super::{Attempt, Category, Event, LedgerError, Recoverable, Timestamp, Writes};
use crate::{Called, Certainty};

/// Time to store a lookup's result, on top of the lookups themselves, before another node may take over.
const LEASE_MARGIN: Duration = Duration::from_secs(1);
/// Successes that are read to find a few that a lookup should know.
const CANDIDATES: usize = 10;
/// One of them may have been refunded or archived since, so more than one is tried.
const WITNESSES: usize = 3;

/// What a lookup's answer says of a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// It was applied. With it comes what stands for its lost response, in the protocol's encoding.
    Applied(Option<Bytes>),
    /// The dependency does not have it.
    NotApplied,
    /// The answer fits neither rule.
    Undecided,
}

/// Whether the lookup finds what is known to be there.
enum Reliability {
    Shown,
    /// There is no success to test it on.
    Untested,
    NotYetKnown,
    Refuted,
}

impl Attempt {
    /// Whether an operator has just asked for another go.
    pub(super) fn is_requested(&self) -> bool {
        self.detail.history.last().is_some_and(|step| matches!(step.event, Event::LookupRequested { .. }))
    }
}

impl Writes {
    pub(super) async fn look_up(&self, due: &Attempt, route: &impl Recoverable) -> Result<(), LedgerError> {
        let now = self.ledger.now();
        let (operation, lookup) = match route.lookup(due) {
            Ok(found) => found,
            Err(why) => return self.store(due, due.handed_over(Category::UnknownOutcome, &why, now)).await.map(drop),
        };
        let context = due.context();
        let span = operation.begin(&context);
        if let Err(refusal) = operation.foresee_refusal(&context, span, span.start) {
            self.store(due, due.undecided(refusal.message(), now)).await?;
            tokio::time::sleep(REST_AFTER_REFUSAL).await;
            return Ok(());
        }
        // The lease only spares the dependency a second node's lookup. The generation is what keeps a slow one harmless.
        let lease = operation.policy.timeout * 2 + LEASE_MARGIN;
        let Some(leased) = self.store(due, due.postponed(now + lease, now)).await? else { return Ok(()) };
        let asked_at = self.ledger.now();
        let called = operation.call(&context, &lookup).await;
        let next = self.conclude(&leased, route, called, asked_at).await?;
        self.store(&leased, next).await.map(drop)
    }

    async fn conclude(
        &self,
        unknown: &Attempt,
        route: &impl Recoverable,
        called: Called<Finding>,
        asked_at: Timestamp,
    ) -> Result<Attempt, LedgerError> {
        let status = called.result.as_ref().ok().and_then(|reply| reply.verdict.status);
        let noted = |finding: &str| {
            let mut noted = unknown.clone();
            noted.add_step(asked_at, Event::LookedUp { finding: finding.into(), status });
            noted
        };
        let undecided = |finding: &str| noted(finding).undecided(finding, self.ledger.now());
        let is_early = unknown.settles_at().is_some_and(|settles_at| asked_at < settles_at);
        Ok(match called.result.map(|reply| reply.answer) {
            Err(failure) => undecided(failure.message()),
            Ok(Finding::Undecided) => undecided("the lookup's answer fits neither rule"),
            Ok(Finding::Applied(response)) => {
                noted("found").reconciled(Certainty::Applied, response, self.ledger.now())
            }
            Ok(Finding::NotApplied) if is_early => undecided("not found, but it may still be on its way"),
            Ok(Finding::NotApplied) if unknown.detail.terms.own_credentials => {
                let why = "not found, but it was sent with the caller's own credentials and the lookup was not";
                noted(why).handed_over(Category::UnknownOutcome, why, self.ledger.now())
            }
            Ok(Finding::NotApplied) => {
                let is_suspect = unknown.open_case().is_some_and(|case| case.category == Category::LookupUnreliable);
                match (self.test_lookup(unknown, route).await?, is_suspect) {
                    (Reliability::Shown, _) | (Reliability::Untested, false) => {
                        noted("not found").reconciled(Certainty::NotApplied, None, self.ledger.now())
                    }
                    (Reliability::NotYetKnown, _) => {
                        undecided("not found, but the lookup has yet to find a write that succeeded")
                    }
                    _ => {
                        let why =
                            "not found, but the lookup does not find writes that succeeded either; check `reconcile`";
                        noted(why).handed_over(Category::LookupUnreliable, why, self.ledger.now())
                    }
                }
            }
        })
    }

    /// A mistyped lookup says "not found" to everything, so it must first find a write that is known to be there.
    async fn test_lookup(&self, unknown: &Attempt, route: &impl Recoverable) -> Result<Reliability, LedgerError> {
        let now = self.ledger.now();
        let settled_before = Timestamp(now.0.saturating_sub_unsigned(unknown.detail.terms.settle_time_ms));
        // A lookup may lag by the settle time, so missing a younger success proves nothing against it.
        for (before, if_missed) in [(settled_before, Reliability::Refuted), (now, Reliability::NotYetKnown)] {
            let successes = self.ledger.successes(unknown, before, CANDIDATES).await?;
            let comparable = successes.iter().filter(|success| {
                success.detail.terms.target == unknown.detail.terms.target && !success.detail.terms.own_credentials
            });
            let witnesses: Vec<_> =
                comparable.filter_map(|success| Some((success, route.lookup(success).ok()?))).take(WITNESSES).collect();
            for (success, (operation, lookup)) in &witnesses {
                match operation.call(&success.context(), lookup).await.result {
                    Ok(reply) if matches!(reply.answer, Finding::Applied(_)) => return Ok(Reliability::Shown),
                    Ok(reply) if !reply.verdict.is_failure() => {}
                    _ => return Ok(Reliability::NotYetKnown),
                }
            }
            if !witnesses.is_empty() {
                return Ok(if_missed);
            }
        }
        Ok(Reliability::Untested)
    }
}
