//! What follows from an order's events. They come through Kafka if there is one, and else straight from the outbox.

use std::sync::Arc;
use std::time::Duration;

use seawall::PolicyError;
use seawall::event::Sinks;
use seawall::job::{Handlers, Job, JobError, JobPolicy};
use seawall::typed::Outcome;
use seawall_camunda::StartInstance;
use seawall_config::{Config, Destination};
use seawall_durable::{Inbox, Incoming, NewEvent, Tx, TxError};
use serde_json::json;
use tokio::task::JoinSet;

use super::App;
use super::adapters::Deed;
use super::fulfilment::{FIRST_STEP, PROCESS};
use super::orders::{Order, OrderClosed, OrderId, OrderState, OrderSubmitted};
use super::records::{self, Db, Record};
use crate::Error;

const RENDER: &str = "render-confirmation";
const NOTIFY: &str = "notify-customer";

pub enum Events {
    Direct {
        _replaying: JoinSet<()>,
    },
    #[cfg(feature = "kafka")]
    Kafka(seawall_kafka::Consumer),
}

impl Events {
    /// Also gives the sinks that the relay needs.
    pub fn start<DB: Db>(app: &App<DB>, config: &Config) -> Result<(Self, Sinks), Error> {
        let inbox = |name: &str| {
            let inbox = Inbox::new(name, app.store.clone()).on(&app.background, OrderClosed::TYPE, 1, closed);
            match app.has_camunda {
                true => inbox.on(&app.background, OrderSubmitted::TYPE, 1, submitted::<DB, true>),
                false => inbox.on(&app.background, OrderSubmitted::TYPE, 1, submitted::<DB, false>),
            }
        };
        match config.outbox.get(Order::KIND) {
            #[cfg(feature = "kafka")]
            Some(Destination::Kafka(topic)) => {
                let sinks = seawall_kafka::Publisher::new(config)?.sinks(config, app.writes.engine());
                let consumer = seawall_kafka::Consumer::start(
                    config,
                    &[topic],
                    inbox(&format!("{topic}-fulfilment")),
                    Default::default(),
                )?;
                Ok((Self::Kafka(consumer), sinks))
            }
            #[cfg(not(feature = "kafka"))]
            Some(Destination::Kafka(_)) => Err(crate::NO_KAFKA.into()),
            Some(_) => Err("`outbox.order` must be a Kafka topic, or be left out".into()),
            None => {
                let inbox = Arc::new(inbox("orders-fulfilment"));
                let sinks = Sinks::from([(Order::KIND.to_owned(), inbox.clone() as _)]);
                Ok((
                    Self::Direct { _replaying: JoinSet::from_iter([async move { inbox.replay_forever().await }]) },
                    sinks,
                ))
            }
        }
    }

    pub async fn stop(self) {
        #[cfg(feature = "kafka")]
        if let Self::Kafka(consumer) = self {
            consumer.stop().await;
        }
    }
}

/// The inbox runs this once for each event, however often that arrives.
async fn submitted<DB: Db, const ON_CAMUNDA: bool>(tx: &mut Tx<DB>, event: Incoming<OrderId>) -> Result<(), TxError> {
    let mut order: Order = records::load(tx, event.data.order_id.clone()).await?;
    // The inbox forgets an id after 30 days, and an event can be replayed later than that.
    if order.state != OrderState::Submitted {
        return Ok(());
    }
    match ON_CAMUNDA {
        true => tx.publish(&StartInstance::new(&order.entity(), PROCESS, &event.data)?)?,
        false => tx.enqueue(FIRST_STEP, &event.data, Duration::ZERO)?,
    };
    order.state = OrderState::InProgress;
    records::save(tx, &mut order, "FULFILLMENT_STARTED", json!({})).await
}

/// These jobs begin after the order has closed, so nothing that becomes of them can fail it.
async fn closed<DB: Db>(tx: &mut Tx<DB>, event: Incoming<OrderClosed>) -> Result<(), TxError> {
    let order = OrderId { order_id: event.data.order_id };
    if event.data.state == OrderState::Completed {
        tx.enqueue(RENDER, &order, Duration::ZERO)?;
    }
    tx.enqueue(NOTIFY, &order, Duration::ZERO).map(drop)
}

pub fn follow_ups<DB: Db>(app: &Arc<App<DB>>) -> Result<Handlers, PolicyError> {
    let needing = |operation| {
        Ok::<_, PolicyError>(JobPolicy {
            needs: Some(app.writes.engine().handle(operation)?),
            concurrency: 5,
            ..JobPolicy::default()
        })
    };
    let (for_render, for_notify) = (app.clone(), app.clone());
    Ok(Handlers::default()
        .on(RENDER, needing("document.confirmation")?, move |job| render(for_render.clone(), job))
        .on(NOTIFY, needing("notification.send")?, move |job| notify(for_notify.clone(), job)))
}

async fn render<DB: Db>(app: Arc<App<DB>>, Job { context, payload, .. }: Job<OrderId>) -> Result<(), JobError> {
    let order = app.background.read(&context, payload.order_id, records::load).await?;
    Ok(app.partners.render_confirmation(&context, &order).await?)
}

/// A mail that was refused, or that may have gone out, is left at that. The ledger has which it was.
async fn notify<DB: Db>(app: Arc<App<DB>>, Job { context, payload, .. }: Job<OrderId>) -> Result<(), JobError> {
    let order = app.background.read(&context, payload.order_id, records::load).await?;
    match app.partners.ask(&context, Deed::Notify, &order).await? {
        // The ledger could not be reached, so nothing was sent.
        Outcome::Unknown(write) if write.attempt.is_none() => Err(JobError::Unknown(write)),
        _ => Ok(()),
    }
}
