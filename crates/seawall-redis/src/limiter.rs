//! Token buckets that all nodes share, on Redis's own clock.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Script;
use seawall::{BoxFuture, Context, SharedBucket, SharedLimiter, SharedRefusal};

use crate::Redis;

/// Each key holds the time at which its bucket is full again, in microseconds, and expires then. It gives the place of a
/// bucket that refuses, from 1, and its wait; or two zeros.
static TAKE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
         local now, charged = time[1] * 1e6 + time[2], {}
         for place, key in ipairs(KEYS) do
           charged[place] = math.max(tonumber(redis.call('GET', key)) or 0, now) + ARGV[place * 2 - 1]
           local excess = charged[place] - now - ARGV[place * 2]
           if excess > 0 then return {place, math.ceil(excess)} end
         end
         for place, key in ipairs(KEYS) do
           redis.call('SET', key, string.format('%.2f', charged[place]), 'PX', string.format('%d', (charged[place] - now) / 1000 + 1))
         end
         return {0, 0}",
    )
});

impl SharedLimiter for Redis {
    fn dependency(&self) -> &str {
        seawall_config::REDIS
    }

    fn take(&self, buckets: Vec<SharedBucket>) -> BoxFuture<'_, Result<(), SharedRefusal>> {
        Box::pin(async move {
            let mut script = TAKE.prepare_invoke();
            for bucket in buckets {
                script
                    .key(format!("seawall:rate:{}", bucket.key))
                    .arg(bucket.refill.as_secs_f64() * 1e6)
                    .arg(bucket.capacity.as_secs_f64() * 1e6);
            }
            match self.run::<(usize, u64)>(&Context::default(), &script).await {
                Ok((place @ 1.., wait)) => Err(SharedRefusal { index: place - 1, wait: Duration::from_micros(wait) }),
                _ => Ok(()),
            }
        })
    }
}
