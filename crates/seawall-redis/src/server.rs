//! One shared connection, made in the background and replaced when it fails or falls silent.
//!
//! The redis crate's own manager makes commands wait out a reconnection beyond their timeout, and keeps a connection
//! that has stopped answering.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, RedisError, ScriptInvocation};
use tokio::sync::watch;
use tokio::time::Instant;

const CONNECT_TIME: Duration = Duration::from_secs(2);
/// The least time between two tries to connect.
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A connection on which commands have gone unanswered for this long is given up.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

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

    async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, Mishap> {
        let connected = self.connected.clone().wait_for(Option::is_some).await.ok().and_then(|made| made.clone());
        let result = match connected.unwrap_or(Err("the connection was not made".to_owned())) {
            Ok(mut connection) => {
                self.state.lock().silent_since.get_or_insert_with(Instant::now);
                let answer = script.invoke_async(&mut connection).await;
                answer.map_err(|error| Mishap { cause: cause_of(&error), was_dropped: error.is_connection_dropped() })
            }
            Err(cause) => Err(Mishap { cause, was_dropped: false }),
        };
        // Any error ends the connection: after a failover the old primary answers, but only to say that it is read-only.
        let mut state = self.state.lock();
        (state.has_failed, state.silent_since) = (state.has_failed || result.is_err(), None);
        result
    }
}

struct Mishap {
    cause: String,
    was_dropped: bool,
}

/// The server's own words can quote a command, with its values or a password.
fn cause_of(error: &RedisError) -> String {
    match error.code() {
        _ if error.is_io_error() => error.to_string(),
        Some(code) => format!("it answered {code}"),
        None => error.category().to_owned(),
    }
}

/// Where a Redis server is. It displays nothing of its URL, which may hold a password.
pub struct Server {
    client: Client,
    link: Mutex<Option<Arc<Link>>>,
    complained_at: Mutex<Option<Instant>>,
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
            complained_at: Mutex::default(),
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
                        .map_err(|error| cause_of(&error)),
                ));
            });
            Arc::new(Link { connected, begun: Instant::now(), state: Mutex::default() })
        };
        link.get_or_insert_with(connect).clone()
    }

    /// The caller sets the time limit. A script may be run twice.
    pub(crate) async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, String> {
        let result = match self.link().run(script).await {
            // The redis crate learns only from a command that the server has closed an idle connection.
            Err(Mishap { was_dropped: true, .. }) => self.link().run(script).await,
            result => result,
        };
        result.map_err(|mishap| mishap.cause).inspect_err(|cause| self.complain(cause))
    }

    fn complain(&self, cause: &str) {
        let mut last = self.complained_at.lock();
        if last.is_none_or(|then| then.elapsed() >= COMPLAIN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!(cause, "a call to Redis failed");
        }
    }
}
