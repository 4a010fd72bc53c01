//! The files of a rotation's stage. Each follows from what is on the disk and the new keys, so a node that has missed a
//! stage, or takes one twice, ends with the same.

mod kubelet;
pub mod proof;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_protocol::encryption::{READING, WRITING};
use kubeplumb_protocol::paths::PKI;
use kubeplumb_protocol::rotation::{BRIDGE, CA, NEW_KEYS, NewKeys, Rotation, SIGNING_CERTIFICATE, Stage, pem_blocks};
use kubeplumb_protocol::{Bundle, sha256};
use serde_json::{Value, json};

use crate::certificates::{first_certificate, is_issued_by};
use crate::disk::{Disk, DiskFile};
use crate::etcd;
use crate::kubeadm::{self, Kubeadm};

/// `None` removes the file.
type Writes = BTreeMap<String, Option<DiskFile>>;

/// For a change from `old` to `new`, which with `takes_stage` restarts the readers of the new one's stage.
pub fn writes(old: &Bundle, new: &Bundle, takes_stage: bool, disk: &dyn Disk, kubeadm: &Kubeadm) -> Result<Writes> {
    let Some(rotation) = Rotation::of(new) else {
        let left_over = Rotation::of(old).into_iter().flat_map(|_| [NEW_KEYS, SIGNING_CERTIFICATE]);
        return Ok(left_over.map(|path| (path.into(), None)).collect());
    };
    if !takes_stage {
        return Ok(Writes::new());
    }
    let mut files = key_files(rotation, new.is_control_plane(), disk)?;
    let mut writes = Writes::new();
    if let Some(authority) = rotation.authorities.get(CA) {
        let served = format!("{PKI}/apiserver.crt");
        if new.is_control_plane() && rotation.stage >= Stage::Switch && !is_from(authority, &served, disk) {
            files.extend(kubeadm.certificates_with(&files, new)?);
        }
        // After kubeadm, which gives a kubeconfig that it renews only the first authority.
        files.extend(kubeconfigs(rotation, &files, disk)?);
        if rotation.stage >= Stage::Refresh {
            writes = kubelet::certificates(authority, &kubeadm.identity.name, disk)?;
        }
    }
    if let Some(key) = rotation.encryption_key.as_ref().filter(|_| new.is_control_plane())
        && rotation.stage == Stage::Remove
    {
        let others = kubeadm::block_on(etcd::count_secrets())?.with_other_key(key);
        ensure!(others == 0, "etcd holds {others} Secret(s) that only the old key opens");
    }
    writes.extend(files.into_iter().map(|(path, file)| (path, Some(file))));
    Ok(writes)
}

/// The authorities, the service-account keys and the encryption keys, where they are not yet as the stage has them.
fn key_files(rotation: &Rotation, is_control_plane: bool, disk: &dyn Disk) -> Result<BTreeMap<String, DiskFile>> {
    let private = if is_control_plane { new_keys(rotation, disk)? } else { NewKeys::default() };
    let (stage, mut files) = (rotation.stage, BTreeMap::new());
    let mut put = |path: &str, text: String, mode| {
        if read(path, disk).ok().as_ref() != Some(&text) {
            files.insert(path.to_owned(), DiskFile::file(text, mode));
        }
    };
    let authorities = rotation.authorities.iter().filter(|(name, _)| is_control_plane || *name == CA);
    let pairs = authorities.map(|(name, public)| (name.as_str(), "crt", public, private.authorities.get(name)));
    let tokens = rotation.token_key.iter().filter(|_| is_control_plane);
    for (name, kind, public, key) in pairs.chain(tokens.map(|it| ("sa", "pub", it, private.token_key.as_ref()))) {
        let path = format!("{PKI}/{name}.{kind}");
        let accepted = stage.arrange(pem_blocks(&read(&path, disk)?), public.clone());
        put(&path, accepted.concat(), 0o644);
        if name == CA && is_control_plane && rotation.has_two_authorities() {
            put(SIGNING_CERTIFICATE, accepted[0].clone(), 0o644);
        }
        if let Some(key) = key.filter(|_| stage >= Stage::Switch) {
            put(&format!("{PKI}/{name}.key"), key.clone(), 0o600);
        }
    }
    if let Some(bridge) = private.bridge.filter(|_| stage >= Stage::Switch) {
        // A program may have run since before an earlier rotation.
        let earlier = pem_blocks(&read(BRIDGE, disk).unwrap_or_default());
        put(BRIDGE, Stage::Switch.arrange(earlier, bridge).concat(), 0o644);
    }
    if let Some((name, secret)) = rotation.encryption_key.as_ref().zip(private.encryption_key) {
        for (path, place) in [(WRITING, 0), (READING, 1)].into_iter().filter(|(path, _)| disk.exists(path)) {
            let mut file: Value = serde_json::from_str(&read(path, disk)?).unwrap_or_default();
            let keys = file.pointer_mut(&format!("/resources/0/providers/{place}/secretbox/keys"));
            let keys = keys.and_then(Value::as_array_mut).with_context(|| format!("{path} is damaged"))?;
            *keys = stage.arrange(keys.clone(), json!({"name": name, "secret": secret}));
            put(path, file.to_string(), 0o600);
        }
    }
    Ok(files)
}

