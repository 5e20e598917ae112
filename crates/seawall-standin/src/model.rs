//! Reads a BPMN file. Whatever the stand-in could not follow is refused, so that no test passes on a model it ignores.

use std::collections::HashMap;

use roxmltree::{Document, Node};

const BPMN: &str = "http://www.omg.org/spec/BPMN/20100524/MODEL";
const USUAL_RETRIES: i64 = 3;

pub enum Element {
    /// A start event, a boundary event or a gateway that only merges.
    Pass,
    End,
    Task {
        kind: String,
        retries: i64,
    },
    Catch {
        message: String,
        key_variable: String,
    },
}

#[derive(Default)]
pub struct Model {
    pub id: String,
    pub source: String,
    pub start: String,
    pub elements: HashMap<String, Element>,
    pub next: HashMap<String, String>,
    /// By task and error code. One without a code catches all.
    pub boundaries: HashMap<(String, Option<String>), String>,
}

fn within<'a, 'i>(node: Node<'a, 'i>, name: &str) -> Result<Node<'a, 'i>, String> {
    let found = node.descendants().find(|inner| inner.tag_name().name() == name);
    found.ok_or_else(|| format!("`{}` has no {name}", node.attribute("id").unwrap_or_default()))
}

fn text(node: Node<'_, '_>, name: &str) -> Result<String, String> {
    node.attribute(name).map(str::to_owned).ok_or_else(|| format!("a {} has no {name}", node.tag_name().name()))
}

fn referred<'a, 'i>(node: Node<'a, 'i>, name: &str) -> Result<Node<'a, 'i>, String> {
    let id = text(node, name)?;
    node.document().descendants().find(|other| other.attribute("id") == Some(&id)).ok_or(format!("there is no `{id}`"))
}

impl Model {
    pub fn parse(source: &str) -> Result<Self, String> {
        let document = Document::parse(source).map_err(|error| error.to_string())?;
        let process = within(document.root_element(), "process")?;
        let mut model = Self { id: text(process, "id")?, source: source.to_owned(), ..Self::default() };
        let is_decoration =
            |node: &Node<'_, '_>| matches!(node.tag_name().name(), "documentation" | "textAnnotation" | "association");
        for node in process.children().filter(|node| node.tag_name().namespace() == Some(BPMN) && !is_decoration(node))
        {
            model.add(node)?;
        }
        let ends = |id: &String| model.next.get(id).is_some_and(|next| model.elements.contains_key(next));
        match model.elements.iter().find(|(id, element)| !matches!(element, Element::End) && !ends(id)) {
            Some((id, _)) => Err(format!("nothing follows `{id}`")),
            None if model.start.is_empty() => Err("it has no start event".to_owned()),
            None => Ok(model),
        }
    }

    fn add(&mut self, node: Node<'_, '_>) -> Result<(), String> {
        let id = text(node, "id")?;
        let is_beyond =
            |name: &str| name.ends_with("LoopCharacteristics") || matches!(name, "ioMapping" | "conditionExpression");
        let has = |test: &dyn Fn(&str) -> bool| node.descendants().any(|inner| test(inner.tag_name().name()));
        let (is_plain, name) = (!has(&|name| name.ends_with("EventDefinition")), node.tag_name().name());
        let element = match name {
            _ if has(&is_beyond) => {
                return Err(format!("the stand-in has no conditions, mappings or loops, as `{id}` needs"));
            }
            "sequenceFlow" => {
                let earlier = self.next.insert(text(node, "sourceRef")?, text(node, "targetRef")?);
                return earlier.map_or(Ok(()), |_| Err(format!("the stand-in cannot split a flow, as `{id}` does")));
            }
            "startEvent" if is_plain => {
                self.start.clone_from(&id);
                Element::Pass
            }
            "endEvent" if is_plain => Element::End,
            "exclusiveGateway" => Element::Pass,
            "serviceTask" => {
                let task = within(node, "taskDefinition")?;
                let retries = task.attribute("retries").map_or(Ok(USUAL_RETRIES), str::parse);
                Element::Task {
                    kind: text(task, "type")?,
                    retries: retries.map_err(|_| format!("the retries of `{id}` are no number"))?,
                }
            }
            "boundaryEvent" => {
                let caught = within(node, "errorEventDefinition")?;
                let code = caught
                    .attribute("errorRef")
                    .map(|_| text(referred(caught, "errorRef")?, "errorCode"))
                    .transpose()?;
                self.boundaries.insert((text(node, "attachedToRef")?, code), id.clone());
                Element::Pass
            }
            "intermediateCatchEvent" => {
                let message = referred(within(node, "messageEventDefinition")?, "messageRef")?;
                let key = text(within(message, "subscription")?, "correlationKey")?;
                Element::Catch {
                    message: text(message, "name")?,
                    key_variable: key.trim_start_matches('=').trim().to_owned(),
                }
            }
            _ => return Err(format!("the stand-in cannot follow the {name} `{id}`")),
        };
        self.elements.insert(id, element);
        Ok(())
    }
}
