//! Fulfilment: each partner does its part, and if one refuses, the others undo theirs.
//!
//! Any step may run twice, even at once. Its write has the order's key, so the ledger gives both runs the same answer.

use std::sync::Arc;
use std::time::Duration;

use seawall::event::Sinks;
use seawall::job::{Handlers, Job, JobError, JobPolicy};
use seawall::typed::Outcome;
use seawall::write::{Attempt, Settled, Status};
use seawall::{Code, Context, Failure, PolicyError};
use seawall_camunda::{Camunda, PublishMessage, Worker};
use seawall_durable::{Jobs, Tx, TxError, UnknownKind};
use serde_json::{Value, json};
use uuid::Uuid;

use super::App;
use super::adapters::Deed;
use super::orders::{Asset, Order, OrderClosed, OrderId, OrderState};
use super::records::{self, Db, Record};

pub const PROCESS: &str = "order-fulfilment";
pub const FIRST_STEP: &str = "reserve-stock";
const MODEL: &str = include_str!("../../fulfilment.bpmn");

/// A kind of job, what it asks of a partner, and the alternative that a refusal is.
type Step = (&'static str, Deed, Option<&'static str>);

const STEPS: [Step; 7] = [
    (FIRST_STEP, Deed::Reserve, Some("OUT_OF_STOCK")),
    ("take-payment", Deed::Charge, Some("PAYMENT_DECLINED")),
    ("activate-service", Deed::Activate, Some("NO_COVERAGE")),
    ("start-billing", Deed::Subscribe, Some("BILLING_REFUSED")),
    ("withdraw-service", Deed::Withdraw, None),
    ("refund-payment", Deed::Refund, None),
    ("release-stock", Deed::Release, None),
];

pub fn steps<DB: Db>(app: &Arc<App<DB>>) -> Result<Handlers, PolicyError> {
    let mut handlers = Handlers::default();
    for step in STEPS {
        let (app, [partner, operation, _]) = (app.clone(), step.1.names());
        let needs = Some(app.writes.engine().handle(&format!("{partner}.{operation}"))?);
        handlers = handlers
            .on(step.0, JobPolicy { needs, ..JobPolicy::default() }, move |job| take_step(app.clone(), step, job));
    }
    for (kind, state) in [("complete-order", OrderState::Completed), ("close-compensated", OrderState::Compensated)] {
        let app = app.clone();
        handlers = handlers.on(kind, JobPolicy::default(), move |job: Job<OrderId>| {
            let work = app.background.clone();
            async move { Ok(work.run(&job.context, (job.payload.order_id, state), close).await?) }
        });
    }
    Ok(handlers)
}

/// The paths of `fulfilment.bpmn`. An unknown outcome needs none here, since a paused job wakes by itself.
pub fn on_embedded_jobs(jobs: Jobs, steps: Handlers) -> Result<Jobs, UnknownKind> {
    jobs.with(steps)
        .sequence(&[FIRST_STEP, "take-payment", "activate-service", "start-billing", "complete-order"])?
        .sequence(&["withdraw-service", "refund-payment", "release-stock", "close-compensated"])?
        .alternative(FIRST_STEP, "OUT_OF_STOCK", "close-compensated")?
        .alternative("take-payment", "PAYMENT_DECLINED", "release-stock")?
        .alternative("activate-service", "NO_COVERAGE", "refund-payment")?
        .alternative("start-billing", "BILLING_REFUSED", "withdraw-service")
}

/// Also gives the sinks that the relay needs.
pub async fn on_camunda(camunda: Camunda, steps: Handlers) -> Result<(Worker, Sinks), Failure> {
    let sinks = camunda.sinks_with_model("fulfilment.bpmn", MODEL).await?;
    Ok((camunda.with_lease(Duration::from_secs(10)).start(steps), sinks))
}

async fn take_step<DB: Db>(
    app: Arc<App<DB>>,
    (task, deed, alternative): Step,
    job: Job<OrderId>,
) -> Result<(), JobError> {
    let (context, id, partner) = (&job.context, job.payload.order_id, deed.names()[0]);
    let order: Order = app.background.read(context, id.clone(), records::load).await?;
    if order.state.is_final() {
        return Ok(());
    }
    match (app.partners.ask(context, deed, &order).await?, alternative) {
        (Outcome::Applied(_) | Outcome::AppliedEarlier, _) => Ok(()),
        (Outcome::Rejected(why), Some(code)) => {
            app.background.run(context, (id, code.to_owned()), note_refusal).await?;
            Err(JobError::alternative(code, why))
        }
        // Nothing can make up for a refused undoing, so it goes to an operator.
        (Outcome::Rejected(why), None) => {
            Err(Failure::new(Code::DependencyRejected, format!("{partner} answered {why}")).into())
        }
        (Outcome::Unknown(write), _) => {
            if let Some(attempt) = write.attempt
                && app.writes.pause_on(attempt).await.map_err(Failure::from)?
            {
                let detail = json!({"taskId": task, "externalSystem": partner, "idempotencyKey": deed.key(&order), "attemptId": attempt});
                app.background.run(context, (id, attempt, detail), pause).await?;
                // The hook may have come before the pause.
                resume_if_settled(&app, context, attempt).await?;
            }
            Err(JobError::Unknown(write))
        }
    }
}

