//! A policy's dependencies, ready to be called.

use std::sync::Arc;

use foldhash::HashMap;
use http::{HeaderMap, Method};
use seawall::write::Tender;
use seawall::{Context, Digester, Engine, Failure, Outcome, PolicyError};
use seawall_config::{Config, Endpoint, KeyPlace, OAuth2, OTHER_READS, OTHER_WRITES, Transport};
use url::Url;

use crate::client::{Origin, TlsConfigs, Tokens};
use crate::last_known::Memory;
use crate::message::Message;
use crate::router::Router;
use crate::{Problem, Response, Route, Target, scope};

/// Why a policy cannot be put into force.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The engine refuses it.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// A dependency's connection settings cannot be used.
    #[error("the dependency {0} cannot be reached: {1}")]
    Unreachable(String, String),
    /// The fallbacks' memory cannot be set up.
    #[error("the memory for fallbacks cannot be set up: {0}")]
    Memory(String),
}

/// One dependency's operations.
pub struct Dependency {
    router: Router<Arc<Target>>,
    other_reads: Arc<Target>,
    other_writes: Arc<Target>,
    by_name: HashMap<String, Arc<Target>>,
    largest_body: usize,
}

/// A request's operation depends on a body that cannot be read. A guess could repeat a write, or misreport its key.
pub struct Undecided<'a>(&'a Target);

impl Undecided<'_> {
    /// `cause` is why the body has not been read, if it has not. The outcome is unknown even if the likeliest operation is a
    /// read, since the next may be a write.
    pub fn refuse(&self, context: &Context, cause: Option<Failure>) -> Response {
        let failure = cause.unwrap_or_else(|| {
            Failure::invalid(
                "its operation depends on its body, which cannot be read: JSON must be valid, Content-Encoding gzip, deflate, \
                 br or zstd, and the body at most 16 MiB once unpacked",
            )
        });
        self.0.problem(&Problem { outcome: Some(Outcome::Unknown), ..Problem::new(&failure, &context.correlation_id) })
    }
}

impl Dependency {
    /// The operation that takes a request. `path` is normalized and below the dependency's name, and `body` is `None` if it
    /// has not been read.
    pub fn target(
        &self,
        method: &Method,
        path: &str,
        headers: &HeaderMap,
        body: Option<&[u8]>,
    ) -> Result<&Arc<Target>, Undecided<'_>> {
        let request = body.map_or_else(|| Message::head(headers), |body| Message::request(headers, body));
        match self.router.find(method, path, &request) {
            Some(found) => found.map_err(|likeliest| Undecided(likeliest)),
            None if matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS) => Ok(&self.other_reads),
            None => Ok(&self.other_writes),
        }
    }

    /// The largest body that any of its operations takes. Which one a request is for may depend on its body.
    pub fn largest_body(&self) -> usize {
        self.largest_body
    }
}

/// Every dependency under one version of the policy.
pub struct Dependencies {
    by_name: HashMap<String, Dependency>,
    origins: Origins,
    memory: Arc<Memory>,
}

/// Connection pools, by host.
#[derive(Default)]
struct Origins(HashMap<String, Vec<Arc<Origin>>>);

impl Origins {
    fn find(&self, url: &Url, transport: &Transport) -> Option<&Arc<Origin>> {
        self.0.get(url.authority())?.iter().find(|origin| origin.serves(url, transport))
    }
}

#[derive(Default)]
struct Connector<'a> {
    old: Option<&'a Origins>,
    origins: Origins,
    tls: TlsConfigs,
    tokens: HashMap<*const OAuth2, Arc<Tokens>>,
}

