//! What to say of a field or label that nothing translated. One that is not listed gets a warning.

use super::Layers;
use crate::data::Data;
use crate::draft::Fate::{self, Note, Warning};
use crate::draft::Topic;

const RECORD: Topic = Topic("record", "these are Magnum's records, not settings", Topic::NOTHING_TO_DO);
const ADD_ON: Topic = Topic("add-on", "these add-ons are Magnum's", "list those that you need under `addons`");
const OWN_VERSIONS: Topic = Topic("versions", "kubeplumb chooses these programs' versions", Topic::NOTHING_TO_DO);
const UNUSED: Topic = Topic("no-effect", "these have no effect on this cluster", Topic::NOTHING_TO_DO);

pub const REPEATED: Topic = Topic("repeated", "these repeat the template or the cluster", Topic::NOTHING_TO_DO);

/// `objects` are the template, the cluster and the node groups, and `whole` is the first two.
pub fn fate(data: &Data, whole: &Layers, objects: &[&Data]) -> Fate {
    let name = &*data.origin.name;
    let label = name.strip_prefix("labels.");
    let own = |object: &&Data| label.map_or(object.get(name), |label| object.get("labels")?.get(label)).cloned();
    let values: Vec<Option<Data>> = objects.iter().map(own).collect();
    let place = values.iter().position(|value| value.as_ref().is_some_and(|value| value.origin == data.origin));
    let Some(place) = place else { return Fate::NO_COUNTERPART };
    let layers = whole.objects.len();
    let differs = |other: &Data| other.kind != data.kind;
    let is_per_group = pattern!("_options$|^labels.(availability_zone|boot_volume_size|admission)").is_match(name);
    let stronger = values.get(place + 1..if is_per_group { values.len() } else { layers }).unwrap_or_default();

    let text = data.text().unwrap_or_default().to_lowercase();
    let fate = match label {
        Some(label) => of_label(label, &text, data.is_on()),
        None => field(name, &text, data.is_on()),
    };
    match (fate, label) {
        (Note(RECORD), _) => fate,
        _ if values[..place.min(layers)].iter().flatten().next_back().is_some_and(|it| !differs(it)) => Note(REPEATED),
        (_, Some(label)) if place < layers && whole.labelled.iter().all(|labels| labels.get(label).is_none()) => {
            Warning(
                "never had any effect: the cluster's labels replace the template's",
                "if you want it, add it to the cluster's labels and import again",
            )
        }
        _ if stronger.iter().flatten().any(differs) => Note(Topic::OVERRIDDEN),
        _ => fate,
    }
}

fn field(name: &str, value: &str, is_on: Option<bool>) -> Fate {
    let records = pattern!(
        "^(uuid|id|name|links|(created|updated)_at|(project|user|stack|cluster|cluster_template)_id|public|hidden|tags|\
         driver|(health_)?status(_reason)?|api_address|(master|node)_addresses|(coe_|container_)?version|faults|\
         labels_.*|merge_labels|is_default|discovery_url|create_timeout|cluster_distro)$"
    );
    match (name, value, is_on) {
        ("cluster_distro", ..) if value.contains("atomic") || value.contains("coreos") || value.contains("flatcar") => {
            Warning(
                "is a system on which kubeplumb cannot install packages",
                "set `machine.image` to an image with `apt-get` or `dnf`, such as Debian 12",
            )
        }
        _ if records.is_match(name) => Note(RECORD),
        ("coe", ..) | ("server_type", "vm", _) | ("apiserver_port", "6443", _) => Note(Topic::ALREADY_SO),
        ("tls_disabled", _, Some(false)) | ("floating_ip_enabled", _, Some(true)) => Note(Topic::ALREADY_SO),
        ("master_lb_enabled", ..) => {
            Note(Topic("endpoint", "kubeplumb chooses how the API is reached", "see docs/clouds.md"))
        }
        ("registry_enabled", _, Some(false)) => Note(Topic::UNSET),
        ("registry_enabled", ..) => Note(ADD_ON),
        ("docker_storage_driver", ..) => {
            Note(Topic("runtime", "containerd uses overlayfs in place of these", Topic::NOTHING_TO_DO))
        }
        ("min_node_count" | "max_node_count", ..) => Note(UNUSED),
        ("tls_disabled", ..) => Warning("is not kept: the API always uses TLS", "use `kubeplumb kubeconfig`"),
        ("insecure_registry", ..) => {
            Warning("is not kept", "add the registry's http:// address under `containerd.mirrors`")
        }
        ("flavor_id" | "master_flavor_id" | "image_id" | "keypair_id" | "fixed_network" | "fixed_subnet", ..)
        | ("docker_volume_size" | "master_count", ..) => Note(Topic::OVERRIDDEN),
        _ => Fate::NO_COUNTERPART,
    }
}

fn of_label(label: &str, value: &str, is_on: Option<bool>) -> Fate {
    let add_ons = pattern!(
        "monitoring|prometheus|grafana|metrics_server|dashboard|ingress|traefik|npd_|node_problem|cert_manager|tiller|\
         helm|auto_heal|draino|autoscaler|keystone_auth|manila|influx"
    );
    match (label, value, is_on) {
        ("cloud_provider_enabled", _, Some(true)) | ("container_runtime", "containerd", _) => Note(Topic::ALREADY_SO),
        ("cgroup_driver", "systemd", _) | ("flannel_backend", "vxlan", _) => Note(Topic::ALREADY_SO),
        ("master_lb_floating_ip_enabled", _, Some(true)) => Note(Topic::ALREADY_SO),
        ("cloud_provider_enabled", ..) => {
            Warning("is not kept: the cloud's controller always runs", "check whether you rely on it")
        }
        ("container_runtime" | "cgroup_driver", ..) => {
            Warning("is not kept: nodes run containerd, with systemd's cgroups", "check whether you rely on it")
        }
        ("container_infra_prefix", ..) => {
            Warning("is not kept: it holds Magnum's images", "mirror kubeadm's, and set `images.repository`")
        }
        ("auto_scaling_enabled" | "cinder_csi_enabled", _, Some(false)) => Note(Topic::UNSET),
        ("min_node_count" | "max_node_count" | "flannel_network_cidr" | "calico_ipv4pool", ..) => Note(UNUSED),
        ("kube_tag", ..) => {
            Warning("differs from the cluster's, and all nodes run one version", "see the spec's `kubernetes`")
        }
        (.., Some(false)) if add_ons.is_match(label) => Note(Topic::UNSET),
        _ if add_ons.is_match(label) => Note(ADD_ON),
        _ if pattern!("_(tag|version)$|^containerd_tarball|^use_podman$|^hyperkube").is_match(label) => {
            Note(OWN_VERSIONS)
        }
        _ => Fate::NO_COUNTERPART,
    }
}
