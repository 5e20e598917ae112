//! The recipes in `examples/policies`, each against a mock that answers as its provider's documentation says.

use std::collections::VecDeque;
use std::sync::Mutex;

use seawall_testbed::*;
use serde_json::{Value, json};

use crate::*;

struct Recipe {
    gateway: Gateway,
    provider: Mock,
}

fn ok(body: Value) -> Act {
    reply(200).json(body)
}

impl Recipe {
    /// Every URL in it is pointed at the mock, whose first request may be for a token.
    fn load(text: &str) -> Self {
        let provider = Mock::new(|_| Act::Drop);
        let mut launch = Launch::new(BINARY, Kind::Sqlite, text);
        for name in text.split("${").skip(1).filter_map(|rest| rest.split([':', '}']).next()) {
            launch = launch.variable(name, if name.ends_with("_URL") { &provider.url } else { "secret" });
        }
        Self { gateway: launch.start(), provider }
    }

    /// Makes the call, which the provider answers with `acts`. Gives what its caller is told, and the record's status
    /// once the provider has played them all and nothing is running.
    #[track_caller]
    fn try_out(&self, call: Call, acts: &[Act]) -> String {
        let (script, before) = (Mutex::new(VecDeque::from(acts.to_vec())), self.sends());
        self.provider.play(move |seen| match &*seen.target {
            "/v1/oauth2/token" => ok(json!({"access_token": "token"})),
            _ => script.lock().unwrap().pop_front().unwrap(),
        });
        let answer = call.send();
        until("the script is played", || self.sends() == before + acts.len());
        let Some(id) = answer.header("seawall-attempt") else { return answer.told() };
        let status = || {
            self.gateway.get(&format!("/_seawall/attempts/{id}")).send().json()["status"].as_str().unwrap().to_owned()
        };
        let is_moving = |status: &String| status == "PENDING" || status == "UNKNOWN" && acts.len() > 1;
        format!(
            "{}, {}",
            answer.told(),
            eventually("it comes to rest", || Some(status()).filter(|status| !is_moving(status)))
        )
    }

    fn sends(&self) -> usize {
        self.provider.count(|seen| seen.target != "/v1/oauth2/token")
    }
}

const RESENT: &str = "502 UNKNOWN_EXTERNAL_OUTCOME unknown, SUCCEEDED";

#[test]
fn stripe() {
    let recipe = Recipe::load(include_str!("../../../../examples/policies/stripe.yaml"));
    let pay = |key| recipe.gateway.post("/stripe/v1/payment_intents", key);
    assert_eq!(recipe.try_out(pay("a"), &[Act::Drop, reply(200)]), "200 applied, SUCCEEDED");
    assert_eq!(recipe.try_out(pay("b"), &[reply(402)]), "402 not-applied, FAILED");
    assert_eq!(recipe.try_out(pay("c"), &[reply(409), reply(200)]), RESENT);
    assert_eq!(
        recipe.try_out(recipe.gateway.post("/stripe/v1/refunds", "d"), &[ok(json!({"status": "failed"}))]),
        "200 not-applied, FAILED"
    );
    assert_eq!(
        recipe.try_out(pay("e").header("Stripe-Account", "acct_1"), &[reply(500)]),
        format!("{UNKNOWN}, UNKNOWN")
    );
    assert_eq!(recipe.gateway.await_case()["key"], "e");
}

#[test]
fn adyen() {
    let recipe = Recipe::load(include_str!("../../../../examples/policies/adyen.yaml"));
    let (pay, authorised) =
        (|key| recipe.gateway.post("/adyen/payments", key), ok(json!({"resultCode": "Authorised"})));
    assert_eq!(recipe.try_out(pay("a"), &[ok(json!({"resultCode": "Refused"}))]), "200 not-applied, FAILED");
    assert_eq!(recipe.try_out(pay("b"), &[reply(422).json(json!({"errorCode": "704"})), authorised]), RESENT);
    let untouched = reply(503).header("Transient-Error", "true").json(json!({"errorCode": "703"}));
    assert_eq!(recipe.try_out(pay("c"), &vec![untouched; 3]), "503 not-applied retried, FAILED");
    assert_eq!(recipe.try_out(recipe.gateway.call("POST /adyen/paymentMethods"), &[reply(503), reply(200)]), "200");
}

#[test]
fn paypal() {
    let recipe = Recipe::load(include_str!("../../../../examples/policies/paypal.yaml"));
    let call = |path, key| recipe.gateway.call(&format!("POST /paypal/v2/{path}")).header("PayPal-Request-Id", key);
    let declined =
        json!({"status": "COMPLETED", "purchase_units": [{"payments": {"captures": [{"status": "DECLINED"}]}}]});
    assert_eq!(
        recipe.try_out(call("checkout/orders/1/capture", "a"), &[Act::Drop, reply(201)]),
        "201 applied, SUCCEEDED"
    );
    assert_eq!(recipe.try_out(call("checkout/orders/2/capture", "b"), &[ok(declined)]), "200 not-applied, FAILED");
    assert_eq!(recipe.try_out(call("payments/captures/1/refund", "c"), &[reply(409), reply(200)]), RESENT);
    assert_eq!(recipe.try_out(call("checkout/orders/1/track", "d"), &[Act::Drop]), format!("{UNKNOWN}, UNKNOWN"));
    assert_eq!(recipe.provider.count(|seen| seen.header("authorization") == Some("Bearer token")), recipe.sends());
}

#[test]
fn graphql() {
    let recipe = Recipe::load(include_str!("../../../../examples/policies/graphql.yaml"));
    let adjust = |key| {
        let query = "mutation AdjustInventory { result: inventoryAdjustQuantities @idempotent(key: $idempotencyKey) }";
        recipe
            .gateway
            .call("POST /shopify/graphql.json")
            .json(json!({"operationName": "AdjustInventory", "query": query, "variables": {"idempotencyKey": key}}))
    };
    let with_errors = |errors| ok(json!({"data": {"result": {"userErrors": errors}}}));
    let throttled = ok(json!({"errors": [{"extensions": {"code": "THROTTLED"}}]}));
    assert_eq!(recipe.try_out(adjust("a"), &[throttled, with_errors(json!([]))]), "200 applied, SUCCEEDED");
    assert_eq!(
        recipe.try_out(adjust("b"), &[with_errors(json!([{"code": "INVALID_LOCATION"}]))]),
        "200 not-applied, FAILED"
    );
    assert_eq!(
        recipe.try_out(
            adjust("c"),
            &[with_errors(json!([{"code": "IDEMPOTENCY_CONCURRENT_REQUEST"}])), with_errors(json!([]))]
        ),
        RESENT
    );
}

#[test]
fn soap() {
    let recipe = Recipe::load(include_str!("../../../../examples/policies/soap.yaml"));
    let place = |key| {
        recipe.gateway.post("/orders/OrderService", key).header("SOAPAction", "\"urn:example:orders#PlaceOrder\"")
    };
    let fault = |code| reply(500).body(format!("<s:Envelope><faultcode>s:{code}</faultcode></s:Envelope>"));
    assert_eq!(recipe.try_out(place("a"), &[fault("Client")]), "500 not-applied, FAILED");
    assert_eq!(
        recipe.try_out(place("<b>"), &[fault("Server"), reply(200).body("<orderId>1</orderId>")]),
        format!("{UNKNOWN}, RECONCILED")
    );
    assert!(recipe.provider.seen()[2].text().contains("<reference>&lt;b&gt;</reference>"));
}
