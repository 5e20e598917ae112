//! Orders, from an approved quote to their submission, and the assets that they leave with a customer.

use axum::Json;
use axum::extract::{Path, State};
use seawall::{Code, Failure};
use seawall_axum::{Command, Cx};
use seawall_console::view::Step;
use seawall_durable::{NewEvent, Tx, TxError};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::api::{Done, Found, Shared, done};
use super::quotes::{Expected, Price, Quote, QuoteState};
use super::records::{self, Db, Record};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OrderState {
    Draft,
    Submitted,
    InProgress,
    /// It is not known whether a partner has done its part.
    Paused,
    Completed,
    /// A partner refused, and what the others had done has been undone.
    Compensated,
}

impl OrderState {
    pub fn shelf(self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Submitted => "submitted",
            Self::InProgress => "inProgress",
            Self::Paused => "paused",
            Self::Completed => "completed",
            Self::Compensated => "compensated",
        }
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Compensated)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub id: String,
    version: u32,
    pub state: OrderState,
    quote: String,
    pub customer: String,
    pub price: Price,
    /// The write that it is paused for.
    pub waits_for: Option<Uuid>,
    /// Why it cannot be fulfilled.
    pub refusal: Option<String>,
}

impl Record for Order {
    const KIND: &str = "order";

    fn id(&self) -> String {
        self.id.clone()
    }

    fn version(&mut self) -> &mut u32 {
        &mut self.version
    }

    fn shelf(&self) -> &str {
        self.state.shelf()
    }
}

/// How many of a product a customer has.
#[derive(Serialize, Deserialize)]
pub struct Asset {
    pub customer: String,
    pub sku: String,
    pub quantity: u64,
    pub version: u32,
}

impl Record for Asset {
    const KIND: &str = "asset";

    fn id(&self) -> String {
        format!("{}/{}", self.customer, self.sku)
    }

    fn version(&mut self) -> &mut u32 {
        &mut self.version
    }

    fn shelf(&self) -> &str {
        &self.customer
    }
}

/// All that a job or a process is told of an order.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderId {
    pub order_id: String,
}

#[derive(Serialize)]
pub struct OrderSubmitted(pub OrderId);

impl NewEvent for OrderSubmitted {
    const AGGREGATE: &str = Order::KIND;
    const TYPE: &str = "OrderSubmitted";

    fn aggregate_id(&self) -> String {
        self.0.order_id.clone()
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderClosed {
    pub order_id: String,
    pub state: OrderState,
}

impl NewEvent for OrderClosed {
    const AGGREGATE: &str = Order::KIND;
    const TYPE: &str = "OrderClosed";

    fn aggregate_id(&self) -> String {
        self.order_id.clone()
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FromQuote {
    quote: String,
    expected_version: u32,
}

/// Needs no partner.
pub async fn create<DB: Db>(State(app): Shared<DB>, Cx(context): Cx, command: Command<FromQuote>) -> Done<Order> {
    async fn create<DB: Db>(tx: &mut Tx<DB>, from: FromQuote) -> Result<Order, TxError> {
        let mut quote: Quote = records::load_expected(tx, from.quote.clone(), from.expected_version).await?;
        let (QuoteState::Approved, Some(price)) = (quote.state, quote.price.clone()) else {
            return Err(Failure::new(Code::Conflict, "only an approved quote can be ordered, and only once").into());
        };
        let (id, customer) = (format!("ord_{}", Uuid::new_v4().simple()), quote.draft.customer.clone());
        let mut order = Order {
            id,
            version: 0,
            state: OrderState::Draft,
            quote: from.quote,
            customer,
            price,
            waits_for: None,
            refusal: None,
        };
        quote.state = QuoteState::Ordered;
        records::save(tx, &mut quote, "QUOTE_ORDERED", json!({"order": order.id})).await?;
        records::save(tx, &mut order, "ORDER_CREATED", json!({"quote": quote.id})).await?;
        Ok(order)
    }
    done(app.work.command(&context, "order", &command.key, command.input, create).await?)
}

/// Needs no partner, broker or workflow engine: the order, its audit entry, its event and this response commit together,
/// and all else follows from the event. An outage only delays fulfilment.
pub async fn submit<DB: Db>(
    State(app): Shared<DB>,
    Cx(context): Cx,
    Path(id): Path<String>,
    command: Command<Expected>,
) -> Done<Order> {
    async fn submit<DB: Db>(tx: &mut Tx<DB>, (id, seen): (String, Expected)) -> Result<Order, TxError> {
        let mut order: Order = records::load_expected(tx, id.clone(), seen.expected_version).await?;
        if order.state != OrderState::Draft {
            return Err(Failure::new(Code::Conflict, "this order has been submitted already").into());
        }
        order.state = OrderState::Submitted;
        let event = tx.publish(&OrderSubmitted(OrderId { order_id: id }))?;
        records::save(tx, &mut order, "ORDER_SUBMITTED", json!({"event": event})).await?;
        Ok(order)
    }
    done(app.work.command(&context, "submit", &command.key, (id, command.input), submit).await?)
}

pub async fn one<DB: Db>(State(app): Shared<DB>, Cx(context): Cx, Path(id): Path<String>) -> Found<Order> {
    Ok(Json(app.work.read(&context, id, records::load).await?))
}

/// The console's timeline has each call to a partner as well.
pub async fn timeline<DB: Db>(State(app): Shared<DB>, Cx(context): Cx, Path(id): Path<String>) -> Found<Vec<Step>> {
    let order: Order = app.work.read(&context, id, records::load).await?;
    let entries = app.store.audit_trail(&order.entity(), context.tenant.as_deref(), [None; 2]).await?;
    Ok(Json(entries.iter().map(Step::from).collect()))
}

pub async fn assets<DB: Db>(
    State(app): Shared<DB>,
    Cx(context): Cx,
    Path(customer): Path<String>,
) -> Found<Vec<Asset>> {
    Ok(Json(app.work.read(&context, customer, records::list).await?))
}
