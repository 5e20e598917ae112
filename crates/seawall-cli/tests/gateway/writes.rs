//! A write's life, as far as UNKNOWN.

use seawall_testbed::*;
use serde_json::json;

use crate::*;

fn numbering() -> Mock {
    Mock::new(|seen| {
        reply(201)
            .header("Location", "/charges/1")
            .header("Set-Cookie", "session=cookie-secret")
            .body(seen.number.to_string())
    })
}

on_both_stores! {
    fn racing_repeats_on_two_nodes_cause_one_send(kind: Kind) {
        let pay = numbering();
        let first = serve_on(kind, &pay, "");
        let nodes = [&first, &Launch::on(BINARY, &first.launch.store, &pay_policy(&pay, "")).start()];
        for key in (0..10).map(|number| format!("k{number}")) {
            let mut told = together(12, |number| nodes[number % 2].post("/pay/charges", &key).told());
            told.retain(|told| !["409 REQUEST_IN_PROGRESS unknown", "201 applied replayed"].contains(&told.as_str()));
            assert_eq!((told, pay.count(|seen| seen.key() == key)), (vec!["201 applied".to_owned()], 1));
        }
    }

    fn a_replay_is_the_first_answer_less_its_cookies_and_survives_a_kill(kind: Kind) {
        let pay = numbering();
        let mut gateway = serve_on(kind, &pay, "");
        let first = gateway.post("/pay/charges", "k").header("X-Correlation-Id", "first").send();
        gateway.restart();
        let again = gateway.post("/pay/charges", "\"k\"").header("X-Correlation-Id", "again").send();
        assert_eq!((again.told(), again.text(), again.header("location")), ("201 applied replayed".into(), "1".into(), Some("/charges/1")));
        assert_eq!((first.header("set-cookie").is_some(), again.header("set-cookie")), (true, None));
        assert_eq!((again.header("seawall-attempt"), again.header("x-correlation-id")), (first.header("seawall-attempt"), Some("again")));
        let record = gateway.get(&format!("/_seawall/attempts/{}", first.header("seawall-attempt").unwrap())).send().json();
        assert_eq!(json!([record["status"], record["outcome"], record["tries"][0]["status"]]), json!(["SUCCEEDED", "applied", 201]));
    }

    fn callers_text_stays_text(kind: Kind) {
        let pay = numbering();
        let gateway = serve_on(kind, &pay, "");
        let odd = r#"x'); DELETE FROM external_call_attempt; -- \' ? $1 \\ %s é"#;
        let write = gateway.post("/pay/charges", odd).header("X-Tenant-Id", odd).header("X-Correlation-Id", odd).header("Seawall-Entity", format!("order/{odd}"));
        assert_eq!([write.told(), write.told()], ["201 applied", "201 applied replayed"]);
        for column in ["idempotency_key", "tenant_id", "correlation_id", "business_entity_id"] {
            assert_eq!(gateway.launch.store.sql(&format!("SELECT {column} FROM external_call_attempt")), [odd]);
        }
    }

    fn credentials_reach_neither_the_store_nor_the_log(kind: Kind) {
        let mut pay = Mock::new(|seen| if seen.key() == "good" { reply(201).header("Set-Cookie", "s=hush-cookie").header("X-Auth-Token", "hush").body("kept-body") } else { Act::Drop });
        pay.url += "/hush-in-the-url";
        let settings = "headers: {X-Api-Key: hush-policy}, dedupeWindow: 1h, reconcile: {resend: true, giveUpAfter: 1h}, retry: {maxAttempts: 1}";
        let gateway = launch(kind, &pay, settings).variable("SEAWALL_LOG_LEVEL", "debug").start();
        for key in ["good", "lost"] {
            gateway.post("/pay/x?card=hush-query", key).header("Authorization", "hush-auth").header("Cookie", "hush-cookie").body("hush-body").send();
        }
        gateway.post("/pay/x", "stored").header("X-Api-Key", "hush-caller").header("Seawall-Token", "hush-token").body("kept-request").send();
        let store = &gateway.launch.store;
        assert!(store.holds("kept-body") && store.holds("kept-request") && !store.holds("hush"));
        let api = ["/api/attempts", "/api/fallout"].map(|list| json!(gateway.items(list)).to_string()).concat();
        assert!(![gateway.launch.log(), gateway.metrics(), api].concat().contains("hush"));
    }

    fn a_flood_of_refusals_commits_nothing_and_still_describes_each_key(kind: Kind) {
        let pay = Mock::new(|seen| if seen.key() == "lost" { Act::Drop } else { reply(201) });
        let gateway = serve_on(kind, &pay, "rateLimits: [{limit: 2, per: 1h}]");
        let told = |key: &str| gateway.post("/pay/x", key).told();
        assert_eq!([told("done"), told("lost")], ["201 applied", UNKNOWN]);
        together(20, |number| assert_eq!(told(&format!("k{number}")), "429 RATE_LIMITED not-applied"));
        assert_eq!([told("done"), told("lost")], ["201 applied replayed", UNKNOWN]);
        assert_eq!(gateway.post("/pay/x", "done").header("X-Timeout-Ms", "x").told(), "400 VALIDATION_FAILED applied");
        assert_eq!(gateway.launch.store.count("external_call_attempt"), 2);
        gateway.reload(&policy(""));
        assert_eq!([told("done"), told("lost")], ["404 UNKNOWN_DEPENDENCY applied", "404 UNKNOWN_DEPENDENCY unknown"]);
    }

    fn without_keys_an_identical_request_is_a_repeat_only_while_its_answer_is_owed(kind: Kind) {
        let (pay, gate, settings) = (numbering(), Gate::default(), "requiresExternalIdempotency: false");
        let first = serve_on(kind, &pay, settings);
        let nodes = [&first, &Launch::on(BINARY, &first.launch.store, &pay_policy(&pay, settings)).start()];
        let order = |node: usize, body: &str| nodes[node].call("POST /pay/charges").body(body);
        assert_eq!([0, 1, 0, 1].map(|node| order(node, "same").send().text()), ["1", "2", "3", "4"]);
        assert_ne!(pay.seen()[0].key(), pay.seen()[1].key());

        let held = gate.clone();
        pay.play(move |seen| if seen.text() == "lost" { Act::Drop } else { reply(201).after(&held) });
        assert_eq!([order(0, "lost").told(), order(1, "lost").told()], [UNKNOWN; 2]);
        assert_eq!(order(0, "slow").header("X-Timeout-Ms", "1500").told(), UNKNOWN);
        assert_eq!(order(1, "slow").told(), "409 REQUEST_IN_PROGRESS unknown");
        gate.open();
        first.await_status(pay.seen()[5].key(), "SUCCEEDED");
        assert_eq!((order(1, "slow").told(), pay.writes()), ("201 applied replayed".into(), 6));
    }
}

