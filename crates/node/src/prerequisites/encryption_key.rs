//! Writes the API server's encryption configurations. Their key never passes through the API.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_protocol::encryption::{Encryption, READING, WRITING};
use kubeplumb_protocol::paths::PKI;
use kubeplumb_protocol::{Bundle, random_hex, sha256};
use serde_json::{Value, json};

use crate::disk::{Disk, DiskFile};

pub fn provide(old: &Bundle, new: &Bundle, disk: &dyn Disk) -> Result<()> {
    if !Encryption::of(new).has_own_key() || disk.exists(READING) && disk.exists(WRITING) {
        return Ok(());
    }
    let key = match [(WRITING, 0), (READING, 1)].into_iter().find(|(path, _)| disk.exists(path)) {
        Some((path, place)) => {
            let present: Value = serde_json::from_slice(&fs_err::read(disk.locate(path))?).unwrap_or_default();
            let provider = &present["resources"][0]["providers"][place];
            provider.get("secretbox").with_context(|| format!("{path} is damaged"))?.clone()
        }
        None => {
            ensure!(
                !Encryption::of(old).has_own_key(),
                "{WRITING} is lost: copy it from another control-plane node, or restore a backup"
            );
            json!({"keys": [{"name": "kubeplumb-1", "secret": new_key(disk)?}]})
        }
    };
    let (key, plain) = (json!({"secretbox": key}), json!({"identity": {}}));
    for (path, providers) in [(WRITING, [&key, &plain]), (READING, [&plain, &key])] {
        let rule = json!({"resources": ["secrets"], "providers": providers});
        let file =
            json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": [rule]});
        if !disk.exists(path) {
            disk.replace(path, &DiskFile::private(file.to_string()))?;
        }
    }
    Ok(())
}

/// The nodes of a running cluster must come to the same key, so it follows from one that only they have.
fn new_key(disk: &dyn Disk) -> Result<String> {
    let path = format!("{PKI}/sa.key");
    let seed = if disk.exists(&path) { fs_err::read_to_string(disk.locate(&path))? } else { random_hex(32)? };
    let seed: String = seed.split_whitespace().collect();
    Ok(BASE64_STANDARD.encode(hex::decode(sha256(format!("kubeplumb secrets\0{seed}")))?))
}

#[test]
fn nodes_agree_on_a_key_and_never_make_another_for_a_lost_one() {
    use kubeplumb_protocol::{Probe, Setting};

    let (probe, declared) = (Probe::Version, WRITING.into());
    let setting = Setting { declared, probe, file: None, readers: [].into(), disruption: Default::default() };
    let (plain, encrypted) =
        (Bundle::default(), Bundle { settings: [(Bundle::ENCRYPTION.into(), setting)].into(), ..Bundle::default() });
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let [first, second, other] = folders.each_ref().map(|folder| crate::disk::Tree(folder.path().into()));
    for (disk, seed) in [(&first, "a\n"), (&second, "a\r\n"), (&other, "b\n")] {
        disk.replace(&format!("{PKI}/sa.key"), &DiskFile::private(seed)).unwrap();
        provide(&plain, &encrypted, disk).unwrap();
    }
    other.replace(READING, &first.read(READING).unwrap().unwrap()).unwrap();
    assert!(first.read(WRITING).unwrap() == second.read(WRITING).unwrap());
    assert!(first.read(WRITING).unwrap() != other.read(WRITING).unwrap());
    other.remove(WRITING).unwrap();
    provide(&encrypted, &encrypted, &other).unwrap();
    assert!(first.read(WRITING).unwrap() == other.read(WRITING).unwrap());

    [READING, WRITING].into_iter().for_each(|path| other.remove(path).unwrap());
    assert!(provide(&encrypted, &encrypted, &other).unwrap_err().to_string().contains("is lost"));
}
