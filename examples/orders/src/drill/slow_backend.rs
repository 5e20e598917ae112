//! Inventory slows from 2 s to 20 s, under a timeout of 10 s with one retry, and goes on working after its callers have
//! left. All times are a tenth of that.

use super::Verdict;
use super::books::Audit;
use super::caller::{crowd, until};
use super::stage::Stage;
use crate::Error;

pub async fn run(stage: &Stage) -> Result<Verdict, Error> {
    let mut placed = 0;
    for (delay_ms, seconds) in [(200, 2), (2000, 8)] {
        stage.slow_down("inventory", delay_ms).await?;
        for order in crowd(0..2, seconds, 200, async |_| {
            stage.place_order("acme", &format!("c-{}", fastrand::u16(..)), "0").await
        })
        .await
        {
            placed += order.map(|_| 1)?;
        }
    }
    let timed_out = "external_call_attempt WHERE operation = 'reserve' AND status IN ('UNKNOWN', 'RECONCILED')";
    until("a reservation times out", async || Ok(stage.scratch.count(timed_out).await? > 0)).await?;
    stage.slow_down("inventory", 200).await?;
    stage.await_rest().await?;

    let (audit, unknown) = (Audit::of(stage).await?, stage.scratch.count(timed_out).await?);
    Ok(Verdict {
        has_passed: audit.faults.is_empty() && audit.count("COMPLETED") == placed,
        figures: format!(
            "{placed} orders made {} reservations, {unknown} of which timed out and were reconciled; {audit}",
            audit.entries("reservations")
        ),
    })
}
