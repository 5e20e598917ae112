//! Reads the `camunda` section: a dependency whose operations come with Seawall.

use super::inherit;
use crate::error::Place;
use crate::field::Field;
use crate::yaml::{self, Node, Value};
use crate::{CAMUNDA, Config};

/// Lays the file's section, if it has one, over what Seawall knows of Camunda.
pub(crate) fn fill_in(root: &mut Node) {
    let Value::Map(sections) = &mut root.value else { return };
    let Some(section) = sections.iter_mut().find(|section| section.key == CAMUNDA) else { return };
    if let Ok(mut known) = yaml::parse(include_str!("camunda.yaml")) {
        move_to(&mut known, section.place);
        lay_over(&mut section.node, known);
    }
}

/// A complaint must point into the user's file.
fn move_to(node: &mut Node, place: Place) {
    node.place = place;
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| move_to(item, place)),
        Value::Map(entries) => {
            for entry in entries {
                entry.place = place;
                move_to(&mut entry.node, place);
            }
        }
        _ => {}
    }
}

fn lay_over(own: &mut Node, known: Node) {
    let (Value::Map(own), Value::Map(known)) = (&mut own.value, known.value) else { return };
    for entry in known {
        match own.iter_mut().find(|own| own.key == entry.key) {
            Some(own) => lay_over(&mut own.node, entry.node),
            None => own.push(entry),
        }
    }
}

pub(super) fn section(section: Field<'_>, config: &mut Config) {
    if config.policy.dependencies.contains_key(CAMUNDA) {
        section.complain_of_key(
            "`camunda` is also under `dependencies`",
            "keep this section, and move that one's keys here",
        );
    }
    if !inherit::lone_dependency(section, config) {
        section.complain_of_key("`camunda` has no `url`", "add one, as in `url: http://localhost:8080`");
    }
    // Camunda's clients are given the address without the version, and its reference shows it with.
    for endpoint in config.endpoints.iter_mut().filter(|endpoint| endpoint.dependency == CAMUNDA) {
        let base = endpoint.url.path().trim_end_matches('/').trim_end_matches("/v2").to_owned();
        endpoint.url.set_path(&format!("{base}/v2"));
    }
}
