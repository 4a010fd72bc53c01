//! Which folder holds a program's data.

use std::os::unix::fs::MetadataExt;

pub fn usual(program: &str) -> String {
    format!("/var/lib/{program}")
}

pub fn is_mounted(program: &str, folder: &str) -> bool {
    let identity = |path: &str| fs_err::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    identity(folder).is_some_and(|own| identity(&usual(program)) == Some(own))
}
