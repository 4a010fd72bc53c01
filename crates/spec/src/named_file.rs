//! Reads a small file that a spec or a flag names: a secret, a key or a kubeconfig.

use std::io::{Error, ErrorKind, Result};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use crate::{FileSource, read_up_to};

/// The path may be a pipe or a device, whose size shows only by reading.
pub fn read_named_file(path: &Path, max_mib: usize) -> Result<Vec<u8>> {
    let bytes = read_up_to(path, max_mib << 20)
        .map_err(|error| Error::new(error.kind(), format!("cannot read {}: {error}", path.display())))?;
    if bytes.len() > max_mib << 20 {
        let message = format!("{} is larger than {max_mib} MiB; check that it is the right file", path.display());
        return Err(Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

impl FileSource {
    /// The error never quotes the content.
    pub fn read(&self) -> std::result::Result<Vec<u8>, String> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.clone()),
            Self::SecretFile(path) => read_named_file(path, 1).map_err(|error| error.to_string()),
            Self::SecretEnv(name) => std::env::var_os(name)
                .map(OsStringExt::into_vec)
                .ok_or_else(|| format!("the variable {name} is not set")),
        }
    }
}
