//! Writes, and the ways to find them: the list, the search and an entity's timeline.

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use http::Uri;
use seawall::Entity;
use seawall::write::Status;
use seawall_durable::{AttemptFilter, Cursor, PageRequest};

use super::{Frame, Shown, Visitor, go_to, show};
use crate::input::WRITE_FILTERS;
use crate::view::{Case, Step, Write, WriteInFull};
use crate::{Query, Shared};

const MOST_FOUND: usize = 50;
const LONGEST_SEARCH: usize = 1024;

impl Write {
    pub(super) fn subject(&self) -> String {
        [&self.identity.dependency, &self.identity.operation].map(|name| name.as_deref().unwrap_or_default()).join(".")
    }
}

impl Step {
    pub(super) fn field(&self, name: &str) -> Option<&str> {
        self.more.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    /// An audit entry's own fields.
    pub(super) fn detail(&self) -> Option<String> {
        self.more
            .get("detail")
            .filter(|detail| detail.as_object().is_none_or(|fields| !fields.is_empty()) && !detail.is_null())
            .map(|detail| format!("{:.500}", detail.to_string()))
    }

    pub(super) fn tone(&self) -> &'static str {
        match (self.event.as_str(), self.field("result")) {
            (_, Some("applied" | "replayed")) => "good",
            ("case-opened" | "contradicted" | "expired", _) | (_, Some("unknown")) => "bad",
            (_, Some(_)) | ("refused", _) => "warn",
            _ => "calm",
        }
    }
}

#[derive(Template)]
#[template(path = "writes.html")]
struct Writes {
    page: Frame,
    writes: Vec<Write>,
    next: Option<Cursor>,
}

pub(super) async fn list(State(console): Shared, Extension(visit): Visitor, uri: Uri) -> Shown {
    let query = Query::parse(&uri, &WRITE_FILTERS)?;
    let found = console.store.attempts(&query.write_filter()?, query.page()?).await?;
    show(&Writes {
        page: Frame::new(&console, visit),
        writes: found.items.iter().map(Write::from).collect(),
        next: found.next,
    })
}

#[derive(Template)]
#[template(path = "write.html")]
struct OneWrite {
    page: Frame,
    full: WriteInFull,
}

pub(super) async fn one(State(console): Shared, Extension(visit): Visitor, Path(id): Path<String>) -> Shown {
    show(&OneWrite { full: WriteInFull::from(&console.find_write(&id).await?), page: Frame::new(&console, visit) })
}

#[derive(Template)]
#[template(path = "search.html")]
struct Search {
    page: Frame,
    text: String,
    entities: Vec<String>,
    cases: Vec<Case>,
    writes: Vec<Write>,
    /// The list's filters that have more than is shown.
    has_more: Vec<(&'static str, String)>,
}

pub(super) async fn search(State(console): Shared, Extension(visit): Visitor) -> Shown {
    let text: String = visit
        .form
        .get("q")
        .unwrap_or_default()
        .trim()
        .chars()
        .filter(|letter| !letter.is_control())
        .take(LONGEST_SEARCH)
        .collect();
    if console.find_case(&text).await.is_ok() {
        return go_to(&visit, &format!("/cases/{text}"));
    }
    let (entity, any) = (text.parse::<Entity>().ok(), AttemptFilter::default);
    let by_entity = entity.as_ref().map(|entity| {
        ("entity", AttemptFilter { entity_kind: Some(&entity.kind), entity_id: Some(&entity.id), ..any() })
    });
    let filters = [
        ("key", AttemptFilter { key: Some(&text), ..any() }),
        ("correlationId", AttemptFilter { correlation_id: Some(&text), ..any() }),
        ("entity", AttemptFilter { entity_id: Some(&text), ..any() }),
    ];
    let (mut writes, mut has_more) = (Vec::from_iter(console.find_write(&text).await), Vec::new());
    for (name, filter) in filters.into_iter().chain(by_entity).filter(|_| !text.is_empty()) {
        let found = console.store.attempts(&filter, PageRequest { after: None, limit: MOST_FOUND }).await?;
        let whole_entity = found.items.first().and_then(|write| write.entity.as_ref()).filter(|_| name == "entity");
        has_more.extend(found.next.map(|_| (name, whole_entity.map_or(text.clone(), Entity::to_string))));
        writes.extend(found.items);
    }
    writes.sort_by_key(|write| std::cmp::Reverse((write.created_at, write.id)));
    writes.dedup_by_key(|write| write.id);
    let of_writes = writes.iter().filter_map(|write| {
        Some((write.detail.case.clone()?, seawall_durable::Subject::Write(Box::new(write.clone()))))
    });
    let parked = console.store.parked_cases(entity.as_ref().map_or(&text, |entity| &entity.id), MOST_FOUND).await?;
    let mut cases = Vec::from_iter(of_writes.chain(parked).map(|found| Case::from(&found)));
    cases.sort_by_key(|case| (case.state, case.severity));
    let writes = Vec::from_iter(writes.iter().map(Write::from));
    let identities = cases.iter().map(|case| &case.identity).chain(writes.iter().map(|write| &write.identity));
    let entities = std::collections::BTreeSet::from_iter(
        identities.filter_map(|identity| identity.entity.clone()).chain(entity.as_ref().map(Entity::to_string)),
    );
    show(&Search {
        page: Frame::new(&console, visit),
        entities: entities.into_iter().collect(),
        text: text.clone(),
        cases,
        writes,
        has_more,
    })
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct Timeline {
    page: Frame,
    entity: Entity,
    steps: Vec<Step>,
    next: Option<Cursor>,
}

pub(super) async fn timeline(State(console): Shared, Extension(visit): Visitor, uri: Uri) -> Shown {
    let query = Query::parse(&uri, &["entity", "tenant", "cursor"])?;
    let entity = query.get("entity").unwrap_or_default().parse()?;
    let found = console.timeline(&entity, query.get("tenant"), query.page()?).await?;
    show(&Timeline { page: Frame::new(&console, visit), entity, steps: found.items, next: found.next })
}
