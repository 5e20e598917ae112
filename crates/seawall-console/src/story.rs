//! An entity's timeline: its writes' steps, its audit entries and the cases of what was parked for it.

use seawall::write::Category;
use seawall::{Entity, Failure};
use seawall_durable::{AttemptFilter, Page, PageRequest};
use serde_json::json;

use crate::Console;
use crate::view::{Case, Identity, Step};

const MOST_PARKED: usize = 100;

fn parked_steps(case: &Case) -> impl Iterator<Item = Step> {
    let opened = Step::new(
        case.opened_at.0,
        format!("Case opened: {}", case.summary),
        json!({"event": "case-opened", "category": case.category}),
    );
    let closed = case.resolution.as_ref().map(|ended| {
        let description = format!("{} {} it: {}", ended.by, ended.outcome, ended.note);
        Step::new(
            ended.at.0,
            description,
            json!({"event": "case-resolved", "result": ended.outcome, "by": ended.by, "note": ended.note}),
        )
    });
    [opened].into_iter().chain(closed).map(|step| step.with(json!(case.identity)).with(json!({"case": case.id})))
}

impl Console {
    /// It is paged by writes, newest first. Each page tells its steps oldest first.
    pub(crate) async fn timeline(
        &self,
        entity: &Entity,
        tenant: Option<&str>,
        page: PageRequest,
    ) -> Result<Page<Step>, Failure> {
        let filter = AttemptFilter {
            tenant,
            entity_kind: Some(&entity.kind),
            entity_id: Some(&entity.id),
            ..Default::default()
        };
        let Page { items: writes, next } = self.store.attempts(&filter, page).await?;
        let mut steps =
            Vec::from_iter(self.store.audit_trail(entity, tenant, [page.after, next]).await?.iter().map(Step::from));
        for write in writes.iter().rev() {
            let own = json!({
                "attemptId": write.id,
                "attemptStatus": write.status.as_str(),
                "externalKey": write.detail.external_key,
                "needsPerson": write.open_case().is_some_and(|case| case.category != Category::WorkPaused),
            });
            steps.extend(
                write
                    .detail
                    .history
                    .iter()
                    .map(|step| Step::from(step).with(json!(Identity::from(write))).with(own.clone())),
            );
        }
        if page.after.is_none() {
            let is_its = |case: &Case| {
                case.identity.entity == Some(entity.to_string())
                    && tenant.is_none_or(|_| case.identity.tenant.as_deref() == tenant)
            };
            for case in self.store.parked_cases(&entity.id, MOST_PARKED).await?.iter().map(Case::from).filter(is_its) {
                steps.extend(parked_steps(&case));
            }
        }
        steps.sort_by_key(|step| step.at);
        Ok(Page { items: steps, next })
    }
}
