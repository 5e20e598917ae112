//! How unknown and queued writes end: lookups, resending, delivery, cases and operators.

use std::sync::{Arc, Mutex};

use seawall::write::*;
use seawall::*;
use tokio::time::sleep;

use crate::calls::read;
use crate::provider::*;
use crate::script::*;
use crate::store_faults::{faulty, outage_after_the_claim};
use crate::writes::{UNKNOWN, write};

#[tokio::test(start_paused = true)]
async fn a_lookup_that_finds_the_write_settles_it_at_once() {
    for (response, told) in [(Some("found".into()), "replay found, applied"), (None, "ALREADY_APPLIED, applied")] {
        let rig = write(by_lookup);
        let provider = Provider::new(&rig, &[Act::Break]).saying(move |_| Finding::Applied(response.clone()));
        assert_eq!(rig.write(&provider.script).await, UNKNOWN);
        provider.tend_until(&rig.writes, 200).await;
        assert_eq!(
            (standing(&rig).await, rig.write(&provider.script).await),
            ((Status::Reconciled, None), told.into())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn not_found_counts_only_if_asked_after_the_settle_time() {
    let rig = write(by_lookup);
    let provider = Provider { lookup_takes: 900, ..Provider::new(&rig, &[Act::Break, OK]) };
    rig.write(&provider.script).await;
    sleep(ms(29_500)).await;
    provider.tend(&rig.writes).await;
    assert_eq!((provider.script.elapsed(), rig.write(&provider.script).await), (30_400, UNKNOWN.into()));
    provider.tend_until(&rig.writes, 50_000).await;
    assert_eq!(rig.write(&provider.script).await, "answer 2, applied");
}

#[tokio::test(start_paused = true)]
async fn a_lookup_must_find_a_known_success_before_it_is_believed() {
    for (finds_successes, expected) in
        [(true, (Status::Reconciled, None)), (false, (Status::Unknown, Some(Category::LookupUnreliable)))]
    {
        let rig = write(by_lookup);
        let found = move |key: &str| {
            if finds_successes && key == "good" { Finding::Applied(None) } else { Finding::NotApplied }
        };
        let provider = Provider::new(&rig, &[Act::Break, OK]).saying(found);
        rig.write(&provider.script).await;
        sleep(ms(20_000)).await;
        rig.write_as(&Context::default(), &request(Some("good"), 1), &provider.script).await;
        provider.tend_until(&rig.writes, 49_000).await;
        assert_eq!(standing(&rig).await.1, None, "a lookup may lag by the settle time");
        provider.tend_until(&rig.writes, 100_000).await;
        assert_eq!(standing(&rig).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn undecided_lookups_back_off_and_end_in_exactly_one_case() {
    let (rig, asked) = (write(by_lookup), Arc::new(Mutex::new(0)));
    let count = asked.clone();
    let provider = Provider::new(&rig, &[Act::Break]).saying(move |_| {
        *count.lock().unwrap() += 1;
        Finding::Undecided
    });
    rig.write(&provider.script).await;
    provider.tend_until(&rig.writes, 119_000).await;
    assert_eq!(standing(&rig).await, (Status::Unknown, None));
    provider.tend_until(&rig.writes, 600_000).await;
    assert_eq!(standing(&rig).await, (Status::Unknown, Some(Category::ReconciliationExhausted)));
    assert_eq!(rig.writes.cases_opened(Category::ReconciliationExhausted), 1);
    assert!((10..40).contains(&*asked.lock().unwrap()));

    let provider = provider.saying(|_| Finding::Applied(None));
    rig.writes.reconcile_again(rig.record().await.unwrap().id, &decision(&rig).await).await.unwrap();
    provider.tend(&rig.writes).await;
    assert_eq!(standing(&rig).await, (Status::Reconciled, None));
}

#[tokio::test(start_paused = true)]
async fn a_lookup_elsewhere_or_as_someone_else_rules_nothing_out() {
    for (target, own_credentials) in [("elsewhere", false), ("here", true)] {
        let rig = write(by_lookup);
        let provider = Provider { target, ..Provider::new(&rig, &[Act::Break]) };
        let request = WriteRequest { own_credentials, ..request(Some("k"), 1) };
        rig.write_as(&Context::default(), &request, &provider.script).await;
        provider.tend_until(&rig.writes, 31_000).await;
        assert_eq!(standing(&rig).await, (Status::Unknown, Some(Category::UnknownOutcome)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_lookup_changes_nothing_once_the_record_has_moved_on() {
    let rig = write(|p| {
        (p.write.reconcile, p.write.dedupe_window, p.retry.max_attempts) = (Reconcile::Lookup, Some(ms(600_000)), 1)
    });
    let provider = Provider { lookup_takes: 900, ..Provider::new(&rig, &[Act::Break]) };
    rig.write(&provider.script).await;
    sleep(ms(31_000)).await;
    let repeat_meanwhile = async {
        sleep(ms(100)).await;
        rig.write(&provider.script).await
    };
    tokio::join!(provider.tend(&rig.writes), repeat_meanwhile);
    assert_eq!((rig.status().await, provider.script.sent().len()), (Some(Status::Unknown), 2));
}

#[tokio::test(start_paused = true)]
async fn resending_settles_it_or_ends_in_a_case() {
    let rig = write(by_resend);
    let provider = Provider::new(&rig, &[Act::Break, Act::Answer(Verdict::REJECTED), OK]);
    assert_eq!(rig.write(&provider.script).await, UNKNOWN);
    provider.tend_until(&rig.writes, 2_000).await;
    assert_eq!(rig.write(&provider.script).await, "replay 3, applied");
    let stored = rig.writes.ledger().request(rig.record().await.unwrap().id).await.unwrap();
    assert_eq!(stored, None, "the request is kept no longer than it is needed");

    let rig = write(|p| (by_resend(p), p.breaker = BreakerChoice::Off).0);
    let provider = Provider::new(&rig, &[Act::Break]);
    rig.write(&provider.script).await;
    provider.tend_until(&rig.writes, 120_000).await;
    assert_eq!(standing(&rig).await, (Status::Unknown, Some(Category::ReconciliationExhausted)));
    assert!(provider.script.tries().iter().all(|&at| at < 35_000));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_resent_outside_the_dedupe_window() {
    let rig = write(by_resend);
    let provider = Provider::new(&rig, &[Act::Break, OK]);
    rig.write(&provider.script).await;
    sleep(ms(60_000)).await;
    provider.tend(&rig.writes).await;
    assert_eq!((standing(&rig).await.1, provider.script.sent().len()), (Some(Category::UnknownOutcome), 1));
}

#[tokio::test(start_paused = true)]
async fn an_operator_who_is_early_or_late_is_refused() {
    let rig = write(|_| {});
    let provider = Provider::new(&rig, &[Act::Break, OK]);
    rig.write(&provider.script).await;
    provider.tend(&rig.writes).await;
    assert_eq!(rig.record().await.unwrap().expires_at, None);
    assert_eq!(resolve(&rig, false).await, Err(Code::Conflict));
    sleep(ms(30_000)).await;
    assert_eq!([resolve(&rig, false).await, resolve(&rig, true).await], [Ok(Status::Reconciled), Err(Code::Conflict)]);
    assert_eq!(rig.write(&provider.script).await, "answer 2, applied");
}

#[tokio::test(start_paused = true)]
async fn a_waived_unknown_is_only_recorded() {
    let rig = write(|p| p.write.requires_reconciliation = false);
    let provider = Provider::new(&rig, &[Act::Break]);
    rig.write(&provider.script).await;
    provider.tend_until(&rig.writes, 60_000).await;
    assert_eq!(standing(&rig).await, (Status::Unknown, None));
}

#[tokio::test(start_paused = true)]
async fn a_success_after_not_applied_opens_a_case() {
    for is_sent_again in [false, true] {
        let (rig, other_node) = faulty(&outage_after_the_claim(100), by_lookup);
        let provider = Provider::new(&rig, &[OK]);
        rig.write(&provider.script).await;
        provider.tend_until(&other_node, 36_000).await;
        assert_eq!(standing(&rig).await, (Status::Reconciled, None));
        if is_sent_again {
            let _ = other_node
                .write(&rig.operation(), &Context::default(), &request(Some("k"), 1), provider.script.clone())
                .await;
        }
        rig.writes.drain(ms(600_000)).await;
        assert_eq!(standing(&rig).await, (Status::Succeeded, Some(Category::Contradicted)));
        assert_eq!(
            [resolve(&rig, false).await, resolve(&rig, true).await],
            [Err(Code::Conflict), Ok(Status::Succeeded)]
        );
        assert!(rig.record().await.unwrap().expires_at.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_queued_write_waits_out_an_open_circuit_and_refusals() {
    let rig = write(queueing);
    let provider = Provider::new(&rig, &[Act::Refuse, Act::Refuse, Act::Refuse, Act::Refuse, OK]);
    rig.engine.force_circuits([("pay".into(), Forced::Open)].into());
    assert_eq!(enqueue(&rig, &provider).await, "queued, unknown");
    provider.tend_until(&rig.writes, 10_000).await;
    assert_eq!((rig.write(&provider.script).await, provider.script.tries().len()), ("queued, unknown".into(), 0));
    rig.engine.force_circuits(Default::default());
    provider.tend_until(&rig.writes, 40_000).await;
    assert_eq!((enqueue(&rig, &provider).await, provider.script.sent().len()), ("replay 5, applied".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_queued_write_that_is_rejected_or_expires_opens_a_case() {
    for (act, category) in
        [(Act::Answer(Verdict::REJECTED), Category::DeliveryRejected), (Act::Refuse, Category::DeliveryExpired)]
    {
        let rig = write(queueing);
        let provider = Provider::new(&rig, &[act]);
        enqueue(&rig, &provider).await;
        provider.tend_until(&rig.writes, 101_000).await;
        assert_eq!(standing(&rig).await, (Status::Failed, Some(category)));
        assert_eq!(resolve(&rig, false).await, Ok(Status::Failed));
    }
}

#[tokio::test(start_paused = true)]
async fn the_case_of_an_undelivered_write_says_if_its_operation_is_gone() {
    for (has_operation, words) in [(true, "in time"), (false, "not in the policy")] {
        let rig = write(queueing);
        let provider = Provider::new(&rig, &[OK]);
        enqueue(&rig, &provider).await;
        sleep(ms(101_000)).await;
        rig.writes.tend(rig.record().await.unwrap(), has_operation.then_some(&provider)).await.unwrap();
        assert!(rig.record().await.unwrap().open_case().unwrap().summary.ends_with(words));
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_restore_a_queued_write_is_sent_only_once_its_delivery_is_ruled_out() {
    for (finding, is_waived, end, sends) in [
        (Finding::Applied(None), false, Status::Reconciled, 0),
        (Finding::NotApplied, false, Status::Succeeded, 1),
        (Finding::NotApplied, true, Status::Succeeded, 1),
    ] {
        let rig = write(|p| (queueing(p), by_lookup(p), p.write.requires_reconciliation = !is_waived).0);
        let provider = Provider::new(&rig, &[OK]).saying(move |_| finding.clone());
        enqueue(&rig, &provider).await;
        let doubt = async || rig.writes.doubt_queued(rig.record().await.unwrap().id).await.unwrap();
        doubt().await;
        provider.tend_until(&rig.writes, 29_000).await;
        assert_eq!(provider.script.sent().len(), 0);
        provider.tend_until(&rig.writes, 31_000).await;
        doubt().await;
        assert_eq!((rig.status().await, provider.script.sent().len()), (Some(end), sends));
    }
}

#[tokio::test(start_paused = true)]
async fn a_queued_write_that_a_lookup_rules_out_is_still_delivered() {
    let rig = write(|p| (queueing(p), by_lookup(p)).0);
    let provider = Provider::new(&rig, &[Act::Break, OK]);
    enqueue(&rig, &provider).await;
    provider.tend_until(&rig.writes, 29_000).await;
    assert_eq!(provider.script.sent().len(), 1);
    provider.tend_until(&rig.writes, 31_000).await;
    assert_eq!((standing(&rig).await, provider.script.sent().len()), ((Status::Succeeded, None), 2));
}

#[tokio::test(start_paused = true)]
async fn two_nodes_do_not_void_each_others_slow_lookups() {
    let rig = write(by_lookup);
    let provider = Provider { lookup_takes: 700, ..Provider::new(&rig, &[OK, OK, OK, Act::Break]) };
    for key in ["a", "b", "c", "k"] {
        rig.write_as(&Context::default(), &request(Some(key), 1), &provider.script).await;
    }
    sleep(ms(31_000)).await;
    tokio::join!(provider.tend_until(&rig.writes, 40_000), provider.tend_until(&rig.writes, 40_000));
    assert_eq!(standing(&rig).await.1, Some(Category::LookupUnreliable));
}

#[tokio::test(start_paused = true)]
async fn a_witness_is_a_success_of_the_same_kind_that_the_lookup_could_see() {
    let (refund, charge) = (("POST /charges/2/refunds", false), ("POST /charges", false));
    for earlier in [vec![refund, charge, charge, charge], vec![("POST /charges/2/refunds", true); 50]] {
        let rig = write(by_lookup);
        let provider = Provider::new(&rig, &[OK])
            .saying(|key| if key.ends_with("/charges") { Finding::Applied(None) } else { Finding::NotApplied });
        for (number, (summary, own_credentials)) in earlier.into_iter().enumerate() {
            let success = WriteRequest {
                summary: summary.into(),
                own_credentials,
                ..request(Some(&format!("{number} {summary}")), 1)
            };
            rig.write_as(&Context::default(), &success, &provider.script).await;
            sleep(ms(1)).await;
        }
        let lost = WriteRequest { summary: "POST /charges/1/refunds".into(), ..request(Some("k"), 1) };
        rig.write_as(&Context::default(), &lost, &Script::new(&[Act::Break])).await;
        provider.tend_until(&rig.writes, 31_000).await;
        assert_eq!(standing(&rig).await.1, Some(Category::LookupUnreliable));
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_on_an_old_case_never_lands_on_a_new_send() {
    let rig = write(queueing);
    let provider = Provider::new(&rig, &[Act::Refuse]);
    let about_an_order = Context { entity: "order/1".parse().ok(), ..Default::default() };
    rig.write_as(&about_an_order, &WriteRequest { queue: true, ..request(Some("k"), 1) }, &provider.script).await;
    provider.tend_until(&rig.writes, 200_000).await;
    let old_tab = decision(&rig).await;
    assert_eq!(rig.write(&Script::new(&[Act::Break])).await, UNKNOWN);
    provider.tend_until(&rig.writes, 300_000).await;
    let record = rig.record().await.unwrap();
    assert_eq!(rig.writes.resolve(record.id, &old_tab, false).await.unwrap_err().code(), Code::Conflict);
    assert_eq!((standing(&rig).await.1, record.entity), (Some(Category::UnknownOutcome), about_an_order.entity));
}

#[tokio::test(start_paused = true)]
async fn a_queued_write_counts_once_against_a_rate_limit_and_honours_retry_after() {
    let rig = write(|p| (queueing(p), p.rate_limits = vec![RateLimit { limit: 1, per: ms(3_600_000), by: vec![] }]).0);
    let provider =
        Provider::new(&rig, &[Act::Answer(Verdict { retry_after: Some(ms(60_000)), ..Verdict::THROTTLED }), OK]);
    assert_eq!(enqueue(&rig, &provider).await, "queued, unknown");
    let another = WriteRequest { queue: true, ..request(Some("another"), 1) };
    assert_eq!(rig.write_as(&Context::default(), &another, &provider.script).await, "RATE_LIMITED, not-applied");
    provider.tend_until(&rig.writes, 70_000).await;
    assert_eq!((provider.script.tries(), rig.status().await), (vec![100, 60_100], Some(Status::Succeeded)));
}

#[tokio::test(start_paused = true)]
async fn a_witness_may_be_the_predecessors_but_went_to_the_same_place_with_the_policys_credentials() {
    for (operation, target, own_credentials, is_witness) in [
        ("old", "here", false, true),
        ("other", "here", false, false),
        ("op", "elsewhere", false, false),
        ("op", "here", true, false),
    ] {
        let rig = write(by_lookup);
        let provider = Provider { predecessor: Some("old"), ..Provider::new(&rig, &[Act::Break]) };
        rig.write(&provider.script).await;
        let (id, operation, status) = (uuid::Uuid::max(), operation.into(), Status::Succeeded);
        let mut success = Attempt { id, generation: 1, operation, status, due_at: None, ..rig.record().await.unwrap() };
        (success.detail.terms.target, success.detail.terms.own_credentials) = (target.into(), own_credentials);
        rig.writes.ledger().put(Arc::new(success)).await.unwrap();
        provider.tend_until(&rig.writes, 31_000).await;
        assert_eq!(standing(&rig).await.1, is_witness.then_some(Category::LookupUnreliable));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_outlasts_the_lookups_of_three_witnesses() {
    let rig = write(by_lookup);
    let provider = Provider { lookup_takes: 100, ..Provider::new(&rig, &[OK, Act::Break]) };
    for key in ["good", "k"] {
        rig.write_as(&Context::default(), &request(Some(key), 1), &provider.script).await;
    }
    sleep(ms(30_000)).await;
    tokio::time::timeout(ms(150), provider.tend(&rig.writes)).await.unwrap_err();
    assert_eq!(rig.record().await.unwrap().due_at, Some(Timestamp(34_100)));
}

#[tokio::test(start_paused = true)]
async fn what_the_background_cannot_settle_now_is_due_later() {
    for (settings, is_open) in [(queueing as fn(&mut _), true), (by_resend, true), (by_lookup, false)] {
        let rig = write(|p| (settings(p), p.write.give_up_after = ms(60_000)).0);
        sleep(ms(100_000)).await;
        let provider = Provider::new(&rig, &[Act::Break]).saying(|_| Finding::Undecided);
        enqueue(&rig, &provider).await;
        rig.engine.force_circuits(is_open.then(|| ("pay".into(), Forced::Open)).into_iter().collect());
        sleep(ms(30_000)).await;
        provider.tend(&rig.writes).await;
        assert!(rig.record().await.unwrap().due_at > Some(Timestamp(137_000)));
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_once_its_time_or_its_window_is_gone() {
    let (queued, mut resent) = (write(queueing), write(by_resend));
    enqueue(&queued, &Provider::new(&queued, &[])).await;
    resent.write(&Script::new(&[Act::Break])).await;
    resent.reload(|p| p.write.dedupe_window = None);
    for (rig, pause, category) in
        [(resent, 1000, Category::UnknownOutcome), (queued, 99_000, Category::DeliveryExpired)]
    {
        sleep(ms(pause)).await;
        Provider::new(&rig, &[OK]).tend(&rig.writes).await;
        assert_eq!(standing(&rig).await.1, Some(category));
    }
}

#[tokio::test(start_paused = true)]
async fn a_settled_record_that_is_due_by_mistake_is_due_no_more() {
    let rig = write(|_| {});
    rig.write(&Script::new(&[OK])).await;
    let mistaken = Attempt { due_at: Some(Timestamp(0)), ..rig.record().await.unwrap() };
    rig.writes.tend(mistaken, None::<&Provider>).await.unwrap();
    assert_eq!(rig.record().await.unwrap().due_at, None);
}

#[tokio::test(start_paused = true)]
async fn a_witness_whose_lookup_fails_proves_nothing() {
    let rig = write(by_lookup);
    let provider = Provider::new(&rig, &[OK, Act::Break]);
    for key in ["failing", "k"] {
        rig.write_as(&Context::default(), &request(Some(key), 1), &provider.script).await;
    }
    provider.tend_until(&rig.writes, 31_000).await;
    assert_eq!(standing(&rig).await, (Status::Unknown, None));
}

#[tokio::test(start_paused = true)]
async fn a_queued_write_is_sent_once_though_its_operation_has_become_a_hedged_read() {
    let (rig, hedged) = (write(queueing), read(|p| p.hedge = Some(Hedge::After(ms(10)))));
    let provider = Provider::new(&hedged, &[Act::After(100, Verdict::APPLIED)]);
    enqueue(&rig, &provider).await;
    provider.tend_until(&rig.writes, 5000).await;
    assert_eq!((rig.status().await, provider.script.sent().len()), (Some(Status::Succeeded), 1));
}
