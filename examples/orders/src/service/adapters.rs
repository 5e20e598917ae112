//! The seven adapters. Each says what is asked of its partner; timeouts, retries, circuits and reconciliation are the policy's.

use axum::http::Method;
use seawall::typed::{Answer, Outcome};
use seawall::{Context, Failure};
use seawall_http::{Client, Rejection};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::money::Percent;
use super::orders::Order;

pub struct Partners(pub Client);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Customer {
    pub tax_percent: Percent,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProvisioningStatus {
    pub activations_in_progress: u32,
}

/// Something that a partner does for an order, once.
#[derive(Clone, Copy)]
pub enum Deed {
    Reserve,
    Release,
    Charge,
    Refund,
    Activate,
    Withdraw,
    Subscribe,
    Notify,
}

impl Deed {
    /// Its partner, its operation in the policy and its path.
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Self::Reserve => ["inventory", "reserve", "reservations"],
            Self::Release => ["inventory", "release", "releases"],
            Self::Charge => ["payment", "charge", "charges"],
            Self::Refund => ["payment", "refund", "refunds"],
            Self::Activate => ["provisioning", "activate", "activations"],
            Self::Withdraw => ["provisioning", "withdraw", "withdrawals"],
            Self::Subscribe => ["billing", "subscribe", "subscriptions"],
            Self::Notify => ["notification", "send", "mails"],
        }
    }

    /// It comes from the order and not from the job, so that every run of every job for this deed has the same.
    pub fn key(self, order: &Order) -> String {
        format!("{}-{}", self.names()[1], order.id)
    }
}

/// Only what cannot change after submission, since a repeat must be the same request.
fn terms(order: &Order) -> Value {
    json!({"order": order.id, "customer": order.customer, "lines": order.price.lines, "total": order.price.total})
}

impl Partners {
    /// It goes into a price, so no old answer may stand in.
    pub async fn customer(&self, context: &Context, id: &str) -> Result<Customer, Failure> {
        match self.0.get(context, &["crm", "customers", id]).await {
            Err(failure) if failure.dependency_status() == Some(404) => {
                Err(Failure::invalid(format!("the CRM has no customer {id}")))
            }
            answer => answer?.fresh(),
        }
    }

    pub async fn provisioning_status(&self, context: &Context) -> Result<Answer<ProvisioningStatus>, Failure> {
        self.0.get(context, &["provisioning", "status"]).await
    }

    pub async fn ask(
        &self,
        context: &Context,
        deed: Deed,
        order: &Order,
    ) -> Result<Outcome<IgnoredAny, Rejection>, Failure> {
        let [partner, _, path] = deed.names();
        self.0.write(context, (Method::POST, &[partner, path]), &deed.key(order), &terms(order)).await
    }

    pub async fn render_confirmation(&self, context: &Context, order: &Order) -> Result<(), Failure> {
        self.0
            .call::<IgnoredAny>(context, Method::PUT, &["document", "confirmations", &order.id], &terms(order))
            .await
            .map(drop)
    }
}
