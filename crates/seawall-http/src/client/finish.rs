//! A dependency may say yes before it has read the whole request, and must then still get the rest.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Connection, Fuse, Sender};

const LOOK_EVERY: Duration = Duration::from_millis(2);

/// The way to say that a connection's latest request was accepted, even once its answer owns the connection.
pub(crate) struct Acceptance(Arc<Fuse>);

impl Acceptance {
    pub fn note(self) {
        self.0.let_finish();
    }
}

impl Connection {
    pub fn acceptance(&self) -> Acceptance {
        Acceptance(self.link.fuse.clone())
    }

    /// If the dependency has hung up, it has all that it wants.
    fn owes_bytes(&self) -> bool {
        self.link.fuse.owes_bytes() && matches!(&self.link.sender, Sender::Http1 { task, .. } if !task.is_finished())
    }

    /// For a connection whose answer has been read to its end.
    pub async fn finish(self, patience: impl FnOnce() -> Duration) {
        if !self.owes_bytes() || Box::pin(timeout(patience(), self.all_sent())).await.is_ok() {
            self.put_back();
        }
    }

    async fn all_sent(&self) {
        while self.owes_bytes() {
            sleep(LOOK_EVERY).await;
        }
    }

    /// The same, where nobody can wait.
    pub fn finish_later(self, patience: Duration) {
        if self.owes_bytes() {
            tokio::spawn(self.finish(move || patience));
        } else {
            self.put_back();
        }
    }
}
