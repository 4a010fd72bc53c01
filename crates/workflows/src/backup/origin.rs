//! Whether a backup is this cluster's. Anyone can encrypt an archive to a public key.
//!
//! A signer has signed the state in it, which names the CA, and only the cluster could have put that CA's key beside it.

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::PKI;
use kubeplumb_protocol::rotation::pem_blocks;
use kubeplumb_spec::{Provider, Spec};
use rcgen::KeyPair;
use x509_parser::pem::parse_x509_pem;

use super::archive::Contents;
use crate::ClusterHandle;
use crate::handle::state::ClusterState;

/// Fills an empty home from the backup. Returns a warning for one that is unsigned.
pub fn accept(contents: &Contents, spec: &Spec, cluster: &ClusterHandle) -> Result<Option<String>> {
    let file = |name: &str| str::from_utf8(&contents.files.get(&format!("{PKI}/{name}"))?.0).ok();
    let (authority, record) = (file("ca.crt"), cluster.home.record()?);
    let known = record.as_ref().and_then(|_| cluster.home.authority());
    // In the middle of a rotation there are two, and the first is the one that signs.
    let signing = authority.and_then(|text| pem_blocks(text).into_iter().next());
    let is_among = |trusted: &String| signing.as_ref().is_some_and(|signing| pem_blocks(trusted).contains(signing));
    let is_ours = record.as_ref().is_none_or(|record| record.id == contents.record.id) && contents.name == spec.name;
    ensure!(is_ours, "it is a backup of another cluster, named `{}`", contents.name);
    ensure!(
        known.as_ref().is_none_or(is_among),
        "its CA is not the cluster's: it is forged, or from before `rotate ca`, and would let the old keys back in"
    );
    ensure!(
        authority.zip(file("ca.key")).and_then(is_pair) == Some(true),
        "it lacks the key of its own CA, so it is forged"
    );

    let Some(copy) = &contents.state else {
        if contents.node.is_some() {
            ensure!(known.is_some(), "it holds no signed state, so it restores only from the cluster's own home");
            return Ok(None);
        }
        if record.is_none() {
            ensure!(
                !matches!(spec.provider, Provider::Cloud(_)),
                "kubeplumb 0.2.0 made it, so it lacks the cloud's record: restore from the home that made the cluster"
            );
            cluster.home.save_record(&contents.record)?;
        }
        let lack = if record.is_none() { ", and lacks the list of hosts, so only bare ones can join" } else { "" };
        return Ok(Some(format!("the backup is unsigned, as kubeplumb 0.2.0 made it{lack}")));
    };
    if known.is_none() {
        let signer = copy.signed.signer().context("its signature does not hold")?;
        ensure!(
            cluster.known_signers()?.contains(&signer),
            "it is signed by a key that the spec does not list: if you trust it, add `{signer}` to `signers`"
        );
        let state = ClusterState::decode(&copy.signed.text)?;
        ensure!(
            state.authority.as_ref().is_some_and(is_among) && state.id == contents.record.id,
            "its CA is not the signed one"
        );
    }
    cluster.take_state(copy).map(|()| None)
}

fn is_pair((certificate, key): (&str, &str)) -> Option<bool> {
    let (_, pem) = parse_x509_pem(certificate.as_bytes()).ok()?;
    Some(*pem.parse_x509().ok()?.public_key().subject_public_key.data == *KeyPair::from_pem(key).ok()?.public_key_raw())
}
