//! The `gateway` and `operators` sections.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use secrecy::SecretString;

/// The gateway's own settings. Flags and `SEAWALL_*` variables override them.
#[derive(Clone, Debug, Default)]
pub struct GatewaySettings {
    /// Where callers connect.
    pub listen: Option<SocketAddr>,
    /// Where operators and monitors connect.
    pub admin: Option<SocketAddr>,
    /// The ledger's URL, which may hold a password.
    pub store: Option<SecretString>,
    /// Threads that serve calls.
    pub workers: Option<u32>,
    /// How long the gateway goes on accepting after it has begun to fail `/readyz`.
    pub drain_delay: Duration,
    /// Who may call. With none, anyone on this machine may.
    pub clients: Vec<Client>,
}

/// An application that may call the gateway.
#[derive(Clone, Debug)]
pub struct Client {
    /// Its name.
    pub name: String,
    /// What it sends as `Seawall-Token`.
    pub token: SecretString,
    /// For whom it may call.
    pub tenants: Tenants,
    /// Its role, for rate limits.
    pub role: Option<String>,
}

/// The operator who has the admin token.
pub const ADMIN: &str = "admin";

/// Someone who may use the console and the admin API.
#[derive(Clone, Debug)]
pub struct Operator {
    /// The name under which their acts are recorded.
    pub name: String,
    /// What they sign in with.
    pub token: SecretString,
    /// Otherwise they can only look.
    pub may_act: bool,
}

/// For whom a client may call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tenants {
    /// For any tenant, or none.
    Any,
    /// For one of these. If there are none, it names no tenant.
    Only(BTreeSet<String>),
}

/// Reads an address to listen on: `127.0.0.1:7400`, `[::1]:7400` or `localhost:7400`.
pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.strip_prefix("localhost:").map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    text.parse().map_err(|_| "not an IP address and a port, such as 127.0.0.1:7400")
}

/// The login can be tried without end, so an operator's token must be too long to guess.
pub const SHORTEST_TOKEN: usize = 16;
