//! Redis, as something that makes a service faster and never decides what is true. Every call goes through the engine as
//! the dependency `redis`, so a Redis that is dead or hung costs one short timeout, and nothing once its circuit is open.

mod cache;
mod limiter;
mod server;

use std::sync::Arc;

use redis::{FromRedisValue, ScriptInvocation};
use seawall::typed::{Reader, Trouble};
use seawall::{Context, Engine, Failure, PolicyError};
use seawall_config::{Config, REDIS, REDIS_OPERATION};
use secrecy::ExposeSecret;

pub use cache::{Cache, Cached};
pub use server::Server;

/// A Redis server under a policy. As a [`seawall::SharedLimiter`] it makes an engine's rate limits count across nodes.
#[derive(Clone, Debug)]
pub struct Redis {
    server: Arc<Server>,
    calls: Reader,
}

impl Redis {
    /// The server in the `redis` section of `config`, which must be the engine's policy. Nothing is connected yet.
    pub fn from_config(config: &Config, engine: &Engine) -> Result<Self, String> {
        let url = config.redis.as_ref().ok_or("the policy has no `redis` section")?;
        Self::new(Server::new(url.expose_secret())?, engine).map_err(|error| error.to_string())
    }

    /// `server`, under the engine's policy for the operation `redis._read`.
    pub fn new(server: Server, engine: &Engine) -> Result<Self, PolicyError> {
        Ok(Self { server: Arc::new(server), calls: engine.read(&format!("{REDIS}.{REDIS_OPERATION}"))? })
    }

    async fn run<T: FromRedisValue + Send>(
        &self,
        context: &Context,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, Failure> {
        Ok(self.calls.call(context, |_| async { self.server.run(script).await.map_err(Trouble::transient) }).await?)
    }
}
