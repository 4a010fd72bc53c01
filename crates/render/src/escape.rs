//! Keeps users' text as text in each place where it is written.

use serde_json::Value;

/// One word of an `Environment=` line.
pub fn unit_word(text: &str) -> String {
    let mut word = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => word.extend(['\\', c]),
            '%' => word.push_str("%%"),
            _ if c.is_ascii_control() => word.push_str(&format!("\\x{:02x}", c as u8)),
            _ => word.push(c),
        }
    }
    word + "\""
}

/// One word of an `ExecStart=` line, where systemd also expands variables.
pub fn command_word(text: &str) -> String {
    unit_word(&text.replace('$', "$$"))
}

/// An argument or variable of a container, in which the kubelet expands `$(NAME)` and `$$`.
pub fn container_text(text: &str) -> String {
    text.replace('$', "$$")
}

pub fn yaml(document: &Value) -> String {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(document, options).expect("JSON can be written as YAML")
}
