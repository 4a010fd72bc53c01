//! What a catalog knows of one flag, field or feature gate.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub kind: FlagType,
    /// As it would be written on a command line; `None` if empty or unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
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
    /// `key=value,...`; occurrences merge. `--eviction-hard` and `--eviction-soft` have `<` in place of `=`.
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
    /// `None` if empty or unknown, and for a struct, whose fields have their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
}

impl Field {
    /// Follows a dotted path through structs.
    pub fn find<'a>(fields: &'a BTreeMap<String, Field>, path: &str) -> Option<&'a Field> {
        let Some((first, rest)) = path.split_once('.') else { return fields.get(path) };
        match &fields.get(first)?.kind {
            FieldType::Struct(inner) => Self::find(inner, rest),
            _ => None,
        }
    }

    /// What is at `path` when nothing sets it. A map's key is one element: `["evictionHard", "memory.available"]`.
    pub fn default_at<'a>(fields: &'a BTreeMap<String, Field>, path: &[impl AsRef<str>]) -> Option<&'a Value> {
        let (first, rest) = path.split_first()?;
        let field = fields.get(first.as_ref())?;
        match &field.kind {
            FieldType::Struct(inner) => Self::default_at(inner, rest),
            _ => rest.iter().try_fold(field.default.as_ref()?, |value, key| value.get(key.as_ref())),
        }
    }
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
    #[serde(default, skip_serializing_if = "Not::not")]
    pub locked: bool,
}
