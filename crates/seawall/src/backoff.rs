//! How long to wait before another try.

use std::time::Duration;

use crate::RetryPolicy;

impl RetryPolicy {
    /// Jittered pauses from `initial_delay` up to `max_delay`, for a loop that decides by itself when to stop.
    pub const fn endless(initial_delay: Duration, max_delay: Duration) -> Self {
        Self { max_attempts: u32::MAX, initial_delay, max_delay, jitter: true, budget: None }
    }

    /// The wait after `tries_made` tries. `random` is uniform in `0.0..1.0`.
    pub fn backoff(&self, tries_made: u32, random: f64) -> Duration {
        let doublings = tries_made.saturating_sub(1).min(31);
        let ceiling = self.initial_delay.saturating_mul(1 << doublings).min(self.max_delay);
        if self.jitter { ceiling - (ceiling / 2).mul_f64(random.clamp(0.0, 1.0)) } else { ceiling }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_up_to_the_maximum() {
        let policy = RetryPolicy { jitter: false, ..Default::default() };
        let waits = [1, 2, 3, 5, 6, 500].map(|tries| policy.backoff(tries, 0.7).as_millis());
        assert_eq!(waits, [100, 200, 400, 1600, 2000, 2000]);
    }

    #[test]
    fn jitter_spreads_a_wait_over_its_upper_half() {
        let waits = [0.0, 0.5, 1.0].map(|random| RetryPolicy::default().backoff(9, random).as_millis());
        assert_eq!(waits, [2000, 1500, 1000]);
    }
}
