//! The API for circuits.

use axum::body::Body;
use axum::extract::{Path, State};
use seawall::write::Ledger;
use seawall::{CircuitReport, Failure};
use seawall_durable::{CircuitAction, CircuitOrder};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Answer, ok, page};
use crate::input::{json_body, operator, reason};
use crate::{Console, Refusal, Shared, not_found, view};

fn order_view(order: &CircuitOrder) -> Value {
    json!({"action": order.action, "by": order.by, "reason": order.reason, "at": view::time(order.at), "until": order.until.map(view::time)})
}

fn circuit_view(console: &Console, circuit: &CircuitReport) -> Value {
    json!({
        "name": circuit.name,
        "state": circuit.state.as_str(),
        "forced": circuit.forced.is_some(),
        "lastOrder": console.store.latest_circuit_order(&circuit.name).as_ref().map(order_view),
    })
}

fn find(console: &Console, name: &str) -> Result<CircuitReport, Refusal> {
    let found = console.writes.engine().circuits().into_iter().find(|circuit| circuit.name == name);
    found.ok_or_else(|| not_found("there is no such circuit; GET /api/circuits lists them"))
}

pub(crate) async fn list(State(console): Shared) -> Answer {
    page(console.writes.engine().circuits().iter().map(|circuit| circuit_view(&console, circuit)), None)
}

pub(crate) async fn show(State(console): Shared, Path(name): Path<String>) -> Answer {
    let mut circuit = circuit_view(&console, &find(&console, &name)?);
    circuit["orders"] = console.store.circuit_orders(&name).await?.iter().map(order_view).collect();
    ok(&circuit)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    #[serde(alias = "note")]
    reason: Option<String>,
    by: Option<String>,
    r#for: Option<String>,
}

pub(crate) async fn order(State(console): Shared, Path((name, action)): Path<(String, String)>, body: Body) -> Answer {
    let given: Order = json_body(body).await?;
    let duration = given.r#for.as_deref().map(seawall_config::parse_duration).transpose();
    let duration = duration.map_err(|fault| Failure::invalid(format!("`for` is {fault}; write it like 30m")))?;
    let at = console.store.now();
    let order = CircuitOrder {
        circuit: find(&console, &name)?.name,
        action: serde_json::from_value(action.as_str().into())
            .map_err(|_| not_found("a circuit takes open, close and reset"))?,
        by: operator(given.by.as_deref())?.into(),
        reason: reason("reason", given.reason.as_deref(), Some("no reason given"))?.into(),
        at,
        until: duration.map(|duration| at + duration),
    };
    let order = CircuitOrder { until: order.until.filter(|_| order.action != CircuitAction::Reset), ..order };
    console.store.order_circuit(&order, console.writes.engine()).await?;
    tracing::warn!(
        dependency_id = name,
        action,
        by = order.by,
        reason = order.reason,
        "an operator gave an order to a circuit"
    );
    ok(&circuit_view(&console, &find(&console, &name)?))
}