async fn note_refusal<DB: Db>(tx: &mut Tx<DB>, (id, code): (String, String)) -> Result<(), TxError> {
    let mut order: Order = records::load(tx, id).await?;
    match order.refusal.replace(code.clone()) {
        None => records::save(tx, &mut order, "FULFILLMENT_TASK_REFUSED", json!({"reason": code})).await,
        Some(_) => Ok(()),
    }
}

async fn pause<DB: Db>(tx: &mut Tx<DB>, (id, attempt, detail): (String, Uuid, Value)) -> Result<(), TxError> {
    let mut order: Order = records::load(tx, id).await?;
    if order.state.is_final() || order.waits_for == Some(attempt) {
        return Ok(());
    }
    (order.state, order.waits_for) = (OrderState::Paused, Some(attempt));
    records::save(tx, &mut order, "FULFILLMENT_TASK_UNKNOWN_OUTCOME", detail).await
}

/// Resumes an order when reconciliation or an operator has settled the write that it waits for.
pub fn resuming<DB: Db>(app: &Arc<App<DB>>, jobs: Jobs) -> Jobs {
    let app = app.clone();
    jobs.on_settled("resume-order", move |Job { context, payload: settled, .. }| {
        let app = app.clone();
        async move { Ok(resume_if_settled(&app, &context, settled.attempt).await?) }
    })
}

/// Asks the ledger, since the step may have made the write again since it was settled, and lost that answer too.
async fn resume_if_settled<DB: Db>(app: &App<DB>, context: &Context, attempt: Uuid) -> Result<(), Failure> {
    let record = app.writes.attempt(context.tenant.as_deref(), attempt).await?;
    let is_step = |record: &Attempt| STEPS.iter().any(|(_, deed, _)| deed.names()[0] == record.dependency);
    match (record.filter(|record| record.status != Status::Unknown && is_step(record)), &context.entity) {
        (Some(record), Some(order)) => {
            app.background.run(context, (order.id.to_string(), Settled::from(&record), app.has_camunda), resume).await
        }
        _ => Ok(()),
    }
}

async fn resume<DB: Db>(tx: &mut Tx<DB>, (id, settled, has_camunda): (String, Settled, bool)) -> Result<(), TxError> {
    let mut order: Order = records::load(tx, id).await?;
    if has_camunda && !order.state.is_final() {
        tx.publish(&PublishMessage::new(&order.entity(), "outcome-settled", &order.id, &())?)?;
    }
    if order.waits_for.take_if(|attempt| *attempt == settled.attempt).is_none() {
        return Ok(());
    }
    order.state = OrderState::InProgress;
    let detail =
        json!({"externalSystem": settled.dependency, "attemptId": settled.attempt, "idempotencyKey": settled.key});
    records::save(tx, &mut order, "FULFILLMENT_RESUMED", detail).await
}

/// The order, its customer's assets, their audit entries and the event commit together.
async fn close<DB: Db>(tx: &mut Tx<DB>, (id, state): (String, OrderState)) -> Result<(), TxError> {
    let mut order: Order = records::load(tx, id).await?;
    if order.state.is_final() {
        return Ok(());
    }
    (order.state, order.waits_for) = (state, None);
    let (event, is_completed) =
        (tx.publish(&OrderClosed { order_id: order.id.clone(), state })?, state == OrderState::Completed);
    records::save(
        tx,
        &mut order,
        if is_completed { "ORDER_COMPLETED" } else { "ORDER_COMPENSATED" },
        json!({"event": event}),
    )
    .await?;
    for line in order.price.lines.iter().filter(|_| is_completed) {
        let none = Asset { customer: order.customer.clone(), sku: line.sku.clone(), quantity: 0, version: 0 };
        let mut asset = records::find(tx, &none.id()).await?.unwrap_or(none);
        asset.quantity += u64::from(line.quantity);
        records::save(tx, &mut asset, "ASSET_ADDED", json!({"order": order.id, "quantity": line.quantity})).await?;
    }
    Ok(())
}
