//! The gateway's own settings: flags first, then the policy file, then the defaults.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use seawall_config::Config;
use seawall_durable::Location;
use secrecy::ExposeSecret;

use crate::Error;

/// What a process is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It serves calls, and settles their writes.
    #[default]
    Gateway,
    /// It delivers the outbox's events. It has an admin listener only if [`Options::admin`] says where.
    Relay,
}

/// How to start a gateway or a relay. What is `None` comes from the policy file, or is the default.
#[derive(Clone, Default)]
pub struct Options {
    /// What the process is for.
    pub role: Role,
    /// The policy file.
    pub config: PathBuf,
    /// Where callers connect.
    pub listen: Option<SocketAddr>,
    /// Where operators and monitors connect.
    pub admin: Option<SocketAddr>,
    /// The ledger's URL.
    pub store: Option<String>,
    /// Threads that serve calls.
    pub workers: Option<u32>,
    /// How long to go on accepting after `/readyz` has begun to fail.
    pub drain_delay: Option<Duration>,
    /// The token for the admin API. With none, one is made and kept in a file.
    pub admin_token: Option<String>,
}

pub(crate) struct Settings {
    pub listen: Option<SocketAddr>,
    pub admin: Option<SocketAddr>,
    pub store: Location,
    pub workers: usize,
}

impl Settings {
    pub fn resolve(options: &Options, config: &Config) -> Result<Self, Error> {
        let (file, is_gateway) = (&config.gateway, options.role == Role::Gateway);
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Ok(Self {
            listen: is_gateway.then(|| options.listen.or(file.listen).unwrap_or((Ipv4Addr::LOCALHOST, 7400).into())),
            // The file's address is the gateway's, which may be running beside a relay.
            admin: options.admin.or(is_gateway.then(|| file.admin.unwrap_or((Ipv4Addr::LOCALHOST, 7401).into()))),
            store: match &options.store {
                Some(url) => Location::parse(url, Path::new(""))?,
                None => store_location(&options.config, config)?,
            },
            workers: options.workers.or(file.workers).map_or_else(cores, |workers| workers.max(1) as usize),
        })
    }
}

/// The store that the policy file at `path` names, or the default. A relative path starts at that file, since a
/// gateway that was started from another folder would otherwise get an empty ledger, and send everything again.
pub fn store_location(path: &Path, config: &Config) -> Result<Location, Error> {
    let url = match &config.gateway.store {
        Some(url) => url.expose_secret(),
        None if is_container() => return Err(Error::UnnamedStore),
        None => "sqlite://seawall.db",
    };
    Ok(Location::parse(url, path.parent().unwrap_or(Path::new("")))?)
}

/// The marks that Docker, Podman, Kubernetes, systemd-nspawn and LXC, ECS and Cloud Run leave.
fn is_container() -> bool {
    let variables = ["KUBERNETES_SERVICE_HOST", "container", "ECS_CONTAINER_METADATA_URI_V4", "K_SERVICE"];
    ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists())
        || variables.iter().any(|name| std::env::var_os(name).is_some())
}
