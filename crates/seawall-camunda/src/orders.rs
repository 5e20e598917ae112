//! What a transaction can ask of Camunda, as events for `Tx::publish`. Those about one entity keep their order.

use seawall::job::{Variables, variables_of};
use seawall::{Entity, Failure};
use seawall_config::CAMUNDA;
use seawall_durable::NewEvent;
use serde::Serialize;

use crate::variables::check;

/// Starts one instance of a process.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartInstance {
    #[serde(skip)]
    entity: String,
    process_definition_id: String,
    variables: Variables,
}

/// Publishes one message.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PublishMessage {
    #[serde(skip)]
    entity: String,
    name: String,
    correlation_key: String,
    starts_instance: bool,
    variables: Variables,
}

fn checked(variables: &impl Serialize) -> Result<Variables, Failure> {
    variables_of(variables).and_then(|variables| check(&variables).map(|()| variables))
}

impl StartInstance {
    /// Of the latest version of `process`. Its jobs' contexts have `entity`. Variables that are too large are refused.
    pub fn new(entity: &Entity, process: &str, variables: &impl Serialize) -> Result<Self, Failure> {
        Ok(Self {
            entity: entity.to_string(),
            process_definition_id: process.to_owned(),
            variables: checked(variables)?,
        })
    }
}

impl PublishMessage {
    /// Camunda keeps it for an hour, so an instance that is not yet waiting for it still gets it.
    pub fn new(
        entity: &Entity,
        name: &str,
        correlation_key: &str,
        variables: &impl Serialize,
    ) -> Result<Self, Failure> {
        Ok(Self {
            entity: entity.to_string(),
            name: name.to_owned(),
            correlation_key: correlation_key.to_owned(),
            starts_instance: false,
            variables: checked(variables)?,
        })
    }

    /// For a message start event: the new instance's jobs get this transaction's tenant and correlation id, and the entity.
    pub fn starting_an_instance(self) -> Self {
        Self { starts_instance: true, ..self }
    }
}

impl NewEvent for StartInstance {
    const AGGREGATE: &str = CAMUNDA;
    const TYPE: &str = "StartInstance";

    fn aggregate_id(&self) -> String {
        self.entity.clone()
    }
}

impl NewEvent for PublishMessage {
    const AGGREGATE: &str = CAMUNDA;
    const TYPE: &str = "PublishMessage";

    fn aggregate_id(&self) -> String {
        self.entity.clone()
    }
}
