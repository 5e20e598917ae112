//! One origin's connections. Each thread keeps its own, so a request never changes threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::HeaderValue;
use parking_lot::Mutex;
use rustls::ClientConfig;
use seawall::Fault;
use seawall_config::{Proxy, Transport};
use thread_local::ThreadLocal;
use tokio::time::{Instant, sleep, timeout};
use url::{Position, Url};

use super::{Link, Sender, TlsConfigs, connect};

const LONGEST_IDLE: Duration = Duration::from_secs(30);
const MOST_IDLE_PER_THREAD: usize = 1024;
/// A connection whose last answer is complete is ready at once, unless its request is somehow still being written.
const READY_WAIT: Duration = Duration::from_millis(5);

/// How recently a connection must have been used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// For a call that is simply repeated if the server has just closed the connection.
    Any,
    /// For a write, whose outcome would be unknown. Servers close idle connections after as little as two seconds.
    LastSecond,
}

struct Idle {
    link: Link,
    since: Instant,
}

pub(crate) struct Origin {
    pub(super) url: Url,
    pub(super) host: HeaderValue,
    pub(super) transport: Transport,
    pub(super) tls: Option<Arc<ClientConfig>>,
    /// The most recently used is last. An HTTP/2 connection stays here while it is in use, since calls share it.
    idle: ThreadLocal<Mutex<Vec<Idle>>>,
    has_reaper: AtomicBool,
}

/// A connection in use. If it is dropped and not put back, an HTTP/1 connection closes.
pub(crate) struct Connection {
    pub(super) link: Link,
    pub(super) origin: Arc<Origin>,
}

impl Origin {
    pub fn new(url: &Url, transport: &Transport, tls: &mut TlsConfigs) -> Result<Self, String> {
        let tls = (url.scheme() == "https").then(|| tls.build(transport)).transpose();
        Ok(Self {
            url: url.clone(),
            host: url[Position::BeforeHost..Position::AfterPort]
                .parse()
                .map_err(|_| "its host cannot be put in a header")?,
            transport: transport.clone(),
            tls: tls.map_err(|error| format!("its TLS settings cannot be used: {error}"))?,
            idle: ThreadLocal::new(),
            has_reaper: AtomicBool::new(false),
        })
    }

    pub fn serves(&self, url: &Url, transport: &Transport) -> bool {
        self.url.origin() == url.origin() && self.transport == *transport
    }

    /// The proxy that takes each request itself, as opposed to one that only tunnels TLS.
    pub(super) fn forwarding_proxy(&self) -> Option<&Proxy> {
        self.transport.proxy.as_ref().filter(|_| self.tls.is_none())
    }

    pub async fn connection(self: &Arc<Self>, freshness: Freshness) -> Result<Connection, Fault> {
        while let Some(mut link) = self.take_idle(freshness) {
            let is_ready = match &mut link.sender {
                Sender::Http1 { sender, .. } => {
                    sender.is_ready() || matches!(Box::pin(timeout(READY_WAIT, sender.ready())).await, Ok(Ok(())))
                }
                Sender::Http2(_) => true,
            };
            if is_ready {
                return Ok(Connection { link, origin: self.clone() });
            }
        }
        if !self.has_reaper.swap(true, Relaxed) {
            tokio::spawn(reap(Arc::downgrade(self)));
        }
        let link = Box::pin(connect::connect(self)).await?;
        link.share().into_iter().for_each(|shared| self.keep(shared));
        Ok(Connection { link, origin: self.clone() })
    }

    /// One that is not fit for use is closed, since a new one is about to take its place.
    fn take_idle(&self, freshness: Freshness) -> Option<Link> {
        let mut idle = self.idle.get_or_default().lock();
        let latest = idle.pop()?;
        let is_stale = freshness == Freshness::LastSecond && latest.since.elapsed() >= Duration::from_secs(1);
        if is_stale
            || !latest.link.fuse.is_fit()
            || matches!(&latest.link.sender, Sender::Http2(sender) if sender.is_closed())
        {
            return None;
        }
        idle.extend(latest.link.share().map(|link| Idle { link, since: latest.since }));
        Some(latest.link)
    }

    fn keep(&self, link: Link) {
        if !link.fuse.is_fit() {
            return;
        }
        let mut idle = self.idle.get_or_default().lock();
        if link.is_shared() {
            idle.clear();
        }
        if idle.len() < MOST_IDLE_PER_THREAD {
            idle.push(Idle { link, since: Instant::now() });
        }
    }
}

impl Connection {
    pub(super) fn put_back(self) {
        self.link.fuse.end_request();
        self.origin.keep(self.link);
    }
}

async fn reap(origin: Weak<Origin>) {
    loop {
        sleep(LONGEST_IDLE / 6).await;
        let Some(origin) = origin.upgrade() else { return };
        origin.idle.iter().for_each(|idle| idle.lock().retain(|connection| connection.since.elapsed() < LONGEST_IDLE));
    }
}
