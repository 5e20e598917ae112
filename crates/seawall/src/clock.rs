//! The time that the state machines are handed.

use std::future::poll_fn;
use std::ops::{Add, Sub};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

/// A point on an engine's monotonic clock, in nanoseconds since the engine was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u64);

impl Moment {
    /// Later than any real moment.
    pub const NEVER: Self = Self(u64::MAX);
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000_000).saturating_add(duration.subsec_nanos().into())
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub for Moment {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// Reads tokio's clock, so that a paused runtime drives the whole engine.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    epoch: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { epoch: Instant::now() }
    }

    #[inline]
    pub fn now(self) -> Moment {
        self.moment(Instant::now())
    }

    #[inline]
    pub fn moment(self, instant: Instant) -> Moment {
        Moment(nanos(instant.saturating_duration_since(self.epoch)))
    }

    pub fn sleep_until(self, moment: Moment) -> Sleep {
        sleep_until(self.epoch + Duration::from_nanos(moment.0))
    }

    /// Runs `work` until `limit`. The timer is armed only if the work really waits.
    pub async fn within<F: Future + Unpin>(self, limit: Moment, mut work: F) -> Option<F::Output> {
        let mut timer = pin!(None::<Sleep>);
        poll_fn(|task| {
            if let Poll::Ready(output) = std::pin::Pin::new(&mut work).poll(task) {
                return Poll::Ready(Some(output));
            }
            if timer.is_none() {
                timer.set(Some(self.sleep_until(limit)));
            }
            timer.as_mut().as_pin_mut().map_or(Poll::Pending, |timer| timer.poll(task).map(|()| None))
        })
        .await
    }
}

#[cfg(test)]
pub(crate) fn at_ms(milliseconds: u64) -> Moment {
    Moment(milliseconds * 1_000_000)
}
