//! An operation's handle, which stays current across reloads.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};

use crate::Operation;

/// Always leads to its operation under the policy now in force. A call keeps the settings that it began under.
#[derive(Clone, Debug)]
pub struct Handle(Arc<ArcSwap<Operation>>);

impl Handle {
    pub(crate) fn new(operation: Arc<Operation>) -> Self {
        Self(Arc::new(ArcSwap::new(operation)))
    }

    pub(crate) fn set(&self, operation: Arc<Operation>) {
        self.0.store(operation);
    }

    /// The operation as it is now.
    pub fn current(&self) -> Arc<Operation> {
        self.0.load_full()
    }

    /// The same without a write to a count that all threads share.
    #[inline]
    pub(crate) fn peek(&self) -> Guard<Arc<Operation>> {
        self.0.load()
    }
}
