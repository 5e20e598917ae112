//! The ready client: what the gateway does for a request, inside a Rust service.

use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::Request;
use seawall::event::Sinks;
use seawall::write::{MemoryLedger, Routes, Tender, Writes};
use seawall::{Code, Context, Engine, Failure};
use seawall_config::Config;

use crate::headers::{self, ACTOR, CORRELATION, ENTITY, TENANT};
use crate::{Dependencies, Outbound, Problem, Response, SetupError, Target, correlation_id, path};

/// Calls a policy's HTTP dependencies. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    writes: Writes,
    dependencies: Arc<Current>,
}

struct Current(ArcSwap<Dependencies>);

impl Routes for Current {
    fn route(&self, dependency: &str, operation: &str) -> Option<Box<dyn Tender>> {
        self.0.load().route(dependency, operation)
    }
}

impl Client {
    /// Puts `config` into force in the engine of `writes`, and lets the background reconcile and deliver its writes.
    pub fn new(config: &Config, writes: &Writes) -> Result<Self, SetupError> {
        let dependencies = Arc::new(Current(ArcSwap::from_pointee(Dependencies::new(config, writes.engine(), None)?)));
        writes.add_routes(dependencies.clone());
        Ok(Self { writes: writes.clone(), dependencies })
    }

    /// For a short-lived tool: an engine of its own, and a ledger in memory that keeps no promise for writes.
    pub fn for_tool(config: &Config) -> Result<Self, SetupError> {
        Self::new(config, &Writes::new(Arc::new(Engine::new(&config.policy)?), Arc::new(MemoryLedger::default())))
    }

    /// For dependencies that are in force already, and whose owner lets the background reach them.
    pub fn over(dependencies: Arc<Dependencies>, writes: &Writes) -> Self {
        Self { writes: writes.clone(), dependencies: Arc::new(Current(ArcSwap::new(dependencies))) }
    }

    /// Its writes, and through them its engine.
    pub fn writes(&self) -> &Writes {
        &self.writes
    }

    /// Takes on another policy, in the engine too. On an error nothing changes.
    pub fn reload(&self, config: &Config) -> Result<(), SetupError> {
        let next = Dependencies::new(config, self.writes.engine(), Some(&self.dependencies.0.load()))?;
        self.dependencies.0.store(Arc::new(next));
        Ok(())
    }

    /// The sinks for those of the outbox's routes that are `http`.
    pub fn sinks(&self, config: &Config) -> Sinks {
        self.dependencies.0.load().sinks(config)
    }

    /// Makes a call whose URI is `/DEPENDENCY/PATH`. The answer is what the gateway's would be, headers and problem
    /// details included, and the context's budget, tenant, actor, entity and correlation id travel with it.
    pub async fn send(&self, context: &Context, request: Request<impl Into<Bytes>>) -> Response {
        match self.route(context, request) {
            Ok((target, request)) => target.call(&self.writes, context, request).await,
            Err(refusal) => *refusal,
        }
    }

    pub(crate) fn route(
        &self,
        context: &Context,
        request: Request<impl Into<Bytes>>,
    ) -> Result<(Arc<Target>, Outbound), Box<Response>> {
        let refuse = |failure: Failure| Box::new(Problem::new(&failure, &context.correlation_id).response());
        let ((mut head, body), dependencies) = (request.into_parts(), self.dependencies.0.load());
        let (name, path) = path::split_dependency(head.uri.path());
        let dependency = dependencies.get(&name).ok_or_else(|| {
            refuse(Failure::new(Code::UnknownDependency, format!("the policy has no dependency `{name}` with a url")))
        })?;
        let path = path::normalize(path).map_err(refuse)?;
        let (body, entity) = (body.into(), context.entity.as_ref().map(ToString::to_string));
        let correlation = Some(context.correlation_id.as_str()).filter(|id| !id.is_empty());
        headers::strip_hop_by_hop(&mut head.headers);
        for (name, value) in [
            (CORRELATION, correlation),
            (TENANT, context.tenant.as_deref()),
            (ACTOR, context.actor.as_deref()),
            (ENTITY, entity.as_deref()),
        ] {
            value.inspect(|value| headers::set_text(&mut head.headers, name, value));
        }
        head.headers.insert(CORRELATION, correlation_id(&head.headers));
        let target = dependency
            .target(&head.method, &path, &head.headers, Some(&body))
            .map_err(|undecided| undecided.refuse(context, None))?
            .clone();
        Ok((target, Outbound::forwarded(head.method, (&path, head.uri.query()), head.headers, body)))
    }
}
