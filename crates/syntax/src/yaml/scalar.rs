//! The types of unquoted scalars, by the YAML 1.1 rules that Kubernetes follows.

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

pub fn integer(text: &str) -> Option<i64> {
    let text = numeric(text)?;
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if digits.starts_with(['-', '+']) {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}

pub fn float(text: &str) -> Option<f64> {
    let number: f64 = numeric(text)?.parse().ok()?;
    number.is_finite().then_some(number)
}

fn numeric(text: &str) -> Option<String> {
    text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)).then(|| text.replace('_', ""))
}
