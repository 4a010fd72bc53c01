//! How releases, bundles and secrets lie in the API. Whatever is read here is checked by digest or signature.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use kube::{Api, Client};
use kubeplumb_protocol::format::{Document, FormatError};
use kubeplumb_protocol::{Bundle, BundleRef, SecretValue, Secrets, Signed, paths, sha256};
use serde_json::{Value, json};

use crate::names::{CLOUD, HEAD, NAMESPACE, SALT};

pub(crate) const KEPT_RELEASES: usize = 20;
const BUNDLE_KEY: &str = "bundle.json";
const RELEASE_KEY: &str = "release.json";
const BODY_KEY: &str = "body.json";
const SIGNATURE_KEY: &str = "signature";

#[derive(Debug, thiserror::Error)]
pub enum BadBundle {
    #[error("the ConfigMap of bundle {0} is missing")]
    Missing(String),
    #[error("bundle {0} was altered after it was signed")]
    Altered(String),
    #[error(transparent)]
    Format(#[from] FormatError),
}

pub fn config_maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), NAMESPACE)
}

pub(crate) fn secret_objects(client: &Client) -> Api<Secret> {
    Api::namespaced(client.clone(), NAMESPACE)
}

pub(crate) fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() }
}

pub(crate) fn config_map<const N: usize>(name: &str, data: [(&str, String); N]) -> ConfigMap {
    let data = Some(data.into_iter().map(|(key, text)| (key.to_owned(), text)).collect());
    ConfigMap { metadata: named(name), data, ..ConfigMap::default() }
}

pub fn entry<'a>(map: &'a ConfigMap, key: &str) -> Option<&'a str> {
    map.data.as_ref()?.get(key).map(String::as_str)
}

pub fn release_map(name: &str, signed: &Signed) -> ConfigMap {
    let Signed { text, signature, body } = signed.clone();
    let mut map = config_map(name, [(RELEASE_KEY, text), (SIGNATURE_KEY, signature), (BODY_KEY, body)]);
    map.data.iter_mut().for_each(|data| data.retain(|_, text| !text.is_empty()));
    map
}

pub(crate) fn signed_in(map: &ConfigMap) -> Option<Signed> {
    let [signature, body] = [SIGNATURE_KEY, BODY_KEY].map(|key| entry(map, key).unwrap_or_default().to_owned());
    Some(Signed { text: entry(map, RELEASE_KEY)?.to_owned(), signature, body })
}

pub async fn head(client: &Client) -> kube::Result<Option<Signed>> {
    Ok(config_maps(client).get_opt(HEAD).await?.map(|map| signed_in(&map).unwrap_or_default()))
}

pub fn bundle_map(bundle: &Bundle) -> ConfigMap {
    config_map(&bundle.reference().name(), [(BUNDLE_KEY, bundle.encode())])
}

pub(crate) fn holds_a_bundle(map: &ConfigMap) -> bool {
    entry(map, BUNDLE_KEY).is_some()
}

/// `digest` may be the part that is in the name, where no release gives the whole.
pub(crate) fn bundle_in(map: Option<&ConfigMap>, name: &str, digest: &str) -> Result<Bundle, BadBundle> {
    let text = entry(map.ok_or_else(|| BadBundle::Missing(name.into()))?, BUNDLE_KEY).unwrap_or_default();
    if digest.is_empty() || !sha256(text).starts_with(digest) {
        return Err(BadBundle::Altered(name.into()));
    }
    Ok(Bundle::decode(text)?)
}

pub(crate) fn digest_in_name(name: &str) -> &str {
    name.rsplit_once('-').unwrap_or_default().1
}

pub async fn bundle(client: &Client, reference: &BundleRef) -> kube::Result<Result<Bundle, BadBundle>> {
    let name = reference.name();
    Ok(bundle_in(config_maps(client).get_opt(&name).await?.as_ref(), &name, &reference.digest))
}

