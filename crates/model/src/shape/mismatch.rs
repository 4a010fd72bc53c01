//! Where a document departs from its shape.

use std::collections::HashMap;

use kubeplumb_syntax::suggest::closest;
use kubeplumb_syntax::yaml::{Entry, Node, Value};
use kubeplumb_syntax::{Location, go};

use super::{Shape, slip_for};

const MAX_MISMATCHES: usize = 100;

#[derive(Debug, Clone)]
pub struct Mismatch<'a> {
    pub path: Vec<&'a str>,
    pub at: &'a Location,
    pub value: &'a Node,
    pub fault: Fault<'a>,
}

#[derive(Debug, Clone)]
pub enum Fault<'a> {
    /// With the name that was probably meant, or else the place where a key of this name belongs.
    UnknownKey {
        meant: Option<&'a str>,
        belongs: Option<Vec<&'a str>>,
    },
    WrongType(&'a Shape),
    /// The key is given again at this place.
    Repeated(&'a Location),
}

impl Shape {
    pub fn mismatches<'a>(&'a self, document: &'a Node, any_case: bool) -> Vec<Mismatch<'a>> {
        let mut walk = Walk { root: self, any_case, path: Vec::new(), found: Vec::new() };
        walk.value(self, document);
        walk.found
    }

    fn accepts(&self, node: &Node) -> bool {
        let text = node.as_str().filter(|_| node.as_bool().is_none() && node.as_f64().is_none());
        match (self, &node.value) {
            _ if node.is_null() => true,
            (Self::Any, _) | (Self::List(_) | Self::Scalars, Value::List(_)) => true,
            (Self::Map(_) | Self::Struct { .. }, Value::Map(_)) => true,
            (Self::Scalar | Self::Scalars, Value::Scalar { .. }) => true,
            (Self::Bool, _) => node.as_bool().is_some(),
            (Self::Int, _) => node.as_f64().is_some_and(|number| number.fract() == 0.0),
            (Self::Float, _) => node.as_f64().is_some(),
            (Self::Text, _) => text.is_some(),
            (Self::Duration, _) => text.and_then(go::duration).is_some(),
            (Self::Quantity, _) => node.as_str().and_then(go::quantity).is_some(),
            _ => false,
        }
    }
}

struct Walk<'a> {
    root: &'a Shape,
    any_case: bool,
    path: Vec<&'a str>,
    found: Vec<Mismatch<'a>>,
}

impl<'a> Walk<'a> {
    fn note(&mut self, at: &'a Location, value: &'a Node, fault: Fault<'a>) {
        if self.found.len() < MAX_MISMATCHES {
            self.found.push(Mismatch { path: self.path.clone(), at, value, fault });
        }
    }

    fn value(&mut self, shape: &'a Shape, node: &'a Node) {
        if !shape.accepts(node) {
            return self.note(&node.at, node, Fault::WrongType(shape));
        }
        let item = match shape {
            Shape::List(item) => item,
            Shape::Scalars => &Shape::Scalar,
            _ => &Shape::Any,
        };
        node.items().iter().for_each(|node| self.value(item, node));
        let mut seen: HashMap<&str, &Entry> = HashMap::new();
        for entry in node.entries() {
            self.path.push(&entry.key);
            let earlier = seen.insert(&entry.key, entry);
            if let Some(earlier) = earlier.filter(|earlier| earlier.value.to_json() != entry.value.to_json()) {
                self.note(&earlier.key_at, &earlier.value, Fault::Repeated(&entry.key_at));
            }
            match shape.field(&entry.key, self.any_case) {
                Some(field) => self.value(field, &entry.value),
                None if self.found.len() < MAX_MISMATCHES => self.unknown(shape, entry),
                None => {}
            }
            self.path.pop();
        }
    }

    fn unknown(&mut self, shape: &'a Shape, entry: &'a Entry) {
        let open = matches!(shape, Shape::Struct { open: true, .. });
        let slip = slip_for(&entry.key, shape.names());
        let belongs = self.root.find(&entry.key).filter(|_| slip.is_none());
        let meant = slip.or_else(|| closest(&entry.key, shape.names()).filter(|_| !open && belongs.is_none()));
        if !open || meant.is_some() || belongs.is_some() {
            self.note(&entry.key_at, &entry.value, Fault::UnknownKey { meant, belongs });
        }
    }
}

/// Keys joined by dots, with quotes round those that hold one.
pub fn dotted(path: &[&str]) -> String {
    let part = |key: &&str| if key.contains('.') { format!("\"{key}\"") } else { (*key).to_owned() };
    path.iter().map(part).collect::<Vec<_>>().join(".")
}