/// Those that do not yet trust what `ca.crt` does, once the `coming` files are in place.
fn kubeconfigs(
    rotation: &Rotation,
    coming: &BTreeMap<String, DiskFile>,
    disk: &dyn Disk,
) -> Result<BTreeMap<String, DiskFile>> {
    let text = |path: &str| match coming.get(path) {
        Some(DiskFile::File { bytes, .. }) => Ok(String::from_utf8(bytes.clone())?),
        _ => read(path, disk),
    };
    let (trusted, mut files) = (BASE64_STANDARD.encode(text(&format!("{PKI}/ca.crt"))?), BTreeMap::new());
    for path in kubeadm::kubeconfigs().filter(|path| disk.exists(path)) {
        // The parser's own message could quote a key.
        let before = serde_saphyr::from_str::<Value>(&text(&path)?).ok();
        let before = before.with_context(|| format!("{path} is damaged"))?;
        let mut after = before.clone();
        if let Some(data) = after.pointer_mut("/clusters/0/cluster/certificate-authority-data") {
            *data = trusted.clone().into();
        }
        if rotation.stage >= Stage::Refresh {
            kubelet::name_its_certificate(&path, &mut after);
        }
        if after != before {
            files.insert(path, DiskFile::private(serde_saphyr::to_string(&after)?));
        }
    }
    Ok(files)
}

fn new_keys(rotation: &Rotation, disk: &dyn Disk) -> Result<NewKeys> {
    let text = read(NEW_KEYS, disk).ok().filter(|text| sha256(text) == rotation.digest);
    text.and_then(|text| serde_json::from_str(&text).ok()).with_context(|| {
        format!("{NEW_KEYS} is missing, or is not the signed one: copy it from another control-plane node")
    })
}

fn is_from(authority: &str, path: &str, disk: &dyn Disk) -> bool {
    let certificate = read(path, disk).and_then(|text| first_certificate(text.as_bytes()));
    certificate.is_ok_and(|certificate| is_issued_by(&certificate, authority))
}

fn read(path: &str, disk: &dyn Disk) -> Result<String> {
    Ok(fs_err::read_to_string(disk.locate(path))?)
}

#[cfg(test)]
mod tests {
    use kubeplumb_protocol::rotation::Keys;

    use super::*;
    use crate::disk::Tree;

    #[test]
    fn a_stage_ends_the_same_from_any_earlier_one_and_takes_only_the_signed_keys() {
        let pem = |text: &str| format!("-----BEGIN A-----\n{text}\n-----END A-----\n");
        let private = NewKeys { token_key: Some("new".into()), encryption_key: Some("n".into()), ..NewKeys::default() };
        let private = serde_json::to_string(&private).unwrap();
        let at = |stage| Rotation {
            keys: Keys::ServiceAccountKey,
            stage,
            digest: sha256(&private),
            authorities: [].into(),
            token_key: Some(pem("new")),
            encryption_key: Some("new".into()),
        };
        let after = |stages: &[Stage], staged: &str| {
            let folder = tempfile::tempdir().unwrap();
            let (disk, [public, key]) = (Tree(folder.path().into()), ["pub", "key"].map(|it| format!("{PKI}/sa.{it}")));
            let writing = json!({"resources": [{"providers": [{"secretbox": {"keys": [{"name": "old"}]}}]}]});
            let first = [pem("old").replace('\n', "\r\n"), "old".into(), writing.to_string(), staged.into()];
            for (path, text) in [&public, &key, WRITING, NEW_KEYS].into_iter().zip(first) {
                disk.replace(path, &DiskFile::private(text))?;
            }
            for &stage in stages {
                key_files(&at(stage), true, &disk)?.iter().try_for_each(|(path, file)| disk.replace(path, file))?;
                assert!(key_files(&at(stage), true, &disk)?.is_empty());
            }
            let writing: Value = serde_json::from_str(&read(WRITING, &disk)?)?;
            let keys = writing["resources"][0]["providers"][0]["secretbox"]["keys"].as_array().unwrap().iter();
            let names = Vec::from_iter(keys.map(|key| key["name"].as_str().unwrap())).join(" ");
            anyhow::Ok([read(&public, &disk)?, read(&key, &disk)?, names])
        };
        let (old, new) = (pem("old"), pem("new"));
        assert_eq!(after(&[Stage::Add], &private).unwrap(), [&format!("{old}{new}"), "old", "old new"]);
        for stages in [&[Stage::Add, Stage::Switch][..], &[Stage::Refresh]] {
            assert_eq!(after(stages, &private).unwrap(), [&format!("{new}{old}"), "new", "new old"]);
        }
        assert_eq!(after(Keys::Ca.stages(), &private).unwrap(), [&new, "new", "new"]);
        let refusal = after(&[Stage::Add], &private.replace("new", "own")).unwrap_err();
        assert!(refusal.to_string().contains("is not the signed one"));
    }
}
