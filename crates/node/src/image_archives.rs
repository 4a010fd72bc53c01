//! Loads image archives into containerd.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use kubeplumb_protocol::image_archive::qualified;
use kubeplumb_protocol::paths::ARCHIVE_RECEIPTS;
use kubeplumb_protocol::request::LoadImages;

use crate::live::command;

/// Name to digest.
type Images = BTreeMap<String, String>;

pub fn is_loaded(digest: &str) -> Result<bool> {
    let receipt = fs_err::read(format!("{ARCHIVE_RECEIPTS}/{digest}")).unwrap_or_default();
    let Ok(loaded) = serde_json::from_slice::<Images>(&receipt) else { return Ok(false) };
    let held = list()?;
    Ok(loaded.iter().all(|(name, digest)| held.get(name) == Some(digest)))
}

pub fn load(LoadImages { digest, names }: LoadImages, mut archive: impl Read) -> Result<()> {
    let mut import = Command::new("sh");
    import.args(["-c", "gzip --decompress --force --stdout | ctr --namespace=k8s.io images import -"]);
    let mut import = import.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let sent = io::copy(&mut archive, &mut import.stdin.take().context("no pipe")?);
    command::judge("ctr", &import.wait_with_output()?)?;
    sent?;

    let (mut loaded, held) = (Images::new(), list()?);
    for name in names {
        let digest =
            held.get(&name).with_context(|| format!("containerd found no image {name} for this machine in it"))?;
        let full_name = qualified(&name);
        if full_name != name {
            images(&["tag", "--force", "--", &name, &full_name])?;
        }
        // Since containerd 1.7 the label keeps the kubelet from deleting an image, which it may not be able to pull.
        images(&["label", "--", &full_name, "io.cri-containerd.pinned=pinned"])?;
        loaded.insert(full_name, digest.clone());
    }
    fs_err::create_dir_all(ARCHIVE_RECEIPTS)?;
    Ok(fs_err::write(format!("{ARCHIVE_RECEIPTS}/{digest}"), serde_json::to_vec(&loaded)?)?)
}

fn images(arguments: &[&str]) -> Result<String> {
    command::output(Command::new("ctr").args(["--namespace=k8s.io", "images"]).args(arguments))
}

fn list() -> Result<Images> {
    let row = |line: &str| {
        let mut columns = line.split_whitespace().map(String::from);
        Some((columns.next()?, columns.nth(1)?))
    };
    Ok(images(&["list"])?.lines().skip(1).filter_map(row).collect())
}
