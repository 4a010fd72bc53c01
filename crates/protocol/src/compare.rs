//! Compares a declared value with what a Go program reports of it.

use kubeplumb_syntax::go;
use serde_json::Value;

/// Go rewrites durations and quantities, and fills in or leaves out the fields of a struct.
pub fn equivalent(declared: &Value, reported: &Value) -> bool {
    match (declared, reported) {
        (Value::String(a), Value::String(b)) => {
            a == b || [go::duration, go::quantity].iter().any(|parse| parse(a).zip(parse(b)).is_some_and(close))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equivalent(a, b)),
        (Value::Object(a), Value::Object(b)) => a.iter().all(|(key, value)| match b.get(key) {
            None | Some(Value::Null) => is_zero(value),
            Some(other) => equivalent(value, other),
        }),
        _ => declared == reported,
    }
}

/// Whether Go's `omitempty` would leave the value out.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(on) => !on,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
    }
}

fn close((a, b): (f64, f64)) -> bool {
    (a - b).abs() <= a.abs() * 4.0 * f64::EPSILON
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn go_spellings_of_one_value_are_equivalent() {
        for (declared, reported) in [
            (json!("90m"), json!("1h30m0s")),
            (json!("1500ms"), json!("1.5s")),
            (json!("0"), json!("0s")),
            (json!("1024Mi"), json!("1Gi")),
            (json!("0.1"), json!("100m")),
            (json!(1), json!(1.0)),
            (json!([{"numaNode": 0, "limits": {"memory": "1024Mi"}}]), json!([{"limits": {"memory": "1Gi"}}])),
        ] {
            assert!(equivalent(&declared, &reported), "{declared} and {reported}");
        }
    }

    #[test]
    fn near_values_differ() {
        for (declared, reported) in [
            (json!("90m"), json!("1h30m1s")),
            (json!("1G"), json!("1Gi")),
            (json!("1099511627776"), json!("1099511627777")),
            (json!("10%"), json!("10")),
            (json!(150), json!("150")),
            (json!(true), json!(null)),
            (json!(["a", "b"]), json!(["b", "a"])),
            (json!(["a"]), json!(["a", "b"])),
            (json!({"a": 1}), json!({})),
        ] {
            assert!(!equivalent(&declared, &reported), "{declared} and {reported}");
        }
    }
}
