//! What stands in for a failed read, and for whom.

use seawall_testbed::*;

use crate::*;

const LAST_KNOWN: &str = "fallback: {lastKnown: 1h}, retry: {maxAttempts: 1}, circuitBreaker: false";

#[test]
fn the_last_answer_stands_in_for_a_technical_failure_and_says_so() {
    let pay = Mock::new(|_| reply(200).header("Age", "100").header("Set-Cookie", "session=1").body("old"));
    let gateway = serve(&pay, LAST_KNOWN);
    assert_eq!(gateway.get("/pay/x").told(), "200");
    for failure in [reply(500), reply(503), Act::Drop] {
        pay.play(move |_| failure.clone());
        let stale = gateway.get("/pay/x").send();
        assert_eq!((stale.status, stale.text(), stale.header("set-cookie")), (200, "old".into(), None));
        assert_eq!(stale.header("seawall-degraded"), Some("DEPENDENCY_UNAVAILABLE"));
        assert!((100..200).contains(&stale.header("age").unwrap().parse::<u32>().unwrap()));
    }
    gateway.admin("POST /api/circuits/pay/open").send();
    assert_eq!(gateway.get("/pay/x").send().header("seawall-degraded"), Some("CIRCUIT_OPEN"));
}

#[test]
fn it_never_stands_in_for_a_4xx_or_after_one_that_withdraws_the_answer() {
    let pay = Mock::new(|seen| reply([200, 408, 429, 503, 404, 503][seen.number - 1]));
    let gateway = serve(&pay, LAST_KNOWN);
    assert_eq!([(); 6].map(|()| gateway.get("/pay/x").told()), ["200", "408", "429", "200 degraded", "404", "503"]);
}

#[test]
fn it_is_only_for_the_same_caller_and_the_same_request() {
    let pay = Mock::new(|_| reply(200).header("Vary", "Accept-Language"));
    let settings = format!("{LAST_KNOWN}, operations: {{search: {{match: POST /x, effect: read}}}}");
    let clients = "gateway: {clients: {one: {token: t1, tenants: '*'}, two: {token: t2, tenants: '*'}}}\n";
    let gateway = Launch::new(BINARY, Kind::Sqlite, &(clients.to_owned() + &pay_policy(&pay, &settings))).start();
    let at = |target: &str| {
        gateway.call(&format!("POST {target}")).header("Seawall-Token", "t1").header("Accept-Language", "en").body("q")
    };
    let usual = || at("/pay/x");
    usual().send();
    usual().header("Accept-Language", "de").send();
    pay.play(|_| reply(503));
    for same in [usual().header("X-Other", "1"), usual().header("Accept-Language", "de")] {
        assert_eq!(same.told(), "200 degraded");
    }
    let headers = ["X-Tenant-Id", "Seawall-Token", "X-Actor-Id", "Authorization", "Cookie", "Accept-Language"];
    for other in
        headers.map(|name| usual().header(name, "t2")).into_iter().chain([at("/pay/x?a"), usual().body("other")])
    {
        assert_eq!(other.told(), "503");
    }
}

#[test]
fn some_answers_are_never_kept() {
    for unfit in
        [reply(200).header("Seawall-Degraded", "TIMEOUT"), reply(200).header("Vary", "*"), reply(206), reply(303)]
    {
        let pay = Mock::new(move |seen| if seen.number == 1 { unfit.clone() } else { reply(503) });
        let gateway = serve(&pay, LAST_KNOWN);
        gateway.get("/pay/x").send();
        assert_eq!(gateway.get("/pay/x").told(), "503");
    }
}

#[test]
fn an_inherited_fallback_passes_over_whatever_is_not_a_plain_read() {
    let pay = Mock::new(|_| reply(200));
    let operations =
        "operations: {price: {match: GET /price, critical: true}, put: {match: PUT /x, effect: idempotent}}";
    let gateway = serve(&pay, &format!("{LAST_KNOWN}, {operations}"));
    let calls = [gateway.get("/pay/price"), gateway.call("PUT /pay/x")];
    calls.iter().for_each(|call| assert_eq!(call.told(), "200"));
    pay.play(|_| reply(503));
    calls.iter().for_each(|call| assert_eq!(call.told(), "503"));
}

#[test]
fn an_answer_that_is_too_old_does_not_stand_in() {
    let pay = Mock::new(|seen| reply(if seen.number == 1 { 200 } else { 500 }));
    let gateway = serve(&pay, "fallback: {lastKnown: 50ms}");
    gateway.get("/pay/x").send();
    sleep_ms(60);
    assert_eq!(gateway.get("/pay/x").told(), "500");
}

#[test]
fn a_caches_failure_is_a_marked_miss() {
    let pay = Mock::dead(|_| Act::Drop);
    assert_eq!(serve(&pay, "fallback: source-of-truth").get("/pay/x").told(), "404 NOT_FOUND degraded");
}
