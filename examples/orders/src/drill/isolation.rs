//! One part's trouble is not another's.

use futures_util::future::try_join_all;
use serde_json::Value;

use super::Verdict;
use super::caller::{Answer, crowd, percentile, until};
use super::stage::Stage;
use crate::Error;

const CRM_MS: u32 = 20;

async fn quotes(stage: &Stage, tenant: &str, count: usize) -> Result<Vec<Value>, Error> {
    try_join_all((0..count).map(|_| stage.new_quote(tenant))).await
}

/// Prices quotes, while orders are placed and people watch the dashboard. Both of those call provisioning.
async fn price_in_traffic(stage: &Stage, seconds: u64) -> Result<Vec<Answer>, Error> {
    let (prices, orders, _) = tokio::join!(
        crowd(quotes(stage, "acme", 4).await?, seconds, 50, async |quote| stage.price("acme", quote).await),
        crowd(0..2, seconds, 200, async |_| stage
            .place_order("globex", &format!("c-{}", fastrand::u16(..)), "0")
            .await),
        crowd(0..20, seconds, 500, async |_| stage.get("globex", "/dashboard/fulfilment").await),
    );
    orders.into_iter().try_for_each(|order| order.map(drop))?;
    Ok(prices)
}

pub async fn slow_provisioning(stage: &Stage) -> Result<Verdict, Error> {
    stage.slow_down("crm", CRM_MS).await?;
    price_in_traffic(stage, 1).await?;
    let mut normal = price_in_traffic(stage, 6).await?;
    stage.slow_down("provisioning", 3000).await?;
    stage.load("provisioning").await?;
    let (slow, held) = (price_in_traffic(stage, 12).await?, stage.load("provisioning").await?.most_in_flight);
    stage.slow_down("provisioning", 0).await?;
    until(
        "the orders are fulfilled",
        async || Ok(stage.scratch.count("orders WHERE shelf <> 'completed'").await? == 0),
    )
    .await?;
    normal.extend(price_in_traffic(stage, 6).await?);

    let (before, during, failed) =
        (percentile(&normal, 99), percentile(&slow, 99), slow.iter().filter(|answer| answer.status != 200).count());
    Ok(Verdict {
        has_passed: during <= 1.5 * before && failed == 0 && held >= 10,
        figures: format!(
            "pricing's p99 is {during:.1} ms against {before:.1} ms, {:.2} times (at most 1.5), with {failed} of {} failed and {held} calls held at provisioning",
            during / before,
            slow.len()
        ),
    })
}

pub async fn noisy_tenant(stage: &Stage) -> Result<Verdict, Error> {
    stage.slow_down("crm", CRM_MS).await?;
    let (few, many) = (quotes(stage, "globex", 10).await?, quotes(stage, "acme", 200).await?);
    let (quiet, noisy) = tokio::join!(
        crowd(few, 6, 250, async |quote| stage.price("globex", quote).await),
        crowd(many, 6, 50, async |quote| stage.price("acme", quote).await),
    );
    let served = |answers: &[Answer]| answers.iter().filter(|answer| answer.status == 200).count();
    let share = 100.0 * served(&quiet) as f64 / quiet.len() as f64;
    Ok(Verdict {
        has_passed: share >= 95.0 && served(&noisy) < noisy.len(),
        figures: format!(
            "the quiet tenant got {share:.1}% of {} calls (at least 95), with a p99 of {:.0} ms, while the other got {} of {}",
            quiet.len(),
            percentile(&quiet, 99),
            served(&noisy),
            noisy.len()
        ),
    })
}
