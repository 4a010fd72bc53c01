//! A spec that has passed every check, with `defaults` merged into each group.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use kubeplumb_catalog::Component;
use kubeplumb_protocol::upkeep::{Backups, Maintenance};
use kubeplumb_syntax::{Location, Sourced};
use serde_json::{Map, Value};

use crate::target::etcd_minor_for;
use crate::{Cloud, CloudSetting, Order, SshAddress};

pub const CONTROL_PLANE_GROUP: &str = "control-plane";
/// The setting with which a kubelet asks the cluster's CA for its serving certificate.
pub const SERVING_CERTIFICATES: &str = "kubelet.serverTLSBootstrap";
/// The API server's flag that follows from it.
pub const KUBELET_CA_FLAG: &str = "kubelet-certificate-authority";

#[derive(Debug, Clone, PartialEq)]
pub struct Spec {
    pub name: String,
    pub kubernetes: Version,
    pub provider: Provider,
    pub network: Network,
    pub proxy: Option<Proxy>,
    /// Image archives to load on every node, as absolute paths.
    pub image_archives: Vec<Sourced<PathBuf>>,
    /// Replaces `registry.k8s.io`.
    pub image_repository: Option<String>,
    /// Replaces the tag of the etcd image that kubeadm would choose.
    pub etcd_tag: Option<String>,
    /// Replaces the image of the cloud's controller.
    pub cloud_controller_image: Option<String>,
    pub cloud_config: Vec<CloudSetting>,
    pub binaries: Binaries,
    pub rollout: Rollout,
    pub add_ons: BTreeMap<String, AddOn>,
    /// `None` leaves them on or off as the cluster has them, and `Some(None)` is off.
    pub backups: Option<Option<Backups>>,
    pub maintenance: Maintenance,
    /// OpenSSH public keys; `None` keeps the cluster's present signers.
    pub signers: Option<Vec<String>>,
    /// `hardening: cis`, whose settings are among the groups' already.
    pub is_hardened: bool,
    /// `host:port`, where the nodes reach the API.
    pub endpoint: Option<String>,
    /// One healthy control-plane host holds it. It is among `cert_sans` too.
    pub virtual_ip: Option<Ipv4Addr>,
    pub cert_sans: Vec<String>,
    /// `None` is on for a new cluster, and leaves an existing one as it is.
    pub encrypt_secrets: Option<bool>,
    /// As it was written, and in seconds.
    pub certificate_validity: Option<(String, u64)>,
    /// Holds all of `Component::CONTROL_PLANE`.
    pub components: BTreeMap<Component, ComponentSettings>,
    /// The control plane first, then the others by name.
    pub groups: Vec<Group>,
    /// Where each key outside the groups was written, by dotted path, such as `network.podCIDR`.
    pub declared: BTreeMap<String, Location>,
}

