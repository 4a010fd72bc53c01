//! Keeps secrets out of what is printed.

use std::collections::HashMap;

use kubeplumb_model::Node;
use kubeplumb_model::config::Format;
use kubeplumb_model::shape::{Shape, slip_for};
use kubeplumb_syntax::Diagnostic;

pub const MASK: &str = "***";
const MAX_EXCERPT_BYTES: usize = 4096;
const SECRET_PARTS: [&str; 9] = ["pass", "pwd", "secret", "token", "credential", "key", "header", "contents", "cookie"];
const SECRET_NAMES: [&str; 7] = ["auth", "authorization", "k3s_vpn_auth", "proxy-url", "t", "value", "vpn-auth"];
/// A name that ends so is about a secret, and does not hold one.
const HARMLESS_ENDS: [&str; 9] =
    ["file", "path", "dir", "ttl", "webhook", "-auth", "config", "expiration", "encryption"];

pub fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let name = name.trim_matches(['-', '+']);
    let is_slip = |word| slip_for(word, ["password", "secret", "token"]).is_some();
    let has_part = SECRET_PARTS.iter().any(|part| name.contains(part)) || name.split(['-', '_']).any(is_slip);
    has_part && !HARMLESS_ENDS.iter().any(|end| name.ends_with(end)) || SECRET_NAMES.contains(&name)
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "-_+".contains(character)
}

/// Hides all that follows a secret's name, and the user and password of a URL.
pub fn mask(text: &str) -> String {
    let text = &without_user_info(text);
    let mut rest = text.as_str();
    let mut shown = text.len();
    while let Some(start) = rest.find(is_name_character) {
        let name = rest[start..].split(|c| !is_name_character(c)).next().unwrap_or_default();
        rest = &rest[start + name.len()..];
        let after = rest.trim_start_matches(['"', '\'', ' ', '\t']);
        let value = after.strip_prefix(['=', ':']).unwrap_or(after).trim_start();
        let is_first = text.trim_start().len() == name.len() + rest.len();
        let is_pair = after.starts_with(['=', ':']) || name.starts_with('-') || is_first;
        if is_pair && !value.is_empty() && is_secret(name) {
            shown = text.len() - value.len();
            break;
        }
    }
    let end = if shown < text.len() { MASK } else { "" };
    text[..shown].to_owned() + end
}

fn without_user_info(text: &str) -> String {
    let mut splits = text.rmatch_indices('@').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let Some((before, after)) = splits.find(|(_, after)| !after.starts_with("sha256:")) else {
        return text.to_owned();
    };
    // An earlier value may hold a password and no scheme.
    let scheme = before.find("://").filter(|&scheme| !before[..scheme].contains('@'));
    let start = scheme.map(|scheme| scheme + 3).or_else(|| before.find('=').map(|equals| equals + 1));
    let start = start.or_else(|| before.contains("://").then_some(0));
    match start.filter(|&start| before[start..].contains(':')) {
        Some(start) => format!("{}{MASK}@{after}", &before[..start]),
        None => text.to_owned(),
    }
}

pub fn add_excerpts(node: &Node, findings: &mut [Diagnostic]) {
    let mut texts: HashMap<String, String> = HashMap::new();
    // Any line of a kubeconfig may hold a credential.
    let may_show = |it: &&mut Diagnostic| !it.at.file.starts_with("/proc/") && !it.rule.starts_with("kubeconfig");
    for finding in findings.iter_mut().filter(may_show) {
        let file = &finding.at.file;
        if node
            .configs
            .iter()
            .any(|config| config.document.path == *file && config.format.is("EncryptionConfiguration"))
        {
            finding.message = without_keys(&finding.message, file);
            continue;
        }
        let text = texts.entry(file.clone()).or_insert_with(|| node.files.read(file).unwrap_or_default());
        let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().take(finding.at.line).collect();
        let Some((line, above)) = lines.split_last().filter(|_| lines.len() == finding.at.line) else { continue };
        let goes_on_a_secret =
            key_of(line).is_none() && above.iter().rev().find_map(|line| key_of(line)).is_some_and(is_secret);
        finding.excerpt = match cloud_shape(node, file) {
            _ if goes_on_a_secret || line.len() > MAX_EXCERPT_BYTES || line.contains(['\0', '\u{fffd}']) => None,
            Some(shape) => cloud_line(line, shape),
            None => Some(mask(line)),
        };
    }
}

/// In a malformed encryption configuration, a key may stand anywhere.
fn without_keys(message: &str, file: &str) -> String {
    let words = message.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
    let keys = words.filter(|word| word.len() >= 20 && *word != "EncryptionConfiguration" && !file.contains(word));
    keys.fold(message.to_owned(), |message, key| message.replace(key, MASK))
}

/// The name that a line sets, or its header.
fn key_of(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let line = line.strip_prefix("- ").unwrap_or(line).trim_start_matches(['"', '\'']);
    if line.starts_with('[') && line.trim_end().ends_with(']') {
        return Some("");
    }
    let name = line.split(|c| !is_name_character(c) && c != '.').next()?;
    let after = line[name.len()..].trim_start_matches(['"', '\'', ' ', '\t']);
    // Base64 ends in `=`.
    let assigns = after.starts_with(':') || after.starts_with('=') && !after.trim_matches(['=', '"', '\'']).is_empty();
    (assigns || name.starts_with("--")).then_some(name)
}

fn cloud_shape<'a>(node: &'a Node, file: &str) -> Option<&'a Shape> {
    let ini = node.clouds.iter().find(|cloud| cloud.path == file).map(|cloud| &cloud.shape);
    let mut structured = node.configs.iter().filter(|config| matches!(config.format, Format::Azure | Format::VSphere));
    ini.or_else(|| structured.find(|config| config.document.path == file).map(|config| &config.shape))
}

/// In a file of credentials, a key that the provider does not know may hold one too.
fn cloud_line(line: &str, shape: &Shape) -> Option<String> {
    let key = key_of(line)?;
    let is_single = line.matches(['=', ':']).count() == 1 + line.matches("://").count();
    match line.find(['=', ':']) {
        Some(separator) if !is_single || shape.find(key).is_none() => Some(format!("{}{MASK}", &line[..=separator])),
        _ => Some(mask(line)),
    }
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn hides_each_way_of_writing_a_secret() {
        for (line, shown) in [
            ("password = a#b", "password = ***"),
            ("pasword=a", "pasword=***"),
            ("  \"aadClientSecret\": \"a\",", "  \"aadClientSecret\": ***"),
            ("Environment=A=1 AWS_SECRET_ACCESS_KEY=a b", "Environment=A=1 AWS_SECRET_ACCESS_KEY=***"),
            ("k3s agent '--token' 'a'", "k3s agent '--token' '***"),
            ("URL=http://me:mykey=a@proxy", "URL=http://***@proxy"),
            ("K3S_TOKEN a", "K3S_TOKEN ***"),
            ("HTTP_PROXY=http://me:p@s s@proxy:1", "HTTP_PROXY=http://***@proxy:1"),
            ("A=me:pw@p B=http://me:x@q", "A=***@q"),
            ("HTTP_PROXY=me:p@proxy:1", "HTTP_PROXY=***@proxy:1"),
            ("-e A=http://me:p@proxy image@sha256:0", "-e A=http://***@proxy image@sha256:0"),
        ] {
            assert_eq!(mask(line), shown);
        }
    }

    #[test]
    fn leaves_what_is_only_about_secrets() {
        for line in ["- --tls-private-key-file=/a.key", "--authentication-token-webhook=true", "image: a:1@sha256:0"] {
            assert_eq!(mask(line), line);
        }
    }
}
