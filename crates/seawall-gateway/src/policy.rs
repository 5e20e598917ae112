//! The policy in force, and its reload.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use seawall::write::{Routes, Tender};
use seawall::{Engine, Policy};
use seawall_config::{Config, ConfigError, GatewaySettings, Purpose};
use seawall_http::{Dependencies, SetupError};
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::Error;
use crate::clients::Clients;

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

pub(crate) fn load(path: &Path, purpose: Purpose) -> Result<(Config, Stamps), ConfigError> {
    // Stamped first, so that a change during the reading is noticed.
    let mut stamps = Stamps::of([path.to_owned()]);
    let config = Config::load(path, purpose)?;
    stamps.0.extend(Stamps::of(config.files.clone()).0);
    Ok((config, stamps))
}

/// One version of the policy. A call keeps the one that it began under.
pub(crate) struct InForce {
    pub dependencies: Dependencies,
    pub clients: Clients,
    pub settings: GatewaySettings,
}

impl InForce {
    fn new(config: Config, listen: SocketAddr, engine: &Engine, previous: Option<&Self>) -> Result<Self, Error> {
        if config.gateway.clients.is_empty() && !listen.ip().to_canonical().is_loopback() {
            return Err(Error::NoClients(listen));
        }
        let dependencies = Dependencies::new(&config, engine, previous.map(|previous| &previous.dependencies))?;
        Ok(Self { dependencies, clients: Clients::new(&config.gateway.clients), settings: config.gateway })
    }

    fn needs_restart_for(&self, next: &Self) -> bool {
        let fixed = |GatewaySettings { listen, admin, store, workers, .. }: &GatewaySettings| {
            (*listen, *admin, *workers, store.as_ref().map(|url| url.expose_secret().to_owned()))
        };
        fixed(&self.settings) != fixed(&next.settings)
    }
}

pub(crate) struct LivePolicy {
    path: PathBuf,
    listen: SocketAddr,
    engine: Arc<Engine>,
    current: ArcSwap<InForce>,
    /// The files as they were last read. It is held during a reload, so that two never overlap.
    read: Mutex<Stamps>,
}

impl LivePolicy {
    pub fn new(path: PathBuf, listen: SocketAddr, config: Config, stamps: Stamps) -> Result<Self, Error> {
        let engine = Arc::new(Engine::new(&Policy::default()).map_err(SetupError::from)?);
        let current = ArcSwap::from_pointee(InForce::new(config, listen, &engine, None)?);
        Ok(Self { path, listen, engine, current, read: Mutex::new(stamps) })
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
        match spawn_blocking(move || live.swap()).await {
            Ok(Ok(stamps)) => *read = stamps,
            Ok(Err(error)) => tracing::error!(%error, "the policy was not reloaded; the one before stays in force"),
            Err(error) => tracing::error!(%error, "the policy was not reloaded"),
        }
    }

    fn swap(&self) -> Result<Stamps, Error> {
        let ((config, stamps), previous) = (load(&self.path, Purpose::Serve)?, self.current());
        let next = InForce::new(config, self.listen, &self.engine, Some(&previous))?;
        if previous.needs_restart_for(&next) {
            tracing::warn!("a change to listen, admin, store or workers takes effect only at a restart");
        }
        self.current.store(Arc::new(next));
        tracing::info!(file = %self.path.display(), "the policy was reloaded");
        Ok(stamps)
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
