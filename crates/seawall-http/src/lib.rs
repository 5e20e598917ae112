//! What HTTP means to Seawall. This crate turns requests into the engine's calls and answers into its verdicts; whether
//! and when anything is sent is the engine's decision alone.

pub mod headers;
pub mod path;
pub mod trace;

mod body;
mod browser;
mod classify;
mod client;
mod context;
mod dependencies;
mod exchange;
mod facts;
mod fingerprint;
mod json;
mod key;
mod last_known;
mod lookup;
mod message;
mod outbound;
mod problem;
mod router;
mod scope;
mod sink;
mod snapshot;
mod socket;
mod target;
mod typed;
mod upload;
mod writing;

pub use body::{Body, BodyError};
pub use browser::refuse_web_pages;
pub use classify::classify;
pub use context::{correlation_id, read_context, read_tenant};
pub use dependencies::{Dependencies, Dependency, SetupError, Undecided};
pub use exchange::Outbound;
pub use key::key_in_header;
pub use outbound::Client;
pub use problem::{Problem, json_response};
pub use socket::poll_send;
pub use target::Target;
pub use typed::{Rejection, read_json};
pub use upload::read_body;

use crate::target::Route;

/// What a caller is answered with.
pub type Response = http::Response<Body>;
