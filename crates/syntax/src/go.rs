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
        [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9)];
    let (sign, mut rest) = signed(text);
    // Whole nanoseconds, so that `1400ms` equals `1.4s`.
    let mut total = 0.0;
    if rest == "0" {
        return Some(total);
    }
    loop {
        let (number, after) = leading_number(rest)?;
        let (unit, scale) = UNITS.iter().find(|(unit, _)| after.starts_with(unit))?;
        total += (number * scale).round();
        rest = &after[unit.len()..];
        if rest.is_empty() {
            return Some(sign * total / 1e9);
        }
    }
}

/// A Kubernetes quantity, such as `100m`, `1.5Gi` or `1e3`.
pub fn quantity(text: &str) -> Option<f64> {
    let (sign, rest) = signed(text);
    let (number, suffix) = leading_number(rest)?;
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|index| index as i32);
    if let Some(index) = place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some(sign * number * 1024f64.powi(index + 1));
    }
    let exponent: i32 = match place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some(index) => 3 * (index - 3),
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    // Multiplying would round twice, and `700m` would differ from `0.7`.
    Some(sign * format!("{number}e{exponent}").parse::<f64>().ok()?)
}

fn signed(text: &str) -> (f64, &str) {
    (if text.starts_with('-') { -1.0 } else { 1.0 }, text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn leading_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, &text[end..]))
}
