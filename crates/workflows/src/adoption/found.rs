//! A kubeadm cluster as its API shows it, and the layouts that kubeplumb cannot manage.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::{Client, ResourceExt};
use kubeplumb_protocol::compare::is_zero;
use kubeplumb_protocol::{bare_version, version};
use serde_json::{Value, json};

use crate::api::Api;

const OLDEST_MINOR: u64 = 33;

pub struct Found {
    /// kubeadm's ClusterConfiguration.
    pub configuration: Value,
    /// What kubeadm gives each kubelet at an upgrade.
    pub kubelet: Value,
    pub nodes: Vec<FoundNode>,
}

pub struct FoundNode {
    pub object: Node,
    /// Its kubelet's /configz, or why there is none.
    pub kubelet: Result<Value>,
}

impl FoundNode {
    pub fn is_control_plane(&self) -> bool {
        self.object.labels().contains_key("node-role.kubernetes.io/control-plane")
    }

    pub fn address(&self) -> Option<&str> {
        let addresses = self.object.status.as_ref()?.addresses.as_ref()?;
        addresses.iter().find(|entry| entry.type_ == "InternalIP").map(|entry| entry.address.as_str())
    }
}

impl Found {
    pub fn read(api: &Api) -> Result<Self> {
        let in_system = |name: &str, key: &str| -> Result<Value> {
            let read = async |client: &Client| {
                kube::Api::<ConfigMap>::namespaced(client.clone(), "kube-system").get(name).await
            };
            let data = api.call(read).context("this is no kubeadm cluster, or the kubeconfig is not an admin's")?.data;
            let text = data.unwrap_or_default().remove(key).unwrap_or_default();
            serde_saphyr::from_str(&text).with_context(|| format!("{name} is damaged"))
        };
        let (configuration, kubelet) =
            (in_system("kubeadm-config", "ClusterConfiguration")?, in_system("kubelet-config", "kubelet")?);
        let nodes = api.call(async |client| kube::Api::<Node>::all(client.clone()).list(&Default::default()).await)?;
        let node = |object: Node| {
            let kubelet = api.call(async |client| {
                let request = http::Request::get(format!("/api/v1/nodes/{}/proxy/configz", object.name_any()));
                anyhow::Ok(client.request::<Value>(request.body(Vec::new())?).await?["kubeletconfig"].take())
            });
            FoundNode { object, kubelet }
        };
        Ok(Self { configuration, kubelet, nodes: nodes.into_iter().map(node).collect() })
    }

    pub fn version(&self) -> &str {
        bare_version(self.configuration["kubernetesVersion"].as_str().unwrap_or_default())
    }

    pub fn unsupported(&self) -> Vec<String> {
        let mut found = self.unsupported_configuration();
        for node in &self.nodes {
            let info = node.object.status.clone().and_then(|status| status.node_info).unwrap_or_default();
            let mut note =
                |is_so: bool, what: String| found.extend(is_so.then(|| format!("{}: {what}", node.object.name_any())));
            let (kubelet, runtime) = (&info.kubelet_version, &info.container_runtime_version);
            note(
                bare_version(kubelet) != self.version(),
                format!("a kubelet of another version ({kubelet}) than the cluster's"),
            );
            note(!runtime.starts_with("containerd:"), format!("a runtime other than containerd ({runtime})"));
            match &node.kubelet {
                Ok(config) => note(config["cgroupDriver"] != "systemd", "the cgroupfs driver".into()),
                Err(error) => note(true, format!("a kubelet that does not answer ({error:#})")),
            }
        }
        found
    }

    /// kubeplumb keeps kubeadm-config in step with the spec, so what a spec cannot say would be lost.
    fn unsupported_configuration(&self) -> Vec<String> {
        let mut rest = self.configuration.clone();
        let networks =
            ["podSubnet", "serviceSubnet"].map(|key| rest["networking"][key].as_str().unwrap_or_default().to_owned());
        let mut found = Vec::new();
        for (is_so, what) in [
            (
                version::minor(self.version()) < OLDEST_MINOR,
                format!("Kubernetes {}; upgrade it to 1.{OLDEST_MINOR} first", self.version()),
            ),
            (!rest["etcd"]["external"].is_null(), "external etcd".into()),
            (networks[0].is_empty(), "a cluster with no networking.podSubnet".into()),
            (networks.iter().any(|range| range.contains(':')), "IPv6 or dual-stack networking".into()),
        ] {
            found.extend(is_so.then_some(what));
        }
        let usual = json!({
            "caCertificateValidityPeriod": "87600h0m0s", "certificatesDir": "/etc/kubernetes/pki", "encryptionAlgorithm": "RSA-2048",
             "etcd": {"local": {"dataDir": "/var/lib/etcd"}},
        });
        // A spec has one repository for all images, so CoreDNS's and etcd's own are not among these.
        rest["imageRepository"] = Value::Null;
        let expressed = BTreeSet::from([
            "apiVersion",
            "kind",
            "clusterName",
            "kubernetesVersion",
            "controlPlaneEndpoint",
            "proxy",
            "certificateValidityPeriod",
            "podSubnet",
            "serviceSubnet",
            "dnsDomain",
            "certSANs",
            "extraArgs",
            "extraEnvs",
            "extraVolumes",
            "external",
        ]);
        rest["etcd"]["local"]["imageTag"] = Value::Null;
        for (path, value) in leaves(&rest) {
            let is_usual = path.iter().fold(&usual, |usual, key| &usual[key]) == value;
            if !is_zero(value) && !is_usual && !path.iter().any(|key| expressed.contains(key.as_str())) {
                found.push(format!("{} set to {value} in kubeadm-config", path.join(".")));
            }
        }
        found
    }
}

pub fn leaves(value: &Value) -> Vec<(Vec<String>, &Value)> {
    value.as_object().map(kubeplumb_render::leaves).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_repository_of_all_images_can_be_kept() {
        let configuration = json!({
            "kubernetesVersion": "v1.34.1", "networking": {"podSubnet": "10.244.0.0/16"},
            "imageRepository": "all.example", "dns": {"imageRepository": "dns.example"},
        });
        let found = Found { configuration, kubelet: Value::Null, nodes: Vec::new() };
        assert_eq!(found.unsupported(), [r#"dns.imageRepository set to "dns.example" in kubeadm-config"#]);
    }
}
