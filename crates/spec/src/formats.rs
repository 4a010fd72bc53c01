//! Kinds of text that several sections share.

use std::net::IpAddr;

use kubeplumb_syntax::go;

use crate::findings::Problem;
use crate::mask;

pub struct Format {
    /// For "it must be ...".
    pub what: &'static str,
    pub example: &'static str,
    valid: fn(&str) -> bool,
    /// Runs first, for the faults that have a message of their own.
    vet: fn(&str) -> Option<Problem>,
}

impl Format {
    pub const fn new(what: &'static str, example: &'static str, valid: fn(&str) -> bool) -> Self {
        Self { what, example, valid, vet: url_password }
    }

    pub const fn vetted(self, vet: fn(&str) -> Option<Problem>) -> Self {
        Self { vet, ..self }
    }

    pub fn check(&self, text: &str) -> Result<(), Problem> {
        if text.contains('\0') {
            return Err(Problem::invalid("holds a NUL character, which would cut it short", "remove the `\\0`"));
        }
        match (self.vet)(text) {
            Some(problem) => Err(problem),
            None if (self.valid)(text) => Ok(()),
            None => {
                Err(Problem::invalid(format!("must be {}", self.what), format!("write it like `{}`", self.example)))
            }
        }
    }
}

pub const TEXT: Format = Format::new("text", "text", |_| true);
/// A list's item, in the places where the list becomes one comma-separated value.
pub const WORD: Format = Format::new("one word", "word", |text| !text.is_empty() && !text.contains(is_separator));
pub const NAME: Format =
    Format::new("a name of at most 40 lower-case letters, digits and inner dashes", "demo", |text| {
        is_dns_label(text) && text.len() <= 40
    });
pub const DURATION: Format = Format::new("a duration with a unit", "90s", |text| seconds(text).is_some());
pub const QUANTITY: Format = Format::new("a quantity, with a suffix such as m, Mi or G", "200Mi", is_quantity);
pub const NODE_PATH: Format = Format::new("an absolute path", "/srv/data", |_| true).vetted(node_path);
pub const LOCAL_PATH: Format = Format::new("a path", "some/path", |text| !text.is_empty()).vetted(|text| {
    let problem = || Problem::invalid("starts with `~`, which is not expanded", "write the path in full");
    text.starts_with('~').then(problem)
});
pub const URL: Format = Format::new("an http or https URL", "https://mirror.example.com", is_url).vetted(credentials);
pub const VARIABLE: Format = Format::new("the name of an environment variable", "GOGC", is_variable);

fn is_separator(c: char) -> bool {
    c == ',' || c.is_whitespace() || c.is_control()
}

fn url_password(text: &str) -> Option<Problem> {
    mask::has_url_password(text).then(move_to_secret_file)
}

/// For a URL, where any `@` is taken to follow a password or a token.
pub fn credentials(text: &str) -> Option<Problem> {
    text.contains('@').then(move_to_secret_file)
}

pub fn move_to_secret_file() -> Problem {
    Problem::secret("put it in a file that the program reads, and declare that under `files` with `secretFrom`")
}

pub fn is_variable(text: &str) -> bool {
    made_of(text, "_") && !text.starts_with(|c: char| c.is_ascii_digit())
}

/// Not empty, and only ASCII letters, digits and `punctuation`.
pub fn made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub fn is_dns_label(text: &str) -> bool {
    let lower_case = !text.contains(|c: char| c.is_ascii_uppercase());
    made_of(text, "-") && lower_case && text.len() <= 63 && !text.starts_with('-') && !text.ends_with('-')
}

pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

pub fn is_host(text: &str) -> bool {
    is_dns_name(text) || text.parse::<IpAddr>().is_ok()
}

pub fn is_host_and_port(text: &str) -> bool {
    let (host, port) = text.split_once(':').unwrap_or((text, "443"));
    is_dns_name(host) && port.parse::<u16>().is_ok()
}

fn is_url(text: &str) -> bool {
    text.parse::<http::Uri>().is_ok_and(|url| {
        let host = url.host().unwrap_or_default();
        let port_is_sound = url.port().is_some() || url.authority().is_some_and(|authority| authority == host);
        matches!(url.scheme_str(), Some("http" | "https")) && !host.is_empty() && port_is_sound
    })
}

pub fn node_path(text: &str) -> Option<Problem> {
    let mut parts = text.strip_suffix('/').unwrap_or(text).split('/').skip(1);
    let (cause, help) = if !text.starts_with('/') {
        ("is not an absolute path", "start it with `/`")
    } else if text.contains(char::is_control) {
        ("holds a newline or another control character", "remove it")
    } else if parts.clone().any(|part| part == "..") {
        ("has `..` in its path", "write the path that it leads to")
    } else if parts.clone().any(|part| part.is_empty() || part == ".") {
        ("has `//` or `/./` in its path", "write the path in its shortest form")
    } else if text.len() > 4095 || parts.any(|part| part.len() > 255) {
        ("is longer than Linux allows", "keep each name within 255 bytes, and the path within 4095")
    } else {
        return None;
    };
    Some(Problem::new("invalid-path", cause, help))
}

/// Reads a Go duration, such as `1h30m`, that fits in Go's 64 bits of nanoseconds.
pub fn seconds(text: &str) -> Option<f64> {
    go::duration(text).filter(|seconds| seconds.abs() < i64::MAX as f64 / 1e9)
}

pub fn is_quantity(text: &str) -> bool {
    go::quantity(text).is_some()
}

/// Reads a size, such as `1.5Gi`.
pub fn bytes(text: &str) -> Option<u64> {
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let number: f64 = number.parse().ok()?;
    let power = |suffixes: [&str; 6]| (0..).zip(suffixes).find(|(_, known)| *known == suffix).map(|(power, _)| power);
    let binary = power(["", "Ki", "Mi", "Gi", "Ti", "Pi"]).map(|power| 1024f64.powi(power));
    let scale = binary.or_else(|| Some(1000f64.powi(power(["", "k", "M", "G", "T", "P"])?)))?;
    Some((number * scale).round() as u64)
}
