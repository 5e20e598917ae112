//! Instances, each with one token that moves through its model, and the messages that they wait for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::jobs::{Incident, Job};
use crate::model::{Element, Model};
use crate::{Refusal, Tally, not_found};

/// Camunda's keys begin here on its first partition.
const FIRST_KEY: u64 = 1 << 51;
pub const TENANT: &str = "<default>";

pub type Variables = Map<String, Value>;

#[derive(Clone)]
pub struct Definition {
    pub model: Arc<Model>,
    key: u64,
    version: u32,
}

pub struct Instance {
    pub definition: Definition,
    pub variables: Variables,
    tags: Vec<String>,
    has_ended: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    process_definition_id: String,
    variables: Option<Variables>,
    tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    name: String,
    correlation_key: Option<String>,
    time_to_live: Option<u32>,
    message_id: Option<String>,
    variables: Option<Variables>,
    /// A message reaches each process once.
    #[serde(skip)]
    taken_by: Vec<String>,
}

/// A message's name and its correlation key.
type Address = (String, String);

#[derive(Default)]
pub struct Cluster {
    keys: u64,
    definitions: HashMap<String, Definition>,
    pub instances: BTreeMap<u64, Instance>,
    pub jobs: BTreeMap<u64, Job>,
    pub incidents: BTreeMap<u64, Incident>,
    buffered: HashMap<Address, Vec<(Instant, Message)>>,
    waiting: HashMap<Address, Vec<(u64, String)>>,
    pub share_twice: f64,
    pub tally: Tally,
}

impl Definition {
    /// `more`, with the fields that name this definition.
    pub fn named_in(&self, mut more: Value) -> Value {
        more["processDefinitionId"] = self.model.id.as_str().into();
        more["processDefinitionKey"] = self.key.to_string().into();
        more["processDefinitionVersion"] = self.version.into();
        more["tenantId"] = TENANT.into();
        more
    }
}

impl Cluster {
    pub fn new_key(&mut self) -> u64 {
        self.keys += 1;
        FIRST_KEY + self.keys
    }

    pub fn deploy(&mut self, file_name: &str, model: Model) -> Value {
        let (key, old) = (self.new_key(), self.definitions.remove(&model.id));
        let definition = match old {
            Some(old) if old.model.source == model.source => old,
            old => Definition { model: Arc::new(model), key, version: old.map_or(1, |old| old.version + 1) },
        };
        let deployed = json!({"processDefinition": definition.named_in(json!({"resourceName": file_name}))});
        self.definitions.insert(definition.model.id.clone(), definition);
        deployed
    }

    pub fn start(&mut self, start: Start) -> Result<Value, Refusal> {
        let definition = self.definitions.get(&start.process_definition_id).ok_or(not_found("process"))?.clone();
        let (key, tags) = (self.new_key(), start.tags.unwrap_or_default());
        let started =
            definition.named_in(json!({"processInstanceKey": key.to_string(), "variables": {}, "tags": tags}));
        let first = definition.model.start.clone();
        self.instances.insert(
            key,
            Instance { definition, variables: start.variables.unwrap_or_default(), tags, has_ended: false },
        );
        self.tally.started += 1;
        self.leave(key, &first, None);
        Ok(started)
    }

    pub fn instances_with(&self, tags: &[String]) -> Vec<Value> {
        let found = self.instances.iter().filter(|(_, instance)| tags.iter().all(|tag| instance.tags.contains(tag)));
        let view = |(key, instance): (&u64, &Instance)| {
            let (state, has_incident) =
                (if instance.has_ended { "COMPLETED" } else { "ACTIVE" }, self.has_incident(*key));
            instance.definition.named_in(json!({"processInstanceKey": key.to_string(), "state": state, "hasIncident": has_incident, "tags": instance.tags}))
        };
        found.map(view).collect()
    }

    /// Moves an instance's token on from `element`, until it has to wait.
    pub fn leave(&mut self, key: u64, element: &str, variables: Option<Variables>) {
        let job_key = self.new_key();
        let Some(instance) = self.instances.get_mut(&key) else { return };
        instance.variables.extend(variables.unwrap_or_default());
        let model = instance.definition.model.clone();
        let way = std::iter::successors(model.next.get(element), |&at| model.next.get(at));
        // The bound is for a model whose gateways form a ring.
        let stop = way
            .take(model.elements.len())
            .find_map(|at| model.elements.get(at).filter(|element| !matches!(element, Element::Pass)).zip(Some(at)));
        match stop {
            Some((Element::Task { kind, retries }, at)) => {
                drop(self.jobs.insert(job_key, Job::new(key, at, kind, *retries)))
            }
            Some((Element::Catch { message, key_variable }, at)) => {
                let value = instance.variables.get(key_variable).unwrap_or(&Value::Null);
                let address = (message.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
                self.waiting.entry(address.clone()).or_default().push((key, at.clone()));
                self.correlate(&address, Instant::now());
            }
            _ => {
                instance.has_ended = true;
                self.tally.ended += 1;
            }
        }
    }

    pub fn publish(&mut self, message: Message) -> Result<Value, Refusal> {
        let (address, now) =
            ((message.name.clone(), message.correlation_key.clone().unwrap_or_default()), Instant::now());
        let buffered = self.buffered.entry(address.clone()).or_default();
        buffered.retain(|(until, _)| now < *until);
        if message.message_id.is_some() && buffered.iter().any(|(_, other)| other.message_id == message.message_id) {
            return Err(Refusal(StatusCode::CONFLICT, "a message with this id has been published already".to_owned()));
        }
        buffered.push((now + Duration::from_millis(message.time_to_live.unwrap_or(0).into()), message));
        self.correlate(&address, now);
        Ok(json!({"messageKey": self.new_key().to_string(), "tenantId": TENANT}))
    }

    fn correlate(&mut self, address: &Address, now: Instant) {
        for (key, element) in self.waiting.remove(address).unwrap_or_default() {
            let process =
                self.instances.get(&key).map(|instance| instance.definition.model.id.clone()).unwrap_or_default();
            let mut buffered = self.buffered.get_mut(address).into_iter().flatten();
            match buffered.find(|(until, message)| now <= *until && !message.taken_by.contains(&process)) {
                Some((_, message)) => {
                    message.taken_by.push(process);
                    let variables = message.variables.clone();
                    self.leave(key, &element, variables);
                }
                None => self.waiting.entry(address.clone()).or_default().push((key, element)),
            }
        }
    }
}
