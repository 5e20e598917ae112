//! A consumer for tests to kill inside its handler. It takes a PostgreSQL URL, a policy, a group and a topic.

use std::path::Path;
use std::sync::Arc;

use seawall_config::{Config, Purpose};
use seawall_durable::{Inbox, Incoming, Location, Store, Tx, TxError, UnitOfWork};
use seawall_kafka::{Consumer, ConsumerLimits};
use serde_json::Value;
use sqlx::{PgPool, Postgres};

async fn note_and_stall(tx: &mut Tx<Postgres>, event: Incoming<Value>) -> Result<(), TxError> {
    let number = event.data["n"].as_i64();
    tx.execute(sqlx::query("INSERT INTO noted (subject, n) VALUES ($1, $2)").bind(event.subject).bind(number)).await?;
    if number == Some(1) {
        println!("stalling");
        std::future::pending::<()>().await;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, policy, group, topic] = &Vec::from_iter(std::env::args())[..] else {
        return Err("it takes four arguments".into());
    };
    let config = Config::parse(policy, Path::new("seawall.yaml"), Purpose::General, &|_| None)?;
    let store = Arc::new(Store::open(&Location::parse(url, Path::new("."))?).await?);
    let inbox =
        Inbox::new(group, store).on(&UnitOfWork::new(PgPool::connect(url).await?), "Changed", 1, note_and_stall);
    let _consumer = Consumer::start(&config, &[topic], inbox, ConsumerLimits::default())?;
    std::future::pending().await
}
