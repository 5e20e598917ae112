//! Quotes: drafted, priced and, if their discount is large, approved.

use axum::Json;
use axum::extract::{Path, State};
use seawall::{Code, Failure};
use seawall_axum::{Command, Cx};
use seawall_durable::{Tx, TxError};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::adapters::Customer;
use super::api::{Done, Found, Shared, done, require_manager};
use super::catalog::Product;
use super::money::{Money, Percent};
use super::records::{self, Db, Record};

const FREE_DISCOUNT: Percent = Percent(1000);
const MOST_LINES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum QuoteState {
    Draft,
    AwaitingApproval,
    Approved,
    Ordered,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub sku: String,
    pub quantity: u32,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PricedLine {
    pub sku: String,
    pub quantity: u32,
    unit_price: Money,
    /// After the discount.
    net: Money,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Price {
    pub lines: Vec<PricedLine>,
    net: Money,
    tax: Money,
    pub total: Money,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Draft {
    pub customer: String,
    lines: Vec<Line>,
    #[serde(default)]
    discount_percent: Percent,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Quote {
    pub id: String,
    version: u32,
    pub state: QuoteState,
    author: Option<String>,
    pub draft: Draft,
    pub price: Option<Price>,
}

impl Record for Quote {
    const KIND: &str = "quote";

    fn id(&self) -> String {
        self.id.clone()
    }

    fn version(&mut self) -> &mut u32 {
        &mut self.version
    }
}

/// The version that the caller has seen.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Expected {
    pub expected_version: u32,
}

pub async fn one<DB: Db>(State(app): Shared<DB>, Cx(context): Cx, Path(id): Path<String>) -> Found<Quote> {
    Ok(Json(app.work.read(&context, id, records::load).await?))
}

/// Needs no partner.
pub async fn create<DB: Db>(State(app): Shared<DB>, Cx(context): Cx, command: Command<Draft>) -> Done<Quote> {
    async fn create<DB: Db>(tx: &mut Tx<DB>, draft: Draft) -> Result<Quote, TxError> {
        let (id, author) = (format!("quo_{}", uuid::Uuid::new_v4().simple()), tx.actor().map(str::to_owned));
        let mut quote = Quote { id, version: 0, state: QuoteState::Draft, author, draft, price: None };
        records::save(tx, &mut quote, "QUOTE_DRAFTED", json!({})).await?;
        Ok(quote)
    }
    let Draft { customer, lines, .. } = &command.input;
    records::check_id("a customer's id", customer)?;
    lines.iter().try_for_each(|line| records::check_id("a sku", &line.sku))?;
    if !(1..=MOST_LINES).contains(&lines.len()) || lines.iter().any(|line| line.quantity == 0) {
        return Err(
            Failure::invalid(format!("a quote has 1 to {MOST_LINES} lines, each with a quantity above 0")).into()
        );
    }
    done(app.work.command(&context, "draft", &command.key, command.input, create).await?)
}

/// Needs the CRM, for the customer's tax. Without it this fails, retryably, and the quote stays as it was: a price is a
/// commitment, so none is guessed. Pricing again takes back an approval.
pub async fn price<DB: Db>(
    State(app): Shared<DB>,
    Cx(context): Cx,
    Path(id): Path<String>,
    command: Command<Expected>,
) -> Done<Quote> {
    let customer = async {
        let quote: Quote = app.work.read(&context, id.clone(), records::load).await?;
        app.partners.customer(&context, &quote.draft.customer).await
    };
    done(
        app.work
            .command_with(&context, ("price", &command.key), (id.clone(), command.input), customer, set_price)
            .await?,
    )
}

async fn set_price<DB: Db>(
    tx: &mut Tx<DB>,
    ((id, seen), customer): ((String, Expected), Customer),
) -> Result<Quote, TxError> {
    let mut quote: Quote = records::load_expected(tx, id, seen.expected_version).await?;
    if quote.state == QuoteState::Ordered {
        return Err(Failure::new(Code::Conflict, "this quote has been ordered, so its price stands").into());
    }
    let (mut lines, discount) = (Vec::new(), quote.draft.discount_percent);
    for Line { sku, quantity } in quote.draft.lines.clone() {
        let product: Product =
            records::find(tx, &sku).await?.ok_or_else(|| Failure::invalid(format!("the catalog has no {sku}")))?;
        lines.push(PricedLine {
            sku,
            quantity,
            unit_price: product.price,
            net: product.price.times(quantity)?.less(discount),
        });
    }
    let net = lines.iter().try_fold(Money::default(), |sum, line| sum.plus(line.net))?;
    let tax = net.share(customer.tax_percent);
    let total = net.plus(tax)?;
    quote.price = Some(Price { lines, net, tax, total });
    quote.state = if discount > FREE_DISCOUNT { QuoteState::AwaitingApproval } else { QuoteState::Approved };
    records::save(tx, &mut quote, "QUOTE_PRICED", json!({"total": total})).await?;
    Ok(quote)
}

/// Needs no partner.
pub async fn approve<DB: Db>(
    State(app): Shared<DB>,
    Cx(context): Cx,
    Path(id): Path<String>,
    command: Command<Expected>,
) -> Done<Quote> {
    async fn approve<DB: Db>(tx: &mut Tx<DB>, (id, seen): (String, Expected)) -> Result<Quote, TxError> {
        let mut quote: Quote = records::load_expected(tx, id, seen.expected_version).await?;
        if quote.state != QuoteState::AwaitingApproval {
            return Err(Failure::new(Code::Conflict, "this quote is not waiting for approval").into());
        }
        if quote.author.as_deref() == tx.actor() {
            return Err(Failure::new(Code::Forbidden, "nobody may approve their own quote").into());
        }
        quote.state = QuoteState::Approved;
        let detail = json!({"total": quote.price.as_ref().map(|price| price.total)});
        records::save(tx, &mut quote, "QUOTE_APPROVED", detail).await?;
        Ok(quote)
    }
    require_manager(&context)?;
    done(app.work.command(&context, "approve", &command.key, (id, command.input), approve).await?)
}
