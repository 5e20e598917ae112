//! Listening sockets, and the limit on their connections.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use seawall::{Code, Failure};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::connection::closing_problem;

const BACKLOG: u32 = 4096;
const MOST_CALLERS: u64 = 50_000;
/// For the store, the admin listener and the logs.
const RESERVED_FILES: u64 = 300;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// An accepted connection that no runtime owns yet, and its place under the limit.
pub(crate) struct Caller {
    pub stream: TcpStream,
    pub _place: OwnedSemaphorePermit,
}

/// Also returns the address in use, which differs if the port was 0.
pub(crate) fn bind(address: SocketAddr, flag: &'static str) -> Result<(TcpListener, SocketAddr), Error> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // A restart must not wait for the last process's connections to time out. On Windows this would share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    listen().map_err(|cause| Error::Listen { address, flag, cause })
}

/// Raises the limit on open files as far as it goes. Each caller may need a second one, for its dependency.
pub(crate) fn most_callers() -> usize {
    let files = rlimit::increase_nofile_limit(MOST_CALLERS * 2 + RESERVED_FILES).unwrap_or(1024);
    (files.saturating_sub(RESERVED_FILES) / 2).clamp(16, MOST_CALLERS) as usize
}

pub(crate) async fn accept(
    listener: TcpListener,
    most: usize,
    stop: CancellationToken,
    mut hand_over: impl FnMut(Caller),
) {
    let places = Arc::new(Semaphore::new(most));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match (accepted.and_then(|(stream, _)| stream.into_std()), places.clone().try_acquire_owned()) {
            (Ok(stream), Ok(place)) => hand_over(Caller { stream, _place: place }),
            (Ok(mut stream), Err(_)) => {
                let failure =
                    Failure::new(Code::BulkheadFull, format!("the gateway has its limit of {most} connections"));
                // A new socket has room for so little. If not, its closing says the same.
                let _ = stream.write(&closing_problem(&failure.with_retry_after(Duration::from_secs(1))));
            }
            (Err(error), _) => {
                tracing::error!(%error, "a connection could not be accepted");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}
