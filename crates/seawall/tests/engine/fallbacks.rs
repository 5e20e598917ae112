//! When a fallback stands in, and when it must not.

use std::sync::Mutex;

use seawall::*;
use tokio::time::sleep;

use crate::script::*;

#[derive(Default)]
struct Kept(Mutex<Option<(usize, Moment)>>);

impl LastKnown<usize> for Kept {
    fn remember(&self, answer: &usize, now: Moment) {
        *self.0.lock().unwrap() = Some((*answer, now));
    }

    fn forget(&self) {
        *self.0.lock().unwrap() = None;
    }

    fn recall(&self) -> Option<(usize, Moment)> {
        *self.0.lock().unwrap()
    }
}

/// One read for each act, four seconds apart.
async fn answers(fallback: Fallback, acts: &[Act]) -> Vec<String> {
    let rig = Rig::new(Effect::Read, |p| (p.fallback, p.retry.max_attempts) = (Some(fallback), 1));
    let (script, kept, mut seen) = (Script::new(acts), Kept::default(), Vec::new());
    for _ in acts {
        seen.push(match rig.operation().read(&Context::default(), &script, &kept).await {
            Read::Fresh(called) => called.result.map_or("failure".into(), |reply| format!("fresh {}", reply.answer)),
            Read::Degraded(old) => format!("{:?} {:?} {}", old.reason(), old.age(), old.accept_stale()),
            Read::Miss(reason) => format!("miss {reason:?}"),
        });
        sleep(ms(4000)).await;
    }
    seen
}

const TEN_SECONDS: Fallback = Fallback::LastKnown(std::time::Duration::from_secs(10));

#[tokio::test(start_paused = true)]
async fn the_last_answer_stands_in_marked_until_it_is_too_old() {
    let seen = answers(TEN_SECONDS, &[Act::Break, OK, Act::Answer(Verdict::UNKNOWN), Act::Hang, Act::Break]).await;
    assert_eq!(seen, ["failure", "fresh 2", "DependencyUnavailable 4s 2", "Timeout 9s 2", "failure"]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_never_hidden_and_voids_the_old_answer() {
    let seen = answers(TEN_SECONDS, &[OK, Act::Answer(Verdict::REJECTED), Act::Break]).await;
    assert_eq!(seen, ["fresh 1", "fresh 2", "failure"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_neither_a_value_nor_a_refusal_leaves_the_old_one() {
    let redirect = Act::Answer(Verdict::new(Certainty::Unknown, Health::Success, false));
    assert_eq!(
        answers(TEN_SECONDS, &[OK, redirect, Act::Break]).await,
        ["fresh 1", "fresh 2", "DependencyUnavailable 8s 1"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_cache_is_a_miss() {
    assert_eq!(answers(Fallback::SourceOfTruth, &[OK, Act::Hang]).await, ["fresh 1", "miss Timeout"]);
}

#[tokio::test(start_paused = true)]
async fn a_price_or_an_order_commitment_can_have_no_fallback() {
    let price = OperationPolicy { critical: true, ..OperationPolicy::new(Effect::Read) };
    for operation in [price, OperationPolicy::new(Effect::Write), OperationPolicy::new(Effect::Idempotent)] {
        let policy = Policy::single("cpq", "commit", OperationPolicy { fallback: Some(TEN_SECONDS), ..operation });
        assert_eq!(Engine::new(&policy).unwrap_err(), PolicyError::FallbackNotAllowed("cpq.commit".into()));
    }
}
