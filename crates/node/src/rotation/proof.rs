//! Reads a rotation's stage back from the node's running programs.

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kube::Client;
use kube::config::AuthInfo;
use kubeplumb_protocol::encryption::Encryption;
use kubeplumb_protocol::paths::{KUBELET_KUBECONFIG, PKI};
use kubeplumb_protocol::rotation::{CA, ETCD_CA, FRONT_PROXY_CA, Keys, Rotation, Stage};
use kubeplumb_protocol::{Bundle, sha256};
use serde_json::Value;
use x509_parser::pem::parse_x509_pem;

use super::{is_from, key_files, kubeconfigs, new_keys};
use crate::certificates::{KUBELET_CLIENT, is_issued_by};
use crate::disk::Tree;
use crate::etcd;
use crate::live::health::token_files;
use crate::live::{Live, api_config, served_certificate};

/// Returns the evidence. An inner `Err` is what only taking the stage again mends, and an outer one may pass.
pub fn stage(live: &mut Live, bundle: &Bundle, rotation: &Rotation) -> Result<Result<String, String>> {
    let (disk, is_control_plane, &Rotation { keys, stage, .. }) = (Tree::node(), bundle.is_control_plane(), rotation);
    let mut behind = key_files(rotation, is_control_plane, &disk)?;
    if keys == Keys::Ca {
        behind.extend(kubeconfigs(rotation, &behind, &disk)?);
    }
    if let Some(path) = behind.keys().next() {
        return Ok(Err(format!("on disk: {path} is of another stage")));
    }
    let file = match keys {
        Keys::Ca => Some(format!("{PKI}/ca.crt")),
        Keys::ServiceAccountKey => is_control_plane.then(|| format!("{PKI}/sa.pub")),
        Keys::EncryptionKey => Encryption::of(bundle).file,
    };
    for reader in keys.readers(stage, is_control_plane) {
        let running = live.process(&reader)?;
        if let Some(file) = &file
            && !running.started_after_change_to(file)?
        {
            return Ok(Err(format!("{reader} started before {file} was last written")));
        }
    }

    let (mut seen, address) = (Vec::new(), live.identity.address);
    if let Some(authority) = rotation.authorities.get(CA) {
        let mut servers = Vec::new();
        if is_control_plane && stage >= Stage::Switch {
            servers.extend([("the API server", 6443, CA), ("etcd", 2379, ETCD_CA)]);
        }
        if stage >= Stage::Refresh {
            if !is_from(authority, KUBELET_CLIENT, &disk) {
                return Ok(Err(format!("on disk: {KUBELET_CLIENT} is of the old CA")));
            }
            servers.extend((live.kubelet_config()?["serverTLSBootstrap"] == true).then_some((
                "the kubelet",
                10250,
                CA,
            )));
        }
        for (server, port, name) in servers {
            let is_new = is_issued_by(&served_certificate((address, port).into())?, &rotation.authorities[name]);
            ensure!(is_new, "{server} still serves a certificate of the old authority");
            seen.extend((stage < Stage::Remove).then(|| format!("{server} serves a new certificate")));
        }
    }
    if let Some(key) = rotation.token_key.as_ref().filter(|_| stage == Stage::Refresh) {
        seen.push(format!("the tokens of its {} pod(s) are of the new key", count_new_tokens(key)?));
    }
    if is_control_plane && matches!(stage, Stage::Add | Stage::Remove) {
        for (server, credential, is_accepted) in live.block_on(try_old_credentials(live, rotation))? {
            let verdict = format!("{server} {} {credential}", if is_accepted { "accepts" } else { "refuses" });
            ensure!(is_accepted == (stage == Stage::Add), verdict);
            seen.push(verdict);
        }
    }
    if let Some(key) = rotation.encryption_key.as_ref().filter(|_| is_control_plane && stage == Stage::Remove) {
        let count = live.block_on(etcd::count_secrets())?;
        ensure!(count.with_other_key(key) == 0, "etcd holds a Secret that only the old key opens");
        seen.push(format!(
            "the API server has only the new encryption key, as have all {} encrypted Secret(s) in etcd",
            count.encrypted
        ));
    }
    Ok(Ok(match seen.is_empty() {
        true => "loaded: its readers started after the keys were written".into(),
        false => format!("enforced: {}", seen.join("; ")),
    }))
}

fn count_new_tokens(public_key: &str) -> Result<usize> {
    let key = parse_x509_pem(public_key.as_bytes())?.1.contents;
    let (id, mut count) = (BASE64_URL_SAFE_NO_PAD.encode(hex::decode(sha256(key))?), 0);
    for (path, token) in token_files().filter_map(|path| Some((path.clone(), fs_err::read_to_string(path).ok()?))) {
        let header = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').next().unwrap_or_default())?;
        let is_new = serde_json::from_slice::<Value>(&header)?["kid"] == id;
        ensure!(is_new, "{} is still of the old key; if that pod is stuck, delete it", path.display());
        count += 1;
    }
    Ok(count)
}

/// Each server, what it was shown, and whether it accepted that.
async fn try_old_credentials(live: &Live, rotation: &Rotation) -> Result<Vec<(&'static str, &'static str, bool)>> {
    const API_SERVER: &str = "the API server";
    let (private, mut answers) = (new_keys(rotation, &Tree::node())?, Vec::new());
    let client = |name: &str| {
        private.old_clients.get(name).map(|(certificate, key)| AuthInfo {
            client_certificate_data: Some(BASE64_STANDARD.encode(certificate)),
            client_key_data: Some(BASE64_STANDARD.encode(key).into()),
            ..AuthInfo::default()
        })
    };
    let bearer = private.old_token.clone().map(|token| AuthInfo { token: Some(token.into()), ..AuthInfo::default() });
    for (credential, user) in [
        ("a certificate of the old CA", client(CA)),
        ("one of the old front-proxy CA", client(FRONT_PROXY_CA)),
        ("a token of the old key", bearer),
    ] {
        let Some(user) = user else { continue };
        answers.push((API_SERVER, credential, api_accepts(live, user).await?));
    }
    if let Some(user) = client(ETCD_CA) {
        answers.push(("etcd", "a certificate of its old CA", etcd::accepts(user).await?));
    }
    Ok(answers)
}

async fn api_accepts(live: &Live, user: AuthInfo) -> Result<bool> {
    let mut config = api_config(KUBELET_KUBECONFIG).await?;
    config.cluster_url = format!("https://{}", std::net::SocketAddr::new(live.identity.address, 6443)).parse()?;
    config.auth_info = user;
    // A front proxy is let in only for a user that it names.
    let request = http::Request::get("/api").header("X-Remote-User", "kubeplumb:rotation").body(Vec::new())?;
    let client = Client::try_from(config)?;
    let answer = tokio::time::timeout(std::time::Duration::from_secs(5), client.request_text(request)).await;
    match answer.context("the API server did not answer")? {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.code == 401 => Ok(false),
        Err(error) => Err(anyhow!("the API server did not answer: {error}")),
    }
}
