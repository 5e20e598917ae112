//! What each tenant sells. Browsing may be served from Redis; a price is always made from the database.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Path, State};
use seawall::{Code, Context, Failure};
use seawall_axum::{Command, Cx};
use seawall_durable::{Tx, TxError};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::App;
use super::api::{Done, Found, Shared, done, require_manager};
use super::money::Money;
use super::records::{self, Db, Record};

const LONGEST_NAME: usize = 200;
const FIRST_PRODUCTS: [(&str, &str, u64); 3] =
    [("fibre-500", "Fibre 500", 4999), ("router", "Router", 12_900), ("tv", "Television", 1495)];

#[derive(Clone, Serialize, Deserialize)]
pub struct Product {
    pub sku: String,
    name: String,
    pub price: Money,
    version: u32,
}

impl Record for Product {
    const KIND: &str = "product";

    fn id(&self) -> String {
        self.sku.clone()
    }

    fn version(&mut self) -> &mut u32 {
        &mut self.version
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    name: String,
    price: Money,
}

/// Gives each tenant that has no products a few.
pub async fn stock_up<DB: Db>(app: &App<DB>, tenants: BTreeSet<&str>) -> Result<(), Failure> {
    async fn stock_up<DB: Db>(tx: &mut Tx<DB>, (): ()) -> Result<(), TxError> {
        if records::count::<DB, Product>(tx, "").await? == 0 {
            for (sku, name, cents) in FIRST_PRODUCTS {
                list(tx, (sku.to_owned(), Listing { name: name.to_owned(), price: Money::cents(cents) })).await?;
            }
        }
        Ok(())
    }
    for tenant in tenants {
        match app.background.run(&Context { tenant: Some(tenant.into()), ..Context::default() }, (), stock_up).await {
            // Another node has got there first.
            Err(failure) if failure.code() == Code::ConcurrentModification => {}
            result => result?,
        }
    }
    Ok(())
}

pub async fn all<DB: Db>(State(app): Shared<DB>, Cx(context): Cx) -> Found<Vec<Product>> {
    Ok(Json(app.work.read(&context, String::new(), records::list).await?))
}

pub async fn one<DB: Db>(State(app): Shared<DB>, Cx(context): Cx, Path(sku): Path<String>) -> Found<Product> {
    let load = app.work.read(&context, sku.clone(), records::load);
    Ok(Json(match &app.products {
        Some(cache) => cache.get(&context, &sku, load).await?.value,
        None => load.await?,
    }))
}

async fn list<DB: Db>(tx: &mut Tx<DB>, (sku, Listing { name, price }): (String, Listing)) -> Result<Product, TxError> {
    let version = records::find::<DB, Product>(tx, &sku).await?.map_or(0, |old| old.version);
    let mut product = Product { sku, name, price, version };
    records::save(tx, &mut product, "PRODUCT_LISTED", json!({"price": price})).await?;
    Ok(product)
}

/// Needs no partner. If Redis is down, browsing may show the old product for up to ten minutes.
pub async fn put<DB: Db>(
    State(app): Shared<DB>,
    Cx(context): Cx,
    Path(sku): Path<String>,
    command: Command<Listing>,
) -> Done<Product> {
    require_manager(&context)?;
    records::check_id("a sku", &sku)?;
    if !(1..=LONGEST_NAME).contains(&command.input.name.chars().count()) {
        return Err(Failure::invalid(format!("a name is 1 to {LONGEST_NAME} characters")).into());
    }
    let executed = app.work.command(&context, "list", &command.key, (sku.clone(), command.input), list).await?;
    if let Some(cache) = &app.products {
        let _ = cache.invalidate(&context, &sku).await;
    }
    done(executed)
}