#[test]
fn a_key_stands_for_one_request() {
    let pay = numbering();
    let gateway = serve(&pay, "scopeHeaders: [Authorization, X-Account]");
    let at = |line: &str| gateway.call(line).header("Idempotency-Key", "k").json(r#"{"a": 1, "b": [2.50]}"#);
    let usual = || at("POST /pay/x?q=1");
    usual().send();
    for same in [
        usual().json(r#"{"b":[25e-1],"a":1}"#),
        usual().header("User-Agent", "other"),
        usual().header("Cookie", "c"),
        at("POST /pay//x?q=1"),
    ] {
        assert_eq!(same.told(), "201 applied replayed");
    }
    let headers = ["X-Actor-Id", "Authorization", "X-Account"].map(|name| usual().header(name, "other"));
    for other in [at("PUT /pay/x?q=1"), at("POST /pay/y?q=1"), at("POST /pay/x?q=2"), usual().json("{}")]
        .into_iter()
        .chain(headers)
    {
        assert_eq!(other.told(), "422 IDEMPOTENCY_KEY_REUSED applied");
    }
    assert_eq!(pay.writes(), 1);
}

#[test]
fn keys_are_scoped_by_tenant_and_dependency() {
    let pay = numbering();
    let gateway =
        Launch::new(BINARY, Kind::Sqlite, &policy(&format!("pay: {{url: '{0}'}}\nship: {{url: '{0}'}}", pay.url)))
            .start();
    for (dependency, tenant) in [("pay", ""), ("ship", ""), ("pay", "acme"), ("pay", "globex"), ("ship", "acme")] {
        assert_eq!(
            gateway.post(&format!("/{dependency}/x"), r#""a\"b""#).header("X-Tenant-Id", tenant).told(),
            "201 applied"
        );
    }
    let keys = Vec::from_iter(pay.seen().iter().map(|seen| seen.key().to_owned()));
    assert_eq!(keys[..2], [r#""a\"b""#; 2]);
    assert!(keys[2].len() == 38 && keys[2] != keys[3] && keys[2] == keys[4], "{keys:?}");
    assert_eq!(
        gateway.post("/pay/x", &keys[2]).told(),
        "422 IDEMPOTENCY_KEY_REUSED unknown",
        "nobody else can take a derived key"
    );
}

#[test]
fn a_sent_write_is_recorded_although_its_caller_has_left_or_run_out_of_time() {
    let gate = Gate::default();
    let held = gate.clone();
    let pay = Mock::new(move |_| reply(201).after(&held));
    let gateway = serve(&pay, "timeout: 60s");
    let leaver = gateway.post("/pay/x", "left").begin();
    pay.await_requests(1);
    drop(leaver);
    assert_eq!(gateway.post("/pay/x", "hurried").header("X-Timeout-Ms", "1500").told(), UNKNOWN);
    gate.open();
    for key in ["left", "hurried"] {
        gateway.await_status(key, "SUCCEEDED");
        assert_eq!(gateway.post("/pay/x", key).told(), "201 applied replayed");
    }
}

#[test]
fn within_the_dedupe_window_every_send_has_the_first_ones_key() {
    let pay = Mock::new(|seen| [Act::Drop, reply(409), reply(503), reply(201)][seen.number - 1].clone());
    let gateway = serve(&pay, "dedupeWindow: 1h, retry: {initialDelay: 1ms}");
    assert_eq!(
        gateway.post("/pay/x", "k").told(),
        format!("{UNKNOWN} retried"),
        "a 409 says nothing of the first send"
    );
    assert_eq!(gateway.post("/pay/x", "\"k\"").told(), "201 applied");
    assert_eq!(pay.count(|seen| seen.key() == "k"), 4);
    until("its case is closed", || gateway.items("/api/fallout?state=open").is_empty());
}

#[test]
fn no_reload_makes_an_unknown_write_sendable() {
    let (pay, elsewhere) = (Mock::new(|_| Act::Drop), numbering());
    let gateway = serve(&pay, "retry: {maxAttempts: 1}, operations: {safe: {match: POST /safe, dedupeWindow: 1h}}");
    let repeats =
        || assert_eq!([gateway.post("/pay/x", "a").told(), gateway.post("/pay/safe", "b").told()], [UNKNOWN; 2]);
    repeats();
    gateway.reload(&pay_policy(&elsewhere, "dedupeWindow: 1h"));
    repeats();
    gateway.reload(&pay_policy(&pay, "dedupeWindow: 1h, key: {header: X-Request-Id}"));
    repeats();
    gateway.reload(&pay_policy(
        &pay,
        "operations: {x: {match: POST /x, effect: idempotent}, safe: {match: POST /safe, effect: read}}",
    ));
    repeats();
    assert_eq!(
        gateway.post("/pay/x", "a").header("Authorization", "rotated").told(),
        "422 IDEMPOTENCY_KEY_REUSED unknown"
    );
    assert_eq!((pay.writes(), elsewhere.writes()), (2, 0));
}

#[test]
fn a_response_that_is_not_stored_keeps_its_outcome() {
    let pay =
        Mock::new(|seen| reply(seen.key()[..3].parse().unwrap()).body(vec![b'x'; seen.key()[3..].parse().unwrap()]));
    let gateway = serve(&pay, "operations: {private: {match: POST /private, storeResponse: false}}");
    for (path, status, size, repeat) in [
        ("x", 201, 1 << 20, "201 applied replayed"),
        ("x", 201, (1 << 20) + 1, "409 ALREADY_APPLIED applied"),
        ("x", 201, 20 << 20, "409 ALREADY_APPLIED applied"),
        ("private", 201, 1, "409 ALREADY_APPLIED applied"),
        ("private", 402, 1, "402 not-applied replayed"),
    ] {
        let write = gateway.post(&format!("/pay/{path}"), &format!("{status}{size}"));
        let (first, again) = (write.send(), write.send());
        assert_eq!((first.status, first.body.len(), again.told()), (status, size, repeat.into()));
        assert!(status != 402 || again.body.is_empty());
    }
}

#[test]
fn a_write_takes_a_connection_that_was_used_within_the_last_second_or_a_new_one() {
    let pay = numbering();
    let gateway = launch(Kind::Sqlite, &pay, "").variable("SEAWALL_WORKERS", "1").start();
    gateway.get("/pay/x").send();
    sleep_ms(1100);
    gateway.get("/pay/x").send();
    sleep_ms(1100);
    gateway.post("/pay/x", "k").send();
    assert_eq!(Vec::from_iter(pay.seen().iter().map(|seen| seen.connection)), [1, 1, 2]);
}

#[test]
fn without_keys_a_streamed_answer_counts_as_had_only_at_its_end() {
    let large = 3 << 20;
    let cut = format!("HTTP/1.1 200 OK\r\nContent-Length: {large}\r\n\r\n{}", "x".repeat(2 << 20));
    let pay =
        Mock::new(
            move |seen| {
                if seen.target == "/cut" { Act::Drop.preceded_by(&cut) } else { reply(200).body(vec![0; large]) }
            },
        );
    let gateway = serve(&pay, "requiresExternalIdempotency: false");
    assert!(gateway.call("POST /pay/cut").try_send().is_err());
    assert_eq!(gateway.call("POST /pay/cut").told(), "409 ALREADY_APPLIED applied");
    assert_eq!([(); 2].map(|()| gateway.call("POST /pay/whole").told()), ["200 applied"; 2]);
}
