//! Keeps a panic in a user's function from ending the task that has to record its result.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use crate::BoxFuture;

/// `None` if the user's code panics.
pub(crate) async fn guarded<T>(start: impl FnOnce() -> BoxFuture<'static, T>) -> Option<T> {
    let mut work = catch_unwind(AssertUnwindSafe(start)).ok()?;
    poll_fn(|task| {
        catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(task))).map_or(Poll::Ready(None), |poll| poll.map(Some))
    })
    .await
}
