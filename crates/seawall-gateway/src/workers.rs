//! The threads that serve calls. A connection stays on one, with that thread's connections to the dependencies.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::service::service_fn;
use tokio::runtime::Builder;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::connection;
use crate::handler::Handler;
use crate::listener::Caller;

/// At a shutdown, how long answers may go on streaming after the last call could have ended.
const STREAMING_TIME: Duration = Duration::from_secs(20);

pub(crate) struct Workers {
    connections: TaskTracker,
    threads: Vec<JoinHandle<()>>,
    running: DropGuard,
}

impl Workers {
    /// Also returns the function that gives a connection to the next worker in turn.
    pub fn start(
        count: usize,
        handler: &Arc<Handler>,
        stop: &CancellationToken,
    ) -> io::Result<(Self, impl FnMut(Caller) + use<>)> {
        let ended = CancellationToken::new();
        let mut workers =
            Self { connections: TaskTracker::new(), threads: Vec::new(), running: ended.clone().drop_guard() };
        let mut runtimes = Vec::new();
        for number in 0..count {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            // Each has a token of its own, since a connection checks it whenever it wakes.
            runtimes.push((runtime.handle().clone(), stop.child_token()));
            let ended = ended.clone();
            let thread = std::thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
                runtime.block_on(ended.cancelled());
                // A DNS lookup that hangs must not hold up the exit.
                runtime.shutdown_background();
            });
            workers.threads.push(thread?);
        }
        let (connections, handler, mut turn) = (workers.connections.clone(), handler.clone(), 0);
        let hand_over = move |caller| {
            turn = (turn + 1) % runtimes.len();
            let ((runtime, stop), handler) = (runtimes[turn].clone(), handler.clone());
            let serving = async move {
                connection::serve(caller, service_fn(|request| handler.handle(request).map(Ok::<_, Infallible>)), stop)
                    .await;
            };
            connections.spawn_on(serving, &runtime);
        };
        Ok((workers, hand_over))
    }

    /// Waits for the open connections to end, once they have been told to.
    pub async fn finish_calls(&self, longest_call: Duration) {
        self.connections.close();
        if timeout(longest_call + STREAMING_TIME, self.connections.wait()).await.is_err() {
            tracing::warn!(connections = self.connections.len(), "some connections did not end in time, and are cut");
        }
    }

    pub async fn stop(self) {
        drop(self.running);
        let threads = self.threads;
        let _ = tokio::task::spawn_blocking(move || threads.into_iter().for_each(|thread| drop(thread.join()))).await;
    }
}
