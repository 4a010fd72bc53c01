//! Checks a YAML tree against a shape. Messages name keys and never quote values, which may be secret.

use kubeplumb_syntax::yaml::{Entry, Node, Value};
use kubeplumb_syntax::{Location, go};

use super::{Record, Shape, keys, not_a_choice};
use crate::findings::{Findings, Problem};
use crate::formats::TEXT;
use crate::tree::{Content, Item};

pub fn check(shape: &Shape, document: &Node, findings: &mut Findings) -> Item {
    Item::new(value(shape, document, "", findings), &document.at)
}

pub(super) fn value(shape: &Shape, node: &Node, name: &str, findings: &mut Findings) -> Content {
    read(shape, node, name, findings).unwrap_or_else(|problem| {
        findings.refuse(name, &node.at, problem);
        Content::Invalid
    })
}

fn read(shape: &Shape, node: &Node, name: &str, findings: &mut Findings) -> Result<Content, Problem> {
    if !takes(shape, node) {
        return Err(wrong_type(shape, node));
    }
    let text = node.as_str().unwrap_or_default();
    Ok(match shape {
        Shape::Refused(problem) => return Err(problem.clone()),
        Shape::Fixed(only, problem) if node.as_bool() != Some(*only) => return Err(problem.clone()),
        Shape::Integer { min, max } if !node.as_i64().is_some_and(|number| (*min..=*max).contains(&number)) => {
            return Err(Problem::invalid("is out of range", format!("use a number from {min} to {max}")));
        }
        Shape::Bool | Shape::Fixed(..) | Shape::Integer { .. } | Shape::Float => Content::Scalar(node.to_json()),
        Shape::Text(format) => format.check(text).map(|()| Content::Scalar(text.into()))?,
        Shape::Only(values, _) if values.contains(&text) => Content::Scalar(super::typed(text)),
        Shape::Only(_, problem) => return Err(problem.clone()),
        Shape::Unread => Content::Scalar(node.to_json()),
        Shape::Choice(choices) if !choices.contains(&text) => return Err(not_a_choice(text, choices)),
        Shape::Choice(_) => Content::Scalar(text.into()),
        Shape::List(item) => list(item, node, name, findings),
        Shape::Record(record) => keys::check(record, node.entries(), &node.at, name, findings),
        Shape::Switches(record) => {
            switches(record, text, &node.at, name, findings)?;
            Content::Scalar(text.into())
        }
        Shape::Either(shapes) => {
            let fitting = shapes.iter().find(|shape| takes(shape, node)).expect("`takes` found one");
            read(fitting, node, name, findings)?
        }
        Shape::Any => match node.value {
            Value::List(_) => list(shape, node, name, findings),
            Value::Map(_) => read(&Shape::map(&TEXT, Shape::Any), node, name, findings)?,
            Value::Scalar { .. } => TEXT.check(text).map(|()| Content::Scalar(node.to_json()))?,
        },
    })
}

fn takes(shape: &Shape, node: &Node) -> bool {
    match shape {
        Shape::Bool | Shape::Fixed(..) => node.as_bool().is_some(),
        Shape::Integer { .. } => node.as_i64().is_some(),
        Shape::Float => node.as_f64().is_some(),
        Shape::Text(_) | Shape::Choice(_) | Shape::Switches(_) => node.as_str().is_some(),
        Shape::List(_) => matches!(node.value, Value::List(_)),
        Shape::Record(_) | Shape::Unread => matches!(node.value, Value::Map(_)),
        Shape::Either(shapes) => shapes.iter().any(|shape| takes(shape, node)),
        Shape::Any | Shape::Only(..) | Shape::Refused(_) => !node.is_null(),
    }
}

fn list(item: &Shape, node: &Node, name: &str, findings: &mut Findings) -> Content {
    let items = node.items().iter().enumerate();
    let check =
        |(index, node): (_, &Node)| Item::new(value(item, node, &format!("{name}[{index}]"), findings), &node.at);
    Content::List(items.map(check).collect())
}

fn switches(record: &Record, text: &str, at: &Location, name: &str, findings: &mut Findings) -> Result<(), Problem> {
    let mut entries = Vec::new();
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let Some((key, on)) = pair.split_once('=').and_then(|(key, on)| Some((key, go::boolean(on.trim())?))) else {
            return Err(Problem::invalid(
                "must give each name `=true` or `=false`",
                "write it as `Name=true,Other=false`",
            ));
        };
        let value = Node { value: Value::Scalar { text: on.to_string(), plain: true }, at: at.clone() };
        // The control plane's programs take a gate's component before its name.
        let key = key.trim().trim_start_matches("kube:").to_owned();
        entries.push(Entry { key, key_at: at.clone(), value });
    }
    keys::check(record, &entries, at, name, findings);
    Ok(())
}

fn wrong_type(shape: &Shape, node: &Node) -> Problem {
    let unquoted =
        node.as_str().map(|text| Node { value: Value::Scalar { text: text.into(), plain: true }, at: node.at.clone() });
    let help = match shape {
        _ if unquoted.is_some_and(|node| takes(shape, &node)) => "remove the quotes".into(),
        _ if node.is_null() => "give it a value, or remove it".into(),
        Shape::List(_) => "write it as a list: `[a, b]`, or one `- item` on each line".into(),
        Shape::Record(_) => "write it as indented `key: value` lines, with a space after each colon".into(),
        Shape::Text(_) if matches!(node.value, Value::Map(_)) => {
            "write a single value, in quotes if it holds `: ` or starts with `{`".into()
        }
        _ => format!("write {}", shape.expected()),
    };
    let found =
        if node.as_f64().is_some() && node.as_i64().is_none() { "a fraction or too large" } else { node.kind() };
    let found = if matches!(shape, Shape::Integer { .. }) { found } else { node.kind() };
    Problem::new("wrong-type", format!("must be {}, but is {found}", shape.expected()), help)
}
