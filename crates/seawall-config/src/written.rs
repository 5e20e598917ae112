//! Where in the file a setting was written.

use std::collections::HashMap;

use seawall::ENDPOINTS;

use crate::error::Place;
use crate::yaml::{Node, Value};
use crate::{CAMUNDA, Config};

const DEEPEST: usize = 8;

/// Where each key of the file stands, by its path, and the variables that its value draws on.
#[derive(Debug, Default)]
pub(crate) struct Written(HashMap<String, (Place, Vec<String>)>);

impl Written {
    pub fn of(root: &Node) -> Self {
        let mut written = Self::default();
        written.add("", root, 0);
        written
    }

    fn add(&mut self, path: &str, node: &Node, depth: usize) {
        let Value::Map(entries) = &node.value else { return };
        for entry in entries.iter().filter(|_| depth < DEEPEST) {
            let path = format!("{path}.{}", entry.key);
            let text = if let Value::Scalar { text, .. } = &entry.node.value {
                text.replace("$${", "")
            } else {
                String::new()
            };
            // What follows a variable's name is its default, which may be a secret.
            let variables = text
                .split("${")
                .skip(1)
                .filter_map(|rest| rest.split([':', '}']).next())
                .map(|name| format!("${{{name}}}"))
                .collect();
            self.add(&path, &entry.node, depth + 1);
            self.0.insert(path, (entry.place, variables));
        }
    }

    /// The line of the first of `keys` in the innermost of `layers` that has one. The key `""` is the layer itself.
    pub fn line(&self, layers: &[(&str, String)], keys: &[&str]) -> Option<usize> {
        let in_layer = |(layer, path): &(&str, String)| {
            let spelled =
                keys.iter().map(|key| if *layer == "bulkheads" { key.strip_prefix("bulkhead.") } else { Some(*key) });
            spelled.flatten().find_map(|key| self.0.get(format!("{path}.{key}").trim_end_matches('.')))
        };
        layers.iter().find_map(in_layer).map(|(place, _)| place.line)
    }

    /// The innermost of `layers` that has the key.
    pub fn origin(&self, layers: &[(&str, String)], key: &str) -> String {
        let spellings = [key.to_owned(), key.replace("maxConcurrentCalls", "maxConcurrent")];
        // A named bulkhead's keys stand directly under its name.
        let spellings = spellings.map(|key| {
            if layers.iter().any(|(layer, _)| *layer == "bulkheads") { key.replace("bulkhead.", "") } else { key }
        });
        let found = layers.iter().find_map(|(layer, path)| {
            spellings.iter().find_map(|key| self.0.get(&format!("{path}.{key}"))).zip(Some(layer))
        });
        let camunda = self.0.get(&format!(".{CAMUNDA}")).map(|(place, _)| place);
        match found.filter(|((place, _), _)| Some(place) != camunda) {
            Some(((place, variables), layer)) if variables.is_empty() => format!("{layer}, line {}", place.line),
            Some(((place, variables), layer)) => {
                format!("{layer}, line {}, from {}", place.line, variables.join(" and "))
            }
            None if key == "deadline" || key.ends_with("slowCallDurationThreshold") => "follows the timeout".to_owned(),
            None => "built in".to_owned(),
        }
    }
}

impl Config {
    /// The paths that an operation's settings are drawn from, innermost first.
    pub(crate) fn layers(&self, dependency: &str, operation: &str) -> Vec<(&'static str, String)> {
        let own = match dependency {
            ENDPOINTS => return vec![("endpoint", format!(".resilience.endpoints.{operation}"))],
            CAMUNDA if self.written.0.contains_key(".camunda") => ".camunda".to_owned(),
            _ => format!(".resilience.dependencies.{dependency}"),
        };
        let inherits = own != ".camunda" && self.written.0.contains_key(&own);
        let defaults = inherits.then(|| ("defaults", ".resilience.defaults".to_owned()));
        [("operation", format!("{own}.operations.{operation}")), ("dependency", own)]
            .into_iter()
            .chain(defaults)
            .collect()
    }
}
