//! Reads the tests that are put to requests and answers: `match`, `when`, `answers` and their like.

use std::ops::RangeInclusive;

use http::Method;

use super::http::header_name;
use crate::field::{Field, Table};
use crate::yaml::Value;
use crate::{AnswerRule, Expected, Matcher, Meaning, PathPattern, Route};

const METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "TRACE"];

/// Splits `POST /charges`. `*` is any method.
pub(super) fn method_and_path(text: &str) -> Result<(Option<Method>, &str), &'static str> {
    let (method, path) = text.split_once(char::is_whitespace).ok_or("a method and a path are expected")?;
    let method = match method.to_ascii_uppercase().as_str() {
        "*" => None,
        known if METHODS.contains(&known) => known.parse().ok(),
        _ => return Err("not a known method"),
    };
    Ok((method, path.trim_start()))
}

pub(super) fn route(table: &mut Table<'_>) -> Option<Route> {
    let when = table.get("when");
    let field = if when.is_some() { table.require("match", "POST /graphql") } else { table.get("match") };
    let (method, path) = field?.parsed("a method and a path, such as GET /customers/{id}", |text| {
        method_and_path(text).and_then(|(method, path)| Ok((method, PathPattern::parse(path)?)))
    })?;
    let when = when.map(|field| field.table(|table| conditions(table, Vec::new())));
    Some(Route { method, path, when: when.unwrap_or_default() })
}

pub(super) fn answer_rule(field: Field<'_>) -> Option<AnswerRule> {
    const MEANINGS: [(&str, Meaning); 5] = [
        ("applied", Meaning::Applied),
        ("rejected", Meaning::Rejected),
        ("not-applied", Meaning::NotApplied),
        ("unknown", Meaning::Unknown),
        ("throttled", Meaning::Throttled),
    ];
    field.table(|table| {
        let matcher = answer_matcher(table);
        Some(AnswerRule { matcher, meaning: table.require("is", "rejected")?.one_of(&MEANINGS)? })
    })
}

pub(super) fn answer_matcher(table: &mut Table<'_>) -> Matcher {
    let status = table.get("status").map(|field| not_empty(field).into_iter().filter_map(status).collect());
    conditions(table, status.unwrap_or_default())
}

fn conditions(table: &mut Table<'_>, status: Vec<RangeInclusive<u16>>) -> Matcher {
    let given = ["header", "json", "contains"].map(|key| table.get(key));
    let [headers, json] = [given[0], given[1]].map(|field| field.map(Field::entries).unwrap_or_default());
    let is_empty = headers.is_empty() && json.is_empty() && given[2].is_none() && table.peek("status").is_none();
    if is_empty {
        let message = format!("`{}` tests nothing, so everything would fit it", table.whole.key);
        table.whole.complain::<()>(message, "add a test, such as json: {/state: captured}");
    }
    let header = |entry: Field<'_>| Some((header_name(entry, entry.key)?, expected(entry)));
    let at_pointer = |entry: Field<'_>| Some((pointer(entry, entry.key)?, expected(entry)));
    Matcher {
        status,
        headers: headers.into_iter().filter_map(header).collect(),
        json: json.into_iter().filter_map(at_pointer).collect(),
        contains: given[2].and_then(|field| match field.text("the text to look for")? {
            text if text.is_empty() => field.refuse("every body holds that", "the text to look for"),
            text => Some(text),
        }),
    }
}

fn not_empty(field: Field<'_>) -> Vec<Field<'_>> {
    let items = field.items();
    if items.is_empty() {
        field.refuse::<()>("it is empty", "a status or a list of them");
    }
    items
}

fn status(field: Field<'_>) -> Option<RangeInclusive<u16>> {
    field.parsed("a status such as 404, a class such as 5xx, or a list of them", |text| {
        let range = match text.to_ascii_lowercase().strip_suffix("xx") {
            Some(class) => class.parse::<u8>().map(u16::from).map(|class| class * 100..=class * 100 + 99),
            None => text.parse().map(|status| status..=status),
        };
        range.ok().filter(|range| (100..=599).contains(range.start())).ok_or("not a status")
    })
}

fn expected(field: Field<'_>) -> Vec<Expected> {
    match &field.node.value {
        Value::Null => vec![Expected::Null],
        Value::List(items) if items.is_empty() => vec![Expected::EmptyList],
        Value::List(_) => field.items().into_iter().flat_map(expected).collect(),
        Value::Scalar { .. } => Vec::from_iter(field.text("a value").map(Expected::Text)),
        Value::Map(_) => {
            Vec::from_iter(field.table(|table| table.require("exists", "true")?.boolean()).map(Expected::Exists))
        }
    }
}

pub(super) fn pointer(field: Field<'_>, text: &str) -> Option<String> {
    if text.is_empty() || text.starts_with('/') {
        return Some(text.to_owned());
    }
    let guess = text.trim_start_matches(['$', '.']).replace('.', "/");
    field.complain(format!("`{text}` is not a JSON pointer"), format!("begin it with a slash: /{guess}"))
}
