//! The keys and types that a program accepts in a file.
//!
//! The files in `shapes/` list them for programs that have no catalog. There, one key may hold several names with
//! spaces between them, `"*"` makes a map with free keys, and `...` marks a list of keys that is not exhaustive.

mod mismatch;

use std::collections::BTreeMap;

use kubeplumb_catalog::{Field, FieldType};
use kubeplumb_syntax::suggest::closest;
use kubeplumb_syntax::yaml::{self, Node, Value};
pub use mismatch::{Fault, Mismatch, dotted};

#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Any,
    Bool,
    Int,
    Float,
    Text,
    Duration,
    Quantity,
    /// Any single value, read as text.
    Scalar,
    /// One of those, or a list of them.
    Scalars,
    List(Box<Shape>),
    Map(Box<Shape>),
    /// An `open` one may have keys that are not listed.
    Struct {
        fields: BTreeMap<String, Shape>,
        open: bool,
    },
}

/// One of the files in `shapes/`.
#[derive(Debug, Clone, Copy)]
pub enum Family {
    Cloud,
    Containerd,
    Kubeadm,
    Kubernetes,
    OpenShift,
    Pod,
    Rancher,
}

impl Shape {
    pub fn named(family: Family, name: &str) -> Self {
        static PARSED: [std::sync::OnceLock<Node>; 7] = [const { std::sync::OnceLock::new() }; 7];
        let text = match family {
            Family::Cloud => include_str!("../shapes/cloud.yaml"),
            Family::Containerd => include_str!("../shapes/containerd.yaml"),
            Family::Kubeadm => include_str!("../shapes/kubeadm.yaml"),
            Family::Kubernetes => include_str!("../shapes/kubernetes.yaml"),
            Family::OpenShift => include_str!("../shapes/openshift.yaml"),
            Family::Pod => include_str!("../shapes/pod.yaml"),
            Family::Rancher => include_str!("../shapes/rancher.yaml"),
        };
        let all = PARSED[family as usize].get_or_init(|| yaml::parse("shapes", text).expect("valid YAML").remove(0));
        Self::listed(all.get(name).expect("a shape of this name"))
    }

    fn listed(node: &Node) -> Self {
        match (&node.value, node.get("*")) {
            (_, Some(value)) => Self::Map(Box::new(Self::listed(value))),
            (Value::List(items), _) => Self::List(Box::new(Self::listed(&items[0]))),
            (Value::Map(entries), _) => {
                let pairs = entries.iter().flat_map(|entry| entry.key.split(' ').map(move |name| (name, &entry.value)));
                let mut fields: BTreeMap<_, _> = pairs.map(|(name, node)| (name.into(), Self::listed(node))).collect();
                Self::Struct { open: fields.remove("...").is_some(), fields }
            }
            (Value::Scalar { text, .. }, _) => match text.as_str() {
                "any" => Self::Any,
                "bool" => Self::Bool,
                "int" => Self::Int,
                "float" => Self::Float,
                "text" => Self::Text,
                "duration" => Self::Duration,
                "quantity" => Self::Quantity,
                "scalar" => Self::Scalar,
                "scalars" => Self::Scalars,
                other => unreachable!("{other} is not a shape"),
            },
        }
    }

    /// A component's configuration file. `open` is for a catalog of another version than the component's.
    pub fn of_catalog(known: &BTreeMap<String, Field>, open: bool) -> Self {
        let mut fields = Self::catalog_fields(known, open);
        fields.extend(["apiVersion", "kind"].map(|name| (name.to_owned(), Self::Text)));
        Self::Struct { fields, open }
    }

    fn catalog_fields(known: &BTreeMap<String, Field>, open: bool) -> BTreeMap<String, Self> {
        // This one is a duration as text, or a number of nanoseconds.
        let shape = |name: &str, kind| if name == "flushFrequency" { Self::Scalar } else { Self::of_type(kind, open) };
        known.iter().map(|(name, field)| (name.clone(), shape(name, &field.kind))).collect()
    }

    fn of_type(kind: &FieldType, open: bool) -> Self {
        match kind {
            FieldType::Bool => Self::Bool,
            FieldType::Int32 | FieldType::Int64 => Self::Int,
            FieldType::Float => Self::Float,
            FieldType::String => Self::Text,
            FieldType::Duration => Self::Duration,
            FieldType::Quantity => Self::Quantity,
            FieldType::List(item) => Self::List(Box::new(Self::of_type(item, open))),
            FieldType::Map(value) => Self::Map(Box::new(Self::of_type(value, open))),
            FieldType::Struct(known) => Self::Struct { fields: Self::catalog_fields(known, open), open },
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        let fields = if let Self::Struct { fields, .. } = self { Some(fields) } else { None };
        fields.into_iter().flat_map(|fields| fields.keys().map(String::as_str))
    }

    pub fn field(&self, key: &str, any_case: bool) -> Option<&Self> {
        match self {
            Self::Any => Some(self),
            Self::Map(value) => Some(value),
            Self::Struct { fields, .. } => fields.get(key).or_else(|| {
                fields.iter().find(|(name, _)| any_case && name.eq_ignore_ascii_case(key)).map(|(_, shape)| shape)
            }),
            _ => None,
        }
    }

    /// The shortest path to a key of this name, with `*` for a free key.
    pub fn find(&self, key: &str) -> Option<Vec<&str>> {
        match self {
            Self::List(item) => item.find(key),
            Self::Map(value) => Some([vec!["*"], value.find(key)?].concat()),
            Self::Struct { fields, .. } => {
                let paths = fields.iter().filter_map(|(name, shape)| match name.eq_ignore_ascii_case(key) {
                    true => Some(vec![name.as_str()]),
                    false => Some([vec![name.as_str()], shape.find(key)?].concat()),
                });
                paths.min_by_key(Vec::len)
            }
            _ => None,
        }
    }

    /// Completes "it must be ...".
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Any | Self::Scalar => "a single value",
            Self::Bool => "true or false",
            Self::Int => "a whole number",
            Self::Float => "a number",
            Self::Text => "a string",
            Self::Duration => "a duration with a unit, such as 30s or 1h30m",
            Self::Quantity => "a quantity, such as 100m or 512Mi",
            Self::Scalars => "a string or a list of strings",
            Self::List(item) if matches!(**item, Self::Text | Self::Scalar) => "a list of strings",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Struct { .. } => "a map",
        }
    }
}

/// A candidate so near that the name must be a slip for it, even where the candidates are not all the valid names.
pub fn slip_for<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let found = closest(name, candidates)?;
    (strsim::osa_distance(&letters(name), &letters(found)) <= (found.len() / 5).min(2)).then_some(found)
}
