//! The policy in force, and its reload.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use seawall::event::Sinks;
use seawall::write::{Routes, Tender, Writes};
use seawall::{Engine, Policy};
use seawall_config::{Config, ConfigError, GatewaySettings, OTHER_WRITES, Purpose};
use seawall_console::Console;
use seawall_durable::Relay;
use seawall_http::{Client, Dependencies, SetupError};
use seawall_redis::{Redis, Server};
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::clients::{Clients, implied_tenant};
use crate::{Error, sinks};

/// Files are polled, which also sees a swapped symlink and works on network file systems.
const WATCH_EVERY: Duration = Duration::from_millis(250);

/// Each file that the policy draws on, with its time of change and its size.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Stamps(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Stamps {
    fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamp = |path: &Path| path.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        Self(paths.into_iter().map(|path| (stamp(&path), path)).map(|(stamp, path)| (path, stamp)).collect())
    }

    fn again(&self) -> Self {
        Self::of(self.0.iter().map(|(path, _)| path.clone()))
    }
}

/// A bad policy has stamps too, since a change to any of its files may mend it.
pub(crate) fn load(path: &Path, purpose: Purpose) -> (Result<Config, ConfigError>, Stamps) {
    // Stamped first, so that a change during the reading is noticed.
    let mut stamps = Stamps::of([path.to_owned()]);
    let config = Config::load(path, purpose);
    stamps.0.extend(Stamps::of(config.as_ref().map_or_else(ConfigError::files, |config| &config.files).to_vec()).0);
    (config, stamps)
}

/// One version of the policy. A call keeps the one that it began under.
pub(crate) struct InForce {
    pub dependencies: Arc<Dependencies>,
    pub clients: Clients,
    pub config: Config,
    sinks: Sinks,
}

impl InForce {
    /// A relay has no `listen`.
    fn new(
        config: Config,
        listen: Option<SocketAddr>,
        engine: &Engine,
        previous: Option<&Self>,
    ) -> Result<Self, Error> {
        if let Some(listen) =
            listen.filter(|listen| config.gateway.clients.is_empty() && !listen.ip().to_canonical().is_loopback())
        {
            return Err(Error::NoClients(listen));
        }
        // Whatever can fail comes before the engine takes on the policy.
        let kafka = if listen.is_none() { Some(sinks::Kafka::connect(&config)?) } else { None };
        let (before, now) = (
            previous.and_then(|previous| previous.config.redis.as_ref()).map(ExposeSecret::expose_secret),
            config.redis.as_ref().map(ExposeSecret::expose_secret),
        );
        let redis = now.filter(|_| now != before).map(Server::new).transpose().map_err(Error::Messaging)?;
        let mut dependencies = Dependencies::new(&config, engine, previous.map(|previous| &*previous.dependencies))?;
        if now != before {
            let redis = redis.map(|server| Redis::new(server, engine)).transpose().map_err(SetupError::from)?;
            engine.share_rate_limits(redis.map(|redis| Arc::new(redis) as _));
            // That made new operations.
            dependencies = Dependencies::new(&config, engine, Some(&dependencies))?;
        }
        let mut sinks = dependencies.sinks(&config);
        sinks.extend(kafka.into_iter().flat_map(|kafka| kafka.sinks(&config, engine)));
        Ok(Self { dependencies: Arc::new(dependencies), clients: Clients::new(&config.gateway.clients), sinks, config })
    }

    /// Where a relay's events go.
    pub fn sinks(&self, writes: &Writes) -> Sinks {
        let mut sinks = seawall_camunda::sinks(&Client::over(self.dependencies.clone(), writes));
        sinks.extend(self.sinks.clone());
        sinks
    }

    fn needs_restart_for(&self, next: &Self) -> bool {
        let fixed = |GatewaySettings { listen, admin, store, workers, .. }: &GatewaySettings| {
            (*listen, *admin, *workers, store.as_ref().map(|url| url.expose_secret().to_owned()))
        };
        fixed(&self.config.gateway) != fixed(&next.config.gateway)
    }

