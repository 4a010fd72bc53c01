//! Finds what a node runs, starting from its units.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::Location;
use kubeplumb_syntax::pflag::{self, Arity, CommandLine, Dialect};

use super::{Extent, MANIFESTS, Node, Versions};
use crate::config::{Config, Format};
use crate::containerd::{self, Containerd};
use crate::document::Document;
use crate::files::{Files, file_name};
use crate::launch::{Launch, View};
use crate::node::network::Network;
use crate::program::Origin;
use crate::rancher::Rancher;
use crate::shape::Shape;
use crate::systemd::{self, Environment, Service, UNKNOWN};
use crate::{cloud, openshift, process, static_pods, version};

const UNIT_NAMES: [&str; 6] = ["kubelet", "etcd", "containerd", "docker", "cri-docker", "crio"];
const UNIT_PREFIXES: [&str; 7] = ["kube-", "k0s", "etcd-member", "k3s", "rke2-", "atomic-openshift-", "origin-"];
const SOURCED_FILES: [(&str, Component); 5] = [
    ("/etc/kubernetes/apiserver", Component::ApiServer),
    ("/etc/kubernetes/controller-manager", Component::ControllerManager),
    ("/etc/kubernetes/scheduler", Component::Scheduler),
    ("/etc/kubernetes/kubelet", Component::Kubelet),
    ("/etc/kubernetes/proxy", Component::KubeProxy),
];

impl<'a> Node<'a> {
    /// A version that is not given comes from installed packages, paths, the control plane's images or the kubelet.
    pub fn read(files: &'a dyn Files, extent: Extent, versions: impl Into<Versions>) -> Self {
        let Versions { stated, kubelet, containerd } = versions.into();
        let is_relevant = |name: &String| {
            let stem = name.trim_end_matches(".service");
            UNIT_NAMES.contains(&stem)
                || UNIT_PREFIXES.iter().any(|prefix| stem.starts_with(prefix) && !stem.contains('@'))
        };
        let names = systemd::service_names(files).into_iter().filter(is_relevant);
        let services: Vec<Service> = names.filter_map(|name| Service::load(files, &name)).collect();
        let packages = version::dpkg_status(files).unwrap_or_default();

        let minor = stated.or(kubelet).or_else(|| detect_version(files, &services, &packages));
        let mut node = Self::empty(files, extent, minor);
        node.processes = process::running(files);
        for service in services {
            node.add_service(service);
        }
        node.find_sourced_files();
        node.find_rancher();
        node.find_microk8s();
        node.find_k0s();
        node.find_openshift();
        node.find_unmanaged_kubelet();
        node.find_manifests(stated);
        node.find_runtimes(containerd.as_deref().or(version::of_package(&packages, &["containerd", "containerd.io"])));
        node.find_cloud_configs();
        node.find_kubeadm();
        node
    }

    fn find_sourced_files(&mut self) {
        for (path, component) in SOURCED_FILES {
            let declared = self.program(component);
            if declared.is_some_and(|program| program.launch.is_visible()) || self.files.is_folder(path) {
                continue;
            }
            let environment = Environment::sourced(self.files, path);
            let holders = environment.effective().filter(|variable| variable.holds_flags());
            let mut arguments: Vec<_> = holders.flat_map(systemd::Variable::arguments).collect();
            for argument in &mut arguments {
                if let Some(dollar) = argument.text.find(['$', '`']) {
                    argument.text.replace_range(dollar.., &UNKNOWN.to_string());
                }
            }
            if !arguments.is_empty() {
                let launch = Launch::embedded(component, Location::line(path, 1), arguments, self.minor);
                self.programs.retain(|program| program.launch.component != component);
                self.kubelets.retain(|_| component != Component::Kubelet);
                self.add_launches([launch], &Origin::Script);
                self.sourced.push(environment);
            }
        }
    }

    /// RKE2 installs the units of both roles. Where neither is enabled, a server's keys include an agent's.
    fn find_rancher(&mut self) {
        let is_enabled = |service: &Service| {
            self.files.link_target(&format!("/etc/systemd/system/multi-user.target.wants/{}", service.name)).is_some()
        };
        let of_units =
            self.services.iter().filter_map(|unit| Some((is_enabled(unit), Rancher::of_service(self.files, unit)?)));
        let of_unit = of_units.max_by_key(|(enabled, rancher)| (*enabled, rancher.role.ends_with("server")));
        let of_files = || {
            let mut servers =
                ["k3s server", "rke2 server"].into_iter().map(|role| Rancher::load(self.files, role, None));
            servers.find(|rancher| !rancher.documents.is_empty())
        };
        if let Some(rancher) = of_unit.map(|(_, rancher)| rancher).or_else(of_files) {
            self.add_rancher(rancher);
        }
    }

    fn find_openshift(&mut self) {
        for (path, kind) in openshift::FILES {
            let Some(document) = Document::load(self.files, path) else { continue };
            let (config, launches) = openshift::read(document, kind, self.minor);
            self.configs.push(config);
            self.add_launches(launches, &Origin::OpenShift);
        }
    }

