//! Lays the spec over the kube-proxy and the CoreDNS that kubeadm made. kubeadm keeps these changes as it upgrades them.

mod corefile;

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, ResourceExt};
use kubeplumb_cluster::ReleaseHistory;
use kubeplumb_protocol::Amendments;
use kubeplumb_protocol::compare::equivalent;
use kubeplumb_render::leaves;
use serde_json::Value;

pub const NAMESPACE: &str = "kube-system";
pub const MANAGER: &str = "kubeplumb";
/// On a ConfigMap whose pods have yet to be seen working with it: the text that they last worked with.
pub const UNTRIED: &str = "kubeplumb.io/text-before";
const KUBEADMS_REPLICAS: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    KubeProxy,
    CoreDns,
}

/// A part's configuration, and how many pods it has if that is a choice.
#[derive(Clone, PartialEq)]
pub struct Settings {
    pub text: String,
    pub replicas: Option<u64>,
}

pub struct Comparison {
    pub part: Part,
    pub workload: Value,
    pub present: Settings,
    pub wanted: Settings,
    pub untried_since: Option<String>,
    /// A person wrote its text last, and some of that would be replaced.
    pub is_edited: bool,
}

impl Part {
    /// Of its ConfigMap and of its workload.
    pub fn name(self) -> &'static str {
        if self == Self::KubeProxy { "kube-proxy" } else { "coredns" }
    }

    pub fn key(self) -> &'static str {
        if self == Self::KubeProxy { "config.conf" } else { "Corefile" }
    }

    /// For its pods.
    pub fn selector(self) -> &'static str {
        if self == Self::KubeProxy { "k8s-app=kube-proxy" } else { "k8s-app=kube-dns" }
    }

    /// Another DNS server's pods may have the same labels.
    pub fn owns(self, pod: &Pod) -> bool {
        let suffix = pod.labels().get("pod-template-hash").map(|hash| format!("-{hash}")).unwrap_or_default();
        pod.owner_references().iter().any(|owner| owner.name == format!("{}{suffix}", self.name()))
    }

    pub fn workloads(self, client: &Client) -> Api<DynamicObject> {
        let kind = if self == Self::KubeProxy {
            ApiResource::erase::<DaemonSet>(&())
        } else {
            ApiResource::erase::<Deployment>(&())
        };
        Api::namespaced_with(client.clone(), NAMESPACE, &kind)
    }

    fn is_amended_by(self, amendments: &Amendments) -> bool {
        if self == Self::KubeProxy { !amendments.kube_proxy.is_empty() } else { !amendments.dns_settings().is_empty() }
    }

    fn amend(
        self,
        Settings { text, replicas }: &Settings,
        wanted: &Amendments,
        earlier: &[&Amendments],
    ) -> Result<Settings> {
        if self == Self::KubeProxy {
            return Ok(Settings { text: amend_fields(text, wanted, earlier)?, replicas: None });
        }
        let was_ours = earlier.iter().any(|it| it.dns_replicas.map(u64::from) == *replicas);
        let replicas =
            wanted.dns_replicas.map(u64::from).or(if was_ours { Some(KUBEADMS_REPLICAS) } else { *replicas });
        Ok(Settings { text: corefile::amend(text, wanted, earlier)?, replicas })
    }
}

impl Comparison {
    pub fn is_due(&self) -> bool {
        self.present != self.wanted || self.untried_since.is_some()
    }
}

/// Of each part that the spec or a release in the history amends.
pub async fn compare(client: &Client, amendments: &Amendments, history: &ReleaseHistory) -> Result<Vec<Comparison>> {
    let (earlier, mut found) = (Vec::from_iter(history.releases.iter().map(|it| &it.release.amendments)), Vec::new());
    for part in [Part::KubeProxy, Part::CoreDns] {
        if !earlier.iter().chain([&amendments]).any(|it| part.is_amended_by(it)) {
            continue;
        }
        let map = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE).get_opt(part.name()).await?;
        let Some((map, workload)) = map.zip(part.workloads(client).get_opt(part.name()).await?) else {
            anyhow::ensure!(
                !part.is_amended_by(amendments),
                "the cluster lacks kubeadm's {}, so the spec cannot set it",
                part.name()
            );
            continue;
        };
        let text = map.data.as_ref().and_then(|data| data.get(part.key())).cloned().unwrap_or_default();
        let present = Settings { text, replicas: workload.data["spec"]["replicas"].as_u64() };
        let wanted = part.amend(&present, amendments, &earlier)?;
        let mut writers = map
            .managed_fields()
            .iter()
            .filter(|it| it.fields_v1.iter().any(|it| it.0.to_string().contains(part.key())));
        let is_by_hand = writers.any(|it| ![Some(MANAGER), Some("kubeadm")].contains(&it.manager.as_deref()));
        let is_edited = is_by_hand && present.text.lines().any(|line| !wanted.text.contains(line));
        let untried_since = map.annotations().get(UNTRIED).cloned();
        found.push(Comparison {
            part,
            workload: serde_json::to_value(workload)?,
            present,
            wanted,
            untried_since,
            is_edited,
        });
    }
    Ok(found)
}

/// A field that has left the spec goes back to its default, unless someone has given it another value since.
fn amend_fields(text: &str, wanted: &Amendments, earlier: &[&Amendments]) -> Result<String> {
    let before: Value = serde_saphyr::from_str(text).context("kube-proxy's ConfigMap is damaged")?;
    let (mut after, at) = (before.clone(), |path: &[String]| format!("/{}", path.join("/")));
    let declared = leaves(&wanted.kube_proxy);
    let left = earlier
        .iter()
        .flat_map(|it| leaves(&it.kube_proxy))
        .filter(|(path, _)| declared.iter().all(|it| it.0 != *path));
    let holds = |path: &[String], value| before.pointer(&at(path)).is_some_and(|present| equivalent(value, present));
    let removals = left.filter(|(path, value)| holds(path, value)).map(|(path, _)| (path, Value::Null));
    let additions = declared
        .iter()
        .filter(|(path, value)| !holds(path, value))
        .map(|(path, value)| (path.clone(), (*value).clone()));
    for (path, value) in removals.chain(additions) {
        json_patch::merge(&mut after, &path.iter().rev().fold(value, |inner, key| serde_json::json!({key: inner})));
    }
    Ok(if after == before { text.into() } else { kubeplumb_render::yaml(&after) })
}
