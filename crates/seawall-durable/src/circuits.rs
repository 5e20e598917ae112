//! Operators' orders to circuits. They are kept in the store, so that every node obeys them, also after a restart.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use seawall::write::{Ledger, LedgerError, Timestamp};
use seawall::{Engine, Forced};
use serde::{Deserialize, Serialize};

use crate::database::Statement;
use crate::{Store, row};

/// Orders kept for each circuit.
const MOST_KEPT: i64 = 1000;

/// What an operator can do to a circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CircuitAction {
    /// Refuse every call.
    Open,
    /// Let every call through, whatever comes of it.
    Close,
    /// End either of those, and start the breaker afresh.
    Reset,
}

/// One order to a circuit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CircuitOrder {
    /// The circuit's name.
    pub circuit: String,
    /// What is ordered.
    pub action: CircuitAction,
    /// Who ordered it.
    pub by: String,
    /// Why.
    pub reason: String,
    /// When.
    pub at: Timestamp,
    /// When it ends by itself.
    pub until: Option<Timestamp>,
}

impl CircuitOrder {
    /// The override that the order stands for at `now`.
    pub fn forces(&self, now: Timestamp) -> Option<Forced> {
        match self.action {
            _ if self.until.is_some_and(|until| until <= now) => None,
            CircuitAction::Open => Some(Forced::Open),
            CircuitAction::Close => Some(Forced::Closed),
            CircuitAction::Reset => None,
        }
    }
}

/// Each circuit's latest order that this process has acted on, with its number. `None` until the first reading.
pub(crate) type Obeyed = Mutex<Option<BTreeMap<String, (i64, CircuitOrder)>>>;

impl Store {
    /// Stores an order, and has `engine` obey it at once. Other nodes follow within a second.
    pub async fn order_circuit(&self, order: &CircuitOrder, engine: &Engine) -> Result<(), LedgerError> {
        let insert = "INSERT INTO seawall_circuit_order (circuit, sequence, ordered_at, detail) \
            SELECT ?, coalesce(max(sequence), 0) + 1, ?, ? FROM seawall_circuit_order WHERE circuit = ?";
        let trim = "DELETE FROM seawall_circuit_order WHERE circuit = ? \
            AND sequence <= (SELECT max(sequence) FROM seawall_circuit_order WHERE circuit = ?) - ?";
        let circuit = || order.circuit.as_str().into();
        let statements = vec![
            Statement::new(insert, [circuit(), order.at.into(), row::document(order)?.into(), circuit()]),
            Statement::new(trim, [circuit(), circuit(), MOST_KEPT.into()]),
        ];
        // Two nodes can pick the same number. The second is refused, and takes the next.
        match self.database.write(statements.clone()).await {
            Err(error) if !error.maybe_stored => self.database.write(statements).await?,
            result => result?,
        };
        self.obey_circuit_orders(engine).await
    }

    /// A circuit's orders, latest first.
    pub async fn circuit_orders(&self, circuit: &str) -> Result<Vec<CircuitOrder>, LedgerError> {
        let sql = "SELECT detail FROM seawall_circuit_order WHERE circuit = ? ORDER BY sequence DESC";
        let rows = self.database.read(Statement::new(sql, [circuit.into()])).await?;
        rows.into_iter().map(|mut row| row.document()).collect()
    }

    /// The latest order to a circuit, as far as this process has read.
    pub fn latest_circuit_order(&self, circuit: &str) -> Option<CircuitOrder> {
        Some(self.obeyed.lock().as_ref()?.get(circuit)?.1.clone())
    }

    /// Brings `engine` into line with the latest orders. If they cannot be read, those that it knows still expire.
    pub async fn obey_circuit_orders(&self, engine: &Engine) -> Result<(), LedgerError> {
        let latest = self.latest_orders().await;
        let obeyed = &mut *self.obeyed.lock();
        let is_first_reading = obeyed.is_none();
        for (sequence, order) in latest.iter().flatten() {
            let known = obeyed.get_or_insert_default();
            // A slow reading must not undo a newer order.
            if known.get(&order.circuit).is_none_or(|(known, _)| known < sequence) {
                if order.action == CircuitAction::Reset && !is_first_reading {
                    engine.reset_circuit(&order.circuit);
                }
                known.insert(order.circuit.clone(), (*sequence, order.clone()));
            }
        }
        let orders = obeyed.get_or_insert_default().values();
        engine.force_circuits(
            orders.filter_map(|(_, order)| Some((order.circuit.clone(), order.forces(self.now())?))).collect(),
        );
        latest.map(drop)
    }

    async fn latest_orders(&self) -> Result<Vec<(i64, CircuitOrder)>, LedgerError> {
        let sql = "SELECT sequence, detail FROM seawall_circuit_order WHERE (circuit, sequence) IN \
            (SELECT circuit, max(sequence) FROM seawall_circuit_order GROUP BY circuit)";
        let rows = self.database.read(Statement::new(sql, [])).await?;
        rows.into_iter().map(|mut row| Ok((row.integer()?, row.document()?))).collect()
    }
}
