//! Settles an unknown write by asking the dependency, and decides how far the answer can be believed.

use std::time::Duration;

use bytes::Bytes;

use super::record::Stored;
use super::recover::REST_AFTER_REFUSAL;
use super::{Attempt, Category, Event, LedgerError, Recoverable, Timestamp, Writes};
use crate::{Certainty, Operation};

/// Time to store a lookup's result, on top of the lookups themselves, before another node may take over.
const LEASE_MARGIN: Duration = Duration::from_secs(1);
/// Successes that are read to find a few that a lookup should know.
const CANDIDATES: usize = 50;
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

enum Conclusion {
    Settled(Certainty, Option<Bytes>),
    Undecided,
    Case(Category),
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
        let lookups = route.operation().lookups.as_ref().ok_or_else(|| "its operation is no longer a write".to_owned());
        let (operation, lookup) = match lookups.and_then(|operation| Ok((operation, route.lookup(due)?))) {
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
        let Some(mut leased) = self.lease(due, operation.policy.timeout).await? else { return Ok(()) };
        let asked_at = self.ledger.now();
        let result = operation.call(&context, &lookup).await.result;
        let is_early = due.settles_at().is_some_and(|settles_at| asked_at < settles_at);
        let verdict = result.as_ref().ok().map(|reply| reply.verdict);
        let (finding, conclusion) = match result.map(|reply| reply.answer) {
            Err(failure) => (failure.message().to_owned(), Conclusion::Undecided),
            Ok(Finding::Undecided) => ("the lookup's answer fits neither rule".into(), Conclusion::Undecided),
            Ok(Finding::Applied(response)) => ("found".into(), Conclusion::Settled(Certainty::Applied, response)),
            Ok(Finding::NotApplied) if is_early => {
                ("not found, but it may still be on its way".into(), Conclusion::Undecided)
            }
            Ok(Finding::NotApplied) if due.detail.terms.own_credentials => (
                "not found, but it was sent with the caller's own credentials and the lookup was not".into(),
                Conclusion::Case(Category::UnknownOutcome),
            ),
            Ok(Finding::NotApplied) => {
                let Some(renewed) = self.lease(&leased, operation.policy.timeout * WITNESSES as u32).await? else {
                    return Ok(());
                };
                leased = renewed;
                let (finding, conclusion) = self.weigh_not_found(due, route, operation).await?;
                (finding.into(), conclusion)
            }
        };
        let (mut noted, now) = (Attempt::clone(&leased), self.ledger.now());
        noted.add_step(
            asked_at,
            Event::LookedUp { finding: finding.as_str().into(), status: verdict.and_then(|verdict| verdict.status) },
        );
        let mut next = match conclusion {
            Conclusion::Settled(result, response) => noted.reconciled(result, response, now),
            Conclusion::Undecided => noted.undecided(&finding, now),
            Conclusion::Case(category) => noted.handed_over(category, &finding, now),
        };
        next.wait_at_least(verdict.and_then(|verdict| verdict.retry_after));
        self.store(&leased, next).await.map(drop)
    }

    /// A lease must outlast the calls under it, or two nodes would void each other's results for ever. It is the
    /// generation, and not the lease, that keeps a slow lookup harmless.
    async fn lease(&self, attempt: &Attempt, calls_take: Duration) -> Stored {
        let now = self.ledger.now();
        self.store(attempt, attempt.postponed(now + calls_take + LEASE_MARGIN, now)).await
    }

    /// A mistyped lookup says "not found" to everything, so it must first find a write that is known to be there.
    async fn weigh_not_found(
        &self,
        unknown: &Attempt,
        route: &impl Recoverable,
        lookups: &Operation,
    ) -> Result<(&'static str, Conclusion), LedgerError> {
        const BELIEVED: (&str, Conclusion) = ("not found", Conclusion::Settled(Certainty::NotApplied, None));
        const UNPROVEN: (&str, Conclusion) =
            ("not found, but the lookup has yet to find a write that succeeded", Conclusion::Undecided);
        const REFUTED: (&str, Conclusion) = (
            "not found, but the lookup does not find writes that succeeded either; check `reconcile`",
            Conclusion::Case(Category::LookupUnreliable),
        );
        let now = self.ledger.now();
        let settled_before = Timestamp(now.0.saturating_sub_unsigned(unknown.detail.terms.settle_time_ms));
        let mut is_suspect = unknown.open_case().is_some_and(|case| case.category == Category::LookupUnreliable);
        // A lookup may lag by the settle time, so missing a younger success proves nothing against it.
        for (before, if_missed) in [(settled_before, REFUTED), (now, UNPROVEN)] {
            let (successes, there_are_more) = self.successes_like(unknown, route, before).await?;
            let witnesses: Vec<_> = successes
                .iter()
                .filter_map(|success| Some((success, route.lookup(success).ok()?)))
                .take(WITNESSES)
                .collect();
            for (success, lookup) in &witnesses {
                match lookups.call(&success.context(), lookup).await.result {
                    Ok(reply) if matches!(reply.answer, Finding::Applied(_)) => return Ok(BELIEVED),
                    Ok(reply) if !reply.verdict.is_failure() => {}
                    _ => return Ok(UNPROVEN),
                }
            }
            if !witnesses.is_empty() {
                return Ok(if_missed);
            }
            is_suspect |= there_are_more;
        }
        Ok(if is_suspect {
            (
                "not found, but no recent success can be used to test the lookup",
                Conclusion::Case(Category::LookupUnreliable),
            )
        } else {
            BELIEVED
        })
    }

    /// The latest successes that the lookup for `unknown` should know, and whether others were left unread.
    async fn successes_like(
        &self,
        unknown: &Attempt,
        route: &impl Recoverable,
        before: Timestamp,
    ) -> Result<(Vec<Attempt>, bool), LedgerError> {
        let is_alike = |success: &Attempt| shape(success).eq(shape(unknown));
        let mut successes =
            self.ledger.successes([&unknown.dependency, &unknown.operation], before, CANDIDATES).await?;
        let there_are_more = successes.len() == CANDIDATES;
        if let Some(name) = route.predecessor().filter(|name| *name != unknown.operation) {
            successes.extend(
                self.ledger
                    .successes([&unknown.dependency, name], before, CANDIDATES)
                    .await?
                    .into_iter()
                    .filter(is_alike),
            );
        }
        successes.retain(|success| {
            success.detail.terms.target == unknown.detail.terms.target && !success.detail.terms.own_credentials
        });
        // One operation may take several kinds of request. That the lookup finds a charge says little of a refund.
        if successes.iter().any(is_alike) {
            successes.retain(is_alike);
        }
        Ok((successes, there_are_more))
    }
}

/// A write's summary, less the parts that look like ids.
fn shape(attempt: &Attempt) -> impl Iterator<Item = Option<&str>> {
    attempt
        .detail
        .summary
        .split('/')
        .map(|part| Some(part).filter(|part| !part.contains(|letter: char| letter.is_ascii_digit())))
}
