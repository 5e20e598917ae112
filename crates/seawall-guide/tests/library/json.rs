//! The HTTP client's typed results.

use std::sync::Arc;

use http::Method;
use seawall::typed::{Answer, Outcome};
use seawall::write::{MemoryLedger, Writes};
use seawall::{Code, Context, Engine};
use seawall_http::{Client, Rejection};
use seawall_testbed::{Act, Mock, reply};

use crate::shop::*;

fn client(partner: &Mock) -> Client {
    let operations =
        "{name: {match: 'GET /names/{id}', fallback: {lastKnown: 1h}}, upsert: {match: PUT /names, effect: idempotent},
        pay: {match: POST /graph, when: {json: {/name: Pay}}, errorHeaders: {Should-Retry: '{retryable}'}}}";
    let answers = "[{contains: busy, is: throttled}, {contains: never, is: rejected}, {status: 410, is: applied}]";
    let config = config(&format!(
        "resilience: {{dependencies: {{crm: {{url: '{}', retry: {{maxAttempts: 1}}, answers: {answers}, operations: {operations}}}}}}}",
        partner.url
    ));
    Client::new(
        &config,
        &Writes::new(Arc::new(Engine::new(&config.policy).unwrap()), Arc::new(MemoryLedger::default())),
    )
    .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_is_fresh_degraded_or_a_failure_and_an_id_stays_one_segment() {
    let answers = [
        reply(200).json("7"),
        reply(500),
        reply(200).header("Seawall-Degraded", "TIMEOUT").json("8"),
        reply(404),
        reply(200).json("\"secret\""),
    ];
    let partner = Mock::new(move |seen| answers[seen.number - 1].clone());
    let (client, context) = (client(&partner), Context::default());
    let get = async |id| client.get::<u32>(&context, &["crm", "names", id]).await;
    assert!(matches!(get("a/b?c é").await, Ok(Answer::Fresh(7))));
    assert_eq!(partner.seen()[0].target, "/names/a%2Fb%3Fc%20%C3%A9");
    for reason in [Code::DependencyUnavailable, Code::Timeout] {
        assert_eq!(get("a/b?c é").await.unwrap().map(|number| number + 1).fresh().unwrap_err().code(), reason);
    }
    assert_eq!(get("x").await.unwrap_err().dependency_status(), Some(404));
    assert!(!get("x").await.unwrap_err().message().contains("secret"));
    assert_eq!(get("..").await.unwrap_err().code(), Code::ValidationFailed);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_tells_a_rejection_from_a_free_key_and_an_unknown_outcome() {
    let partner = Mock::new(|seen| match seen.key() {
        "applied" => reply(201).json("7"),
        "odd" => reply(201).body("done"),
        "rejected" => reply(402).body("no"),
        "unauthorized" => reply(401),
        _ => Act::Drop,
    });
    let (client, context) = (client(&partner), Context::default());
    let write =
        async |key, body: u32| client.write::<u32>(&context, (Method::POST, &["crm", "notes"]), key, &body).await;
    for _first_and_repeat in 0..2 {
        assert_eq!(write("applied", 1).await.unwrap(), Outcome::Applied(7));
        assert_eq!(write("odd", 1).await.unwrap(), Outcome::AppliedEarlier);
        assert_eq!(
            write("rejected", 1).await.unwrap(),
            Outcome::Rejected(Rejection { status: 402.try_into().unwrap(), body: "no".into() })
        );
        assert!(write("unauthorized", 1).await.unwrap_err().code().retryable());
        assert!(matches!(write("lost", 1).await.unwrap(), Outcome::Unknown(write) if write.attempt.is_some()));
    }
    assert_eq!(write("applied", 2).await.unwrap_err().code(), Code::IdempotencyKeyReused);
    assert_eq!(
        client.write::<u32>(&context, (Method::PUT, &["crm", "names"]), "k", &1).await.unwrap_err().code(),
        Code::Internal
    );
    assert_eq!(partner.seen().len(), 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_policys_rules_say_what_an_answer_comes_to() {
    let (busy, never) = ("\"busy\"", "\"never\"");
    for (status, body, expected) in [
        (200, busy, Err(Code::DependencyUnavailable)),
        (400, busy, Err(Code::DependencyUnavailable)),
        (200, never, Err(Code::DependencyRejected)),
        (500, never, Err(Code::DependencyRejected)),
        (410, "\"gone\"", Ok("gone".to_owned())),
    ] {
        let (partner, context) = (Mock::new(move |_| reply(status).json(body)), Context::default());
        let called = client(&partner).call::<String>(&context, Method::PUT, &["crm", "names"], &1).await;
        assert_eq!(called.map_err(|failure| failure.code()), expected, "{status} {body}");
        let written = client(&partner).write::<String>(&context, (Method::POST, &["crm", "notes"]), "k", &1).await;
        assert_eq!(written.is_err_and(|failure| failure.code().retryable()), body == busy);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_success_that_a_rule_calls_a_rejection_is_one_when_it_is_replayed_too() {
    let partner = Mock::new(|_| reply(200).json("\"never\""));
    let (client, context) = (client(&partner), Context::default());
    for _first_and_repeat in 0..2 {
        let written = client.write::<String>(&context, (Method::POST, &["crm", "notes"]), "k", &1).await;
        assert!(matches!(written, Ok(Outcome::Rejected(_))), "{written:?}");
    }
    assert_eq!(partner.seen().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_hides_its_operation_is_refused_as_the_gateway_refuses_it() {
    let partner = Mock::new(|_| reply(201));
    let request = http::Request::post("/crm/graph").header("Content-Encoding", "UTF-8").body("{}").unwrap();
    let refusal = client(&partner).send(&Context::default(), request).await;
    let told = ["seawall-error", "seawall-outcome", "should-retry"].map(|name| &refusal.headers()[name]);
    assert_eq!(told, ["VALIDATION_FAILED", "unknown", "false"]);
    assert!(partner.seen().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_is_text_and_no_headers_syntax() {
    let partner = Mock::new(|seen| reply(201).json(seen.number.to_string()));
    let (client, context) = (client(&partner), Context::default());
    for (number, key) in (1..).zip(["a", "\"a\"", "\"a", " a"]) {
        let written = client.write::<u32>(&context, (Method::POST, &["crm", "notes"]), key, &1).await;
        assert_eq!(written.unwrap(), Outcome::Applied(number));
    }
    assert_eq!(partner.seen()[3].key(), "\" a\"");
}