impl Spec {
    /// The etcd 3.x that the cluster runs.
    pub fn etcd_minor(&self) -> u32 {
        let has_real_machines = !matches!(self.provider, Provider::Local { .. });
        etcd_minor_for(self.kubernetes.minor, self.etcd_tag.as_deref(), has_real_machines)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version {
    pub minor: u32,
    pub patch: Option<u32>,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Provider {
    /// `egress` gives the nodes a route out of this machine.
    Local {
        egress: bool,
    },
    Ssh(Ssh),
    /// The cloud makes the machines.
    Cloud(Cloud),
}

impl Provider {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Local { .. } => "local",
            Self::Ssh(_) => "ssh",
            Self::Cloud(cloud) => cloud.name(),
        }
    }

    /// The one that the nodes are on, whoever made them.
    pub fn cloud(&self) -> Option<&Cloud> {
        match self {
            Self::Local { .. } => None,
            Self::Ssh(ssh) => ssh.cloud.as_ref(),
            Self::Cloud(cloud) => Some(cloud),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ssh {
    /// For the hosts that name none.
    pub user: Option<String>,
    /// An absolute path, for `ssh -F`.
    pub config_file: Option<PathBuf>,
    pub cloud: Option<Cloud>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Host {
    pub address: SshAddress,
    pub node_ip: Option<Ipv4Addr>,
    /// Its Node's name, in place of its host name.
    pub name: Option<String>,
    pub at: Location,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Network {
    pub pod_cidr: Ipv4Net,
    pub service_cidr: Ipv4Net,
    /// With them, the cluster is dual-stack.
    pub ipv6: Option<Ipv6Ranges>,
    pub plugin: Plugin,
    /// `None` is on for a new cluster, and leaves an existing one as it is.
    pub policy: Option<bool>,
    pub kube_proxy: bool,
    pub node_mask: u8,
    pub dns_domain: String,
    /// KubeProxyConfiguration fields.
    pub kube_proxy_fields: Map<String, Value>,
    pub dns_replicas: Option<u32>,
    pub dns_upstreams: Vec<String>,
    pub dns_zones: BTreeMap<String, Vec<String>>,
}

impl Network {
    pub const NODE_MASK: u8 = 24;
    pub const DNS_DOMAIN: &str = "cluster.local";

    /// Of both families, as Kubernetes' flags take them.
    pub fn pod_ranges(&self) -> String {
        self.ipv6.map_or(self.pod_cidr.to_string(), |ipv6| format!("{},{}", self.pod_cidr, ipv6.pods))
    }

    pub fn service_ranges(&self) -> String {
        self.ipv6.map_or(self.service_cidr.to_string(), |ipv6| format!("{},{}", self.service_cidr, ipv6.services))
    }

    /// Of pods and Services, in both families.
    pub fn ranges(&self) -> Vec<IpNet> {
        let ipv6 = self.ipv6.into_iter().flat_map(|it| [it.pods, it.services]).map(IpNet::V6);
        [self.pod_cidr, self.service_cidr].map(IpNet::V4).into_iter().chain(ipv6).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ipv6Ranges {
    pub pods: Ipv6Net,
    pub services: Ipv6Net,
}

impl Ipv6Ranges {
    pub const NODE_MASK: u8 = 64;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plugin {
    /// The `local` provider's own pod network.
    BuiltIn,
    Flannel,
    None,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AddOn {
    /// For the objects that name none.
    pub namespace: String,
    pub source: AddOnSource,
    pub at: Location,
}

#[derive(Debug, Clone, PartialEq)]
pub enum AddOnSource {
    /// Files and folders, as absolute paths.
    Manifests(Vec<Sourced<PathBuf>>),
    Chart(Chart),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Chart {
    /// A URL, or an absolute path.
    pub place: String,
    pub version: Option<String>,
    pub values: Value,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Proxy {
    pub http: Option<String>,
    pub https: Option<String>,
    pub no_proxy: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Binaries {
    /// conda-forge where micromamba is installed, and the official release otherwise.
    Automatic,
    Folder(PathBuf),
    CondaForge,
    /// `mirror` replaces `https://dl.k8s.io`.
    Release {
        mirror: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rollout {
    pub max_unavailable: MaxUnavailable,
    pub timeout: Duration,
    pub soak: Duration,
    /// Each is `NAMESPACE/KIND/NAME`, with the kind in lower case.
    pub workloads: Vec<String>,
    pub urls: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MaxUnavailable {
    Count(u32),
    Percent(u32),
}

/// Flag name, without dashes, to the value of each occurrence on the command line.
pub type Flags = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ComponentSettings {
    pub flags: Flags,
    pub env: BTreeMap<String, String>,
    pub volumes: Vec<Volume>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Volume {
    pub name: String,
    pub host_path: String,
    pub mount_path: String,
    pub read_only: bool,
    /// A hostPath type, such as `DirectoryOrCreate`.
    pub path_type: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Group {
    pub name: String,
    /// With `hosts`, how many there are.
    pub count: u32,
    pub hosts: Vec<Host>,
    pub order: Order,
    /// The device that holds a new host's /var/lib/kubelet.
    pub data_volume: Option<String>,
    /// By program: the folder that a new machine mounts at /var/lib/PROGRAM.
    pub data_folders: BTreeMap<String, String>,
    pub empty_dir_quota: Option<Quota>,
    /// KubeletConfiguration fields, each of the JSON type that the kubelet reads.
    pub kubelet: Map<String, Value>,
    pub kubelet_flags: Flags,
    pub containerd: Containerd,
    pub sysctls: BTreeMap<String, String>,
    pub kernel_modules: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// The control plane runs workloads, and so goes without kubeadm's taint.
    pub untainted: bool,
    pub files: BTreeMap<String, File>,
    /// By setting name. The control plane's also holds its components' settings.
    pub origins: BTreeMap<String, Origin>,
}

impl Group {
    pub fn fewest(&self) -> u32 {
        self.order.autoscale.map_or(self.count, |bounds| bounds.min)
    }

    pub fn most(&self) -> u32 {
        self.order.autoscale.map_or(self.count, |bounds| bounds.max)
    }
}

/// The emptyDir space of each fsGroup on a node.
#[derive(Debug, Clone, PartialEq)]
pub struct Quota {
    pub written: String,
    pub bytes: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Origin {
    pub at: Location,
    /// The value under `defaults` that this one replaced.
    pub overrode: Option<Sourced<String>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Containerd {
    /// In full. Without it, nodes run their host's own containerd and runc.
    pub version: Option<String>,
    pub runc_version: Option<String>,
    /// Registry host to the mirrors' URLs, in the order in which they are tried.
    pub mirrors: BTreeMap<String, Vec<String>>,
    /// By host.
    pub registries: BTreeMap<String, Registry>,
    /// Runtime name to its table in containerd's configuration; `runtime_type` is always there.
    pub runtimes: BTreeMap<String, Map<String, Value>>,
    /// Laid over the whole configuration file (version 2). Holds no nulls.
    pub config: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Registry {
    /// In PEM.
    pub ca: Option<Vec<u8>>,
    /// The username, and where the password is.
    pub login: Option<(String, FileSource)>,
    /// A mirror's URL on this host has the API's whole path, such as `/v2/project`.
    pub override_path: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    pub effect: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub source: FileSource,
    /// 0644 by default, and 0600 for a secret.
    pub mode: u32,
    pub restart: Vec<Restart>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FileSource {
    /// From `content`, or from the file that `from` names.
    Bytes(Vec<u8>),
    /// An absolute path. Secrets are read only when they are needed.
    SecretFile(PathBuf),
    SecretEnv(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Restart {
    /// The kubelet or a static pod.
    Component(Component),
    /// A systemd unit's full name, such as `containerd.service`.
    Unit(String),
}
