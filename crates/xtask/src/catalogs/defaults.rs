//! Puts default values on fields.

use anyhow::{Context, Result};
use kubeplumb_catalog::{Field, FieldType};
use serde_json::Value;

use super::version::Fields;

/// `path` is dotted, and may be in Go's names. An object that is given for a struct sets its fields.
pub fn set(fields: &mut Fields, path: &str, value: &Value) -> Result<()> {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    // Every other Go name differs from its field's only in case.
    let name = if name == "ResolverConfig" { "resolvConf" } else { name };
    let found = fields.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let (_, field) = found.with_context(|| format!("{name} has a default, but is not a known field"))?;
    match (&mut field.kind, rest) {
        (FieldType::Struct(inner), Some(rest)) => set(inner, rest, value)?,
        (FieldType::Struct(inner), None) => set_all(inner, value)?,
        _ => field.default = (!value.is_null() && value != "").then(|| value.clone()),
    }
    Ok(())
}

pub fn set_all(fields: &mut Fields, object: &Value) -> Result<()> {
    object.as_object().into_iter().flatten().try_for_each(|(name, value)| set(fields, name, value))
}

/// Takes the defaults of the fields that another version has too, with the same type.
pub fn inherit(fields: &mut Fields, other: &Fields) {
    for (name, field) in fields {
        match (&mut field.kind, other.get(name)) {
            (FieldType::Struct(inner), Some(Field { kind: FieldType::Struct(other), .. })) => inherit(inner, other),
            (kind, Some(other)) if *kind == other.kind => field.default.clone_from(&other.default),
            _ => {}
        }
    }
}
