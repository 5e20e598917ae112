//! Writes and timelines.

use axum::extract::{Path, State};
use http::Uri;
use percent_encoding::percent_decode_str;

use super::{Answer, List, Paging, list, ok, page_of};
use crate::input::WRITE_FILTERS;
use crate::view::{Step, WriteInFull};
use crate::{Query, Shared};

/// Writes, newest first.
#[utoipa::path(
    get,
    path = "/api/attempts",
    params(
        ("status" = Option<String>, Query, description = "Such as `UNKNOWN`"),
        ("key" = Option<String>, Query),
        ("entity" = Option<String>, Query, description = "As in `order/ord_123`"),
        ("correlationId" = Option<String>, Query),
        ("tenant" = Option<String>, Query),
        ("dependency" = Option<String>, Query),
        ("operation" = Option<String>, Query),
        Paging,
    ),
    responses((status = OK, description = "A page.", body = List<WriteInFull>))
)]
pub(super) async fn list_writes(State(console): Shared, uri: Uri) -> Answer {
    let query = Query::parse(&uri, &WRITE_FILTERS)?;
    page_of::<_, WriteInFull>(console.store.attempts(&query.write_filter()?, query.page()?).await?)
}

/// One write, with every try and lookup.
#[utoipa::path(get, path = "/api/attempts/{id}", params(("id" = String, Path)), responses((status = OK, description = "The write.", body = WriteInFull)))]
pub(super) async fn get_write(State(console): Shared, Path(id): Path<String>) -> Answer {
    ok(&WriteInFull::from(&console.find_write(&id).await?))
}

/// All that has happened to a business entity.
///
/// It is paged by writes, newest first. Each page tells its steps oldest first.
#[utoipa::path(
    get,
    path = "/api/timeline/{entity}",
    params(("entity" = String, Path, description = "As in `order/ord_123`"), ("tenant" = Option<String>, Query), Paging),
    responses((status = OK, description = "A page.", body = List<Step>))
)]
pub(super) async fn get_timeline(State(console): Shared, uri: Uri) -> Answer {
    let query = Query::parse(&uri, &["entity", "tenant", "limit", "cursor", "next"])?;
    let in_path =
        uri.path().strip_prefix("/api/timeline/").map(|entity| percent_decode_str(entity).decode_utf8_lossy());
    let entity = in_path.as_deref().or(query.get("entity")).unwrap_or_default().parse()?;
    let page = console.timeline(&entity, query.get("tenant"), query.page()?).await?;
    list(page.items, page.next)
}
