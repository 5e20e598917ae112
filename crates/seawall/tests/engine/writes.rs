//! The write protocol, on a store that works.

use seawall::write::*;
use seawall::*;
use tokio::join;
use tokio::time::{sleep, timeout};

use crate::script::*;

pub const UNKNOWN: &str = "UNKNOWN_EXTERNAL_OUTCOME, unknown";

pub fn write(adjust: impl FnOnce(&mut OperationPolicy)) -> Rig {
    Rig::new(Effect::Write, adjust)
}

pub fn deduplicating(policy: &mut OperationPolicy) {
    policy.write.dedupe_window = Some(ms(60_000));
}

#[tokio::test(start_paused = true)]
async fn a_settled_write_is_replayed() {
    for (verdict, outcome, status) in
        [(Verdict::APPLIED, "applied", Status::Succeeded), (Verdict::REJECTED, "not-applied", Status::Failed)]
    {
        let (rig, script) = (write(|_| {}), Script::new(&[Act::Answer(verdict)]));
        assert_eq!(rig.write(&script).await, format!("answer 1, {outcome}"));
        assert_eq!(rig.write(&script).await, format!("replay 1, {outcome}"));
        assert_eq!((script.sent(), rig.status().await), (vec!["k".into()], Some(status)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_after_sending_makes_the_outcome_unknown() {
    let (rig, script) = (write(|_| {}), Script::new(&[Act::Hang, OK]));
    assert_eq!([rig.write(&script).await, rig.write(&script).await], [UNKNOWN; 2]);
    assert_eq!((script.sent().len(), rig.status().await), (1, Some(Status::Unknown)));
}

#[tokio::test(start_paused = true)]
async fn what_was_certainly_not_applied_is_retried_and_frees_the_key() {
    let rig = write(|_| {});
    let script = Script::new(&[Act::Refuse, Act::Answer(Verdict::THROTTLED), Act::Connect(5000), OK]);
    assert_eq!(rig.write(&script).await, "TIMEOUT, not-applied");
    let another_body = request(Some("k"), 2);
    assert_eq!(rig.write_as(&Context::default(), &another_body, &script).await, "answer 4, applied");
}

#[tokio::test(start_paused = true)]
async fn a_key_in_use_turns_other_requests_away() {
    let (rig, script) = (write(|_| {}), Script::new(&[Act::After(100, Verdict::APPLIED)]));
    let (first, second) = join!(biased; rig.write(&script), rig.write(&script));
    assert_eq!([first, second], ["answer 1, applied", "REQUEST_IN_PROGRESS, unknown"]);
    let another_actor = Context { actor: Some("eve".into()), ..Default::default() };
    for (context, content) in [(Context::default(), 2), (another_actor, 1)] {
        let told = rig.write_as(&context, &request(Some("k"), content), &script).await;
        assert_eq!(told, "IDEMPOTENCY_KEY_REUSED, applied");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sent_write_outlives_its_callers_budget_and_its_caller() {
    let (rig, script) = (write(|_| {}), Script::new(&[Act::After(900, Verdict::APPLIED)]));
    assert_eq!(rig.write_as(&within(200), &request(Some("k"), 1), &script).await, UNKNOWN);
    assert_eq!(script.elapsed(), 200);
    assert!(timeout(ms(100), rig.write_as(&Context::default(), &request(Some("left"), 1), &script)).await.is_err());
    rig.writes.drain(ms(10_000)).await;
    for (key, told) in [("k", "replay 1, applied"), ("left", "replay 2, applied")] {
        assert_eq!(rig.write_as(&Context::default(), &request(Some(key), 1), &script).await, told);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_once_the_caller_has_been_told_no_or_has_left() {
    let (rig, script) = (write(|_| {}), Script::new(&[Act::Connect(500)]));
    assert_eq!(rig.write_as(&within(200), &request(Some("k"), 1), &script).await, "TIMEOUT, not-applied");
    assert!(timeout(ms(200), rig.write(&script)).await.is_err());
    rig.writes.drain(ms(10_000)).await;
    assert_eq!((script.tries().len(), script.sent().len(), rig.status().await), (2, 0, Some(Status::Failed)));
}

#[tokio::test(start_paused = true)]
async fn within_the_dedupe_window_an_unknown_write_is_sent_again_with_its_key() {
    let (rig, script) = (write(deduplicating), Script::new(&[Act::Break, Act::Hang, Act::Break, OK]));
    assert_eq!([rig.write(&script).await, rig.write(&script).await], [UNKNOWN, "answer 4, applied"]);
    assert_eq!(script.sent(), ["k"; 4]);
}

#[tokio::test(start_paused = true)]
async fn the_dedupe_window_counts_from_the_first_send() {
    let rig = write(|p| (p.write.dedupe_window, p.retry.max_attempts) = (Some(ms(60_000)), 1));
    let script = Script::new(&[Act::Break]);
    for _ in 0..3 {
        assert_eq!(rig.write(&script).await, UNKNOWN);
        sleep(ms(29_750)).await;
    }
    assert_eq!(script.tries(), [0, 29_750], "a send at 59.5 s might arrive after the window");
}

#[tokio::test(start_paused = true)]
async fn once_unknown_only_a_success_settles_it() {
    for later in [Act::Refuse, Act::Answer(Verdict::REJECTED), Act::Answer(Verdict::THROTTLED)] {
        let (rig, script) = (write(deduplicating), Script::new(&[Act::Break, later]));
        assert_eq!([rig.write(&script).await, rig.write(&script).await], [UNKNOWN; 2]);
        assert_eq!(rig.status().await, Some(Status::Unknown));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reload_never_makes_an_unknown_write_sendable() {
    let script = Script::new(&[Act::Break]);
    let mut rig = write(|_| {});
    rig.write(&script).await;
    rig.reload(deduplicating);
    assert_eq!(rig.write(&script).await, UNKNOWN);
    rig.reload(|p| p.effect = Effect::Idempotent);
    let recalled = rig.writes.recall(&rig.operation(), &Context::default(), &request(Some("k"), 1)).await;
    assert_eq!(told(recalled.unwrap()), UNKNOWN);

    let rig = write(|p| (p.write.dedupe_window, p.retry.max_attempts) = (Some(ms(60_000)), 1));
    rig.write(&script).await;
    let moved = WriteRequest { target: "elsewhere".into(), ..request(Some("k"), 1) };
    assert_eq!(rig.write_as(&Context::default(), &moved, &script).await, UNKNOWN);
    assert_eq!(script.sent().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_describes_the_key_and_commits_nothing() {
    let rig = write(|p| p.breaker = trips_at(2));
    let script = Script::new(&[OK, Act::Break]);
    let with_key = async |key| rig.write_as(&Context::default(), &request(Some(key), 1), &script).await;
    assert_eq!([with_key("good").await, with_key("lost").await], ["answer 1, applied", UNKNOWN]);
    let while_open = [with_key("good").await, with_key("lost").await, with_key("k").await];
    assert_eq!(while_open, ["replay 1, applied", UNKNOWN, "CIRCUIT_OPEN, not-applied"]);
    assert_eq!(rig.status().await, None);
}

#[tokio::test(start_paused = true)]
async fn without_a_key_an_identical_request_is_new_once_its_caller_has_the_answer() {
    let (strict, rig) = (write(|_| {}), write(|p| p.write.requires_key = false));
    let (script, keyless, context) = (Script::new(&[OK]), request(None, 1), Context::default());
    assert_eq!(strict.write_as(&context, &keyless, &script).await, "IDEMPOTENCY_KEY_REQUIRED, not-applied");
    assert_eq!(rig.write_as(&context, &keyless, &script).await, "answer 1, applied");
    assert_eq!(rig.write_as(&context, &keyless, &script).await, "answer 2, applied");
    assert_ne!(script.sent()[0], script.sent()[1]);
}

#[tokio::test(start_paused = true)]
async fn without_a_key_an_identical_request_is_a_repeat_while_its_caller_lacks_the_answer() {
    let rig = write(|p| p.write.requires_key = false);
    let script = Script::new(&[Act::After(500, Verdict::APPLIED), Act::Break]);
    let again = async || rig.write_as(&Context::default(), &request(None, 1), &script).await;
    assert_eq!(rig.write_as(&within(100), &request(None, 1), &script).await, UNKNOWN);
    assert_eq!(again().await, "REQUEST_IN_PROGRESS, unknown");
    sleep(ms(450)).await;
    assert_eq!([again().await, again().await], ["replay 1, applied"; 2]);
    sleep(ms(30_000)).await;
    assert_eq!(again().await, UNKNOWN, "after the settle time it is a new write");
    sleep(ms(3_600_000)).await;
    assert_eq!((again().await.as_str(), script.sent().len()), (UNKNOWN, 2));
}

#[tokio::test(start_paused = true)]
async fn the_dedupe_window_counts_from_a_send_that_was_turned_away_too() {
    let rig = write(|p| (p.write.dedupe_window, p.retry.max_attempts) = (Some(ms(60_000)), 1));
    let script = Script::new(&[Act::Answer(Verdict { status: Some(429), ..Verdict::THROTTLED }), Act::Break]);
    for _ in 0..3 {
        rig.write(&script).await;
        sleep(ms(40_000)).await;
    }
    assert_eq!(script.tries(), [0, 40_000]);
}

#[tokio::test(start_paused = true)]
async fn no_try_is_begun_for_a_caller_that_left_during_the_backoff() {
    let rig = write(|_| {});
    timeout(ms(50), rig.write(&Script::new(&[Act::Refuse]))).await.unwrap_err();
    rig.writes.drain(ms(10_000)).await;
    assert_eq!(rig.record().await.unwrap().detail.history.len(), 2, "one claim and one try");
}

#[tokio::test(start_paused = true)]
async fn the_refusal_of_a_write_without_a_key_describes_its_unsettled_twin() {
    let (rig, script, context) =
        (write(|p| p.write.requires_key = false), Script::new(&[Act::Break]), Context::default());
    assert_eq!(rig.write_as(&context, &request(None, 1), &script).await, UNKNOWN);
    let strict = write(|_| {}).operation();
    for (content, answer) in [(1, "IDEMPOTENCY_KEY_REQUIRED, unknown"), (2, "IDEMPOTENCY_KEY_REQUIRED, not-applied")] {
        let written = rig.writes.write(&strict, &context, &request(None, content), script.clone()).await;
        assert_eq!((written.attempt.is_some(), told(written).as_str()), (content == 1, answer));
    }
}
