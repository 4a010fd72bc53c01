//! What a spec says of its cloud. Names are as the user wrote them: the cloud's driver resolves them.

use ipnet::Ipv4Net;
use kubeplumb_syntax::Location;

#[derive(Debug, Clone, PartialEq)]
pub struct Cloud {
    pub kind: CloudKind,
    /// The path of its section, such as `provider.aws`.
    pub key: String,
    /// The range of a network that kubeplumb makes.
    pub node_cidr: Ipv4Net,
    /// Who may reach ssh and the API from outside.
    pub allow_from: Vec<Ipv4Net>,
    /// Otherwise `allow_from` is anyone, which only a cluster that exists may keep.
    pub states_allow_from: bool,
    /// Whether pods may reach the metadata service.
    pub pod_metadata: bool,
    /// Whether to run the cloud's CSI driver, if the spec says.
    pub has_volume_driver: Option<bool>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum CloudKind {
    OpenStack(OpenStack),
    Aws(Aws),
    Gce(Gce),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct OpenStack {
    /// An entry of clouds.yaml.
    pub cloud: Option<String>,
    pub region: Option<String>,
    pub keypair: Option<String>,
    pub external_network: Option<String>,
    pub network: Option<String>,
    pub subnet: Option<String>,
    pub dns_nameservers: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Aws {
    pub region: String,
    pub keypair: Option<String>,
    pub vpc: Option<String>,
    pub subnets: Vec<String>,
    /// In a VPC that kubeplumb makes, if the spec says.
    pub has_private_workers: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Gce {
    pub project: String,
    pub network: Option<String>,
    pub subnetwork: Option<String>,
    /// The host project of a Shared VPC.
    pub network_project: Option<String>,
    /// The network tags that existing machines carry.
    pub node_tags: Vec<String>,
}

impl Cloud {
    /// Also its controller's `--cloud-provider`.
    pub fn name(&self) -> &'static str {
        match self.kind {
            CloudKind::OpenStack(_) => "openstack",
            CloudKind::Aws(_) => "aws",
            CloudKind::Gce(_) => "gce",
        }
    }

    /// The keys that say where the cluster is, by their paths.
    pub fn place(&self) -> Vec<(String, Option<String>)> {
        let mut keys = match &self.kind {
            CloudKind::OpenStack(it) => vec![
                ("region", it.region.clone()),
                ("externalNetwork", it.external_network.clone()),
                ("network", it.network.clone()),
                ("subnet", it.subnet.clone()),
            ],
            CloudKind::Aws(it) => vec![
                ("region", Some(it.region.clone())),
                ("vpc", it.vpc.clone()),
                ("subnets", (!it.subnets.is_empty()).then(|| "existing ones".into())),
            ],
            CloudKind::Gce(it) => vec![
                ("project", Some(it.project.clone())),
                ("network", it.network.clone()),
                ("subnetwork", it.subnetwork.clone()),
                ("networkProject", it.network_project.clone()),
            ],
        };
        keys.push(("nodeCIDR", Some(self.node_cidr.to_string())));
        keys.into_iter().map(|(key, value)| (format!("{}.{key}", self.key), value)).collect()
    }
}

/// How a cloud makes one group's machines.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Order {
    /// With these, the group's `count` is only the size that it starts at.
    pub autoscale: Option<Bounds>,
    pub zones: Vec<String>,
    /// This and the image are empty unless the provider is a cloud.
    pub machine_type: String,
    pub image: String,
    pub root_gib: Option<u64>,
    pub data_gib: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

/// One key under `cloudConfig`.
#[derive(Debug, Clone, PartialEq)]
pub struct CloudSetting {
    /// As in the file's header, such as `LoadBalancerClass "internal"`.
    pub section: String,
    pub key: String,
    /// One for each time that the key is written.
    pub values: Vec<String>,
    pub at: Location,
}

/// A GCE zone's region, such as `us-central1` for `us-central1-a`.
pub fn gce_region(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}
