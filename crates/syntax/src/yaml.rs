//! YAML as a tree that keeps positions, duplicate keys and how each scalar was written.

mod parse;
mod scalar;

pub use parse::{MAX_BYTES, parse};
pub use scalar::integer;

use crate::Location;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub value: Value,
    pub at: Location,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    /// `plain` is false for a quoted or block scalar, which is always a string.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    /// In file order, duplicates included.
    Map(Vec<Entry>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    pub key_at: Location,
    pub value: Node,
}

impl Node {
    /// A map's entries; none for any other value.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// A list's items; none for any other value.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// The last entry with this key, which is the one that a lenient reader keeps.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// Any scalar but null, as it was written: `1.30` stays `1.30`.
    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// Includes `yes`, `no`, `on` and `off`, as Kubernetes does.
    pub fn as_bool(&self) -> Option<bool> {
        self.plain().and_then(scalar::boolean)
    }

    /// Reads a leading `0` as octal, as Kubernetes does.
    pub fn as_i64(&self) -> Option<i64> {
        self.plain().and_then(scalar::integer)
    }

    /// Any finite number, whole ones included.
    pub fn as_f64(&self) -> Option<f64> {
        let whole = self.as_i64().map(|number| number as f64);
        whole.or_else(|| self.plain().and_then(scalar::float))
    }

    /// The value as Kubernetes reads it. Of duplicate keys, the last wins.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
            Value::Scalar { .. } => (self.as_bool().map(Into::into))
                .or_else(|| self.as_i64().map(Into::into))
                .or_else(|| self.as_f64().map(Into::into))
                .unwrap_or_else(|| self.as_str().into()),
        }
    }

    /// What kind of value this is, for a message: "a list", "a string".
    pub fn kind(&self) -> &'static str {
        match &self.value {
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            _ if self.is_null() => "empty",
            _ if self.as_bool().is_some() => "a boolean",
            _ if self.as_f64().is_some() => "a number",
            _ => "a string",
        }
    }

    fn plain(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, plain: true } => Some(text),
            _ => None,
        }
    }
}
