//! The certificates that kubeadm made.

use std::path::Path;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use kubeplumb_bundle::paths::PKI;
use x509_parser::pem::{Pem, parse_x509_pem};

use crate::disk::Disk;

pub fn read(path: &Path) -> Result<Pem> {
    Ok(parse_x509_pem(&fs_err::read(path)?).map_err(|_| anyhow!("{} is not PEM", path.display()))?.1)
}

pub fn first_expiry(disk: &dyn Disk) -> Option<Timestamp> {
    let folders = [disk.locate(PKI), disk.locate(PKI).join("etcd")];
    let files = folders.iter().flat_map(fs_err::read_dir).flatten().flatten().map(|entry| entry.path());
    let expiry = |path: &Path| Some(read(path).ok()?.parse_x509().ok()?.validity().not_after.timestamp());
    let expiries = files.filter(|path| path.extension() == Some("crt".as_ref())).filter_map(|path| expiry(&path));
    Timestamp::from_second(expiries.min()?).ok()
}
