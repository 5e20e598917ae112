//! The fulfilment dashboard: the one answer that may degrade, and it says so when it has.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::State;
use seawall::Degraded;
use seawall::typed::Answer;
use seawall_axum::{Cx, Enveloped, Problem};
use seawall_durable::{Tx, TxError};
use serde::Serialize;

use super::adapters::ProvisioningStatus;
use super::api::Shared;
use super::orders::{Order, OrderState};
use super::records::{self, Db};

#[derive(Serialize)]
pub struct Dashboard {
    orders: BTreeMap<String, u64>,
    provisioning: Option<ProvisioningStatus>,
}

async fn open_orders<DB: Db>(tx: &mut Tx<DB>, (): ()) -> Result<BTreeMap<String, u64>, TxError> {
    let mut counts = BTreeMap::new();
    for shelf in [OrderState::Submitted, OrderState::InProgress, OrderState::Paused].map(OrderState::shelf) {
        counts.insert(shelf.to_owned(), records::count::<DB, Order>(tx, shelf).await?);
    }
    Ok(counts)
}

/// While provisioning is down its part is the last known one, or else left out.
pub async fn fulfilment<DB: Db>(State(app): Shared<DB>, Cx(context): Cx) -> Result<Enveloped<Dashboard>, Problem> {
    let (orders, status) =
        tokio::join!(app.work.read(&context, (), open_orders), app.partners.provisioning_status(&context));
    let orders = orders?;
    Ok(Enveloped(match status {
        Ok(status) => status.map(|status| Dashboard { orders, provisioning: Some(status) }),
        Err(failure) => {
            Answer::Degraded(Degraded::new(Dashboard { orders, provisioning: None }, Duration::ZERO, failure.code()))
        }
    }))
}
