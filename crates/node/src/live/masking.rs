//! Keeps the text of secret files out of what a node reports.

use kubeplumb_protocol::{Bundle, Content};

use super::error_line;
use crate::disk::Tree;
use crate::state::{self, Applied};

pub fn without_secrets(message: String) -> String {
    const MAX_CHARACTERS: usize = 700;
    let bundle = state::load::<Applied>(&Tree::node()).unwrap_or_default().bundle;
    mask_secrets(message, &bundle).chars().take(MAX_CHARACTERS).collect()
}

pub fn mask_secrets(message: String, Bundle { files, .. }: &Bundle) -> String {
    let secrets = files.iter().filter(|(_, file)| matches!(file.content, Content::Secret(_)));
    let texts = secrets.filter_map(|(path, _)| fs_err::read(path).ok());
    texts.fold(message, |message, secret| error_line::mask(message, &String::from_utf8_lossy(&secret)))
}
