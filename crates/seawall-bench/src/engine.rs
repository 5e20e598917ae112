//! One healthy read through the whole engine: rate limit, retry loop, breaker, bulkhead, timeout and metrics.

use std::hint::black_box;
use std::task::Poll;
use std::time::{Duration, Instant};

use seawall::*;
use seawall_testbed::together;

use crate::alternate;

const CALLS: u32 = 3_000_000;

async fn answer(yields: bool) -> Result<Reply<u32>, Fault> {
    let mut is_pending = yields;
    let yield_once = std::future::poll_fn(|task| match std::mem::take(&mut is_pending) {
        true => (task.waker().wake_by_ref(), Poll::Pending).1,
        false => Poll::Ready(()),
    });
    yield_once.await;
    Ok(Reply::new(black_box(7), Verdict::APPLIED))
}

fn nanos_per_call(threads: usize, call: impl AsyncFn() + Sync) -> f64 {
    let times = together(threads, |_| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let started = Instant::now();
        runtime.block_on(async {
            for _ in 0..CALLS {
                call().await;
            }
        });
        started.elapsed()
    });
    times.into_iter().max().unwrap().as_nanos() as f64 / f64::from(CALLS)
}

pub fn run() {
    let limit = RateLimit { limit: 1_000_000_000, per: Duration::from_secs(1), by: Vec::new() };
    let policy = OperationPolicy { rate_limits: vec![limit], ..OperationPolicy::new(Effect::Read) };
    let operation = Engine::new(&Policy::single("crm", "read", policy)).unwrap().operation("crm", "read").unwrap();
    let context = Context::default();
    println!("{:<34}{:>10}{:>24}", "ns a call", "Seawall", "tokio's timeout alone");
    for (name, threads, yields) in [
        ("ready at once", 1, false),
        ("yields once", 1, true),
        ("ready at once, two threads", 2, false),
        ("yields once, two threads", 2, true),
    ] {
        let protected = async || assert!(operation.call(&context, &|_| answer(yields)).await.result.is_ok());
        let bare = async || assert!(tokio::time::timeout(Duration::from_secs(10), answer(yields)).await.is_ok());
        let times = alternate(2, |contender| {
            [if contender == 0 { nanos_per_call(threads, protected) } else { nanos_per_call(threads, bare) }]
        });
        println!("{name:<34}{:>10.0}{:>24.0}", times[0][0], times[1][0]);
    }
}
