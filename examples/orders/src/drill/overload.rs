//! What cannot be served is refused quickly.

use tokio::time::Instant;

use super::Verdict;
use super::caller::{Answer, crowd, draft, percentile};
use super::stage::Stage;
use crate::Error;

fn with_code<'a>(answers: &'a [Answer], code: &str) -> Vec<&'a Answer> {
    answers.iter().filter(|answer| answer.body["code"] == code).collect()
}

pub async fn full_pool(stage: &Stage) -> Result<Verdict, Error> {
    let draft_quote = async |_: &mut i32| stage.post("acme", "/quotes", &draft("c-1", "0")).await;
    // Ten transactions wait for the lock, each with one of the pool's ten connections.
    stage.scratch.lock_quotes().await?;
    let during = crowd(0..30, 3, 250, draft_quote).await;
    stage.scratch.sql("COMMIT").await?;
    let freed = Instant::now();
    stage.new_quote("acme").await?;
    let (recovery, after) = (freed.elapsed().as_millis(), crowd(0..10, 2, 250, draft_quote).await);

    let (refused, served) =
        (with_code(&during, "BULKHEAD_FULL"), after.iter().filter(|answer| answer.status == 200).count());
    let (p99, all_say_retry) =
        (percentile(refused.iter().copied(), 99), during.iter().all(|answer| answer.body["retryable"] == true));
    Ok(Verdict {
        has_passed: p99 <= 250.0 && all_say_retry && recovery <= 1000 && served == after.len(),
        figures: format!(
            "{} of {} calls met a full pool and were refused within {p99:.0} ms (p99, at most 250); it served again after {recovery} ms, and then {served} of {}",
            refused.len(),
            during.len(),
            after.len()
        ),
    })
}

pub async fn open_circuit(stage: &Stage) -> Result<Verdict, Error> {
    let quote = stage.new_quote("acme").await?;
    let callers = async |seconds| {
        crowd(vec![quote.clone(); 15], seconds, 250, async |quote| stage.price("acme", quote).await).await
    };
    stage.slow_down("crm", 5000).await?;
    let (closed, held_before) = (callers(3).await, stage.load("crm").await?.most_in_flight);
    let (open, held_after) = (callers(3).await, stage.load("crm").await?.most_in_flight);

    let (before, after) = (percentile(with_code(&closed, "TIMEOUT"), 50), percentile(&open, 50));
    Ok(Verdict {
        has_passed: after <= before / 10.0
            && held_after < held_before
            && with_code(&open, "CIRCUIT_OPEN").len() == open.len(),
        figures: format!(
            "with the CRM hung, the median call fell from {before:.0} ms to {after:.1} ms, and calls in flight from {held_before} to {held_after}"
        ),
    })
}