pub async fn secrets(client: &Client, bundle: &Bundle) -> kube::Result<Secrets> {
    if !bundle.has_secrets() {
        return Ok(Secrets::default());
    }
    let data = secret_objects(client).get_opt(&bundle.reference().name()).await?.and_then(|secret| secret.data);
    Ok(Secrets(data.into_iter().flatten().map(|(digest, bytes)| (digest, SecretValue(bytes.0))).collect()))
}

/// Leaves one that is already right.
pub(crate) async fn put_secret(client: &Client, name: &str, data: BTreeMap<String, ByteString>) -> Result<()> {
    let api = secret_objects(client);
    match api.get_opt(name).await? {
        Some(present) if present.data.as_ref() == Some(&data) => return Ok(()),
        Some(_) => drop(api.delete_opt(name, &DeleteParams::default()).await?),
        None => {}
    }
    let secret = Secret { metadata: named(name), data: Some(data), immutable: Some(true), ..Secret::default() };
    made(api.create(&PostParams::default(), &secret).await)
}

/// Another writer may have made the same object first.
pub(crate) fn made<T>(result: kube::Result<T>) -> Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

/// What every secret's digest is salted from. `None` for a caller who may not read it, as no node may.
pub async fn salt(client: &Client) -> Result<Option<String>> {
    let mut data = match secret_objects(client).get(SALT).await {
        Err(kube::Error::Api(status)) if status.code == 403 => return Ok(None),
        read => read?.data.unwrap_or_default(),
    };
    Ok(Some(String::from_utf8(data.remove(SALT).context("the Secret `salt` is empty")?.0)?))
}

pub async fn put_salt(client: &Client, salt: &str) -> Result<()> {
    put_secret(client, SALT, [(SALT.to_owned(), ByteString(salt.into()))].into()).await
}

/// What the cloud config is derived from. No node may read it.
pub async fn cloud_facts(client: &Client) -> Result<BTreeMap<String, String>> {
    let mut data = secret_objects(client).get(CLOUD).await?.data.unwrap_or_default();
    // The parser's own message could quote a credential.
    data.remove(CLOUD).and_then(|facts| serde_json::from_slice(&facts.0).ok()).context("the Secret `cloud` is damaged")
}

pub async fn put_cloud_facts(client: &Client, facts: &BTreeMap<String, String>) -> Result<()> {
    put_secret(client, CLOUD, [(CLOUD.to_owned(), ByteString(serde_json::to_vec(facts)?))].into()).await
}

/// kubeadm writes a joining or upgraded node's manifests from this copy.
pub async fn put_kubeadm_configuration(client: &Client, control_plane: &Bundle) -> Result<()> {
    let configuration = control_plane.text(paths::CLUSTER_CONFIGURATION).context("this is no control-plane bundle")?;
    put_system_entry(client, "kubeadm-config", "ClusterConfiguration", configuration).await
}

pub async fn put_system_entry(client: &Client, name: &str, key: &str, text: &str) -> Result<()> {
    let patch = kube::api::Patch::Merge(json!({"data": {key: text}}));
    Api::<ConfigMap>::namespaced(client.clone(), "kube-system").patch(name, &Default::default(), &patch).await?;
    Ok(())
}

/// Lays a merge patch over the KubeletConfiguration that kubeadm gives to each node that joins or is upgraded.
pub async fn amend_kubelet_configuration(client: &Client, fields: &Value) -> Result<()> {
    /// kubeadm uploads it if the first node has systemd-resolved. Without the field, each node decides for itself.
    const RESOLVED: &str = "/run/systemd/resolve/resolv.conf";
    let map = Api::<ConfigMap>::namespaced(client.clone(), "kube-system").get("kubelet-config").await?;
    let before: Value = serde_saphyr::from_str(entry(&map, "kubelet").context("kubelet-config is empty")?)?;
    let mut after = before.clone();
    if before["resolvConf"] == RESOLVED {
        json_patch::merge(&mut after, &json!({"resolvConf": null}));
    }
    json_patch::merge(&mut after, fields);
    if after == before {
        return Ok(());
    }
    put_system_entry(client, "kubelet-config", "kubelet", &serde_saphyr::to_string(&after)?).await
}
