//! The Camunda worker and its starts and messages, on the stand-in or on the cluster at `CAMUNDA_URL`.

mod official;
mod outbox;
mod worker;

use seawall::job::*;
use seawall::{Entity, RetryPolicy};
use seawall_camunda::*;
use seawall_durable::*;
use seawall_http::Client;
use seawall_testbed::{CamundaTap, Kind};
use serde_json::{Value, json};
use sqlx::Sqlite;

use crate::shop::*;

struct Service {
    shop: Shop<Sqlite>,
    cluster: CamundaTap,
    client: Client,
    camunda: Camunda,
    running: (Relay, Background),
}

fn order() -> Entity {
    "order/o-1".parse().unwrap()
}

fn quick() -> JobPolicy {
    JobPolicy { retry: RetryPolicy { initial_delay: ms(20), ..Default::default() }, ..Default::default() }
}

async fn publish<E: NewEvent>(tx: &mut Tx<Sqlite>, event: E) -> Result<(), TxError> {
    tx.publish(&event).map(drop)
}

impl Service {
    /// `keys` go into the `camunda` section, and `rest` after it.
    async fn undeployed(cluster: CamundaTap, keys: &str, rest: &str) -> Self {
        let shop = Shop::new(Kind::Sqlite).await;
        let short_polls = if keys.contains("operations") { "" } else { "operations: {activate: {timeout: 2s}}," };
        let config = config(&format!("camunda: {{url: '{}', {short_polls} {keys}}}\n{rest}", cluster.tap.url));
        let client = Client::new(&config, &shop.writes(&config)).unwrap();
        let camunda = Camunda::new(&client, shop.store.clone()).unwrap();
        let running = (
            Relay::start(shop.store.clone(), sinks(&client)),
            Background::start(shop.store.clone(), client.writes().clone()),
        );
        Self { shop, cluster, client, camunda, running }
    }

    async fn new(cluster: CamundaTap, keys: &str, rest: &str) -> Self {
        let service = Self::undeployed(cluster, keys, rest).await;
        service.deploy().await;
        service
    }

    async fn deploy(&self) {
        self.camunda.deploy("process.bpmn", &self.cluster.model()).await.unwrap();
    }

    async fn start_instance(&self) {
        let start =
            StartInstance::new(&order(), &self.cluster.process, &json!({"order": self.cluster.process})).unwrap();
        self.shop.work.run(&of("acme"), start, publish).await.unwrap();
    }

    /// `handler` for the task `work`, and one that does nothing for the tasks after it.
    fn handlers<R: serde::Serialize, Fut>(
        &self,
        policy: JobPolicy,
        handler: impl Fn(Job<Value>) -> Fut + Send + Sync + 'static,
    ) -> Handlers
    where
        Fut: Future<Output = Result<R, JobError>> + Send + 'static,
    {
        let idle = |handlers: Handlers, task| {
            handlers.on(&self.cluster.job_type(task), quick(), |_: Job<Value>| async { Ok(()) })
        };
        ["after", "declined"].into_iter().fold(Handlers::default(), idle).on(
            &self.cluster.job_type("work"),
            policy,
            handler,
        )
    }

    /// Tells the instance whenever a write is settled.
    fn resume_on_settled(&self) -> Workers {
        let (work, message) =
            (self.shop.work.clone(), PublishMessage::new(&order(), "settled", &self.cluster.process, &()).unwrap());
        let resume = move |job: Job<_>| {
            let (work, message) = (work.clone(), message.clone());
            async move { Ok(work.run(&job.context, message, publish).await?) }
        };
        Jobs::new(self.shop.store.clone(), self.client.writes()).on_settled("resume", resume).start()
    }
}
