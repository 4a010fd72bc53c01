//! Everything that would keep a host from becoming a node, each with its fix.

mod firewall;

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kubeplumb_catalog::support::{Support, containerd_support};
use kubeplumb_protocol::bare_version;
use kubeplumb_protocol::containerd::{self, Layers};
use kubeplumb_protocol::endpoint::BALANCER_PORT;
use kubeplumb_protocol::paths::{CONTAINERD_CONFIG, KUBELET_ROOT};
use kubeplumb_spec::{CONTROL_PLANE_GROUP, Group, Host, Plugin, Spec, is_node_name};

use super::survey::Survey;
use crate::flannel;
use crate::layout::{Layout, allows_cgroup_v1, turns_off};
use crate::local::cache::check_foreign;

const MAX_SKEW_SECONDS: i64 = 30;
const KUBELET_PORTS: [u16; 2] = [10248, 10250];
const CONTROL_PLANE_PORTS: [u16; 6] = [2379, 2380, 2381, 6443, 10257, 10259];
/// kubeadm's.
const CONTROL_PLANE_MEMORY_MIB: u64 = 1700;
/// mkfs.xfs's.
const SMALLEST_VOLUME_MIB: u64 = 300;

pub struct Candidate<'a> {
    pub spec: &'a Spec,
    pub version: &'a str,
    pub group: &'a Group,
    pub host: &'a Host,
    pub name: &'a str,
    pub survey: &'a Survey,
    /// What is on it comes from an earlier run for this cluster.
    pub is_ours: bool,
}

