//! Unknown writes, settled by lookups and by resending.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use seawall_testbed::*;
use serde_json::json;

use crate::*;

/// Loses the answer to every write whose key begins with `lost`, and answers lookups by `look_up`.
fn losing(look_up: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Mock {
    Mock::new(move |seen| match seen.key() {
        "" => look_up(seen),
        key if key.contains("lost") => Act::Drop,
        _ => reply(201),
    })
}

on_both_stores! {
    fn a_lookup_finds_the_write_and_a_repeat_gets_its_replay(kind: Kind) {
        let pay = losing(|_| reply(200).json(r#"{"charge": {"state": "captured", "amount": 19.990}}"#));
        let reconcile = "reconcile: {lookup: 'GET /by-key/{key}', applied: {json: {/charge/state: [authorized, captured]}}, replay: /charge}";
        let gateway = serve_on(kind, &pay, &format!("headers: {{Authorization: policy}}, {reconcile}"));
        assert_eq!(gateway.post("/pay/x", "\"lost a/b?\"").told(), UNKNOWN);
        assert_eq!(gateway.await_status("lost+a/b%3F", "RECONCILED")["outcome"], "applied");
        let again = gateway.post("/pay/x", "lost a/b?").send();
        assert_eq!((again.told(), again.text()), ("200 applied replayed".into(), r#"{"state": "captured", "amount": 19.990}"#.into()));
        let lookup = &pay.seen()[1];
        assert_eq!((&*lookup.target, lookup.header("authorization"), pay.writes()), ("/by-key/lost%20a%2Fb%3F", Some("policy"), 1));
    }

    fn not_found_frees_the_key_but_only_after_the_settle_time(kind: Kind) {
        let pay = losing(|seen| reply(if seen.target.ends_with("good") { 200 } else { 404 }));
        let gateway = serve_on(kind, &pay, &format!("settleTime: 1s, {BY_KEY}, operations: {{slow: {{match: POST /slow, settleTime: 1h}}}}"));
        assert_eq!([("x", "good"), ("slow", "lost-slow"), ("x", "lost")].map(|(path, key)| gateway.post(&format!("/pay/{path}"), key).send().status), [201, 502, 502]);
        assert_eq!(gateway.await_status("lost", "RECONCILED")["outcome"], "not-applied");
        assert!(pay.count(|seen| seen.target == "/by-key/good") > 0, "the lookup was tested on a known success");
        until("the other has been looked up", || pay.count(|seen| seen.target == "/by-key/lost-slow") > 1);
        pay.play(|_| reply(201));
        assert_eq!([gateway.post("/pay/x", "lost").told(), gateway.post("/pay/slow", "lost-slow").told()], ["201 applied", UNKNOWN]);
    }

    fn a_mistyped_lookup_opens_a_case_and_can_be_mended(kind: Kind) {
        let pay = losing(|seen| reply(if seen.target.starts_with("/by-key/") { 200 } else { 404 }));
        let gateway = serve_on(kind, &pay, &format!("settleTime: 200ms, {}", BY_KEY.replace("by-key", "by-kye")));
        assert_eq!([gateway.post("/pay/x", "good").told(), gateway.post("/pay/x", "lost").told()], ["201 applied", UNKNOWN]);
        let case = gateway.await_case();
        assert_eq!((&case["category"], gateway.post("/pay/x", "lost").told()), (&json!("LOOKUP_UNRELIABLE"), UNKNOWN.into()));
        gateway.reload(&pay_policy(&pay, BY_KEY));
        assert_eq!(gateway.admin(&format!("POST /api/fallout/{}/reconcile", case["id"].as_str().unwrap())).send().status, 200);
        gateway.await_status("lost", "RECONCILED");
        assert_eq!(gateway.items("/api/fallout?state=resolved")[0]["resolution"]["by"], "seawall");
    }

    fn resending_repeats_the_stored_request_even_after_a_kill(kind: Kind) {
        let pay = Mock::new(|_| Act::Drop);
        let mut gateway = serve_on(kind, &pay, "timeout: 1s, dedupeWindow: 1h, reconcile: resend, retry: {maxAttempts: 1}, headers: {Authorization: policy}");
        let write = |gateway: &Gateway| gateway.post("/pay/x?q=1", "k").header("X-Own", "kept").header("X-Tenant-Id", "acme").body([0, 10, 10, 255]);
        assert_eq!(write(&gateway).told(), UNKNOWN);
        gateway.restart();
        pay.play(|_| reply(201).body("charged"));
        until("it is settled", || gateway.items("/api/attempts?status=SUCCEEDED").len() == 1);
        assert_eq!(write(&gateway).send().text(), "charged");
        let essentials = |seen: &Seen| (seen.target.clone(), seen.body.clone(), ["idempotency-key", "x-own", "authorization"].map(|name| seen.header(name).unwrap().to_owned()));
        assert!(pay.seen().iter().all(|seen| essentials(seen) == essentials(&pay.seen()[0])));
    }

    fn retention_removes_settled_records_only(kind: Kind) {
        let pay = losing(|_| reply(404));
        let gateway = serve_on(kind, &pay, "retention: 1ms, operations: {waived: {match: POST /waived, requiresReconciliationOnTimeout: false}}");
        for (path, key) in [("x", "lost"), ("waived", "lost-waived"), ("x", "good")] {
            gateway.post(&format!("/pay/{path}"), key).send();
        }
        let (case, store) = (gateway.await_case(), &gateway.launch.store);
        until("the success is gone", || store.count("external_call_attempt") == 2);
        assert_eq!(gateway.resolve(&case, "applied").status, 200);
        until("the resolved write is gone", || store.count("external_call_attempt") == 1);
        assert_eq!((store.count("seawall_fallout"), &gateway.record("lost-waived")["status"]), (0, &json!("UNKNOWN")));
    }
}

#[test]
fn an_answer_that_fits_neither_rule_decides_nothing_until_a_case_opens() {
    let empty = r#"{"data": []}"#;
    let pages = [
        reply(200).body("<html>Sign in</html>"),
        reply(500).json(empty),
        reply(403).json(empty),
        reply(200).json(empty).header("Seawall-Degraded", "x"),
        Act::Drop,
    ];
    let pay = losing(move |seen| pages[seen.target[2..3].parse::<usize>().unwrap()].clone());
    let reconcile = "reconcile: {lookup: 'GET /?{key}', applied: {json: {/data/0: {exists: true}}}, notApplied: {json: {/data: []}}, giveUpAfter: 1s}";
    let gateway = serve(&pay, &format!("settleTime: 0s, circuitBreaker: false, {reconcile}"));
    (0..5).for_each(|page| assert_eq!(gateway.post("/pay/x", &format!("{page}-lost")).told(), UNKNOWN));
    until("each has its case", || gateway.items("/api/fallout?category=RECONCILIATION_EXHAUSTED").len() == 5);
    assert_eq!(gateway.items("/api/attempts?status=UNKNOWN").len(), 5);
}

#[test]
fn a_lookup_that_lags_by_less_than_the_settle_time_is_waited_for() {
    let asked = AtomicUsize::new(0);
    let pay = losing(move |_| reply(if asked.fetch_add(1, SeqCst) < 3 { 404 } else { 200 }));
    let gateway = serve(&pay, &format!("settleTime: 10m, {}", BY_KEY.replace(r#", replay: """#, "")));
    gateway.post("/pay/x", "lost").send();
    gateway.await_status("lost", "RECONCILED");
    assert_eq!(gateway.post("/pay/x", "lost").told(), "409 ALREADY_APPLIED applied");
}

#[test]
fn a_lookup_finds_a_write_by_its_business_reference() {
    let pay = losing(|seen| {
        reply(200).json(if seen.json()["order"] == "a\"1" { r#"{"data": [{}]}"# } else { r#"{"data": [ ]}"# })
    });
    let gateway = serve(
        &pay,
        "settleTime: 0s, operations: {refund: {match: 'POST /charges/{id}/refunds', reconcile: {lookup: 'POST /search/{id}?n={/n}',
         body: {order: '{/orderId}', limit: 1}, applied: {status: 200}, notApplied: {json: {/data: []}}}}}",
    );
    let refund = |key: &str, body| gateway.post("/pay/charges/ch%201/refunds", key).json(body).send();
    refund("lost-1", json!({"orderId": "a\"1", "n": 12345678901234567890_u64, "card": "hush"}));
    refund("lost-2", json!({"orderId": "b", "n": 2}));
    refund("lost-3", json!({"n": 3}));
    assert_eq!(
        ["lost-1", "lost-2"].map(|key| gateway.await_status(key, "RECONCILED")["outcome"].clone()),
        ["applied", "not-applied"]
    );
    assert!(gateway.await_case()["summary"].as_str().unwrap().contains("{/orderId}"));
    let asked = pay.seen().into_iter().find(|seen| seen.target == "/search/ch%201?n=12345678901234567890").unwrap();
    assert_eq!(
        (asked.json(), asked.header("content-type")),
        (json!({"order": "a\"1", "limit": 1}), Some("application/json"))
    );
    assert!(!gateway.launch.store.holds("hush"));
}

#[test]
fn what_the_background_cannot_do_safely_goes_to_an_operator() {
    let own: fn(Call) -> Call = |call| call.header("Authorization", "the caller's own");
    for (settings, key, adjust) in [
        ("reconcile: resend", "lost", std::convert::identity as fn(Call) -> Call),
        ("reconcile: resend, dedupeWindow: 1h", "lost", own),
        (BY_KEY, "lost", own),
        (BY_KEY, "..", std::convert::identity),
    ] {
        let pay = Mock::new(|seen| if seen.is_get() { reply(404) } else { Act::Drop });
        let gateway = serve(&pay, &format!("settleTime: 0s, retry: {{maxAttempts: 1}}, {settings}"));
        adjust(gateway.post("/pay/x", key)).send();
        assert_eq!((&gateway.await_case()["category"], pay.writes()), (&json!("UNKNOWN_OUTCOME"), 1), "{settings}");
    }
}

#[test]
fn a_backlog_of_unknowns_takes_only_a_share_of_the_bulkhead_and_waits_for_the_circuit() {
    let (at_once, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let most_seen = most.clone();
    let pay = Mock::new(|seen| if seen.is_get() { reply(503) } else { Act::Drop });
    let gateway = serve(&pay, &format!("circuitBreaker: false, bulkhead: {{maxConcurrentCalls: 8}}, {BY_KEY}"));
    (0..60).for_each(|number| assert_eq!(gateway.post("/pay/x", &format!("k{number}")).told(), UNKNOWN));
    gateway.admin("POST /api/circuits/pay/open").send();
    until("no lookup is in flight", || gateway.metric(r#"bulkhead_in_use{bulkhead="pay"}"#) == Some(0.0));
    pay.play(move |_| {
        most_seen.fetch_max(at_once.fetch_add(1, SeqCst) + 1, SeqCst);
        sleep_ms(10);
        at_once.fetch_sub(1, SeqCst);
        reply(200)
    });
    sleep_ms(1000);
    assert_eq!(most.load(SeqCst), 0);
    gateway.admin("POST /api/circuits/pay/reset").send();
    until("all are settled", || gateway.items("/api/attempts?status=RECONCILED").len() == 60);
    assert!(most.load(SeqCst) <= 2);
}

#[test]
fn a_new_operations_lookup_is_tested_on_successes_from_before_it_had_a_name() {
    let pay = losing(|_| reply(404));
    let gateway = serve(&pay, "");
    gateway.post("/pay/charges", "good").send();
    gateway.reload(&pay_policy(
        &pay,
        &format!("settleTime: 0s, operations: {{charge: {{match: POST /charges, {BY_KEY}}}}}"),
    ));
    gateway.post("/pay/charges", "lost").send();
    assert_eq!(gateway.await_case()["category"], "LOOKUP_UNRELIABLE");
}

#[test]
fn a_page_that_one_rule_cannot_read_is_not_settled_by_the_others_status() {
    let pay = losing(|_| reply(200).body("<h1>Back soon</h1>"));
    let gateway =
        serve(&pay, "reconcile: {lookup: 'GET /find/{key}', applied: {status: 200}, notApplied: {json: {/data: []}}}");
    assert_eq!(gateway.post("/pay/x", "lost").told(), UNKNOWN);
    until("it has been looked up twice", || pay.count(Seen::is_get) > 1);
    assert_eq!(gateway.post("/pay/x", "lost").told(), UNKNOWN);
    pay.play(|_| reply(200).body(b"{\"data\": [\"caf\xe9\"]}"));
    assert_eq!(gateway.await_status("lost", "RECONCILED")["outcome"], "applied");
}

#[test]
fn no_lookup_asks_about_an_id_other_than_the_writes() {
    for id in ["A1;2", "caf%E9"] {
        let pay = losing(|_| reply(200));
        let gateway = serve(
            &pay,
            "operations: {pay: {match: 'POST /{id}/pay', reconcile: {lookup: 'GET /{id}', applied: {status: 200}}}}",
        );
        assert_eq!(gateway.post(&format!("/pay/{id}/pay"), "lost").told(), UNKNOWN);
        gateway.await_case();
        assert_eq!(pay.count(Seen::is_get), 0);
    }
}

/// The lookup of a lost write, or `None` if a case opens without one.
fn lookup_for(settings: &str, write: impl Fn(&Gateway) -> Call) -> Option<Seen> {
    let pay = losing(|_| reply(200));
    let gateway = serve(&pay, settings);
    assert_eq!(write(&gateway).told(), UNKNOWN);
    eventually("it is looked up or handed over", || {
        let lookup = pay.seen().into_iter().nth(1);
        (lookup.is_some() || !gateway.items("/api/fallout?state=open").is_empty()).then_some(lookup)
    })
}

#[test]
fn a_lookup_keeps_its_own_headers_its_slashes_and_its_meaning() {
    let with = |lookup| {
        format!(
            "headers: {{X-Action: make}}, operations: {{it: {{match: 'POST /{{*rest}}', reconcile: {{applied: {{status: 200}}, {lookup}}}}}}}"
        )
    };
    let own = with("lookup: 'GET /{rest}?of={rest}', headers: {X-Action: find}");
    let seen = lookup_for(&own, |gateway| gateway.post("/pay/a/b%20c", "lost")).unwrap();
    assert_eq!((seen.target.as_str(), seen.header("x-action")), ("/a/b%20c?of=a%2Fb%20c", Some("find")));
    assert!(lookup_for(&own, |gateway| gateway.post("/pay/a/b%2Fc", "lost")).is_none());
    for (lookup, takes_any_text) in [
        ("lookup: POST /q, body: {id: '{/id}'}", true),
        (r#"lookup: POST /q, body: {query: '{ order(ref: "{/id}") { id } }'}"#, false),
        (r#"lookup: POST /q, body: '{"ids": [{/id}]}'"#, false),
        (r#"lookup: "GET /q?filter=ref eq '{/id}'""#, false),
    ] {
        let is_asked =
            |id| lookup_for(&with(lookup), |gateway| gateway.post("/pay/x", "lost").json(json!({"id": id}))).is_some();
        assert_eq!([is_asked("12"), is_asked("1,2")], [true, takes_any_text], "{lookup}");
    }
}

#[test]
fn a_key_and_a_tenant_beyond_ascii_reach_the_dependency_and_its_lookup() {
    let pay = losing(|_| reply(200));
    assert_eq!(
        (serve(&pay, "").post("/pay/x", "müller-1").told().as_str(), pay.seen()[0].key()),
        ("201 applied", "müller-1")
    );
    let pay = Mock::new(|seen| if seen.is_get() { reply(200) } else { Act::Drop });
    let gateway = serve(&pay, BY_KEY);
    assert_eq!(gateway.post("/pay/x", "k").header("X-Tenant-Id", "zürich").told(), UNKNOWN);
    pay.await_requests(2);
    assert_eq!(pay.seen()[1].header("x-tenant-id"), Some("zürich"));
}
