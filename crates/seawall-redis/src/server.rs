//! One shared connection, made in the background and replaced when it fails or falls silent.
//!
//! The redis crate's own manager makes commands wait out a reconnection beyond their timeout, and keeps a connection
//! that has stopped answering.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, ScriptInvocation};
use tokio::sync::watch;
use tokio::time::Instant;

const CONNECT_TIME: Duration = Duration::from_secs(2);
/// The least time between two tries to connect.
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A connection on which commands have gone unanswered for this long is given up.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

type Connected = Option<Result<MultiplexedConnection, String>>;

struct Link {
    connected: watch::Receiver<Connected>,
    begun: Instant,
    state: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    has_failed: bool,
    /// Since when no command has been answered, although one has been sent.
    silent_since: Option<Instant>,
}

impl Link {
    fn is_spent(&self) -> bool {
        let state = self.state.lock();
        state.has_failed && self.begun.elapsed() >= RECONNECT_PAUSE
            || state.silent_since.is_some_and(|since| since.elapsed() >= LONGEST_SILENCE)
    }
}

/// Where a Redis server is. It displays nothing of its URL, which may hold a password.
pub struct Server {
    client: Client,
    link: Mutex<Option<Arc<Link>>>,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Server")
    }
}

impl Server {
    /// Reads `redis://` or, for TLS, `rediss://`.
    pub fn new(url: &str) -> Result<Self, String> {
        // The redis crate takes the process's provider. If there is one already, that is as good.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Ok(Self {
            client: Client::open(url).map_err(|error| format!("the Redis URL cannot be read: {error}"))?,
            link: Mutex::default(),
        })
    }

    fn link(&self) -> Arc<Link> {
        let mut link = self.link.lock();
        link.take_if(|link| link.is_spent());
        let connect = || {
            // Its own task, since a TLS handshake may take longer than any one call is allowed.
            let ((done, connected), client) = (watch::channel(None), self.client.clone());
            tokio::spawn(async move {
                let settings =
                    AsyncConnectionConfig::new().set_connection_timeout(Some(CONNECT_TIME)).set_response_timeout(None);
                done.send_replace(Some(
                    client
                        .get_multiplexed_async_connection_with_config(&settings)
                        .await
                        .map_err(|error| error.to_string()),
                ));
            });
            Arc::new(Link { connected, begun: Instant::now(), state: Mutex::default() })
        };
        link.get_or_insert_with(connect).clone()
    }

    /// The caller sets the time limit.
    pub(crate) async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, String> {
        let link = self.link();
        link.state.lock().silent_since.get_or_insert_with(Instant::now);
        let connected =
            link.connected.clone().wait_for(Option::is_some).await.ok().and_then(|connected| connected.clone());
        let result = match connected.unwrap_or(Err("the connection was not made".to_owned())) {
            Ok(mut connection) => script.invoke_async(&mut connection).await.map_err(|error| error.to_string()),
            Err(cause) => Err(cause),
        };
        // Any error ends the connection: after a failover the old primary answers, but only to say that it is read-only.
        let mut state = link.state.lock();
        (state.has_failed, state.silent_since) = (state.has_failed || result.is_err(), None);
        result
    }
}