impl Candidate<'_> {
    pub fn problems(&self) -> Vec<String> {
        let firewall = firewall::problems(self.survey, &self.spec.network.ranges());
        let found =
            [self.system(), self.kubelet_needs(), self.identity(), firewall, self.volumes()].into_iter().flatten();
        found.chain(if self.is_ours { Vec::new() } else { self.leftovers() }).flatten().collect()
    }

    fn is_control_plane(&self) -> bool {
        self.group.name == CONTROL_PLANE_GROUP
    }

    fn system(&self) -> Vec<Option<String>> {
        let survey = self.survey;
        let served = survey.one("architecture").parse().and_then(|it| check_foreign(self.spec, it));
        let is_below = |name, least: u64| survey.one(name).parse().is_ok_and(|found: u64| found < least);
        let is_small = is_below("cpus", 2) || is_below("memory-kib", CONTROL_PLANE_MEMORY_MIB << 10);
        let packages_no_plugins = survey.one("enterprise-linux").parse().is_ok_and(|release: u32| release >= 10);
        let plugins = survey.all("lacks-plugin");
        vec![
            served.err().map(|cause| cause.to_string()),
            (!survey.has("systemd")).then(|| "it does not run systemd".into()),
            (!["containerd", "apt-get", "dnf"].iter().any(|program| survey.has(program)))
                .then(|| "it has no containerd, and neither apt-get nor dnf to get it with: install it".into()),
            (packages_no_plugins && !plugins.is_empty()).then(|| {
                format!(
                    "it lacks CNI plugins ({}), and its distribution has no package of them: unpack a release of \
                     containernetworking/plugins in /opt/cni/bin",
                    plugins.join(", ")
                )
            }),
            (survey.skew.abs() > MAX_SKEW_SECONDS).then(|| {
                let way = if survey.skew > 0 { "ahead of" } else { "behind" };
                format!("its clock is {} s {way} this machine's: keep both in step with NTP", survey.skew.abs())
            }),
            (self.is_control_plane() && is_small)
                .then(|| format!("a control-plane host needs 2 CPUs and {CONTROL_PLANE_MEMORY_MIB} MiB of memory")),
        ]
    }

    fn kubelet_needs(&self) -> Vec<Option<String>> {
        let (survey, minor) = (self.survey, self.spec.kubernetes.minor);
        let swap = survey.all("swap");
        vec![
            (!swap.is_empty() && !turns_off(self.group, "failSwapOn", "fail-swap-on")).then(|| {
                format!(
                    "swap is on ({}): run `swapoff -a` and take it out of /etc/fstab, or set `kubelet.failSwapOn: false`",
                    swap.join(", ")
                )
            }),
            (minor >= 35 && !survey.has("cgroup-v2") && !allows_cgroup_v1(self.group)).then(|| {
                format!("Kubernetes 1.{minor} needs cgroup v2: boot with it, or set `kubelet.failCgroupV1: false`")
            }),
            match containerd_support(minor, survey.one("containerd-version")) {
                Support::Refused(problem) => Some(problem),
                Support::Tested | Support::Untested(_) => None,
            },
        ]
    }

    fn identity(&self) -> Vec<Option<String>> {
        let Self { spec, survey, name, .. } = *self;
        let address = survey.node_ip(self.host);
        let ranges = [("podCIDR", spec.network.pod_cidr), ("serviceCIDR", spec.network.service_cidr)];
        let overlap = ranges.iter().find_map(|(key, range)| {
            let address = address.as_ref().ok().filter(|address| range.contains(*address))?;
            Some(format!("its address, {address}, is inside `network.{key}` ({range}): choose another range"))
        });
        let is_near = |virtual_ip: &Ipv4Addr| {
            survey.all("network").iter().flat_map(|it| it.parse::<Ipv4Net>()).any(|range| range.contains(virtual_ip))
        };
        vec![
            (!is_node_name(name) || name.split('.').next() == Some("localhost"))
                .then(|| format!("its host name, `{name}`, cannot name a node: change it, or give the host a `name`")),
            address.as_ref().err().map(ToString::to_string),
            overlap,
            spec.virtual_ip.filter(|it| self.is_control_plane() && !is_near(it)).map(|it| {
                format!("the `virtualIP`, {it}, is in none of its networks ({})", survey.all("network").join(", "))
            }),
            (spec.network.ipv6.is_some() && !survey.has("ipv6"))
                .then(|| "the cluster is dual-stack, and it has no IPv6 address: give it one".into()),
            (survey.one("lacks") == "endpoint")
                .then(|| "it cannot resolve `controlPlane.endpoint`: add the name to DNS or /etc/hosts".into()),
        ]
    }

    fn leftovers(&self) -> Vec<Option<String>> {
        let Self { survey, version, .. } = *self;
        let files = survey.all("cluster-file");
        let needed = KUBELET_PORTS.iter().chain(CONTROL_PLANE_PORTS.iter().filter(|_| self.is_control_plane()));
        let needed = needed.chain((self.spec.network.plugin == Plugin::Flannel).then_some(&flannel::HEALTH_PORT));
        let needed = needed.chain(self.spec.endpoint.is_none().then_some(&BALANCER_PORT));
        let taken: Vec<_> =
            needed.filter(|port| survey.all("port").contains(&format!("{port:04X}"))).map(u16::to_string).collect();
        let programs = survey.all("program").iter().filter_map(|line| line.split_once(' '));
        let other_versions = programs.filter(|(_, found)| bare_version(found) != version);
        let first_network = survey.all("network-file").iter().min().filter(|name| ***name < *flannel::CONFIGURATION);
        let mut problems = vec![
            match (survey.all("owner"), files) {
                ([], []) => None,
                ([], _) => Some(format!(
                    "it is already part of a cluster ({}): adopt that cluster, or run `kubeadm reset` on it",
                    files.join(", ")
                )),
                _ => {
                    Some("it belongs to another kubeplumb cluster, or to this one as kubeplumb 0.2.0 left it: \
                     apply once from the home that made that cluster. Only if that is gone for good, free the host with `kubeplumb node reset`".into())
                }
            },
            (!taken.is_empty()).then(|| format!("port {} is in use: stop what listens there", taken.join(", port "))),
            first_network.filter(|_| self.spec.network.plugin == Plugin::Flannel).map(|name| {
                format!(
                    "/etc/cni/net.d/{name} would be used in place of flannel: remove it, or set `network.plugin: none`"
                )
            }),
            self.containerd_files()
                .unwrap_or_else(|conflict| Some(format!("its {CONTAINERD_CONFIG} cannot be kept: {conflict}"))),
        ];
        problems.extend(other_versions.map(|(path, found)| {
            Some(format!("{path} is version {found}, not {version}: remove it, or set `kubernetes` to that version"))
        }));
        problems
    }

    /// Judges the host's imports against the config.toml that it would get.
    fn containerd_files(&self) -> Result<Option<String>, containerd::Conflict> {
        let mut config = self.survey.all("containerd-config").join("\n");
        for ours in [Layout::of_hosts(self.spec).containerd_base, self.group.containerd.config.clone().into()] {
            config =
                containerd::lay_over(&config, &toml::to_string(&ours).expect("the spec holds only TOML's values"))?;
        }
        let major = self.survey.one("containerd-version").trim_start_matches('v').split('.').next();
        let merges = major.and_then(|major| major.parse().ok()).is_some_and(|major: u32| major >= 2);
        let layers = Layers::new(&config, self.survey.containerd_imports(), merges)?;
        let undone = layers.essentials().into_iter().filter_map(|it| Some((it.name, it.import?)));
        let (names, mut imports): (Vec<_>, Vec<_>) = undone.unzip();
        imports.dedup();
        Ok((!names.is_empty()).then(|| {
            format!(
                "containerd imports {}, which would undo its {}: move what you need from there to {CONTAINERD_CONFIG}",
                imports.join(" and "),
                names.join(", ")
            )
        }))
    }

    fn volumes(&self) -> Vec<Option<String>> {
        let survey = self.survey;
        let has_quotas = survey.one("volumes-FSTYPE") == "xfs"
            && survey.one("volumes-OPTIONS").split(',').any(|option| option == "prjquota");
        let no_quotas = (!has_quotas)
            .then(|| format!("{KUBELET_ROOT} is on {} without XFS project quotas", survey.one("volumes-FSTYPE")));
        let Some(device) = &self.group.data_volume else {
            return vec![no_quotas.filter(|_| self.group.empty_dir_quota.is_some()).map(|cause| {
                format!(
                    "`emptyDirQuota` cannot be enforced, as {cause}: give the group an empty device as \
                     `machine.dataVolume`, or mount XFS there with `prjquota`"
                )
            })];
        };
        let mut holds = survey.all("device-holds").to_vec();
        holds.dedup();
        let is_reusable = survey.one("device-holds") == "xfs" && survey.one("device-label") == "kubeplumb";
        let problem = match (survey.one("device-bytes").parse::<u64>(), survey.all("device-mounted")) {
            (Err(_), _) => Some("is no block device on it".into()),
            (_, [place]) if place == KUBELET_ROOT => no_quotas.map(|cause| format!("is mounted, but {cause}")),
            (_, places @ [_, ..]) => Some(format!("is in use, at {}: choose an empty device", places.join(", "))),
            _ if !holds.is_empty() && !is_reusable => Some(format!(
                "holds {}, and is never formatted: choose an empty device, or erase this one yourself",
                holds.join(", ")
            )),
            (Ok(bytes), _) if bytes <= SMALLEST_VOLUME_MIB << 20 => {
                Some(format!("is too small: XFS needs more than {SMALLEST_VOLUME_MIB} MiB"))
            }
            _ => (survey.one("volumes-TARGET") == KUBELET_ROOT)
                .then(|| format!("would hide the filesystem that is mounted at {KUBELET_ROOT}: unmount that")),
        };
        vec![problem.map(|problem| format!("`machine.dataVolume`, {device}, {problem}"))]
    }
}

#[cfg(test)]
mod tests;
