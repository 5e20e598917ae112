//! Circuits, and forcing one.

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use seawall::ENDPOINTS;
use seawall_durable::CircuitAction;

use super::{Frame, Shown, Visitor, go_to, show};
use crate::Shared;
use crate::acts::Grounds;
use crate::api::{Circuit, Order};
use crate::history::dependency_of;
use crate::input::reason;
use crate::view::Time;

const MOST_ORDERS: usize = 50;

impl Order {
    fn deed(&self) -> &'static str {
        match self.action {
            CircuitAction::Open => "Forced open",
            CircuitAction::Close => "Forced closed",
            CircuitAction::Reset => "Reset",
        }
    }
}

#[derive(Template)]
#[template(path = "circuits.html")]
struct Circuits {
    page: Frame,
    circuits: Vec<Circuit>,
}

pub(super) async fn list(State(console): Shared, Extension(visit): Visitor) -> Shown {
    let reports =
        console.writes.engine().circuits().into_iter().filter(|report| dependency_of(&report.name) != ENDPOINTS);
    let mut circuits = Vec::from_iter(reports.map(|report| console.circuit(report)));
    circuits.sort_by_key(|circuit| circuit.state == "closed" && !circuit.forced);
    show(&Circuits { page: Frame::new(&console, visit), circuits })
}

#[derive(Template)]
#[template(path = "circuit.html")]
struct OneCircuit {
    page: Frame,
    circuit: Circuit,
    changes: Vec<(Time, String)>,
    orders: Vec<Order>,
}

pub(super) async fn one(State(console): Shared, Extension(visit): Visitor, Path(name): Path<String>) -> Shown {
    let circuit = console.circuit(console.find_circuit(&name)?);
    let orders = console.store.circuit_orders(&name).await?.into_iter().take(MOST_ORDERS).map(Order::from).collect();
    let changes = console
        .history
        .lock()
        .changes
        .get(&name)
        .into_iter()
        .flatten()
        .map(|(at, change)| (Time(*at), change.clone()))
        .collect();
    show(&OneCircuit { page: Frame::new(&console, visit), circuit, changes, orders })
}

pub(super) async fn order(State(console): Shared, Extension(visit): Visitor, Path(name): Path<String>) -> Shown {
    let form = &visit.form;
    let (by, note) =
        (console.access.actor(visit.operator()?, form.get("by"))?, reason("reason", form.get("reason"), None)?);
    console
        .order_circuit(
            &name,
            form.get("action").unwrap_or_default(),
            form.get("for"),
            Grounds { by, note, generation: None },
        )
        .await?;
    go_to(&visit, &format!("/circuits/{}", utf8_percent_encode(&name, NON_ALPHANUMERIC)))
}
