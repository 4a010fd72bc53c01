//! Writes a shape as JSON Schema.

use serde_json::{Map, Value, json};

use super::{Others, Record, Shape};
use crate::formats::Format;

pub fn schema(shape: &Shape) -> Value {
    let mut definitions = Map::new();
    let mut schema = write(shape, &mut definitions);
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "kubeplumb cluster spec".into();
    schema["$defs"] = definitions.into();
    schema
}

fn write(shape: &Shape, definitions: &mut Map<String, Value>) -> Value {
    match shape {
        Shape::Bool => json!({"type": "boolean"}),
        Shape::Fixed(only, _) => json!({"enum": [only]}),
        Shape::Integer { min, max } => json!({"type": "integer", "minimum": min, "maximum": max}),
        Shape::Float => json!({"type": "number"}),
        Shape::Text(format) => text(format),
        Shape::Choice(choices) => json!({"enum": choices}),
        Shape::List(item) => json!({"type": "array", "items": write(item, definitions)}),
        Shape::Record(record) => match record.definition {
            Some(name) => {
                if !definitions.contains_key(name) {
                    let definition = object(record, definitions);
                    definitions.insert(name.into(), definition);
                }
                json!({"$ref": format!("#/$defs/{name}")})
            }
            None => object(record, definitions),
        },
        Shape::Switches(_) => json!({"type": "string", "examples": ["AllAlpha=false"]}),
        Shape::Either(shapes) => {
            json!({"anyOf": shapes.iter().map(|shape| write(shape, definitions)).collect::<Value>()})
        }
        Shape::Only(values, _) => json!({"enum": values.iter().map(|text| super::typed(text)).collect::<Value>()}),
        Shape::Unread => json!({"type": "object", "properties": {}}),
        Shape::Any => json!({}),
        Shape::Refused(problem) => json!({"not": {}, "description": problem.help}),
    }
}

/// Text may go without quotes, and then other tools take some of it for a number or a boolean.
fn text(format: &Format) -> Value {
    let takes = |samples: &[&str]| samples.iter().any(|sample| format.check(sample).is_ok());
    let types = [("string", true), ("number", takes(&["0", "1", "644", "1.34"])), ("boolean", takes(&["true"]))];
    let types: Value = types.iter().filter(|(_, taken)| *taken).map(|(name, _)| *name).collect();
    json!({"type": types, "examples": [format.example]})
}

fn object(record: &Record, definitions: &mut Map<String, Value>) -> Value {
    let mut properties = Map::new();
    for (name, key) in record.settable() {
        let schema = write(&key.shape, definitions);
        let mut schema = if key.required { schema } else { or_null(schema) };
        if let Some(description) = key.description {
            schema["description"] = description.into();
        }
        properties.insert(name.into(), schema);
    }
    let mut schema = json!({"type": "object", "additionalProperties": false});
    if let Others::Free(format, values) | Others::Unchecked(format, values) = &record.others {
        schema["additionalProperties"] = or_null(write(values, definitions));
        schema["propertyNames"] = json!({"examples": [format.example]});
        for (name, key) in &record.keys {
            properties.entry(name).or_insert_with(|| write(&key.shape, definitions));
        }
    }
    schema["properties"] = properties.into();
    let required: Vec<&str> = record.settable().filter(|(_, key)| key.required).map(|(name, _)| name).collect();
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

/// `null` removes an inherited key.
fn or_null(mut schema: Value) -> Value {
    match schema.get_mut("type") {
        Some(Value::Array(types)) => types.push("null".into()),
        Some(only) => *only = json!([only, "null"]),
        None => match schema.get_mut("anyOf") {
            Some(Value::Array(schemas)) => schemas.push(json!({"type": "null"})),
            _ => schema = json!({"anyOf": [schema, {"type": "null"}]}),
        },
    }
    schema
}