impl Connector<'_> {
    fn origin(&mut self, url: &Url, transport: &Transport) -> Result<Arc<Origin>, String> {
        if let Some(origin) = self.origins.find(url, transport) {
            return Ok(origin.clone());
        }
        let kept = self.old.and_then(|old| old.find(url, transport)).cloned();
        let origin = kept.map_or_else(|| Origin::new(url, transport, &mut self.tls).map(Arc::new), Ok)?;
        self.origins.0.entry(url.authority().to_owned()).or_default().push(origin.clone());
        Ok(origin)
    }

    fn connect(&mut self, endpoint: &Endpoint) -> Result<(Arc<Origin>, Option<Arc<Tokens>>), String> {
        let origin = self.origin(&endpoint.url, &endpoint.transport)?;
        let Some(settings) = &endpoint.oauth2 else { return Ok((origin, None)) };
        let issuer = self.origin(&settings.token_url, &endpoint.transport)?;
        // Operations that inherit one `auth` share one token.
        let tokens =
            self.tokens.entry(Arc::as_ptr(settings)).or_insert_with(|| Arc::new(Tokens::new(settings.clone(), issuer)));
        Ok((origin, Some(tokens.clone())))
    }
}

impl Dependencies {
    /// Puts `config` into force in `engine`. Connections and last known answers carry over from `previous`. On an error
    /// nothing has changed.
    pub fn new(config: &Config, engine: &Engine, previous: Option<&Self>) -> Result<Self, SetupError> {
        let memory = previous
            .map_or_else(|| Memory::new().map(Arc::new), |previous| Ok(previous.memory.clone()))
            .map_err(SetupError::Memory)?;
        let mut connector = Connector { old: previous.map(|previous| &previous.origins), ..Default::default() };
        let connect = |endpoint| {
            connector.connect(endpoint).map_err(|why| SetupError::Unreachable(endpoint.dependency.clone(), why))
        };
        let connections: Vec<_> = config.endpoints.iter().map(connect).collect::<Result<_, _>>()?;
        engine.reload(&config.policy)?;

        let (mut targets, mut selectors) = (HashMap::<String, Vec<Arc<Target>>>::default(), HashMap::default());
        for (endpoint, (origin, tokens)) in config.endpoints.iter().zip(connections) {
            let Some(operation) = engine.operation(&endpoint.dependency, &endpoint.operation) else { continue };
            let siblings = config.endpoints.iter().filter(|other| other.dependency == endpoint.dependency);
            let target = Target {
                selectors: selectors.entry(&endpoint.dependency).or_insert_with(|| scope::selectors(siblings)).clone(),
                destination: destination(endpoint),
                endpoint: endpoint.clone(),
                operation,
                origin,
                tokens,
                memory: memory.clone(),
            };
            targets.entry(endpoint.dependency.clone()).or_default().push(Arc::new(target));
        }
        let by_name = targets.into_iter().filter_map(|(name, targets)| Some((name, dependency(&targets)?))).collect();
        Ok(Self { by_name, origins: connector.origins, memory })
    }

    /// The dependency with this name.
    pub fn get(&self, name: &str) -> Option<&Dependency> {
        self.by_name.get(name)
    }

    /// An operation by its names, for the background.
    pub fn route(&self, dependency: &str, operation: &str) -> Option<Box<dyn Tender>> {
        Some(Box::new(Route(self.get(dependency)?.by_name.get(operation)?.clone())))
    }
}

/// A write that is sent again must reach the same place with its key in the same place, or it is not deduplicated.
/// The path may hold a secret, so only a digest of it is stored.
fn destination(endpoint: &Endpoint) -> String {
    let mut digester = Digester::new("seawall destination");
    digester.field(endpoint.url.path().trim_end_matches('/'));
    match &endpoint.key {
        KeyPlace::Header(name) => digester.field("header").field(name),
        KeyPlace::Json(pointer) => digester.field("json").field(pointer),
        KeyPlace::Form(field) => digester.field("form").field(field),
    };
    format!("{} {:08x}", endpoint.url.origin().ascii_serialization(), digester.uuid().as_fields().0)
}

/// `None` for a dependency that has no URL of its own.
fn dependency(targets: &[Arc<Target>]) -> Option<Dependency> {
    let mut router = Router::default();
    for target in targets {
        target.endpoint.route.iter().for_each(|route| router.add(route, target.clone()));
    }
    let by_name: HashMap<_, _> =
        targets.iter().map(|target| (target.endpoint.operation.clone(), target.clone())).collect();
    Some(Dependency {
        router,
        other_reads: by_name.get(OTHER_READS)?.clone(),
        other_writes: by_name.get(OTHER_WRITES)?.clone(),
        largest_body: targets.iter().map(|target| target.endpoint.max_body_size).max()?,
        by_name,
    })
}
