//! What operators may do with a case, and what comes of it.

use seawall::write::*;
use seawall::*;
use tokio::time::sleep;

use crate::provider::*;
use crate::script::*;
use crate::store_faults::{Commit, faulty, outage_after_the_claim};
use crate::writes::{deduplicating, write};

async fn in_a_case(rig: Rig) -> Rig {
    let provider = Provider::new(&rig, &[Act::Break]);
    rig.write(&provider.script).await;
    provider.tend(&rig.writes).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn applied_counts_at_once_and_not_applied_says_how_long_to_wait() {
    let rig = in_a_case(write(|_| {})).await;
    let (id, decision) = (rig.record().await.unwrap().id, decision(&rig).await);
    sleep(ms(10_500)).await;
    let refusal = rig.writes.resolve(id, &decision, false).await.unwrap_err();
    assert_eq!((refusal.retry_after(), refusal.message().ends_with("in 20 s")), (Some(ms(19_500)), true));
    assert_eq!(resolve(&rig, true).await, Ok(Status::Reconciled));
    assert_eq!(rig.write(&Script::new(&[OK])).await, "ALREADY_APPLIED, applied");
}

#[tokio::test(start_paused = true)]
async fn a_decision_can_depend_on_the_generation_that_the_operator_saw() {
    let rig = in_a_case(write(|_| {})).await;
    let Attempt { id, generation, .. } = rig.record().await.unwrap();
    for (seen, is_taken) in [(generation - 1, false), (generation, true)] {
        let decision = Decision { seen_generation: Some(seen), ..decision(&rig).await };
        assert_eq!(rig.writes.resolve(id, &decision, true).await.is_ok(), is_taken);
    }
}

#[tokio::test(start_paused = true)]
async fn no_decision_lands_while_the_write_is_being_sent_again() {
    let rig = in_a_case(write(|p| (deduplicating(p), p.retry.max_attempts = 1).0)).await;
    rig.write_as(&within(100), &request(Some("k"), 1), &Script::new(&[Act::After(500, Verdict::APPLIED)])).await;
    assert_eq!(resolve(&rig, true).await, Err(Code::Conflict));
    sleep(ms(500)).await;
    let case = rig.record().await.unwrap().detail.case.unwrap();
    assert_eq!(case.resolution.unwrap().by, "seawall", "its success has answered the case");
}

#[tokio::test(start_paused = true)]
async fn a_queued_write_that_is_ruled_out_is_still_owed_until_its_time_is_up() {
    for (time, applied, status) in
        [(99_999, false, Status::Queued), (100_000, false, Status::Reconciled), (1, true, Status::Reconciled)]
    {
        let rig = write(queueing);
        let provider = Provider::new(&rig, &[Act::Break]);
        enqueue(&rig, &provider).await;
        provider.tend(&rig.writes).await;
        provider.tend(&rig.writes).await;
        sleep(ms(time)).await;
        assert_eq!(resolve(&rig, applied).await, Ok(status));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_stays_one_when_its_case_is_closed_and_has_nothing_to_look_up() {
    let (rig, _) = faulty(&[], queueing);
    let provider = Provider::new(&rig, &[Act::Answer(Verdict::REJECTED)]);
    enqueue(&rig, &provider).await;
    provider.tend(&rig.writes).await;
    assert!(rig.writes.reconcile_again(rig.record().await.unwrap().id, &decision(&rig).await).await.is_err());
    resolve(&rig, false).await.unwrap();
    assert_eq!(rig.write(&provider.script).await, "replay 1, not-applied");
    assert_eq!(rig.announced(), [Certainty::Rejected]);
}

#[tokio::test(start_paused = true)]
async fn an_operator_gets_one_more_resend_after_the_last() {
    let rig = write(|p| (by_resend(p), p.breaker = BreakerChoice::Off).0);
    let provider = Provider::new(&rig, &[Act::Break]);
    rig.write(&provider.script).await;
    // The last go is within 30 s, and the pause after it at most half of that.
    provider.tend_until(&rig.writes, 46_000).await;
    let sent = provider.script.sent().len();
    rig.writes.reconcile_again(rig.record().await.unwrap().id, &decision(&rig).await).await.unwrap();
    provider.tend_until(&rig.writes, 58_000).await;
    assert_eq!(
        (provider.script.sent().len(), rig.writes.cases_opened(Category::ReconciliationExhausted)),
        (sent + 1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_case_keeps_its_kind_when_another_lookup_decides_nothing() {
    let rig = write(by_lookup);
    let provider = Provider::new(&rig, &[OK, Act::Break]);
    for key in ["good", "k"] {
        rig.write_as(&Context::default(), &request(Some(key), 1), &provider.script).await;
    }
    provider.tend_until(&rig.writes, 31_000).await;
    let good = rig.writes.attempt_by_key(None, "pay", &Key::new("good").unwrap()).await.unwrap().unwrap();
    assert_eq!(good.status, Status::Succeeded);
    rig.writes.reconcile_again(rig.record().await.unwrap().id, &decision(&rig).await).await.unwrap();
    provider.saying(|_| Finding::Undecided).tend(&rig.writes).await;
    let record = rig.record().await.unwrap();
    let openings = record.detail.history.iter().filter(|step| matches!(step.event, Event::CaseOpened { .. })).count();
    assert_eq!((standing(&rig).await.1, record.due_at, openings), (Some(Category::LookupUnreliable), None, 1));
}

#[tokio::test(start_paused = true)]
async fn a_late_success_contradicts_a_write_that_has_gone_back_to_the_queue() {
    let (rig, other_node) = faulty(&[vec![Commit::Works], outage_after_the_claim(100)].concat(), queueing);
    let provider = Provider::new(&rig, &[OK]);
    enqueue(&rig, &provider).await;
    let meanwhile = async {
        provider.tend_until(&other_node, 36_000).await;
        let requeued = other_node.resolve(rig.record().await.unwrap().id, &decision(&rig).await, false).await;
        assert_eq!(requeued.unwrap().status, Status::Queued);
    };
    tokio::join!(provider.tend(&rig.writes), meanwhile);
    assert_eq!(
        (standing(&rig).await, rig.announced()),
        ((Status::Succeeded, Some(Category::Contradicted)), vec![Certainty::Applied])
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_carries_neither_the_request_nor_the_news_of_the_one_before() {
    let rig = in_a_case(write(|_| {})).await;
    let news = News { is_settled: true, has_new_case: true };
    let before = Attempt { request: Some("body".into()), news, ..rig.record().await.unwrap() };
    let next = before.due_again(&decision(&rig).await, Timestamp(1)).unwrap();
    assert_eq!((next.request, next.news), (None, News::default()));
}

#[tokio::test(start_paused = true)]
async fn the_second_sends_success_does_not_answer_a_contradiction() {
    let (rig, other_node) = faulty(&[Commit::Works, Commit::Stalls(36_500)], by_lookup);
    let provider = Provider::new(&rig, &[OK, Act::After(900, Verdict::APPLIED)]);
    rig.write(&provider.script).await;
    provider.tend_until(&other_node, 36_000).await;
    let again = other_node.write(&rig.operation(), &Context::default(), &request(Some("k"), 1), provider.script).await;
    assert_eq!((told(again).as_str(), standing(&rig).await.1), ("answer 2, applied", Some(Category::Contradicted)));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_made_again_closes_its_old_case() {
    let rig = write(queueing);
    let provider = Provider::new(&rig, &[OK]);
    enqueue(&rig, &provider).await;
    sleep(ms(100_000)).await;
    provider.tend(&rig.writes).await;
    rig.write(&provider.script).await;
    assert_eq!(rig.record().await.unwrap().detail.case.unwrap().resolution.unwrap().result, Certainty::NotApplied);
}

#[tokio::test(start_paused = true)]
async fn another_request_takes_the_key_of_an_undelivered_write_only_once_its_case_is_closed() {
    let rig = write(queueing);
    let (provider, context, another) = (Provider::new(&rig, &[OK]), Context::default(), request(Some("k"), 2));
    enqueue(&rig, &provider).await;
    sleep(ms(100_000)).await;
    provider.tend(&rig.writes).await;
    assert_eq!(rig.write_as(&context, &another, &provider.script).await, "IDEMPOTENCY_KEY_REUSED, not-applied");
    assert_eq!(resolve(&rig, false).await, Ok(Status::Failed));
    assert_eq!(rig.write_as(&context, &another, &provider.script).await, "answer 1, applied");
}

#[tokio::test(start_paused = true)]
async fn after_a_contradiction_a_response_is_replayed_to_its_own_request_alone() {
    let (rig, other_node) = faulty(&[Commit::Works, Commit::Stalls(36_500)], by_lookup);
    let provider = Provider::new(&rig, &[OK, Act::After(900, Verdict::APPLIED)]);
    rig.write(&provider.script).await;
    provider.tend_until(&other_node, 36_000).await;
    let (context, another) = (Context::default(), request(Some("k"), 2));
    let _ = other_node.write(&rig.operation(), &context, &another, provider.script.clone()).await;
    assert_eq!(rig.write(&provider.script).await, "IDEMPOTENCY_KEY_REUSED, applied");
    assert_eq!(rig.write_as(&context, &another, &provider.script).await, "replay 2, applied");
}
