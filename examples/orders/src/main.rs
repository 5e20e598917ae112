//! A quoting and order service on Seawall's library.

mod drill;
mod partners;
mod service;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use tokio::net::TcpListener;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

type Error = Box<dyn std::error::Error + Send + Sync>;

/// The value of `--camunda` that means the one among the simulated partners.
const STAND_IN: &str = "stand-in";
#[cfg(not(feature = "kafka"))]
const NO_KAFKA: &str = "this build has no Kafka; add `--features kafka` to cargo's command";

/// A quoting and order service. With no command it runs, with its simulated partners.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the simulated partners alone
    Partners {
        /// Where to listen
        #[arg(long, default_value = partners::USUAL_ADDRESS)]
        listen: SocketAddr,
    },
    /// Runs the failure drills on services and partners of their own, and exits 1 if one fails
    Drill(drill::Options),
}

#[derive(Args)]
struct Settings {
    /// Where the API listens
    #[arg(long, default_value = "127.0.0.1:7500")]
    listen: SocketAddr,
    /// Where metrics, the admin API and the console listen
    #[arg(long, default_value = "127.0.0.1:7501")]
    admin: SocketAddr,
    /// The URL of partners that run elsewhere
    #[arg(long)]
    partners: Option<String>,
    /// A policy file in place of the built-in one
    #[arg(long)]
    policy: Option<PathBuf>,
    /// The Kafka topic for the orders' events. It must exist
    #[arg(long, default_value = "orders")]
    topic: String,
    #[command(flatten)]
    servers: Servers,
}

#[derive(Args, Clone)]
struct Servers {
    /// postgres://... or sqlite://PATH [default: sqlite://orders.db]
    #[arg(long, env = "ORDERS_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// Kafka's brokers, as HOST:PORT
    #[arg(long, env = "ORDERS_KAFKA")]
    kafka: Option<String>,
    /// Redis, as redis://HOST:PORT
    #[arg(long, env = "ORDERS_REDIS", hide_env_values = true)]
    redis: Option<String>,
    /// The address of Camunda's REST API, or `stand-in`
    #[arg(long, env = "ORDERS_CAMUNDA")]
    camunda: Option<String>,
}

async fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.map_err(|error| format!("cannot listen on {address}: {error}").into())
}

async fn run(Arguments { command, settings }: Arguments) -> Result<(), Error> {
    match (command, settings.partners.clone()) {
        (Some(Command::Drill(options)), _) => drill::run(options).await,
        (Some(Command::Partners { listen }), _) => {
            partners::start(listen).await?;
            std::future::pending().await
        }
        (None, Some(partners)) => service::run(&settings, &partners).await,
        (None, None) => service::run(&settings, &partners::start(partners::USUAL_ADDRESS.parse()?).await?).await,
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    // Other libraries are left out, since they can log headers and queries.
    let own_only = Targets::new().with_target("seawall", Level::WARN).with_target("orders", Level::WARN);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(own_only).init();
    run(Arguments::parse()).await.map_or_else(
        |error| {
            eprintln!("orders: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
