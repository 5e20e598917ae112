//! What the engine counts, logs and traces.

use seawall::stats::{Count, LAST_COUNTED_TRY, Timing};
use seawall::write::*;
use seawall::*;
use tokio::time::sleep;

use crate::calls::{one_at_a_time, read};
use crate::logs::Logs;
use crate::provider::*;
use crate::script::*;
use crate::store_faults::{Commit, faulty};
use crate::writes::write;

fn endings(rig: &Rig) -> String {
    let counts = Count::ENDINGS.map(|(count, name)| (name, rig.operation().stats().get(count)));
    Vec::from_iter(counts.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{count} {name}")))
        .join(", ")
}

#[tokio::test(start_paused = true)]
async fn each_way_in_which_a_read_ends_is_counted_and_logged() {
    let limit = RateLimit { limit: 7, per: ms(3_600_000), by: vec![] };
    let rig = read(|p| (p.retry.max_attempts, p.bulkhead, p.rate_limits) = (1, one_at_a_time(0, None), vec![limit]));
    let acts = [OK, Act::Answer(Verdict::REJECTED), Act::Answer(Verdict::THROTTLED), Act::Hang, Act::Break];
    let (logs, script) = (Logs::start(), Script::new(&acts));
    for _ in acts {
        let _ = rig.call(&script).await;
    }
    let hanging = Script::new(&[Act::Hang]);
    let _ = tokio::join!(biased; rig.call(&hanging), rig.call(&script));
    let _ = rig.call(&script).await;
    assert_eq!(
        endings(&rig),
        "1 success, 1 rejected, 1 failure, 2 timeout, 1 unavailable, 1 bulkhead_full, 1 rate_limited"
    );
    let lines = [
        "INFO success -",
        "INFO rejected permanent_dependency",
        "WARN failure transient_dependency",
        "WARN timeout timeout",
        "WARN unavailable transient_dependency",
    ];
    assert_eq!(logs.of("call ended", "level outcome failure_category")[..5], lines);
}

#[tokio::test(start_paused = true)]
async fn each_way_in_which_a_write_ends_is_counted() {
    let (rig, _) = faulty(&[Commit::Fails], |p| (by_lookup(p), queueing(p)).0);
    let provider = Provider::new(&rig, &[Act::Break, OK]).saying(|_| Finding::Applied(None));
    let with =
        async |key, content| rig.write_as(&Context::default(), &request(Some(key), content), &provider.script).await;
    for (key, content) in [("lost", 1), ("lost", 1), ("lost", 1), ("good", 1), ("good", 1), ("good", 2)] {
        with(key, content).await;
    }
    provider.tend_until(&rig.writes, 1000).await;
    with("lost", 1).await;
    enqueue(&rig, &provider).await;
    rig.engine.force_circuits([("pay".into(), Forced::Open)].into());
    with("new", 1).await;
    assert_eq!(
        endings(&rig),
        "1 success, 2 unknown, 2 replayed, 1 queued, 1 circuit_open, 1 store_unavailable, 1 refused"
    );
    let counts = [Count::KeyClaimed, Count::KeyReplayed, Count::KeyUnknown, Count::KeyReused, Count::UnknownOutcome];
    assert_eq!(counts.map(|count| rig.operation().stats().get(count)), [2, 2, 1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn tries_and_calls_are_timed() {
    let rig = read(|p| p.deadline = Some(ms(5000)));
    let script = Script::new(&[Act::After(800, Verdict::UNKNOWN), Act::Hang, Act::After(801, Verdict::APPLIED)]);
    assert_eq!(rig.call(&script).await, Ok(3));
    let operation = rig.operation();
    let (stats, timings) = (operation.stats(), [Timing::Call, Timing::Try, Timing::Remaining]);
    assert_eq!(timings.map(|timing| stats.histogram(timing).sum), [2901, 2601, 12_000].map(ms));
    assert_eq!(stats.histogram(Timing::Try).buckets[9..], [0, 3, 0, 0, 0, 0, 0, 0]);
    assert_eq!([1, 2, 3, 4].map(|number| stats.retries(number)), [0, 1, 1, 0]);
    assert_eq!([Count::Slow, Count::Timeout, Count::RetrySucceeded].map(|count| stats.get(count)), [2, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn the_last_counts_take_all_that_is_longer() {
    let rig = read(|p| (p.retry.max_attempts, p.deadline) = (12, Some(ms(100_000))));
    rig.call(&Script::new(&[Act::Refuse])).await.unwrap_err();
    let operation = rig.operation();
    assert_eq!(
        (operation.stats().retries(LAST_COUNTED_TRY), operation.stats().histogram(Timing::Remaining).buckets[16]),
        (3, 12)
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_is_not_made_is_counted_by_its_reason() {
    let no_budget = Some(RetryBudgetPolicy { percent: 0.0, min_per_second: 0.0 });
    for (rig, reason) in [
        (read(|p| p.deadline = Some(ms(100))), Count::RetryDeniedDeadline),
        (read(|p| p.retry.budget = no_budget), Count::RetryDeniedBudget),
        (read(|p| p.breaker = trips_at(1)), Count::RetryDeniedRefused),
        (write(|_| {}), Count::RetryDeniedUnsafe),
    ] {
        let script = Script::new(&[Act::Break]);
        match rig.operation().policy().effect {
            Effect::Write => drop(rig.write(&script).await),
            _ => drop(rig.call(&script).await),
        }
        let counts = [reason, Count::RetrySucceeded].map(|count| rig.operation().stats().get(count));
        assert_eq!((counts, script.elapsed()), ([1, 0], 0), "{reason:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_so_many_tenants_get_a_count_of_their_own_refusals() {
    let rig = read(|p| p.rate_limits = vec![RateLimit { limit: 1, per: ms(60_000), by: vec![] }]);
    for tenant in [0].into_iter().chain(0..103).chain([0]) {
        let _ = rig.call_as(&of_tenant(&tenant.to_string()), &Script::new(&[OK])).await;
    }
    let refusals = rig.engine.rate_limit_refusals();
    let shown =
        |index: usize| format!("{} {} {}", refusals[index].tenant, refusals[index].command, refusals[index].count);
    assert_eq!(
        (refusals.len(), [0, 1, 100].map(shown).join(", ")),
        (101, "0 pay.op 2, 1 pay.op 1, _other pay.op 3".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_calls_is_no_flood_of_lines_but_every_sent_write_has_one() {
    let levels = |logs: &Logs| logs.of("call ended", "level").iter().map(|level| &level[..1]).collect::<String>();
    let (logs, rig) = (Logs::start(), read(|p| p.retry.max_attempts = 1));
    for (pause, calls, act) in [(0, 21, OK), (0, 1, Act::Break), (999, 1, OK), (1, 21, OK)] {
        sleep(ms(pause)).await;
        for _ in 0..calls {
            let _ = rig.call(&Script::new(&[act])).await;
        }
    }
    assert_eq!(levels(&logs), format!("{0}DWD{0}D", "I".repeat(20)));

    let (logs, rig) = (Logs::start(), write(|_| {}));
    for key in (0..25).chain([0; 21]) {
        rig.write_as(&Context::default(), &request(Some(&key.to_string()), 1), &Script::new(&[OK])).await;
    }
    assert_eq!(levels(&logs), format!("{}D", "I".repeat(45)));
}

#[tokio::test(start_paused = true)]
async fn a_line_and_a_span_tell_of_each_try() {
    let (logs, rig) = (Logs::start(), write(|_| {}));
    let script = Script::new(&[Act::Refuse, Act::After(50, Verdict { status: Some(201), ..Verdict::APPLIED })]);
    sleep(ms(1000)).await;
    rig.write_as(&of_tenant("acme"), &request(Some("k"), 1), &script).await;
    let fields =
        "tenant_id idempotency_key write_outcome retry_attempt dependency_status elapsed_ms timeout_budget_remaining";
    assert_eq!(logs.of("retrying", fields), ["acme - - 1 - 0 3000"]);
    assert_eq!(logs.of("call ended", fields), ["acme k applied 2 201 150 2850"]);
    let mut spans = logs.of("try", "otel.name retry_attempt result dependency_status otel.status_description");
    spans.retain(|span| span.starts_with("pay.op"));
    assert_eq!(spans, ["pay.op 1 not-applied - refused", "pay.op 2 applied 201 -"]);

    let logs = Logs::start();
    read(|_| {}).call(&Script::new(&[OK])).await.unwrap();
    assert_eq!(logs.of("try", "result"), ["applied"]);
}

#[tokio::test(start_paused = true)]
async fn a_writes_try_is_inside_its_callers_span_though_another_task_makes_it() {
    let (logs, rig, script) = (Logs::start(), write(|_| {}), Script::new(&[OK]));
    tracing::Instrument::instrument(rig.write(&script), tracing::info_span!("checkout")).await;
    assert_eq!(logs.of("try", "parent"), ["checkout"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_has_one_line_whether_its_caller_waits_runs_out_of_time_or_is_dropped() {
    let (logs, rig, script) = (Logs::start(), write(|_| {}), Script::new(&[Act::After(900, Verdict::APPLIED)]));
    rig.write(&script).await;
    rig.write_as(&within(200), &request(Some("late"), 1), &script).await;
    tokio::time::timeout(ms(100), rig.write_as(&Context::default(), &request(Some("left"), 1), &script))
        .await
        .unwrap_err();
    rig.writes.drain(ms(10_000)).await;
    assert_eq!(logs.of("call", "idempotency_key write_outcome"), ["k applied", "late unknown", "left applied"]);
}

#[tokio::test(start_paused = true)]
async fn each_turn_of_an_unknown_write_is_logged_once() {
    let (logs, (rig, other_node)) =
        (Logs::start(), faulty(&[vec![Commit::Works], vec![Commit::Fails; 500]].concat(), |_| {}));
    let provider = Provider::new(&rig, &[Act::Break]);
    rig.write(&provider.script).await;
    provider.tend_until(&other_node, 5000).await;
    let (id, decision) = (rig.record().await.unwrap().id, decision(&rig).await);
    other_node.reconcile_again(id, &decision).await.unwrap();
    other_node.resolve(id, &decision, true).await.unwrap();
    let lines = |words| logs.of(words, "write_outcome category");
    assert_eq!(
        [lines("now unknown"), lines("case is open"), lines("is settled")],
        [["unknown -"], ["unknown UNKNOWN_OUTCOME"], ["applied -"]]
    );

    let (logs, rig) = (Logs::start(), write(|_| {}));
    for (key, act) in [("a", OK), ("b", Act::Break)] {
        rig.write_as(&Context::default(), &request(Some(key), 1), &Script::new(&[act])).await;
    }
    assert_eq!(logs.of("unknown", "message"), [""; 0], "the line of its call has told of it");
}

#[tokio::test(start_paused = true)]
async fn a_send_of_the_background_is_logged_with_its_key() {
    let (logs, rig) = (Logs::start(), write(queueing));
    let provider = Provider::new(&rig, &[OK]);
    enqueue(&rig, &provider).await;
    provider.tend(&rig.writes).await;
    assert_eq!(
        logs.of("call ended", "outcome idempotency_key write_outcome"),
        ["queued k unknown", "success k applied"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_ruled_out_is_not_logged_as_settled_again_when_it_is_sent() {
    let (logs, rig) = (Logs::start(), write(by_lookup));
    let provider = Provider::new(&rig, &[Act::Break, OK]);
    rig.write(&provider.script).await;
    provider.tend_until(&rig.writes, 31_000).await;
    assert_eq!(rig.write(&provider.script).await, "answer 2, applied");
    assert_eq!(logs.of("is settled", "write_outcome"), ["not-applied"]);
}
