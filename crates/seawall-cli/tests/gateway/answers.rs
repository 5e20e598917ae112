//! What each answer means, for a read, an idempotent call, a write and the breaker.

use seawall_testbed::*;

use crate::*;

const CUT_SHORT: &str = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut";
const QUICK: &str =
    "retry: {initialDelay: 1ms, budget: false}, operations: {put: {match: 'PUT /*', effect: idempotent}}";

/// Answers as the last part of the path says.
fn obliging() -> Mock {
    Mock::new(|seen| match seen.target.rsplit('/').next().unwrap() {
        "hang" => Act::Hang,
        "drop" => Act::Drop,
        "cut" => Act::Drop.preceded_by(CUT_SHORT),
        "noise" => Act::Drop.preceded_by("this is not HTTP\r\n\r\n"),
        status => reply(status.parse().unwrap()).header("Location", "/200"),
    })
}

#[test]
fn a_read_or_an_idempotent_call_is_retried_only_if_the_failure_is_transient() {
    let pay = obliging();
    let gateway = serve(&pay, &format!("circuitBreaker: false, {QUICK}"));
    let returned = [200, 204, 303, 307, 308, 401, 403, 425, 301, 302, 304, 400, 404, 409, 422, 500, 501, 505]
        .map(|status| (status, 1, ""));
    for (status, tries, mark) in
        returned.into_iter().chain([408, 429, 502, 503, 504].map(|status| (status, 3, " retried")))
    {
        for method in ["GET", "PUT"] {
            let target = format!("/{method}/{status}");
            assert_eq!(gateway.call(&format!("{method} /pay{target}")).told(), format!("{status}{mark}"));
            assert_eq!(pay.count(|seen| seen.target == target), tries, "{target}");
        }
    }
    for fault in ["drop", "cut", "noise"] {
        assert_eq!(gateway.get(&format!("/pay/{fault}")).told(), "502 DEPENDENCY_UNAVAILABLE retried");
        assert_eq!(gateway.call(&format!("PUT /pay/{fault}")).told(), "502 DEPENDENCY_UNAVAILABLE unknown retried");
        assert_eq!(pay.count(|seen| seen.target.ends_with(fault)), 6);
    }
}

on_both_stores! {
    fn a_write_is_sent_again_only_if_it_was_certainly_not_applied(kind: Kind) {
        let pay = obliging();
        let gateway = serve_on(kind, &pay, &format!("circuitBreaker: false, {QUICK}"));
        let rows: [(&[&str], &str, &str, usize, &str); 5] = [
            (&["200", "201", "202", "204", "303"], "@ applied", "@ applied replayed", 1, "SUCCEEDED"),
            (&["408", "429"], "@ not-applied retried", "@ not-applied retried", 6, "FAILED"),
            (&["307", "308", "401", "403", "425"], "@ not-applied", "@ not-applied", 2, "FAILED"),
            (&["400", "402", "404", "409", "422"], "@ not-applied", "@ not-applied replayed", 1, "FAILED"),
            (&["301", "302", "304", "500", "501", "502", "503", "504", "drop", "cut", "noise"], UNKNOWN, UNKNOWN, 1, "UNKNOWN"),
        ];
        for (answers, first, repeat, sends, status) in rows {
            for &answer in answers {
                let write = gateway.post(&format!("/pay/{answer}"), answer);
                let told = [write.send(), write.send()];
                assert_eq!(told.each_ref().map(Answer::told), [first, repeat].map(|told| told.replace('@', answer)));
                assert_eq!((pay.count(|seen| seen.key() == answer), &gateway.record(answer)["status"]), (sends, &status.into()), "{answer}");
                if let (UNKNOWN, Ok(status)) = (first, answer.parse::<u16>()) {
                    assert_eq!(told.map(|told| told.json()["dependencyStatus"].clone()), [status; 2]);
                }
            }
        }
    }
}

#[test]
fn a_timeout_after_sending_is_retried_for_a_read_and_unknown_for_a_write() {
    let pay = obliging();
    let gateway = serve(&pay, &format!("timeout: 300ms, deadline: 30s, {QUICK}"));
    assert_eq!(
        [gateway.get("/pay/hang").told(), gateway.post("/pay/hang", "k").told()],
        ["504 TIMEOUT retried", UNKNOWN]
    );
    pay.await_requests(4);
    assert_eq!((pay.count(Seen::is_get), pay.writes()), (3, 1));
}

