//! Takes jobs from Camunda, no more than there is room for.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use seawall::breaker::CircuitState;
use seawall::job::{Handler, Handlers, JobPolicy};
use seawall::{Context, Failure, RetryPolicy, Text};
use seawall_durable::Workers;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::report::Activated;
use crate::{Camunda, incident, millis};

const LOOK_EVERY: Duration = Duration::from_millis(50);
const MOST_PER_ACTIVATION: usize = 32;
const PAUSES: RetryPolicy = RetryPolicy::endless(Duration::from_millis(100), Duration::from_secs(5));
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(60);

/// A running worker. It stops when dropped, and Camunda then hands its jobs to others once their leases have ended.
pub struct Worker {
    stopping: CancellationToken,
    pollers: JoinSet<()>,
    replays: Workers,
}

impl Worker {
    pub(crate) fn start(camunda: &Camunda, handlers: Handlers) -> Self {
        let stopping = CancellationToken::new();
        let poller = |(kind, handler)| Poller { camunda: camunda.clone(), kind, handler }.run(stopping.clone());
        Self { pollers: handlers.0.into_iter().map(poller).collect(), stopping, replays: incident::replays(camunda) }
    }

    /// Takes no more jobs, and waits until those in hand have ended and Camunda has been told.
    pub async fn stop(self) {
        self.stopping.cancel();
        tokio::join!(self.pollers.join_all(), self.replays.stop());
    }
}

/// The jobs of one type.
struct Poller {
    camunda: Camunda,
    kind: Text,
    handler: Handler,
}

#[derive(Deserialize)]
struct Activation {
    #[serde(default)]
    jobs: Vec<Activated>,
}

pub(crate) fn pause_after(failures: u32, failure: &Failure) -> Duration {
    PAUSES.backoff(failures, fastrand::f64()).max(failure.retry_after().unwrap_or_default().min(LONGEST_ASKED_WAIT))
}

async fn circuit_opens(policy: &JobPolicy) {
    while policy.needs.as_ref().is_none_or(|needs| needs.current().circuit_state() != CircuitState::Open) {
        sleep(LOOK_EVERY).await;
    }
}

impl Poller {
    async fn run(self, stopping: CancellationToken) {
        let (poller, mut running) = (Arc::new(self), JoinSet::new());
        stopping.run_until_cancelled(poller.poll_forever(&mut running)).await;
        while running.join_next().await.is_some() {}
    }

    async fn poll_forever(self: &Arc<Self>, running: &mut JoinSet<()>) {
        let (policy, mut failures) = (&self.handler.policy, 0);
        let permits = Arc::new(Semaphore::new(policy.concurrency.clamp(1, Semaphore::MAX_PERMITS)));
        loop {
            drop(permits.acquire().await);
            while running.try_join_next().is_some() {}
            let wanted = permits.available_permits().min(policy.room()).min(MOST_PER_ACTIVATION);
            let activated = tokio::select! {
                activated = self.activate(wanted), if wanted > 0 => activated,
                // A long poll that went on would bring jobs that cannot be run.
                () = circuit_opens(policy), if wanted > 0 => continue,
                () = sleep(LOOK_EVERY), if wanted == 0 => continue,
            };
            match activated {
                Ok(Activation { jobs }) => {
                    failures = 0;
                    if jobs.is_empty() {
                        // A cluster can have long polling turned off.
                        sleep(LOOK_EVERY * 2).await;
                    }
                    // Nothing else takes permits, so there is one for each job that was asked for.
                    for (job, permit) in
                        jobs.into_iter().zip(std::iter::from_fn(|| permits.clone().try_acquire_owned().ok()))
                    {
                        let poller = self.clone();
                        running.spawn(async move {
                            job.run(&poller.camunda, &poller.kind, &poller.handler).await;
                            drop(permit);
                        });
                    }
                }
                Err(failure) => {
                    failures += 1;
                    if failures == 1 {
                        tracing::warn!(kind = self.kind.as_str(), error = %failure, "jobs cannot be activated");
                    }
                    sleep(pause_after(failures, &failure)).await;
                }
            }
        }
    }

    async fn activate(&self, most: usize) -> Result<Activation, Failure> {
        let request = json!({
            "type": self.kind,
            "worker": "seawall",
            "timeout": millis(self.camunda.lease),
            "maxJobsToActivate": most,
            // Zero would mean the server's own limit, which may be longer than ours.
            "requestTimeout": millis(self.camunda.activation.current().policy().timeout / 2).max(1),
        });
        self.camunda.call(&Context::default(), Method::POST, &["jobs", "activation"], &request).await
    }
}
