//! Compares a declared value with what a Go program reports of it.

use serde_json::Value;

/// Go rewrites durations and quantities, and fills in or leaves out the fields of a struct.
pub fn equivalent(declared: &Value, reported: &Value) -> bool {
    match (declared, reported) {
        (Value::String(a), Value::String(b)) => {
            a == b || [seconds, quantity].iter().any(|parse| parse(a).zip(parse(b)).is_some_and(close))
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

fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, &text[end..]))
}

fn seconds(text: &str) -> Option<f64> {
    const UNITS: [(&str, f64); 7] =
        [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    if text == "0" {
        return Some(0.0);
    }
    let (sign, mut rest) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let mut total = 0.0;
    loop {
        let (number, after) = split_number(rest)?;
        let (unit, scale) = UNITS.iter().find(|(unit, _)| after.starts_with(unit))?;
        total += number * scale;
        rest = &after[unit.len()..];
        if rest.is_empty() {
            return Some(sign * total);
        }
    }
}

fn quantity(text: &str) -> Option<f64> {
    let power = |suffixes: [&str; 6], suffix| (1..).zip(suffixes).find(|(_, s)| *s == suffix).map(|(n, _)| n);
    let (number, suffix) = split_number(text)?;
    let scale = match suffix {
        "" => 1.0,
        "m" => 1e-3,
        _ => match power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], suffix) {
            Some(n) => 1024f64.powi(n),
            None => 1000f64.powi(power(["k", "M", "G", "T", "P", "E"], suffix)?),
        },
    };
    Some(number * scale)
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
