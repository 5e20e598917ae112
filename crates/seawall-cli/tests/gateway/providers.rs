//! The settings that real providers need.

use std::io::Write;

use seawall_testbed::*;
use serde_json::json;

use crate::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn answer_rules_go_in_order_before_the_table() {
    let encoded = |encoding, bytes: &[u8]| reply(500).header("Content-Encoding", encoding).body(bytes);
    let rows = [
        (reply(500).body("<BusinessFault/>"), "500 not-applied", 1),
        (encoded("gzip", &gzip(b"<BusinessFault/>")), "500 not-applied", 1),
        (encoded("br", b"\x0b\x06\x80BusinessFault\x03"), "500 not-applied", 1),
        (encoded("zstd", b"\x28\xb5\x2f\xfd\x20\x0d\x69\x00\x00BusinessFault"), "500 not-applied", 1),
        (reply(500).body("<ServerFault/>"), UNKNOWN, 1),
        (reply(200).json(json!({"result": "Refused"})), "200 not-applied", 1),
        (reply(200).json(json!({"errors": [{"code": 429}]})), "200 not-applied retried", 3),
        (reply(200).json(json!({"errors": [{"code": 1}]})), UNKNOWN, 1),
        (reply(200).json(json!({"errors": null})), "200 applied", 1),
        (reply(200).header("Content-Encoding", "gzip").body("damaged"), UNKNOWN, 1),
        (reply(200).header("Content-Encoding", "gzip").body(gzip(&vec![b' '; 17 << 20])), UNKNOWN, 1),
        (reply(503).header("X-Untouched", "yes"), "503 not-applied retried", 3),
        (reply(409).body("Duplicate"), "409 applied", 1),
        (reply(200).body(b"{\"result\": \"Refused\", \"why\": \"caf\xe9\"}"), "200 not-applied", 1),
        (reply(200).body("{\"result\": \"Refused\", \"why\": \"a\nb\"}"), UNKNOWN, 1),
        (reply(200).body(b"\xff\xfe[\0{\0}\0]\0"), UNKNOWN, 1),
        (reply(200).body("[accepted]"), "200 applied", 1),
        (reply(200).body(r#"{"errors": [{"code": 429}], "errors": null}"#), "200 applied", 1),
    ];
    let acts = rows.clone().map(|(act, ..)| act);
    let pay = Mock::new(move |seen| acts[seen.key().parse::<usize>().unwrap()].clone());
    let gateway = serve(
        &pay,
        "circuitBreaker: false, retry: {initialDelay: 1ms}, answers: [
         {status: 5xx, header: {X-Untouched: yes}, is: not-applied}, {status: 500, contains: BusinessFault, is: rejected},
         {json: {/result: [Refused, Cancelled]}, is: rejected}, {json: {/errors/0/code: 429}, is: throttled},
         {json: {/errors: {exists: true}}, is: unknown}, {status: [409, 422], contains: Duplicate, is: applied}]",
    );
    for (row, (_, told, sends)) in rows.into_iter().enumerate() {
        let key = row.to_string();
        assert_eq!(
            (gateway.post("/pay/x", &key).told(), pay.count(|seen| seen.key() == key)),
            (told.into(), sends),
            "row {row}"
        );
    }
    assert_eq!(gateway.post("/pay/x", "1").send().body, gzip(b"<BusinessFault/>"), "it is replayed as it came");
}

#[test]
fn when_tells_the_operations_of_one_endpoint_apart() {
    let pay = Mock::new(|_| reply(200));
    let gateway = serve(
        &pay,
        "operations: {soap: {match: POST /, when: {header: {SOAPAction: 'urn:GetOrder'}}, effect: read},
         graphql: {match: POST /, when: {json: {/operationName: [Order, Orders]}}, effect: read}, other: {match: POST /}}",
    );
    let post = || gateway.call("POST /pay");
    for read in [post().header("SOAPAction", "\"urn:GetOrder\""), post().json(json!({"operationName": "Orders"}))] {
        assert_eq!(read.told(), "200");
    }
    for write in [
        post().header("SOAPAction", "urn:PlaceOrder"),
        post().json(json!({"operationName": "Pay"})),
        post().json("no JSON"),
    ] {
        assert_eq!(write.told(), "400 IDEMPOTENCY_KEY_REQUIRED not-applied");
    }
}