    /// Where no file tells the kubelet's flags, its process does.
    fn find_unmanaged_kubelet(&mut self) {
        if self.rancher.is_some()
            || self.launches().any(|launch| launch.component == Component::Kubelet && launch.is_visible())
        {
            return;
        }
        let own = self.processes.iter().filter(|process| !process.is_nested(self.files));
        let found =
            own.filter_map(|process| process.invocation.as_ref()).find(|found| found.component == Component::Kubelet);
        if let Some(launch) = found.map(|invocation| Launch::new(invocation, self.minor)) {
            self.kubelets.clear();
            self.add_launches([launch], &Origin::Process);
        }
    }

    fn find_manifests(&mut self, stated_minor: Option<u32>) {
        let named = self.kubelets.iter().find_map(|kubelet| kubelet.path_field(&["staticPodPath"]));
        let folder = named.map_or(MANIFESTS.to_owned(), |path| path.value);
        for manifest in static_pods::load_for(self.files, &folder, stated_minor) {
            self.add_manifest(manifest);
        }
    }

    fn find_runtimes(&mut self, containerd_version: Option<&str>) {
        let unit = self.service("containerd.service");
        let line = unit.map(|unit| generic_flags(&unit.arguments())).unwrap_or_default();
        let path = line.given("config").or(line.given("c")).map_or(containerd::DEFAULT_PATH, |flag| &flag.value);
        if unit.is_some() || self.files.exists(path) {
            let numbers = containerd_version.into_iter().flat_map(|version| version.split(['.', '-', '~', '+']));
            let numbers: Vec<u32> = numbers.take(3).map_while(|number| number.parse().ok()).collect();
            let release = (numbers.len() > 1).then(|| [numbers[0], numbers[1], *numbers.get(2).unwrap_or(&0)]);
            self.add_containerd(Containerd::load(self.files, path, release));
        }
        let drop_ins = self.files.list("/etc/crio/crio.conf.d").unwrap_or_default();
        let crio = ["/etc/crio/crio.conf".to_owned()]
            .into_iter()
            .chain(drop_ins)
            .filter_map(|it| Document::load_toml(self.files, &it));
        self.configs.extend(crio.map(|document| Config { format: Format::CriO, document, shape: Shape::Any }));
        self.network = Network::read(self);
        let in_use = self.network.iter().filter_map(|network| network.documents.first().cloned());
        self.configs.extend(in_use.map(|document| Config { format: Format::Network, document, shape: Shape::Any }));
        let docker = Document::load(self.files, "/etc/docker/daemon.json");
        self.configs.extend(docker.map(|document| Config { format: Format::Docker, document, shape: Shape::Any }));
    }

    fn find_cloud_configs(&mut self) {
        let mut readers: Vec<(CommandLine, View, bool)> =
            self.launches().map(|launch| (launch.line.clone(), launch.view.clone(), true)).collect();
        let containers = self.manifests.iter().flat_map(|manifest| &manifest.pod).flat_map(|pod| &pod.containers);
        let others = containers.filter(|container| container.launch.is_none());
        readers.extend(others.map(|container| (generic_flags(&container.command), container.view.clone(), false)));
        for (line, view, is_component) in readers {
            let provider =
                line.given("cloud-provider").map(|flag| flag.value.as_str()).filter(|name| *name != "external");
            let Some(flag) = line.given("cloud-config") else { continue };
            let path = view.host_path(&flag.value).unwrap_or_else(|| flag.value.clone());
            self.add_cloud(&path, provider, is_component && provider.is_some());
        }
        let of_rancher = |key| Some(self.rancher.as_ref()?.values(key).pop()?.text);
        if let (Some(path), provider) = (of_rancher("cloud-provider-config"), of_rancher("cloud-provider-name")) {
            self.add_cloud(&path, provider.as_deref(), false);
        }
        for path in cloud::USUAL_PATHS {
            self.add_cloud(path, None, false);
        }
    }
}

/// For a program that has no catalog.
pub(super) fn generic_flags(command: &[pflag::Argument]) -> CommandLine {
    let flags = command.iter().position(|word| word.text.starts_with('-')).unwrap_or(command.len());
    pflag::parse(&command[flags..], Dialect::Go, |_| Arity::Unknown)
}

fn detect_version(files: &dyn Files, services: &[Service], packages: &str) -> Option<u32> {
    let mut commands =
        services.iter().filter_map(|service| service.arguments().into_iter().next()).map(|word| word.text);
    let program = commands.find(|path| matches!(file_name(path), "kubelet" | "k3s" | "rke2"));
    let paths = program.as_deref().into_iter().chain(["/var/lib/rancher/rke2/bin"]);
    let of_path = || paths.filter_map(|path| files.resolve(path).ok()).find_map(|(real, _)| version::of_path(&real));
    let of_images = || {
        let pods: Vec<_> =
            static_pods::load(files, MANIFESTS).into_iter().filter_map(|manifest| manifest.pod).collect();
        let components =
            pods.iter().flat_map(|pod| pod.launches()).filter(|launch| launch.component != Component::Etcd);
        components.filter_map(|launch| launch.minor).max()
    };
    let of_package = version::of_package(packages, &["kubelet"]).and_then(|version| version::minor(version, 1));
    of_package.or_else(of_path).or_else(of_images).or_else(|| version::of_program(files, program.as_deref()?))
}
