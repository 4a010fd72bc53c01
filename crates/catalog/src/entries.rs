//! What a catalog knows of one flag, field or feature gate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub kind: FlagType,
    pub default: Option<String>,
    pub deprecated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FlagType {
    Bool,
    Int,
    Float,
    Duration,
    /// Any other single value; the last occurrence wins.
    String,
    /// Comma-separated; occurrences append.
    List,
    /// One item for each occurrence, commas and all.
    Repeated,
    /// `key=value,...`; occurrences merge.
    Map,
}

/// What a program does with the path that a flag or field names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathUse {
    ReadsFile,
    WritesFile,
    ReadsFolder,
    WritesFolder,
}

/// A field of a component's configuration file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub kind: FieldType,
    pub default: Option<serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FieldType {
    Bool,
    Int32,
    Int64,
    Float,
    String,
    Duration,
    Quantity,
    List(Box<FieldType>),
    /// Free keys.
    Map(Box<FieldType>),
    /// Fixed keys.
    Struct(BTreeMap<String, Field>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    pub default: bool,
    /// Setting it to anything but its default stops the program.
    pub locked: bool,
}