    /// Whether the same request could have another record under `next`.
    fn moves_keys_in(&self, next: &Self) -> bool {
        let (now, then) = (&self.config, &next.config);
        let places: HashMap<_, _> =
            now.endpoints.iter().map(|one| ((&*one.dependency, &*one.operation), &one.key)).collect();
        let tenants: HashMap<_, _> =
            now.gateway.clients.iter().map(|client| (&client.name, implied_tenant(client))).collect();
        // A new operation's writes were undeclared ones, and the first clients were callers without a name.
        let place_of =
            |dependency, operation| places.get(&(dependency, operation)).or(places.get(&(dependency, OTHER_WRITES)));
        let tenant_of = |name| tenants.get(name).or(tenants.is_empty().then_some(&None));
        then.endpoints
            .iter()
            .any(|one| place_of(&*one.dependency, &*one.operation).is_some_and(|&place| *place != one.key))
            || then
                .gateway
                .clients
                .iter()
                .any(|client| tenant_of(&client.name).is_some_and(|&tenant| tenant != implied_tenant(client)))
    }
}

/// What takes on each new version.
pub(crate) struct Followers {
    pub relay: Relay,
    pub writes: Writes,
    pub console: Arc<Console>,
}

pub(crate) struct LivePolicy {
    path: PathBuf,
    listen: Option<SocketAddr>,
    pub followers: OnceLock<Followers>,
    engine: Arc<Engine>,
    current: ArcSwap<InForce>,
    /// The files as they were last read. It is held during a reload, so that two never overlap.
    read: Mutex<Stamps>,
}

impl LivePolicy {
    pub fn new(path: PathBuf, listen: Option<SocketAddr>, config: Config, stamps: Stamps) -> Result<Self, Error> {
        let engine = Arc::new(Engine::new(&Policy::default()).map_err(SetupError::from)?);
        let current = ArcSwap::from_pointee(InForce::new(config, listen, &engine, None)?);
        Ok(Self { path, listen, followers: OnceLock::new(), engine, current, read: Mutex::new(stamps) })
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub fn current(&self) -> Arc<InForce> {
        self.current.load_full()
    }

    /// The longest that any call can take before its answer begins.
    pub fn longest_call(&self) -> Duration {
        self.engine.operations().iter().map(|operation| operation.policy().deadline()).max().unwrap_or_default()
    }

    pub async fn reload(self: &Arc<Self>) {
        let mut read = self.read.lock().await;
        *read = read.again();
        let live = self.clone();
        let reload = move || {
            let (config, stamps) =
                load(&live.path, if live.listen.is_some() { Purpose::Serve } else { Purpose::General });
            if let Err(error) = config.map_err(Error::from).and_then(|config| live.swap(config)) {
                tracing::error!(%error, "the policy was not reloaded; the one before stays in force");
            }
            stamps
        };
        match spawn_blocking(reload).await {
            Ok(stamps) => *read = stamps,
            Err(error) => tracing::error!(%error, "the policy was not reloaded"),
        }
    }

    fn swap(&self, config: Config) -> Result<(), Error> {
        let previous = self.current();
        let next = InForce::new(config, self.listen, &self.engine, Some(&previous))?;
        if previous.needs_restart_for(&next) {
            tracing::warn!("a change to listen, admin, store or workers takes effect only at a restart");
        }
        if previous.moves_keys_in(&next) {
            tracing::warn!(
                "a `key` or a client's implied tenant has changed, so a repeat of an earlier write can count as a new one"
            );
        }
        if let Some(Followers { relay, writes, console }) = self.followers.get() {
            relay.set_sinks(next.sinks(writes));
            console.set_policy(&next.config);
        }
        self.current.store(Arc::new(next));
        tracing::info!(file = %self.path.display(), "the policy was reloaded");
        Ok(())
    }

    /// Reloads when a file has changed and then stayed the same for a moment, since half a policy may be a valid one.
    pub async fn watch(self: Arc<Self>) {
        let mut seen = None;
        loop {
            sleep(WATCH_EVERY).await;
            let read = self.read.lock().await.clone();
            let now = read.again();
            if now != read && seen.as_ref() == Some(&now) {
                self.reload().await;
            }
            seen = Some(now);
        }
    }
}

impl Routes for LivePolicy {
    fn route(&self, dependency: &str, operation: &str) -> Option<Box<dyn Tender>> {
        self.current.load().dependencies.route(dependency, operation)
    }
}
