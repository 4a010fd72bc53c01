//! Values as Go's standard library and Kubernetes read them from text.

/// `strconv.ParseBool`
pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// `strconv.ParseInt` with the base taken from the prefix, as flags use it.
pub fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).replace('_', "");
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, &*unsigned),
        _ => (10, &*unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Some(if text.starts_with('-') { -size } else { size })
}

/// `time.ParseDuration`, in seconds.
pub fn duration(text: &str) -> Option<f64> {
    const UNITS: [(&str, f64); 8] =
        [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("μs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let (sign, mut rest) = signed(text);
    let mut total = 0.0;
    if rest == "0" {
        return Some(total);
    }
    loop {
        let (number, after) = leading_number(rest)?;
        let (unit, scale) = UNITS.iter().find(|(unit, _)| after.starts_with(unit))?;
        total += number * scale;
        rest = &after[unit.len()..];
        if rest.is_empty() {
            return Some(sign * total);
        }
    }
}

/// A Kubernetes quantity, such as `100m`, `1.5Gi` or `1e3`.
pub fn quantity(text: &str) -> Option<f64> {
    let (sign, rest) = signed(text);
    let (number, suffix) = leading_number(rest)?;
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|index| index as i32);
    let decimal = place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|index| 1000f64.powi(index - 3));
    let binary = || place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|index| 1024f64.powi(index + 1));
    let exponent = || Some(10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?));
    Some(sign * number * decimal.or_else(binary).or_else(exponent)?)
}

fn signed(text: &str) -> (f64, &str) {
    (if text.starts_with('-') { -1.0 } else { 1.0 }, text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn leading_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, &text[end..]))
}