#[test]
fn when_no_byte_was_sent_even_a_write_is_retried() {
    let pay = Mock::dead(|_| reply(201));
    let gateway = serve(&pay, QUICK);
    assert_eq!(gateway.get("/pay/x").told(), "502 DEPENDENCY_UNAVAILABLE retried");
    for line in ["PUT /pay/x", "POST /pay/x"] {
        assert_eq!(
            gateway.call(line).header("Idempotency-Key", "k").told(),
            "502 DEPENDENCY_UNAVAILABLE not-applied retried"
        );
    }
    pay.listen(None);
    assert_eq!(gateway.call("POST /pay/x").header("Idempotency-Key", "k").told(), "201 applied");
    let results =
        Vec::from_iter(gateway.record("k")["tries"].as_array().unwrap().iter().map(|one| one["result"].clone()));
    assert_eq!(results, ["not-applied", "not-applied", "not-applied", "applied"]);
}

#[test]
fn the_breaker_counts_technical_failures_only() {
    let (pay, dead) = (obliging(), Mock::dead(|_| Act::Drop));
    let failures = ["408", "500", "502", "503", "504", "drop", "cut", "hang", "dead"];
    let successes = ["200", "303", "307", "401", "403", "425", "301", "400", "404"];
    let dependency = |answer: &&str| {
        let (url, timeout) =
            (if *answer == "dead" { &dead.url } else { &pay.url }, if *answer == "hang" { "200ms" } else { "30s" });
        format!(
            "d{answer}: {{url: '{url}', timeout: {timeout}, retry: {{maxAttempts: 1}}, circuitBreaker: {{minimumCalls: 2}}}}\n"
        )
    };
    let dependencies = String::from_iter(failures.iter().chain(&successes).chain(&["429"]).map(dependency));
    let gateway = Launch::new(BINARY, Kind::Sqlite, &policy(&dependencies)).start();
    let opens = |answer: &str, earlier: &[&str]| {
        earlier.iter().for_each(|earlier| drop(gateway.get(&format!("/d{answer}/{earlier}")).send()));
        gateway.get(&format!("/d{answer}/{answer}")).told() == "503 CIRCUIT_OPEN"
    };
    for answer in failures {
        assert!(opens(answer, &[answer, answer]), "{answer} is a failure");
    }
    for answer in successes {
        assert!(!opens(answer, &[answer, answer, "500"]), "{answer} is a success");
    }
    assert!(!opens("429", &["429", "429", "500"]) && opens("429", &["500"]), "429 is not counted");
}

#[test]
fn retry_after_is_waited_for_unless_it_would_use_up_the_budget() {
    let pay = Mock::new(|seen| reply(503).header("Retry-After", if seen.number == 1 { "1" } else { "3600" }));
    let gateway = serve(&pay, QUICK);
    let started = std::time::Instant::now();
    let answer = gateway.get("/pay/x").send();
    assert!(started.elapsed().as_millis() >= 1000);
    assert_eq!(
        (answer.told(), answer.header("retry-after"), pay.seen().len()),
        ("503 retried".into(), Some("3600"), 2)
    );
}

#[test]
fn the_retry_budget_caps_an_outage() {
    let pay = obliging();
    let gateway =
        serve(&pay, "circuitBreaker: false, retry: {initialDelay: 1ms, budget: {percent: 10, minPerSecond: 0}}");
    (0..50).for_each(|_| assert_eq!(gateway.get("/pay/503").send().status, 503));
    assert!((51..=55).contains(&pay.seen().len()));
}

#[test]
fn a_chain_of_three_makes_three_tries() {
    let pay = obliging();
    let chained = |next: &Gateway| {
        Launch::new(BINARY, Kind::Sqlite, &policy(&format!("pay: {{url: 'http://{}/pay'}}", next.address))).start()
    };
    let inner = serve(&pay, QUICK);
    let middle = chained(&inner);
    let outer = chained(&middle);
    assert_eq!((outer.get("/pay/503").told(), pay.seen().len()), ("503 retried".into(), 3));
    assert_eq!(outer.post("/pay/201", "a").told(), "201 applied");
    assert_eq!((outer.post("/pay/drop", "b").told(), pay.writes()), (UNKNOWN.into(), 2));
}

#[test]
fn another_seawalls_conflict_is_no_rejection() {
    let pay = Mock::new(|seen| reply(409).header("Seawall-Outcome", seen.key()));
    let gateway = serve(&pay, "");
    assert_eq!(
        ["unknown", "applied", "not-applied"].map(|key| gateway.post("/pay/x", key).told()),
        [UNKNOWN, UNKNOWN, "409 not-applied"]
    );
}
