//! What holds a copy of an old token or CA that no kubelet replaces.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::rotation::Keys;
use serde::Serialize;

use crate::apply::TOKEN_SECRETS;

/// Each is `NAMESPACE/KIND/NAME`, and a pod goes by its owner.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Affected {
    /// Secrets with a service account's token, which get a new one.
    pub token_secrets: BTreeSet<String>,
    /// They have such a token in their environment.
    pub keep_a_token: BTreeSet<String>,
    /// They mount the CA, which most clients read only once.
    pub keep_the_ca: BTreeSet<String>,
}

pub async fn affected(client: &Client, keys: Keys) -> Result<Affected> {
    let secrets =
        Api::<Secret>::all(client.clone()).list_metadata(&ListParams::default().fields(TOKEN_SECRETS)).await?;
    let title = |namespace: Option<String>, name: &str| format!("{}/secret/{name}", namespace.unwrap_or_default());
    let token_secrets = secrets.iter().map(|secret| title(secret.namespace(), &secret.name_any())).collect();
    let mut affected = Affected { token_secrets, ..Affected::default() };
    let mut page = ListParams::default().limit(500).fields("status.phase!=Succeeded,status.phase!=Failed");
    loop {
        let pods = Api::<Pod>::all(client.clone()).list(&page).await?;
        for pod in &pods {
            if secrets_in_environment(pod).any(|name| affected.token_secrets.contains(&title(pod.namespace(), name))) {
                affected.keep_a_token.insert(owner(pod));
            }
            if keys == Keys::Ca && mounts_the_ca(pod) {
                affected.keep_the_ca.insert(owner(pod));
            }
        }
        page.continue_token = pods.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(affected);
        }
    }
}

fn secrets_in_environment(pod: &Pod) -> impl Iterator<Item = &String> {
    let containers = pod.spec.iter().flat_map(|it| it.containers.iter().chain(it.init_containers.iter().flatten()));
    containers.flat_map(|container| {
        let single = container.env.iter().flatten().filter_map(|it| it.value_from.as_ref()?.secret_key_ref.as_ref());
        let whole = container.env_from.iter().flatten().filter_map(|it| it.secret_ref.as_ref());
        single.map(|it| &it.name).chain(whole.map(|it| &it.name))
    })
}

fn mounts_the_ca(pod: &Pod) -> bool {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).any(|volume| {
        let sources = volume.projected.iter().flat_map(|it| it.sources.iter().flatten());
        let projected = sources.filter_map(|source| Some(&source.config_map.as_ref()?.name));
        projected.chain(volume.config_map.iter().map(|it| &it.name)).any(|name| name == "kube-root-ca.crt")
    })
}

fn owner(pod: &Pod) -> String {
    let (kind, name) = match pod.owner_references().first() {
        None => ("pod".into(), pod.name_any()),
        Some(owner) => {
            let suffix = pod.labels().get("pod-template-hash").map(|hash| format!("-{hash}"));
            match suffix.and_then(|suffix| owner.name.strip_suffix(&suffix)) {
                Some(deployment) => ("deployment".into(), deployment.into()),
                None => (owner.kind.to_lowercase(), owner.name.clone()),
            }
        }
    };
    format!("{}/{kind}/{name}", pod.namespace().unwrap_or_default())
}
