//! Writes that are accepted now and delivered later.

use seawall_testbed::*;
use serde_json::json;

use crate::*;

fn later(gateway: &Gateway, key: &str) -> Call {
    gateway.post("/pay/x", key).header("Prefer", "return=minimal, Respond-Async")
}

on_both_stores! {
    fn of_two_requests_that_race_for_a_key_the_accepted_one_is_delivered(kind: Kind) {
        let pay = Mock::new(|_| reply(201));
        let gateway = serve_on(kind, &pay, "async: true");
        let race = |key: usize| together(2, |racer| later(&gateway, &key.to_string()).body(racer.to_string()).send().status);
        let winners = Vec::from_iter((0..100).map(|key| race(key).iter().position(|&status| status == 202).unwrap()));
        pay.await_requests(100);
        for seen in pay.seen() {
            assert_eq!(seen.text(), winners[seen.key().parse::<usize>().unwrap()].to_string());
        }
    }

    fn a_restored_stores_queued_writes_go_to_an_operator_and_are_not_sent(kind: Kind) {
        let pay = Mock::new(|_| reply(201));
        let mut gateway = serve_on(kind, &pay, "async: true");
        gateway.admin("POST /api/circuits/pay/open").send();
        assert_eq!(later(&gateway, "k").told(), "202 unknown");
        gateway.kill();
        let migrate = ["migrate", "--restored", "--store", &gateway.launch.store.url];
        let printed = std::process::Command::new(BINARY).args(migrate).output().unwrap().stdout;
        assert!(printed.starts_with(b"queued writes that are now unknown: 1\n"));
        gateway.restart();
        gateway.admin("POST /api/circuits/pay/reset").send();
        assert_eq!(gateway.resolve(&gateway.await_case(), "applied").status, 200);
        assert_eq!((later(&gateway, "k").told().as_str(), pay.writes()), ("409 ALREADY_APPLIED applied", 0));
    }

    fn an_accepted_write_survives_a_kill_an_open_circuit_and_a_dead_dependency(kind: Kind) {
        let pay = Mock::dead(|_| reply(201).body("charged"));
        let mut gateway = serve_on(kind, &pay, "async: true, retry: {maxAttempts: 1}");
        gateway.admin("POST /api/circuits/pay/open").send();
        let accepted = later(&gateway, "k").send();
        assert_eq!((accepted.told(), accepted.header("preference-applied")), ("202 unknown".into(), Some("respond-async")));
        gateway.restart();
        assert_eq!(gateway.get(accepted.header("location").unwrap()).send().json()["status"], "QUEUED");
        assert_eq!([later(&gateway, "k").told(), gateway.post("/pay/x", "k").told()], ["202 unknown"; 2]);
        assert_eq!(later(&gateway, "k").body("other").told(), "422 IDEMPOTENCY_KEY_REUSED unknown");
        until("its age shows", || gateway.metric("store_queued_oldest_seconds") >= Some(1.0));
        gateway.admin("POST /api/circuits/pay/reset").send();
        until("it has been tried", || gateway.record("k")["tries"][0]["result"] == "not-applied");
        pay.listen(None);
        gateway.await_status("k", "SUCCEEDED");
        assert_eq!((later(&gateway, "k").send().text(), pay.writes()), ("charged".into(), 1));
        assert_eq!((pay.seen()[0].header("prefer"), pay.seen()[0].json()), (Some("return=minimal"), json!({"amount": 1})));
    }

    fn two_nodes_deliver_each_write_once(kind: Kind) {
        let pay = Mock::new(|_| reply(201));
        let first = serve_on(kind, &pay, "async: true");
        let second = Launch::on(BINARY, &first.launch.store, &pay_policy(&pay, "async: true")).start();
        first.admin("POST /api/circuits/pay/open").send();
        together(8, |thread| (0..25).for_each(|number| assert_eq!(later(&first, &format!("k{thread}-{number}")).send().status, 202)));
        second.admin("POST /api/circuits/pay/reset").send();
        until("all are delivered", || first.launch.store.count("external_call_attempt WHERE status = 'SUCCEEDED'") == 200);
        assert_eq!(pay.writes(), 200);
    }

    fn there_is_no_202_without_a_commit(kind: Kind) {
        let gateway = serve_on(kind, &Mock::dead(|_| Act::Drop), "async: true");
        let lock = gateway.launch.store.lock();
        assert_eq!(later(&gateway, "k").send().header("seawall-error"), Some("STORE_UNAVAILABLE"));
        lock.open();
    }
}

#[test]
fn a_delivery_that_does_not_succeed_ends_in_a_case() {
    for (act, category, status) in [
        (reply(402), "DELIVERY_REJECTED", "FAILED"),
        (reply(401), "DELIVERY_EXPIRED", "FAILED"),
        (Act::Drop, "UNKNOWN_OUTCOME", "UNKNOWN"),
    ] {
        let pay = Mock::new(move |_| act.clone());
        let gateway = serve(&pay, "async: true, deliverWithin: 3s");
        later(&gateway, "k").send();
        assert_eq!(json!([gateway.await_case()["category"], gateway.record("k")["status"]]), json!([category, status]));
        assert_eq!(pay.writes() == 1, category != "DELIVERY_EXPIRED");
    }
}

#[test]
fn the_preference_is_ignored_unless_the_operation_is_async() {
    let pay = Mock::new(|_| reply(201));
    assert_eq!(later(&serve(&pay, ""), "k").told(), "201 applied");
    assert_eq!(serve(&pay, "async: true").post("/pay/x", "k").told(), "201 applied");
}

#[test]
fn an_async_request_may_not_carry_its_own_credentials() {
    let gateway = serve(&Mock::dead(|_| Act::Drop), "async: true, headers: {Authorization: policy}");
    for name in [
        "Authorization",
        "Cookie",
        "X-Api-Key",
        "X-Auth",
        "DD-APPLICATION-KEY",
        "X-Session-Id",
        "X-AuthToken",
        "AccessKey",
        "ClientSecret",
        "SessionId",
        "X-VTEX-API-AppToken",
        "X-Cache-ApiKey",
        "X-Memcached-Key",
    ] {
        assert_eq!(later(&gateway, "k").header(name, "hush").told(), "400 VALIDATION_FAILED not-applied");
    }
    assert_eq!(
        later(&gateway, "k").header("X-Partition-Key", "7").header("X-Author", "me").header("RoutingKey", "a").told(),
        "202 unknown"
    );
    assert!(!gateway.launch.store.holds("hush"));
}

#[test]
fn a_write_that_is_not_queued_here_is_not_queued_further_on() {
    let pay = Mock::new(|_| reply(201));
    assert_eq!(later(&serve(&pay, ""), "k").told(), "201 applied");
    assert_eq!(pay.seen()[0].header("prefer"), Some("return=minimal"));
}
