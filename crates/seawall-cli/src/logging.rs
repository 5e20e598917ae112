//! The log: one JSON object a line, on standard error.

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// If the reader falls further behind, lines are dropped: a stuck log must not stop calls.
const MOST_WAITING_LINES: usize = 16_384;

/// Lines that are still waiting are written when the guard is dropped.
pub fn start(level: LevelFilter) -> WorkerGuard {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(MOST_WAITING_LINES).finish(std::io::stderr());
    // Libraries are left out, since at their debug levels they print headers and queries.
    let own_only = Targets::new().with_target("seawall", level);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(writer);
    tracing_subscriber::registry().with(lines).with(own_only).init();
    guard
}
