//! Reads the keys that shape HTTP requests and answers. Each layer overrides the one above it, key by key.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::rules::{answer_rule, pointer};
use super::{DAY, MILLISECOND};
use crate::field::{Field, Table};
use crate::yaml::Value;
use crate::{Endpoint, KeyPlace};

pub(super) fn apply(endpoint: &mut Endpoint, table: &mut Table<'_>) {
    table.get("headers").inspect(|&field| apply_headers(field, &mut endpoint.headers));
    table.get("errorHeaders").inspect(|&field| apply_headers(field, &mut endpoint.error_headers));
    table.set("idleTimeout", &mut endpoint.idle_timeout, |field| field.duration(MILLISECOND..=DAY));
    table.set("maxBodySize", &mut endpoint.max_body_size, Field::size);
    table.set("scopeHeaders", &mut endpoint.scope_headers, |field| {
        Some(Vec::from_iter(field.items().into_iter().filter_map(named_header)))
    });
    table.set("key", &mut endpoint.key, key_place);
    table.set("answers", &mut endpoint.answers, |field| {
        Some(Vec::from_iter(field.items().into_iter().filter_map(answer_rule)))
    });
}

pub(super) fn header_name(field: Field<'_>, name: &str) -> Option<HeaderName> {
    let mend = "use letters, digits and -, and put a space after the colon that follows it";
    name.parse().ok().or_else(|| field.complain("this is not a header's name", mend))
}

fn named_header(field: Field<'_>) -> Option<HeaderName> {
    header_name(field, &field.text("a header's name")?)
}

/// A header with no value takes back the one that was inherited.
pub(super) fn apply_headers(field: Field<'_>, headers: &mut HeaderMap) {
    let mut seen = Vec::new();
    for entry in field.entries() {
        let Some(name) = header_name(entry, entry.key) else { continue };
        if seen.contains(&name) {
            entry.complain_of_key(
                format!("duplicate key `{}`", entry.key),
                "keep one: the case of a header's name does not count",
            );
        }
        let is_verdict = matches!(name.as_str(), "seawall-outcome" | "seawall-error" | "seawall-attempt");
        if is_verdict || [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION].contains(&name) {
            entry.complain_of_key(format!("`{}` belongs to each message and cannot be set", entry.key), "remove it");
        }
        seen.push(name.clone());
        if matches!(entry.node.value, Value::Null) {
            headers.remove(&name);
        } else if let Some(value) = header_value(entry)
            && headers.try_insert(name, value).is_err()
        {
            entry.complain_of_key("there are too many headers", "remove some");
        }
    }
}

fn header_value(entry: Field<'_>) -> Option<HeaderValue> {
    let text = entry.text("the header's value, in quotes if it holds braces")?;
    let Ok(mut value) = HeaderValue::from_bytes(text.trim().as_bytes()) else {
        return entry
            .complain(format!("the value of `{}` holds a line break or a control character", entry.key), "remove it");
    };
    value.set_sensitive(true);
    Some(value)
}

fn key_place(field: Field<'_>) -> Option<KeyPlace> {
    let wanted = "one of {header: PayPal-Request-Id}, {json: /idempotency_key} and {form: key}";
    if field.is_scalar() {
        return field.refuse("a mapping is expected", wanted);
    }
    field.table(|table| match (table.get("header"), table.get("json"), table.get("form")) {
        (Some(header), None, None) => named_header(header).map(KeyPlace::Header),
        (None, Some(json), None) => pointer(json, &json.text("a JSON pointer")?).map(KeyPlace::Json),
        (None, None, Some(form)) => form.text("a field's name").map(KeyPlace::Form),
        _ => field.refuse("it must name exactly one place", wanted),
    })
}
