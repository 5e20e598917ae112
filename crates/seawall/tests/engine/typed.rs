//! Typed calls, as a program makes them.

use std::future::ready;
use std::sync::{Arc, Mutex};

use seawall::tower::ProtectLayer;
use seawall::typed::{Outcome, *};
use seawall::*;
use serde_json::json;
use tokio::time::sleep;
use tower_layer::Layer;
use tower_service::Service;

use crate::calls::read;
use crate::provider::queueing;
use crate::script::*;
use crate::store_faults::{Commit, faulty};
use crate::writes::{deduplicating, write};

#[tokio::test(start_paused = true)]
async fn an_operation_is_only_to_be_had_as_what_the_policy_makes_it() {
    for effect in [Effect::Read, Effect::Idempotent, Effect::Write] {
        let Rig { engine, writes, .. } = Rig::new(effect, |_| {});
        let had =
            [engine.read("pay.op").is_ok(), engine.idempotent("pay.op").is_ok(), writes.operation("pay.op").is_ok()];
        assert_eq!(had, [Effect::Read, Effect::Idempotent, Effect::Write].map(|used_as| used_as == effect));
    }
    assert!(read(|_| {}).engine.read("pay.op").unwrap().last_known::<u32, u32>().is_err());
    assert!(sending(&write(|_| {}), &[]).0.resend().is_err());
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_trouble_has_its_own_retries_and_its_own_failure() {
    for (trouble, took, is_retried, words) in [
        (Trouble::transient("why"), 300, true, "DEPENDENCY_UNAVAILABLE: pay failed: why"),
        (Trouble::lasting("why"), 0, false, "DEPENDENCY_UNAVAILABLE: pay failed: why"),
        (Trouble::refused("why"), 0, false, "DEPENDENCY_REJECTED: pay refused the call: why"),
        (Trouble::throttled("why", Some(ms(700))), 1400, true, "DEPENDENCY_UNAVAILABLE: pay failed: why"),
    ] {
        let (reader, clock) = (read(|_| {}).engine.read("pay.op").unwrap(), Script::new(&[]));
        let error = reader.call(&Context::default(), |_| ready(Err::<(), _>(trouble.clone()))).await.unwrap_err();
        assert_eq!(
            (clock.elapsed(), error.to_string().as_str(), Failure::from(error).is_retried()),
            (took, words, is_retried)
        );
    }
    for (budget, is_retried) in [(500, false), (1500, true), (5000, true)] {
        let reader = read(|_| {}).engine.read("pay.op").unwrap();
        let error =
            reader.call(&within(budget), |_| std::future::pending::<Result<(), Trouble<&str>>>()).await.unwrap_err();
        assert_eq!(
            (error.to_string().as_str(), error.failure().is_retried()),
            ("TIMEOUT: pay: no answer in time", is_retried)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_value_is_marked_and_is_only_for_whom_it_was_read() {
    let rig = read(|p| (p.fallback, p.retry.max_attempts) = (Some(Fallback::LastKnown(ms(60_000))), 1));
    let reader = rig.engine.read("pay.op").unwrap().last_known::<&str, u32>().unwrap();
    let ask = async |tenant, result: Result<u32, Trouble<()>>| {
        reader.clone().call(&of_tenant(tenant), "k", |_| ready(result.clone())).await
    };
    let (down, shown) = (|| Err(Trouble::transient(())), |answer: Answer<u32>| json!(answer.map(|cents| 2 * cents)));
    assert_eq!(shown(ask("a", Ok(7)).await.unwrap()), json!({"data": 14, "meta": {"degraded": false}}));
    sleep(ms(3000)).await;
    let meta = json!({"degraded": true, "degradationReason": "DEPENDENCY_UNAVAILABLE", "ageSeconds": 3});
    assert_eq!(shown(ask("a", down()).await.unwrap()), json!({"data": 14, "meta": meta}));
    assert!(ask("a", down()).await.unwrap().fresh().is_err() && ask("b", down()).await.is_err());
    assert!(ask("a", Err(Trouble::throttled((), None))).await.is_err() && ask("a", down()).await.is_ok());
    assert!(ask("a", Err(Trouble::refused(()))).await.is_err() && ask("a", down()).await.is_err());
    assert_eq!(ask("a", Ok(8)).await.unwrap().fresh().unwrap(), 8);
}

/// Fails once, and then doubles.
#[derive(Clone, Default)]
struct Doubler(Arc<Mutex<bool>>);

impl Service<u32> for Doubler {
    type Response = u32;
    type Error = ();
    type Future = std::future::Ready<Result<u32, ()>>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), ()>> {
        Ok(()).into()
    }

    fn call(&mut self, number: u32) -> Self::Future {
        ready(std::mem::replace(&mut *self.0.lock().unwrap(), true).then_some(2 * number).ok_or(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_tower_service_is_retried() {
    let layer = ProtectLayer::new(read(|_| {}).engine.read("pay.op").unwrap(), |result: Result<u32, ()>| {
        result.map_err(Trouble::transient)
    });
    assert_eq!(layer.layer(Doubler::default()).call((Context::default(), 21)).await.unwrap(), 42);
}

type Charge = Sent<u32, String>;
type Deliveries = Arc<Mutex<Vec<String>>>;

/// Gives these results in order, and panics when they are used up.
fn sending(rig: &Rig, results: &[Charge]) -> (WriterWithoutRecovery<u32, u32, String>, Deliveries) {
    let (results, deliveries) = (Mutex::new(Vec::from(results).into_iter()), Deliveries::default());
    let seen = deliveries.clone();
    let writer = rig.writes.operation("pay.op").unwrap().send(move |cents: u32, Delivery { key, timeout }| {
        seen.lock().unwrap().push(format!("{key} {cents} {timeout:?}"));
        let result = results.lock().unwrap().next();
        async { result.unwrap() }
    });
    (writer, deliveries)
}

async fn charge(writer: &Writer<u32, u32, String>) -> Result<Outcome<u32, String>, Code> {
    writer.clone().call(&Context::default(), "k", 1999).await.map_err(|failure| failure.code())
}

async fn settle(rig: &Rig, time: u64) {
    tokio::time::timeout(ms(time), rig.writes.clone().settle_forever()).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn an_answer_or_a_refusal_is_replayed_for_the_same_request_alone() {
    for (sent, outcome) in
        [(Sent::Applied(7), Outcome::Applied(7)), (Sent::Rejected("no".into()), Outcome::Rejected("no".into()))]
    {
        let (writer, deliveries) = sending(&write(|_| {}), &[sent]);
        let (writer, outcome) = (writer.manual_review(), Ok(outcome));
        assert!(charge(&writer).await == outcome && charge(&writer).await == outcome);
        assert_eq!(writer.call(&Context::default(), "k", 1).await.unwrap_err().code(), Code::IdempotencyKeyReused);
        assert_eq!(*deliveries.lock().unwrap(), ["k 1999 1s"]);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_write_that_was_certainly_not_applied_is_an_error() {
    for (tries, is_retried) in [(1, false), (2, true), (3, true)] {
        let writer =
            sending(&write(|p| p.retry.max_attempts = tries), &vec![Sent::not_applied("refused"); 3]).0.manual_review();
        let failure = writer.call(&Context::default(), "k", 1).await.unwrap_err();
        assert_eq!((failure.code(), failure.is_retried()), (Code::DependencyUnavailable, is_retried));
    }
    for (results, cause) in [(vec![Sent::unknown("cut")], "cut"), (vec![], "panicked")] {
        let outcome = charge(&sending(&write(|_| {}), &results).0.manual_review()).await;
        assert!(
            matches!(&outcome, Ok(Outcome::Unknown(Unsettled { attempt: Some(_), reason })) if reason.contains(cause))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_answer_of_an_older_type_keeps_its_outcome() {
    for (sent, outcome) in
        [(Sent::Applied(true), Ok(Outcome::AppliedEarlier)), (Sent::Rejected(true), Err(Code::DependencyRejected))]
    {
        let rig = write(|_| {});
        let older = rig.writes.operation("pay.op").unwrap().send(move |_: u32, _| ready(sent.clone())).manual_review();
        let _ = older.call(&Context::default(), "k", 1999).await.unwrap();
        assert_eq!(charge(&sending(&rig, &[]).0.manual_review()).await, outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn the_background_settles_a_write_with_the_programs_own_functions() {
    for (found, outcome, sends) in [(Found::Applied(7), 7, 1), (Found::NotApplied, 8, 2)] {
        let rig = write(|_| {});
        let (writer, deliveries) = sending(&rig, &[Sent::unknown("cut"), Sent::Applied(8)]);
        let writer = writer.reconcile(move |key| ready(if key == "k" { Ok(found.clone()) } else { Err("wrong key") }));
        let _ = charge(&writer).await;
        assert_eq!((rig.record().await.unwrap().detail.has_request, rig.engine.operations().len()), (false, 1));
        settle(&rig, 31_000).await;
        assert_eq!((charge(&writer).await, deliveries.lock().unwrap().len()), (Ok(Outcome::Applied(outcome)), sends));
        assert_eq!(rig.engine.operations().len(), 2, "its lookups are listed once there have been some");
    }
    let rig = write(|p| (deduplicating(p), p.retry.max_attempts = 1).0);
    let (writer, deliveries) = sending(&rig, &[Sent::unknown("cut"), Sent::Applied(8)]);
    let _ = charge(&writer.resend().unwrap()).await;
    settle(&rig, 1000).await;
    assert_eq!(*deliveries.lock().unwrap(), ["k 1999 1s"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_queued_only_if_the_policy_allows_it_and_the_store_has_it() {
    let enqueue =
        async |writer: &Writer<_, _, _>| writer.enqueue(&Context::default(), "k", 1999).await.map_err(|it| it.code());
    assert_eq!(enqueue(&sending(&write(|_| {}), &[]).0.manual_review()).await, Err(Code::Internal));
    let (rig, _) = faulty(&[Commit::Unacknowledged], queueing);
    let writer = sending(&rig, &[Sent::Applied(7)]).0.reconcile(|_| ready(Err("unasked")));
    assert_eq!(enqueue(&writer).await, Err(Code::StoreUnavailable));
    assert!(matches!(enqueue(&writer).await, Ok(Outcome::Unknown(_))));
    let record = rig.record().await.unwrap();
    assert_eq!((record.status, record.detail.summary.as_str()), (seawall::write::Status::Queued, "op"));
    settle(&rig, 1000).await;
    assert_eq!(enqueue(&writer).await, Ok(Outcome::Applied(7)));
    assert!(rig.record().await.unwrap().detail.terms.give_up_after_ms.is_some(), "its lookup is the program's");
}

#[tokio::test(start_paused = true)]
async fn to_queue_a_write_whose_earlier_call_is_unknown_is_an_error_since_nothing_will_deliver_it() {
    let writer = sending(&write(queueing), &[Sent::unknown("cut")]).0.manual_review();
    let _ = charge(&writer).await;
    assert_eq!(writer.enqueue(&Context::default(), "k", 1999).await.unwrap_err().code(), Code::UnknownExternalOutcome);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_that_may_yet_be_sent_again_is_unknown() {
    let (rig, _) = faulty(&[Commit::Works, Commit::Fails], deduplicating);
    let outcome = charge(&sending(&rig, &[Sent::Rejected("no".into())]).0.resend().unwrap()).await;
    assert!(matches!(outcome, Ok(Outcome::Unknown(_))), "{outcome:?}");
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_stored_only_as_far_as_the_policy_allows() {
    let size = r#"{"Ok":7}"#.len();
    for (is_stored, largest, is_replayed) in [(true, size, true), (true, size - 1, false), (false, size, false)] {
        for sent in [Sent::Applied(7), Sent::unknown("cut")] {
            let rig = write(|p| (p.write.store_response, p.write.max_stored_response) = (is_stored, largest));
            let writer = sending(&rig, &[sent]).0.reconcile(|_| ready(Ok::<_, String>(Found::Applied(7))));
            let _ = charge(&writer).await;
            settle(&rig, 1000).await;
            assert_eq!(
                charge(&writer).await,
                Ok(if is_replayed { Outcome::Applied(7) } else { Outcome::AppliedEarlier })
            );
        }
    }
    assert_eq!(WritePolicy::default().max_stored_response, 1 << 20);
}

#[tokio::test(start_paused = true)]
async fn to_queue_a_write_that_was_applied_and_has_no_stored_answer_is_no_error() {
    let rig = write(|p| (queueing(p), p.write.store_response = false).0);
    let writer = sending(&rig, &[Sent::Applied(7)]).0.manual_review();
    let _ = charge(&writer).await;
    assert_eq!(writer.enqueue(&Context::default(), "k", 1999).await.unwrap(), Outcome::AppliedEarlier);
}