#[test]
fn an_operation_is_never_guessed_from_a_body_that_cannot_be_read() {
    let pay = Mock::new(|_| reply(201));
    let gateway = serve(
        &pay,
        "maxBodySize: 100, operations: {query: {match: POST /, effect: read},
         charge: {match: POST /, when: {json: {/operationName: Pay}}, key: {json: /key}}}",
    );
    let charge = || gateway.call("POST /pay").json(json!({"operationName": "Pay", "key": "k"}));
    assert_eq!(charge().told(), "201 applied");
    for unread in [
        charge().header("Content-Encoding", "UTF-8"),
        charge().header("X-Timeout-Ms", "soon"),
        charge().body("{operationName"),
    ] {
        assert_eq!(unread.told(), "400 VALIDATION_FAILED unknown");
    }
    assert_eq!((charge().body([b' '; 101]).told().as_str(), pay.seen().len()), ("413 PAYLOAD_TOO_LARGE unknown", 1));
}

#[test]
fn a_header_that_names_the_operation_or_the_caller_makes_another_request() {
    const REUSED: &str = "422 IDEMPOTENCY_KEY_REUSED applied";
    let pay = Mock::new(|_| reply(200));
    let gateway = serve(
        &pay,
        "circuitBreaker: false, retry: {maxAttempts: 1}, operations: {hold: {match: POST /x, when: {header: {X-Action: one}}},
         me: {match: GET /x, fallback: {lastKnown: 1h}}, listed: {match: POST /listed, scopeHeaders: [X-Account]}}",
    );
    let write = |path, name, value| gateway.post(path, &format!("{path}{name}")).header(name, value).told();
    let read = |name, value| gateway.get("/pay/x").header(name, value).send().status;
    for (path, name, repeat, stand_in) in [
        ("/pay/x", "X-Action", REUSED, 503),
        ("/pay/x", "SOAPAction", REUSED, 503),
        ("/pay/x", "X-Api-Key", REUSED, 503),
        ("/pay/x", "X-Signature", "200 applied replayed", 503),
        ("/pay/x", "X-Auth-User", REUSED, 503),
        ("/pay/x", "X-Auth-Request-Access-Token", REUSED, 503),
        ("/pay/x", "X-Auth-Date", "200 applied replayed", 503),
        ("/pay/x", "X-Auth-Timestamp", "200 applied replayed", 503),
        ("/pay/x", "X-CSRF-Token", "200 applied replayed", 503),
        ("/pay/x", "X-Request-Id", "200 applied replayed", 200),
        ("/pay/listed", "X-Api-Key", "200 applied replayed", 503),
    ] {
        pay.play(|_| reply(200));
        assert_eq!([write(path, name, "one"), write(path, name, "two")], ["200 applied", repeat], "{name}");
        read(name, "one");
        pay.play(|_| reply(503));
        assert_eq!([read(name, "one"), read(name, "two")], [200, stand_in], "{name}");
    }
}

#[test]
fn a_reload_that_moves_the_key_is_warned_of() {
    let pay = Mock::new(|_| reply(201));
    let with = |tenants, settings| {
        format!(
            "gateway: {{clients: {{shop: {{token: token-of-shop, tenants: [{tenants}]}}}}}}\n{}",
            pay_policy(&pay, settings)
        )
    };
    let gateway = Launch::new(BINARY, Kind::Sqlite, &with("", "")).start();
    for (tenants, settings, warnings) in [
        ("", "timeout: 9s", 0),
        ("", "key: {json: /k}", 1),
        ("acme", "key: {json: /k}", 2),
        ("acme", "key: {json: /k}, operations: {new: {match: POST /x, key: {form: k}}}", 3),
    ] {
        gateway.reload(&with(tenants, settings));
        assert_eq!(gateway.launch.log().matches("can count as a new one").count(), warnings);
    }
}

