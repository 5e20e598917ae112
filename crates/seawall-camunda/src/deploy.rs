//! Deploys models, and keeps starts waiting until that is done.

use std::sync::Arc;

use http::Request;
use http::header::CONTENT_TYPE;
use seawall::event::{Delivery, Event, Sink, Sinks};
use seawall::{BoxFuture, Context, Failure};
use seawall_config::CAMUNDA;
use seawall_http::read_json;
use serde::de::IgnoredAny;
use tokio::sync::OnceCell;

use crate::{Camunda, sinks};

struct AfterDeploying {
    camunda: Camunda,
    model: [&'static str; 2],
    deployed: OnceCell<()>,
    sink: Arc<dyn Sink>,
}

impl Camunda {
    /// Deploys a BPMN model. Camunda makes no new version of one that has not changed.
    pub async fn deploy(&self, file_name: &str, model: &str) -> Result<(), Failure> {
        if file_name.contains(|letter: char| matches!(letter, '"' | '\\') || letter.is_control()) {
            return Err(Failure::invalid(
                "a model's file name cannot hold a quote, a backslash or a control character",
            ));
        }
        let boundary = uuid::Uuid::new_v4().simple();
        let body = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"resources\"; filename=\"{file_name}\"\r\n\
             Content-Type: application/octet-stream\r\n\r\n{model}\r\n--{boundary}--\r\n"
        );
        let request = Request::post(format!("/{CAMUNDA}/deployments"))
            .header(CONTENT_TYPE, format!("multipart/form-data; boundary={boundary}"));
        let request = request.body(body).map_err(|error| Failure::invalid(error.to_string()))?;
        read_json::<IgnoredAny>(CAMUNDA, self.client.send(&Context::default(), request).await).await.map(drop)
    }

    /// The [`sinks`] of a service that brings its own model. It is deployed now or, if Camunda is away, before the first
    /// event is delivered. So an outage neither stops the service from starting nor parks its starts.
    pub async fn sinks_with_model(&self, file_name: &'static str, model: &'static str) -> Result<Sinks, Failure> {
        let deployed = match self.deploy(file_name, model).await {
            Err(failure) if failure.code().retryable() => {
                tracing::warn!(file_name, error = %failure, "a model is not deployed yet");
                None
            }
            deployed => Some(deployed?),
        };
        let waiting = |sink| AfterDeploying {
            camunda: self.clone(),
            model: [file_name, model],
            deployed: OnceCell::new_with(deployed),
            sink,
        };
        Ok(sinks(&self.client).into_iter().map(|(kind, sink)| (kind, Arc::new(waiting(sink)) as _)).collect())
    }
}

impl Sink for AfterDeploying {
    fn width(&self) -> usize {
        self.sink.width()
    }

    fn deliver<'a>(&'a self, event: &'a Event) -> BoxFuture<'a, Delivery> {
        Box::pin(async move {
            match self.deployed.get_or_try_init(|| self.camunda.deploy(self.model[0], self.model[1])).await {
                Ok(()) => self.sink.deliver(event).await,
                Err(failure) if failure.code().retryable() => Delivery::NotTried,
                Err(failure) => {
                    Delivery::Undeliverable(format!("{} cannot be deployed: {}", self.model[0], failure.message()))
                }
            }
        })
    }
}
