//! Reads `reconcile`.

use http::header::CONTENT_TYPE;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue};
use seawall::{Reconcile, WritePolicy};
use serde_json::Value as Json;

use super::http::apply_headers;
use super::resilience::unless_off;
use super::rules::{answer_matcher, method_and_path, pointer};
use super::{DAY, MILLISECOND};
use crate::field::{Field, Table};
use crate::yaml::Value;
use crate::{Escape, Lookup, Template};

/// Applies the `reconcile` of each layer, outermost first. `parameters` are the names in the operation's `match`.
pub(super) fn apply(layers: &[Field<'_>], parameters: &[&str], write: &mut WritePolicy) -> Option<Lookup> {
    let last = *layers.last()?;
    if last.is_scalar() {
        let ways = [("resend", Reconcile::Resend), ("manual", Reconcile::Manual), ("none", Reconcile::Manual)];
        write.reconcile = last.one_of(&ways)?;
        return None;
    }
    let mappings: Vec<_> = layers.iter().rev().take_while(|layer| !layer.is_scalar()).copied().collect();
    // A layer with a question and a test of its own takes nothing of another lookup but its patience.
    let is_whole = |layer: &Field<'_>| {
        ["lookup", "applied"].iter().all(|key| layer.entries().iter().any(|entry| entry.key == *key))
    };
    let (mappings, others) =
        mappings.split_at(mappings.iter().position(is_whole).map_or(mappings.len(), |index| index + 1));
    let give_up_after = |field: Field<'_>| field.duration(MILLISECOND..=DAY * 365);
    let inherited = others.iter().flat_map(|layer| layer.entries()).find(|entry| entry.key == "giveUpAfter");
    write.give_up_after = inherited.and_then(give_up_after).unwrap_or(write.give_up_after);
    last.table_over(&mappings[1..], |table| {
        table.set("giveUpAfter", &mut write.give_up_after, give_up_after);
        if table.get("resend").and_then(Field::boolean) == Some(true) {
            write.reconcile = Reconcile::Resend;
            return None;
        }
        write.reconcile = Reconcile::Lookup;
        lookup(table, parameters)
    })
}

fn lookup(table: &mut Table<'_>, parameters: &[&str]) -> Option<Lookup> {
    let mut headers = HeaderMap::new();
    table.get("headers").inspect(|&field| apply_headers(field, &mut headers));
    let body = table.get("body").and_then(|field| body(field, parameters, &mut headers));
    let applied = table.require("applied", "{status: 200}").map(|field| field.table(answer_matcher));
    let not_applied = table
        .get("notApplied")
        .and_then(|field| unless_off(field, |field| Some((field, field.table(answer_matcher))))?);
    let replay = table
        .get("replay")
        .and_then(|field| pointer(field, &field.text("a JSON pointer, or \"\" for the whole answer")?));
    let field = table.require("lookup", "GET /charges/by-key/{key}")?;
    let wanted = "a method and a path, with {key}, a {parameter} of the match or a {/pointer} into the write's body";
    let (method, target) = field.parsed(wanted, |text| {
        let (method, path) = method_and_path(text)?;
        let target = Template::parse(&path.replace(' ', "%20"), parameters, Escape::Url);
        let sample = target.sample("x");
        match sample.parse::<PathAndQuery>() {
            _ if sample.contains('{') => Err("it has a placeholder that the operation cannot fill"),
            Ok(parsed) if sample.starts_with('/') && !parsed.path().split('/').any(|part| part == "..") => {
                Ok((method.ok_or("it needs one method")?, target))
            }
            _ => Err("not a path below the dependency's url"),
        }
    })?;
    if let Some((field, _)) = not_applied.as_ref().filter(|(_, matcher)| Some(matcher) == applied.as_ref()) {
        field.complain::<()>(
            "`notApplied` is the same test as `applied`",
            "make them differ, or leave `notApplied` out",
        );
    }
    let lookup = Lookup {
        method,
        target,
        headers,
        body,
        applied: applied?,
        not_applied: not_applied.map(|(_, matcher)| matcher),
        replay,
    };
    if lookup.placeholders().next().is_none() {
        return field.refuse("it would ask the same question for every write", wanted);
    }
    Some(lookup)
}

fn body(field: Field<'_>, parameters: &[&str], headers: &mut HeaderMap) -> Option<Template> {
    let text = if field.is_scalar() { field.text("the lookup's body")? } else { json(field).to_string() };
    let content_type =
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(match text.trim_start().chars().next() {
            Some('{' | '[') => "application/json",
            Some('<') => "text/xml; charset=utf-8",
            _ => "application/x-www-form-urlencoded",
        }));
    let escape = match content_type.to_str().unwrap_or_default() {
        kind if kind.contains("json") || kind.contains("graphql") => Escape::Json,
        kind if kind.contains("xml") => Escape::Xml,
        _ => Escape::Url,
    };
    Some(Template::parse(&text, parameters, escape))
}

fn json(field: Field<'_>) -> Json {
    match &field.node.value {
        Value::Null => Json::Null,
        Value::Scalar { text, is_typed: true, .. } => text.parse().unwrap_or_else(|_| text.as_str().into()),
        Value::Scalar { .. } => field.text("a value").into(),
        Value::List(_) => field.items().into_iter().map(json).collect(),
        Value::Map(entries) if entries.len() == 1 && matches!(entries[0].node.value, Value::Null) => {
            let name = &entries[0].key;
            field
                .complain(
                    format!("YAML reads a bare {{{name}}} as a mapping"),
                    format!("put it in quotes: \"{{{name}}}\""),
                )
                .unwrap_or_default()
        }
        Value::Map(_) => field.entries().into_iter().map(|entry| (entry.key, json(entry))).collect(),
    }
}
