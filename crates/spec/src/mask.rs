//! Keeps secrets out of findings. Works on text, so that it also covers a file that does not parse.

const MASK: &str = "***";
/// A longer line is generated, and would fill the screen.
const MAX_EXCERPT_BYTES: usize = 400;

/// Line `number`, without whatever is written under a key that can hold a secret.
pub fn excerpt(lines: &[&str], number: usize) -> Option<String> {
    let (line, before) = lines.get(..number)?.split_last()?;
    if line.len() > MAX_EXCERPT_BYTES {
        return None;
    }
    let cut = if is_under_secret_key(line, before) || line.contains("PRIVATE KEY") {
        Some(indentation(line))
    } else {
        secret_value_start(line)
    };
    let masked = match cut {
        Some(start) if !line[start..].trim().is_empty() => format!("{}{MASK}", &line[..start]),
        _ => (*line).to_owned(),
    };
    Some(credentials(&masked))
}

/// Masks the `user:password` of a URL, even one that lacks its scheme or leaves `@` unescaped.
pub fn credentials(text: &str) -> String {
    let Some(end) = text.rfind('@') else { return text.to_owned() };
    let head = &text[..end];
    let word = head.rfind([' ', '`']).map_or(0, |space| space + 1);
    match head.find("://") {
        Some(scheme) => format!("{}://{MASK}{}", &head[..scheme], &text[end..]),
        None if head[word..].contains(':') => format!("{}{MASK}{}", &head[..word], &text[end..]),
        None => text.to_owned(),
    }
}

pub fn has_url_password(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ', ',']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    })
}

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase().replace(['-', '_'], "");
    ["password", "passwd", "secret", "token", "secretkey", "accesskey", "apikey"].iter().any(|end| name.ends_with(end))
}

fn can_hold_secret(key: &str) -> bool {
    let lower = key.to_lowercase();
    is_secret_name(key)
        || ["auth", "auths", "authorization", "content", "contents", "secretfrom"].contains(&lower.as_str())
        || lower.trim_end_matches('s').ends_with("header")
}

fn secret_value_start(line: &str) -> Option<usize> {
    let (colon, _) = line.match_indices([':', '=']).find(|&(colon, _)| {
        let key = line[..colon].trim_end_matches(['"', '\'', ' ']);
        let key = key.rsplit([' ', '{', ',', '"', '\'']).next().unwrap_or_default();
        // A file's path is a key too, but what follows it is no secret in itself.
        !key.starts_with('/') && can_hold_secret(key.rsplit('.').next().unwrap_or_default())
    })?;
    Some(line.len() - line[colon + 1..].trim_start().len())
}

fn is_under_secret_key(line: &str, before: &[&str]) -> bool {
    let mut depth = indentation(line);
    let content = before.iter().rev().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    for earlier in content {
        if indentation(earlier) < depth {
            if secret_value_start(earlier).is_some() {
                return true;
            }
            depth = indentation(earlier);
        }
    }
    false
}

/// A list's dash counts, since an item may stand level with its key.
fn indentation(line: &str) -> usize {
    let content = line.trim_start();
    line.len() - content.strip_prefix("- ").unwrap_or(content).len()
}
