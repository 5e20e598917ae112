//! The `seawall` command: arguments in, words out.

mod admin;
mod arguments;
mod check;
mod demo;
mod import;
mod logging;
mod serve;
mod set_up;
mod signals;
mod simulate;
mod tune;

use std::error::Error;
use std::io::{ErrorKind, Write, stderr, stdout};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use seawall_gateway::{Options, Role};

use crate::arguments::{Arguments, Command, Serve};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Done = Result<(), Box<dyn Error>>;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let done = runtime.map_err(Into::into).and_then(|runtime| {
        let done = runtime.block_on(run(command));
        runtime.shutdown_background();
        done
    });
    match done {
        Ok(()) => ExitCode::SUCCESS,
        // Its reader has had enough, as `head` does.
        Err(error)
            if error.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            // With nowhere to say it, the exit status has to do.
            let _ = writeln!(stderr(), "error: {error}");
            error.downcast_ref().map_or(ExitCode::FAILURE, |admin::Trouble(exit, _)| ExitCode::from(*exit as u8))
        }
    }
}

async fn run(command: Command) -> Done {
    match command {
        Command::Simulate(options) => simulate::run(&options),
        Command::Tune(options) => tune::run(&options).await,
        Command::Schema => Ok(writeln!(stdout(), "{:#}", seawall_config::schema()?)?),
        Command::Serve(Serve { service, listen, workers, drain_delay }) => {
            serve::run(service, Options { listen, workers, drain_delay, ..Default::default() }).await
        }
        Command::Relay(service) => serve::run(service, Options { role: Role::Relay, ..Default::default() }).await,
        Command::Check(files) => check::run(&files),
        Command::Init(file) => set_up::init(file.path()),
        Command::Import(source) => import::run(source),
        Command::Migrate { store, restored, file } => set_up::migrate(store, restored, file.path()).await,
        Command::Demo { stay } => demo::run(stay).await,
        Command::Admin(command) => admin::run(command).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "seawall", &mut script);
            Ok(stdout().write_all(&script)?)
        }
    }
}
