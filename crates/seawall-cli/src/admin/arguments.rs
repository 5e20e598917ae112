//! The commands that speak to a running gateway, relay or service.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum Admin {
    /// List or show writes in the ledger
    Attempts(Group<Attempts>),
    /// List, show or decide fallout cases
    Fallout(Group<Fallout>),
    /// Tell all that has happened to a business entity
    Timeline {
        /// As in order/ord_123
        entity: String,
        #[arg(long)]
        tenant: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// List, show or force circuits
    Circuits(Group<Circuits>),
    /// List, replay or discard dead letters, dead jobs, parked events and workflow incidents
    Dlq(Group<Dlq>),
    /// Show what waits in the outbox and among the jobs
    Backlog(Connection),
}

#[derive(Args)]
pub struct Group<T: Subcommand> {
    /// The default is `list`
    #[command(subcommand)]
    pub verb: Option<T>,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
#[command(
    after_help = "Exits with 1 if it is refused, 2 for a wrong command, 3 if Seawall or its store cannot be reached, and 4 if the token will not do."
)]
pub struct Connection {
    /// The admin listener, as HOST:PORT or a URL
    #[arg(long, global = true, env = "SEAWALL_ADMIN", value_name = "ADDR", default_value = "127.0.0.1:7401")]
    pub admin: String,
    /// A file with your token [default: the variable SEAWALL_ADMIN_TOKEN, or else ./seawall.admin-token]
    #[arg(long, global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Print the API's JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct Scope {
    #[arg(long)]
    pub tenant: Option<String>,
    /// The most to list [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// List all there are
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
}

#[derive(Args, Default)]
pub struct WriteFilter {
    /// QUEUED, PENDING, SUCCEEDED, FAILED, UNKNOWN or RECONCILED
    #[arg(long)]
    pub status: Option<String>,
    /// The caller's idempotency key
    #[arg(long)]
    pub key: Option<String>,
    /// As in order/ord_123
    #[arg(long)]
    pub entity: Option<String>,
    #[arg(long)]
    pub correlation_id: Option<String>,
    #[arg(long)]
    pub dependency: Option<String>,
    #[arg(long)]
    pub operation: Option<String>,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Args, Default)]
pub struct CaseFilter {
    /// [default: open]
    #[arg(long, value_parser = ["open", "resolved", "all"])]
    pub state: Option<String>,
    #[arg(long, value_parser = ["critical", "high", "medium"])]
    pub severity: Option<String>,
    /// Such as UNKNOWN_OUTCOME or DEAD_LETTER
    #[arg(long)]
    pub category: Option<String>,
    #[arg(long)]
    pub dependency: Option<String>,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Args)]
pub struct Decision {
    #[arg(value_name = "CASE", required = true)]
    pub cases: Vec<String>,
    /// What you found, and where
    #[arg(long)]
    pub note: String,
    /// Your name, if you use the shared admin token
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
}

#[derive(Args)]
pub struct Verdict {
    #[arg(long, value_parser = ["applied", "not-applied"])]
    pub outcome: String,
    /// Refuse if the write has changed since `show` printed this generation
    #[arg(long, value_name = "N")]
    pub generation: Option<i64>,
}

#[derive(Args)]
pub struct Order {
    pub circuit: String,
    #[arg(long)]
    pub reason: String,
    /// Your name, if you use the shared admin token
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
}

#[derive(Args)]
pub struct Force {
    #[command(flatten)]
    pub order: Order,
    /// How long it holds, such as 30m [default: until a reset]
    #[arg(long = "for", value_name = "DURATION")]
    pub lasts: Option<String>,
}

#[derive(Subcommand)]
pub enum Attempts {
    /// Newest first
    List(WriteFilter),
    /// One write, with every try and lookup
    Show { id: String },
}

#[derive(Subcommand)]
pub enum Fallout {
    /// Open cases come gravest and oldest first, and others newest first
    List(CaseFilter),
    /// One case, with its evidence
    Show { id: String },
    /// Say what became of a write. After not-applied it may be sent again
    Resolve {
        #[command(flatten)]
        verdict: Verdict,
        #[command(flatten)]
        decision: Decision,
    },
    /// Ask for one more lookup or resend
    Reconcile(Decision),
}

#[derive(Subcommand)]
pub enum Circuits {
    /// As they stand on the node that answers
    List,
    /// One circuit, with its orders
    Show { circuit: String },
    /// Refuse every call, on all nodes
    Open(Force),
    /// Send every call however many fail, on all nodes
    Close(Force),
    /// End any order, and start the breakers afresh
    Reset(Order),
}

#[derive(Subcommand)]
pub enum Dlq {
    /// Oldest first
    List(CaseFilter),
    /// One case, with its cause
    Show { id: String },
    /// Have it tried again
    Replay(Decision),
    /// Delete it for good
    Discard(Decision),
}
