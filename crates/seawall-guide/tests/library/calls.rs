//! Typed calls, the tower layer, the test kit and the HTTP client.

use std::convert::Infallible;
use std::sync::Arc;

use seawall::testing::{Script, TestKit};
use seawall::typed::*;
use seawall::write::Writes;
use seawall::{Code, Context, Engine};
use seawall_testbed::{Act, Kind, Mock, policy, reply};
use tower::{Layer, ServiceExt};

use crate::shop::*;

fn kit() -> TestKit {
    let operations = "{price: {effect: read, fallback: {lastKnown: 10m}}, charge: {effect: write, async: true, dedupeWindow: 1h, retry: {maxAttempts: 1}}}";
    TestKit::start(&config(&policy(&format!("pay: {{timeout: 1s, operations: {operations}}}"))).policy).unwrap()
}

type Charge = Script<Sent<u32, String>>;

fn charging(kit: &TestKit, provider: &Charge) -> WriterWithoutRecovery<u32, u32, String> {
    let provider = provider.clone();
    kit.writes.operation("pay.charge").unwrap().send(move |_: u32, _| provider.call())
}

#[tokio::test]
async fn a_read_is_retried_only_on_transient_trouble() {
    let price = kit().engine.read("pay.price").unwrap();
    for (trouble, calls) in [
        (Trouble::transient("reset"), 2),
        (Trouble::throttled("slow down", Some(ms(500))), 2),
        (Trouble::refused("no"), 1),
        (Trouble::lasting("bug"), 1),
    ] {
        let provider = Script::new([Err(trouble), Ok(7)]);
        let value = price.call(&Context::default(), |_| provider.call()).await;
        assert_eq!((value.ok(), provider.calls()), ((calls == 2).then_some(7), calls));
    }
    let silent = Script::<Result<u32, Trouble<()>>>::new([]);
    assert_eq!(price.call(&within(1500), |_| silent.call()).await.unwrap_err().failure().code(), Code::Timeout);
}

#[tokio::test]
async fn a_name_is_checked_against_its_effect_at_start_up() {
    let kit = kit();
    assert!(
        kit.engine.read("pay.charge").is_err()
            && kit.writes.operation("pay.price").is_err()
            && kit.engine.read("pay.prise").is_err()
    );
}

#[tokio::test]
async fn a_last_known_value_is_marked_and_stays_with_its_tenant_until_it_is_too_old() {
    let kit = kit();
    let (price, provider) = (
        kit.engine.read("pay.price").unwrap().last_known().unwrap(),
        Script::new([Ok(7), Err(Trouble::transient(()))]),
    );
    let ask = async |tenant| {
        price
            .call(&of(tenant), "sku", |_| provider.call())
            .await
            .ok()
            .map(|answer| serde_json::to_value(answer).unwrap()["meta"]["degraded"] == true)
    };
    assert_eq!([ask("a").await, ask("a").await, ask("b").await], [Some(false), Some(true), None]);
    kit.pass(ms(601_000)).await;
    assert_eq!(ask("a").await, None);
}

#[tokio::test]
async fn a_write_that_times_out_is_unknown_until_its_lookup_settles_it() {
    let (kit, provider, context) = (kit(), Charge::new([]), Context::default());
    let charge = charging(&kit, &provider).reconcile(|_| async { Ok::<_, Infallible>(Found::Applied(99)) });
    assert!(matches!(charge.call(&context, "k", 5).await, Ok(Outcome::Unknown(Unsettled { attempt: Some(_), .. }))));
    kit.pass(ms(60_000)).await;
    assert_eq!((charge.call(&context, "k", 5).await.unwrap(), provider.calls()), (Outcome::Applied(99), 1));
    assert_eq!(charge.call(&context, "k", 6).await.unwrap_err().code(), Code::IdempotencyKeyReused);
}

#[tokio::test]
async fn a_rejection_is_replayed_and_a_write_that_was_not_applied_frees_its_key() {
    let (kit, provider, context) =
        (kit(), Charge::new([Sent::not_applied("refused"), Sent::Rejected("declined".into())]), Context::default());
    let charge = charging(&kit, &provider).manual_review();
    assert_eq!(charge.call(&context, "k", 5).await.unwrap_err().code(), Code::DependencyUnavailable);
    for _ in 0..2 {
        assert_eq!(
            (charge.call(&context, "k", 5).await.unwrap(), provider.calls()),
            (Outcome::Rejected("declined".into()), 2)
        );
    }
}

#[tokio::test]
async fn a_queued_write_is_delivered_and_resent_in_the_background() {
    let (kit, provider, context) = (kit(), Charge::new([Sent::unknown("reset"), Sent::Applied(1)]), Context::default());
    let charge = charging(&kit, &provider).resend().unwrap();
    assert!(matches!(charge.enqueue(&context, "k", 5).await, Ok(Outcome::Unknown(_))));
    kit.pass(ms(120_000)).await;
    assert_eq!((provider.calls(), charge.call(&context, "k", 5).await.unwrap()), (2, Outcome::Applied(1)));
}

#[tokio::test]
async fn the_tower_layer_retries_what_its_classifier_calls_transient() {
    let statuses = Script::new([Ok::<_, Infallible>(503), Ok(200)]);
    let classify =
        |status: Result<u16, Infallible>| if status == Ok(200) { Ok("fine") } else { Err(Trouble::transient(())) };
    let (layer, below) =
        (seawall::tower::ProtectLayer::new(kit().engine.read("pay.price").unwrap(), classify), statuses.clone());
    let answer = layer.layer(tower::service_fn(move |(): ()| below.call())).oneshot((Context::default(), ())).await;
    assert_eq!((answer.unwrap(), statuses.calls()), ("fine", 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_http_client_keeps_the_gateways_promises() {
    let (shop, pay) = (
        Shop::<sqlx::Sqlite>::new(Kind::Sqlite).await,
        Mock::new(|seen| if seen.is_get() { reply(200).body("found") } else { Act::Drop }),
    );
    let reconcile = "reconcile: {lookup: 'GET /by-key/{key}', applied: {status: 200}, replay: ''}";
    let config = config(&policy(&format!(
        "pay: {{url: '{}', operations: {{charge: {{match: POST /charges, {reconcile}}}}}}}",
        pay.url
    )));
    let writes = Writes::new(Arc::new(Engine::new(&config.policy).unwrap()), shop.store.clone());
    let client = seawall_http::Client::new(&config, &writes).unwrap();
    let charge = async || {
        client
            .send(&of("acme"), http::Request::post("/pay/charges").header("idempotency-key", "k").body("5").unwrap())
            .await
    };
    assert_eq!(charge().await.headers()["seawall-outcome"], "unknown");
    let _background = seawall_durable::Background::start(shop.store.clone(), writes);
    shop.await_rows("external_call_attempt WHERE status = 'RECONCILED'", 1);
    assert_eq!(charge().await.into_body().bytes(100).await.unwrap(), "found");
    assert_eq!((pay.writes(), pay.seen()[0].header("x-correlation-id")), (1, Some("for-acme")));
}
