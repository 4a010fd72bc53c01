//! Everything on a node that configures Kubernetes.

mod discover;
pub mod distributions;
pub mod kubeadm;
pub mod network;
mod one_file;
mod references;

use kubeplumb_catalog::Component;

use crate::Files;
use crate::cloud::{self, CloudConfig, CloudFile};
use crate::config::{Config, Format};
use crate::containerd::Containerd;
use crate::document::Document;
use crate::kubelet::Kubelet;
use crate::launch::{Launch, View};
use crate::node::network::Network;
use crate::process::Process;
use crate::program::{Origin, Program};
use crate::rancher::Rancher;
use crate::shape::Family;
use crate::static_pods::Manifest;
use crate::systemd::{Environment, Service};

pub use references::Reference;

pub const MANIFESTS: &str = "/etc/kubernetes/manifests";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// This machine, whose files' times can be trusted.
    Live,
    /// A copy of a node's files.
    Copy,
    /// One file, or those that a spec makes, so that the absence of others means nothing.
    Partial,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    Containerd,
    CriO,
    Docker,
}

/// What is known from elsewhere than a node's files.
#[derive(Debug, Clone, Default)]
pub struct Versions {
    /// The minor version for which everything is to be judged, whatever is installed.
    pub stated: Option<u32>,
    pub kubelet: Option<u32>,
    pub containerd: Option<String>,
}

impl From<Option<u32>> for Versions {
    fn from(stated: Option<u32>) -> Self {
        Self { stated, ..Self::default() }
    }
}

pub struct Node<'a> {
    pub files: &'a dyn Files,
    pub extent: Extent,
    /// The Kubernetes version's second number.
    pub minor: Option<u32>,
    /// Those of Kubernetes, etcd and the container runtimes.
    pub services: Vec<Service>,
    /// Environment files that no unit loads, and a script does.
    pub sourced: Vec<Environment>,
    pub programs: Vec<Program>,
    pub kubelets: Vec<Kubelet>,
    pub manifests: Vec<Manifest>,
    pub containerd: Option<Containerd>,
    pub network: Option<Network>,
    pub rancher: Option<Rancher>,
    pub clouds: Vec<CloudConfig>,
    pub configs: Vec<Config>,
    pub processes: Vec<Process>,
}

impl<'a> Node<'a> {
    fn empty(files: &'a dyn Files, extent: Extent, minor: Option<u32>) -> Self {
        Self {
            files,
            extent,
            minor,
            services: Vec::new(),
            sourced: Vec::new(),
            programs: Vec::new(),
            kubelets: Vec::new(),
            manifests: Vec::new(),
            containerd: None,
            network: None,
            rancher: None,
            clouds: Vec::new(),
            configs: Vec::new(),
            processes: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.services.is_empty() && self.programs.is_empty() && self.configs.is_empty() && self.clouds.is_empty()
    }

    pub fn service(&self, name: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.name == name)
    }

    pub fn program(&self, component: Component) -> Option<&Program> {
        self.programs.iter().find(|program| program.launch.component == component)
    }

    pub fn program_of(&self, service: &Service) -> Option<&Program> {
        self.programs.iter().find(|program| matches!(&program.origin, Origin::Unit(name) if *name == service.name))
    }

    /// Where a reader names more files than are read: the first that is left out, and the reader.
    pub fn past_limits(&self) -> impl Iterator<Item = (&str, &str)> {
        let of_units = self.services.iter().map(|unit| (&unit.environment.cut_at, unit.name.as_str()));
        let of_containerd = self.containerd.iter().map(|containerd| (&containerd.cut_at, "containerd"));
        of_units.chain(of_containerd).filter_map(|(path, reader)| Some((path.as_deref()?, reader)))
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.programs.iter().map(|program| &program.launch)
    }

    /// The processes of the same component, each with its flags. A kubelet inside a nested node is another's.
    pub fn running(&self, launch: &Launch) -> impl Iterator<Item = (&Process, Launch)> {
        let is_foreign = |process: &Process| launch.view == View::Host && process.is_nested(self.files);
        self.processes.iter().filter_map(move |process| {
            let invocation = process.invocation.as_ref().filter(|found| found.component == launch.component)?;
            (!is_foreign(process)).then(|| (process, Launch::new(invocation, launch.minor)))
        })
    }

