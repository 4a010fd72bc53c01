//! YAML as a tree that keeps positions, duplicate keys and how each scalar was written.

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
