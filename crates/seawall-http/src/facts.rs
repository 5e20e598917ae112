//! The facts about a write that its lookup needs, and how they go into the lookup's text.

use std::collections::BTreeMap;

use percent_encoding::utf8_percent_encode;
use seawall::Text;
use seawall::write::Attempt;
use seawall_config::{Escape, KeyPlace, Lookup, Placeholder, Segment, Template};

use crate::message::Message;
use crate::{Outbound, Target, json, path, router};

const LONGEST_FACT: usize = 1024;

impl Target {
    /// The facts about a request that its lookup needs. Nothing else of its body is stored for it.
    pub(crate) fn reference(&self, request: &Outbound) -> BTreeMap<Text, Text> {
        let message = Message::request(&request.headers, &request.body);
        let fact = |placeholder: &Placeholder| {
            let value: Text = match placeholder {
                Placeholder::Key => return None,
                Placeholder::Parameter(name) => {
                    router::parameter(&self.endpoint.route.as_ref()?.path, name, request.path())?.into()
                }
                Placeholder::Pointer(pointer) => json::scalar_text(message.json_at(pointer)?)?.into(),
            };
            (1..=LONGEST_FACT).contains(&value.len()).then(|| (placeholder.name().into(), value))
        };
        self.endpoint.lookup.iter().flat_map(Lookup::placeholders).filter_map(fact).collect()
    }

    pub(crate) fn fill(&self, template: &Template, attempt: &Attempt) -> Result<String, String> {
        let was_key_sent = attempt.twin.is_none() || matches!(self.endpoint.key, KeyPlace::Header(_));
        let mut text = String::new();
        for (index, (before, placeholder)) in template.parts.iter().enumerate() {
            let fact = match placeholder {
                Placeholder::Key => Some(&attempt.detail.external_key).filter(|_| was_key_sent),
                _ => attempt.detail.reference.get(placeholder.name()),
            };
            let fact = fact
                .ok_or_else(|| format!("the lookup needs {{{}}}, which this write did not have", placeholder.name()))?;
            let after = template.parts.get(index + 1).map_or(&template.tail, |(next, _)| next);
            if is_in_an_expression(before, after, template.escape) && !is_plain(fact) {
                return Err(format!("this write's {{{}}} could change what the lookup asks", placeholder.name()));
            }
            text += before;
            text += &match text.starts_with('/') && !text.contains('?') && self.is_rest(placeholder) {
                true => Vec::from_iter(fact.split('/').map(|part| escape(part, template.escape))).join("/"),
                false => escape(fact, template.escape),
            };
        }
        Ok(text + &template.tail)
    }

    fn is_rest(&self, placeholder: &Placeholder) -> bool {
        let last = self.endpoint.route.as_ref().and_then(|route| route.path.0.last());
        last.is_some_and(|last| matches!(last, Segment::Rest(_)) && last.name() == Some(placeholder.name()))
    }
}

/// Whether a place lies in a language for which we have no escapes, such as GraphQL, OData or a search.
fn is_in_an_expression(before: &str, after: &str, escape: Escape) -> bool {
    match escape {
        Escape::Json => !(before.ends_with('"') && !before.ends_with("\\\"") && after.starts_with('"')),
        Escape::Url => ["'", "\"", "%27", "%22"].iter().any(|quote| before.ends_with(quote)),
        Escape::Xml => false,
    }
}

fn is_plain(fact: &str) -> bool {
    fact.chars().all(|letter| letter.is_alphanumeric() || "-_.:@/+=".contains(letter))
}

fn escape(fact: &str, escape: Escape) -> String {
    match escape {
        Escape::Url => utf8_percent_encode(fact, path::RESERVED).to_string(),
        Escape::Json => {
            let quoted = serde_json::Value::from(fact).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        }
        Escape::Xml => [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&apos;")]
            .iter()
            .fold(fact.to_owned(), |text, (special, entity)| text.replace(special, entity)),
    }
}
