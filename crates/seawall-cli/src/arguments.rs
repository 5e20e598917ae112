//! The command line.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

/// The resilience layer between a service and what it depends on.
#[derive(Parser)]
#[command(name = "seawall", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what Seawall does about a flaky payment provider. Needs no setup
    Demo {
        /// Keep the gateway running afterwards, with live traffic, and print a link to its console
        #[arg(long)]
        stay: bool,
    },
    /// Write a starter policy file
    Init(PolicyFile),
    /// Print a policy made from another library's settings
    #[command(subcommand)]
    Import(crate::import::Import),
    /// Review a policy file, or those of a call chain. Exits 0 if they are usable and 1 if not
    Check(Check),
    /// Show what a policy would do in an outage, a slowdown or another scenario. Exits 1 if an expectation is missed
    Simulate(crate::simulate::Simulate),
    /// Propose timeouts, thresholds, bulkhead sizes and retries from observed calls
    Tune(crate::tune::Tune),
    /// Print the policy file's JSON Schema, for editors
    Schema,
    /// Run the gateway
    Serve(Serve),
    /// Deliver the events in the outbox to Kafka or to HTTP dependencies
    Relay(Service),
    /// Make or update the store's tables. `serve` also does this when it starts
    Migrate {
        /// sqlite://PATH or postgres://... [default: the policy file's store]
        #[arg(long, env = "SEAWALL_STORE", value_name = "URL", hide_env_values = true)]
        store: Option<String>,
        /// It has just been restored from a backup: make its queued writes unknown, since they may have been delivered
        #[arg(long)]
        restored: bool,
        #[command(flatten)]
        file: PolicyFile,
    },
    #[command(flatten)]
    Admin(crate::admin::Admin),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct PolicyFile {
    /// The policy file
    #[arg(long, short, env = "SEAWALL_CONFIG", value_name = "FILE", default_value = "seawall.yaml")]
    config: PathBuf,
    /// The same as --config
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
}

impl PolicyFile {
    pub fn path(&self) -> &Path {
        self.file.as_ref().unwrap_or(&self.config)
    }
}

#[derive(Args)]
pub struct Check {
    /// The policy file. For a call chain give each service's, outermost first
    #[arg(long, short, env = "SEAWALL_CONFIG", value_name = "FILE", default_value = "seawall.yaml", num_args = 1..)]
    config: Vec<PathBuf>,
    /// The same as --config
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit 1 for a warning too
    #[arg(long)]
    pub strict: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Check {
    pub fn paths(&self) -> &[PathBuf] {
        if self.files.is_empty() { &self.config } else { &self.files }
    }
}

/// What `serve` and `relay` share.
#[derive(Args)]
pub struct Service {
    #[command(flatten)]
    pub file: PolicyFile,
    /// Where health, metrics and the admin API are served [default for `serve`: 127.0.0.1:7401]
    #[arg(long, env = "SEAWALL_ADMIN", value_name = "ADDR", value_parser = seawall_config::parse_address)]
    pub admin: Option<SocketAddr>,
    /// sqlite://PATH or postgres://... [default: seawall.db beside the policy file]
    #[arg(long, env = "SEAWALL_STORE", value_name = "URL", hide_env_values = true)]
    pub store: Option<String>,
    /// error, warn, info or debug
    #[arg(long, env = "SEAWALL_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub service: Service,
    /// Where callers connect [default: 127.0.0.1:7400]
    #[arg(long, env = "SEAWALL_LISTEN", value_name = "ADDR", value_parser = seawall_config::parse_address)]
    pub listen: Option<SocketAddr>,
    /// Threads that serve calls [default: one for each core]
    #[arg(long, env = "SEAWALL_WORKERS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub workers: Option<u32>,
    /// How long to go on accepting after SIGTERM [default: 0s]
    #[arg(long, env = "SEAWALL_DRAIN_DELAY", value_name = "DURATION", value_parser = seawall_config::parse_duration)]
    pub drain_delay: Option<Duration>,
}