#[test]
fn a_key_in_a_body_that_could_be_read_in_two_ways_is_refused() {
    let pay = Mock::new(|_| reply(201));
    let gateway = serve(&pay, "key: {json: /k}, operations: {form: {match: POST /form, key: {form: k}}}");
    for (path, body, status) in [
        ("json", r#"{"k": 100}"#, 201),
        ("json", r#"{"k": "1.5e2", "k": "1.5e2"}"#, 201),
        ("json", r#"{"k": 100.0}"#, 400),
        ("json", r#"{"k": 1e2}"#, 400),
        ("json", r#"{"k": "a", "k": "b"}"#, 400),
        ("form", "k=M%C3%BCller", 201),
        ("form", "k=M%FCller", 400),
    ] {
        assert_eq!(gateway.call(&format!("POST /pay/{path}")).body(body).send().status, status, "{body}");
    }
}

#[test]
fn a_call_that_is_no_write_names_its_outcome_if_a_rule_overrules_its_status() {
    let pay = Mock::new(|seen| reply(200).body(&seen.target));
    let gateway = serve(
        &pay,
        "answers: [{contains: never, is: rejected}], operations: {put: {match: PUT /*, effect: idempotent}}",
    );
    let told = ["PUT /pay/never", "GET /pay/never", "PUT /pay/fine"].map(|line| gateway.call(line).told());
    assert_eq!(told, ["200 not-applied", "200 not-applied", "200"]);
}

#[test]
fn another_seawalls_409_is_read_by_its_code() {
    let pay = Mock::new(|seen| reply(409).header("Seawall-Error", seen.key()).header("Idempotent-Replayed", "true"));
    let gateway = serve(&pay, "retry: {maxAttempts: 1}");
    for (code, first, sends) in [
        ("ALREADY_APPLIED", "409 ALREADY_APPLIED applied", 1),
        ("CONTENTION", "409 CONTENTION not-applied", 2),
        ("REQUEST_IN_PROGRESS", UNKNOWN, 1),
        ("CONCURRENT_MODIFICATION", "409 CONCURRENT_MODIFICATION not-applied", 1),
    ] {
        let [told, _repeat] = [(); 2].map(|()| gateway.post("/pay/x", code).told());
        assert_eq!((told.as_str(), pay.count(|seen| seen.key() == code)), (first, sends));
    }
}

#[test]
fn the_key_may_be_in_another_header() {
    let pay = Mock::new(|_| reply(201));
    let gateway = serve(&pay, "key: {header: PayPal-Request-Id}");
    let write = gateway.call("POST /pay/x").header("PayPal-Request-Id", "k");
    assert_eq!(
        [write.told(), write.told(), write.header("X-Tenant-Id", "acme").told()],
        ["201 applied", "201 applied replayed", "201 applied"]
    );
    assert_eq!(Vec::from_iter(pay.seen().iter().map(|seen| seen.header("paypal-request-id").unwrap().len())), [1, 36]);
    assert!(gateway.call("POST /pay/x").send().text().contains("paypal-request-id"));
}

#[test]
fn a_key_in_the_body_is_never_rewritten_and_so_is_unique_across_tenants() {
    for (place, body) in [("json: /meta/key", r#"{"meta": {"key": "k 1"}}"#), ("form: key", "a=1&key=k+1")] {
        let pay = Mock::new(|_| reply(201));
        let gateway = serve(&pay, &format!("key: {{{place}}}"));
        let by = |tenant| gateway.call("POST /pay/x").header("X-Tenant-Id", tenant).body(body).told();
        assert_eq!(
            [by("acme"), by("acme"), by("globex")],
            ["201 applied", "201 applied replayed", "422 IDEMPOTENCY_KEY_REUSED unknown"]
        );
        assert_eq!(gateway.post("/pay/x", "not where the key is").told(), "400 IDEMPOTENCY_KEY_REQUIRED not-applied");
        let record = |tenant| {
            gateway.get("/_seawall/attempts?dependency=pay&key=k+1").header("X-Tenant-Id", tenant).send().status
        };
        assert_eq!((record("acme"), record("globex"), pay.seen()[0].text(), pay.writes()), (200, 404, body.into(), 1));
    }
}

#[test]
fn a_made_key_that_the_dependency_never_sees_gives_no_right_to_resend_or_rule_out() {
    let pay = Mock::new(|seen| if seen.is_get() { reply(404) } else { Act::Drop });
    let gateway = serve(
        &pay,
        &format!("key: {{json: /key}}, requiresExternalIdempotency: false, dedupeWindow: 1h, settleTime: 0s, {BY_KEY}"),
    );
    assert_eq!(gateway.call("POST /pay/x").told(), UNKNOWN);
    gateway.await_case();
    assert_eq!((gateway.call("POST /pay/x").told(), pay.seen().len()), (UNKNOWN.into(), 1));
}

#[test]
fn error_headers_go_on_seawalls_own_failures_only() {
    let pay = Mock::new(|seen| if seen.is_get() { reply(500) } else { Act::Drop });
    let gateway = serve(
        &pay,
        "errorHeaders: {Stripe-Should-Retry: '{retryable}', X-Source: gateway}, rateLimits: [{limit: 2, per: 1h}]",
    );
    let answers = [gateway.get("/pay/x").send(), gateway.post("/pay/x", "k").send(), gateway.get("/pay/x").send()];
    let headers = answers.each_ref().map(|answer| answer.header("stripe-should-retry").zip(answer.header("x-source")));
    assert_eq!(headers, [None, Some(("false", "gateway")), Some(("true", "gateway"))]);
}

#[test]
fn an_oauth_token_is_cached_and_refreshed_once_on_a_401() {
    let issuer =
        Mock::new(|seen| reply(200).json(json!({"access_token": format!("hush-{}", seen.number), "expires_in": 3600})));
    let pay = Mock::new(|_| reply(200));
    let auth = format!(
        "auth: {{oauth2: {{tokenUrl: '{}/token', clientId: shop, clientSecret: 'hush:1', scope: [a, b]}}}}",
        issuer.url
    );
    let gateway = serve(&pay, &auth);
    together(8, |number| assert_eq!(gateway.post("/pay/x", &format!("k{number}")).told(), "200 applied"));
    let asked = issuer.seen();
    assert_eq!((asked.len(), asked[0].text()), (1, "grant_type=client_credentials&scope=a+b".into()));
    assert_eq!(asked[0].header("authorization"), Some("Basic c2hvcDpodXNoJTNBMQ=="));

    pay.play(|seen| reply(if seen.header("authorization") == Some("Bearer hush-2") { 200 } else { 401 }));
    assert_eq!((gateway.post("/pay/x", "revoked").told(), issuer.seen().len()), ("200 applied".into(), 2));
    pay.play(|_| reply(401));
    assert_eq!(
        (gateway.post("/pay/x", "refused").told(), pay.count(|seen| seen.key() == "refused")),
        ("401 not-applied".into(), 2)
    );
    issuer.play(|_| reply(400).body("hush"));
    let answer = gateway.post("/pay/x", "no token").send();
    assert_eq!(answer.told(), "502 DEPENDENCY_UNAVAILABLE not-applied retried");
    assert!(!(answer.text() + &gateway.launch.log()).contains("hush") && !gateway.launch.store.holds("hush"));
}

#[test]
fn a_key_in_a_header_is_not_passed_over_where_the_policy_wants_it_in_the_body() {
    let pay = Mock::new(|_| reply(201));
    let gateway = serve(&pay, "key: {json: /key}, requiresExternalIdempotency: false");
    assert_eq!((gateway.post("/pay/x", "k").told(), pay.writes()), ("400 IDEMPOTENCY_KEY_REQUIRED unknown".into(), 0));
    assert_eq!(gateway.post("/pay/x", "k").json(r#"{"key": "k"}"#).told(), "201 applied");
}
