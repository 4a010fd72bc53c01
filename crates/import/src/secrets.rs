//! Tells what may be a secret. A wrong yes costs a warning, and a wrong no a leak.

/// Of a variable, a map's key or a flag.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let about_one = pattern!(r"[-_.](file|path|dir|name|namespace|ttl|duration|timeout)$");
    let is_one = pattern!(
        r"(?x) passw(or)?d | passphrase | secret | ^vault_ | access[-_]?key
        | (^|[-_.]) (pass|pwd?|creds?|psk) $ | (token|credential)s? $ | [a-z][-_]?keys? $ | header $"
    );
    is_one.is_match(&name) && !about_one.is_match(&name)
}

/// A URL's password, a key, or a pair such as `token=...` inside a longer value.
pub fn holds_secret(text: &str) -> bool {
    let marks = pattern!(
        r"(?xi) PRIVATE\ KEY | \$ANSIBLE_VAULT | ://[^/\s]*@ | :[^\s,]*@[\w\[] | \b(bearer|basic)\ \S
        | (passw(or)?d|secret|token|api[-_]?key|access[-_]?key|authorization)\s*[=:]"
    );
    // A feature gate's name may end in `Token`.
    marks.is_match(&pattern!(r"(?i)=(true|false)\b").replace_all(text, ""))
}