    /// The program that the kubelet asks to run containers; `None` where it has none of these, or it cannot be told.
    pub fn runtime(&self, kubelet: &Kubelet) -> Option<Runtime> {
        let endpoint =
            kubelet.field(&["containerRuntimeEndpoint"]).and_then(|field| field.value.as_str().map(str::to_owned));
        let endpoint = endpoint.filter(|endpoint| !endpoint.is_empty());
        let is_remote = kubelet.launch.line.given("container-runtime").is_some_and(|flag| flag.value == "remote");
        match (endpoint.as_deref(), kubelet.launch.minor) {
            _ if !kubelet.is_fully_known() => None,
            (_, Some(..24)) if !is_remote => Some(Runtime::Docker),
            (Some(socket), _) if socket.contains("docker") => Some(Runtime::Docker),
            (Some(socket), _) if socket.contains("crio") => Some(Runtime::CriO),
            (Some(socket), _) if socket.ends_with("run/containerd/containerd.sock") => Some(Runtime::Containerd),
            (None, Some(27..)) => Some(Runtime::Containerd),
            _ => None,
        }
    }

    /// A setting of CRI-O's. Its last file wins.
    pub fn crio(&self, path: &[&str]) -> Option<&kubeplumb_syntax::yaml::Node> {
        self.configs.iter().rev().filter(|config| config.format == Format::CriO).find_map(|it| it.document.get(path))
    }

    fn add_program(&mut self, mut program: Program) {
        let (component, minor) = (program.launch.component, program.launch.minor);
        if component == Component::Etcd {
            let path = program.etcd_config_file().and_then(|path| program.launch.view.host_path(&path.value));
            program.config = path.and_then(|path| Document::load(self.files, &path));
        }
        self.configs.extend(program.config.clone().map(|document| Config::of_component(component, document, minor)));
        self.configs.extend(crate::config::named::of_launch(self.files, &program.launch));
        if component == Component::Kubelet {
            let discarded = program.discarded.clone();
            self.add_kubelet(Kubelet { discarded, ..Kubelet::of_launch(self.files, program.launch.clone()) });
        }
        self.programs.push(program);
    }

    fn add_kubelet(&mut self, kubelet: Kubelet) {
        let config = |document| Config::of_component(Component::Kubelet, document, kubelet.launch.minor);
        self.configs.extend(kubelet.config.clone().map(config));
        let drop_ins = kubelet.drop_ins.iter().cloned().map(config);
        self.configs.extend(drop_ins.map(|config| Config { format: Format::KubeletDropIn, ..config }));
        self.kubelets.push(kubelet);
    }

    fn add_launches(&mut self, launches: impl IntoIterator<Item = Launch>, origin: &Origin) {
        for launch in launches {
            self.add_program(Program::new(self.files, launch, origin.clone()));
        }
    }

    fn add_service(&mut self, service: Service) {
        if let Some(launch) = service.launch(self.minor) {
            let environment =
                service.environment.effective().map(|variable| (variable.name.clone(), variable.sourced()));
            self.add_program(Program {
                discarded: crate::sources::discarded_flags(&service, &launch),
                environment: environment.collect(),
                ..Program::new(self.files, launch, Origin::Unit(service.name.clone()))
            });
        }
        self.services.push(service);
    }

    fn add_manifest(&mut self, manifest: Manifest) {
        for container in manifest.pod.iter().flat_map(|pod| &pod.containers) {
            let Some(mut launch) = container.launch.clone() else { continue };
            launch.minor = launch.minor.or(self.minor.filter(|_| launch.component != Component::Etcd));
            let program = Program::new(self.files, launch, Origin::Pod(manifest.file.clone()));
            self.add_program(Program { environment: container.env.clone(), ..program });
        }
        self.configs.push(Config::named(Format::Pod, manifest.document.clone(), Family::Pod, "pod"));
        self.manifests.push(manifest);
    }

    fn add_rancher(&mut self, rancher: Rancher) {
        self.configs.extend(rancher.configs(self.files));
        self.add_launches(rancher.launches(self.minor), &Origin::Rancher(rancher.product()));
        self.rancher = Some(rancher);
    }

    fn add_containerd(&mut self, containerd: Containerd) {
        self.configs.extend(containerd.configs(self.files));
        self.containerd = Some(containerd);
    }

    fn add_cloud(&mut self, path: &str, provider: Option<&str>, in_tree: bool) {
        let known =
            self.clouds.iter().map(|cloud| &cloud.path).chain(self.configs.iter().map(|config| &config.document.path));
        if !self.files.exists(path) || known.into_iter().any(|known| self.files.same_file(known, path)) {
            return;
        }
        match cloud::load(self.files, path, provider, in_tree) {
            Some(CloudFile::Ini(cloud)) => self.clouds.push(cloud),
            Some(CloudFile::Structured(config)) => self.configs.push(config),
            None => {}
        }
    }
}
