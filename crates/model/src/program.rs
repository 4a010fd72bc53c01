//! A component, however the node starts it.

use kubeplumb_catalog::Component;
use kubeplumb_syntax::Sourced;

use crate::Files;
use crate::document::Document;
use crate::launch::Launch;
use crate::sources::Discarded;

#[derive(Debug, Clone)]
pub struct Program {
    pub launch: Launch,
    pub origin: Origin,
    pub discarded: Vec<Discarded>,
    pub environment: Vec<(String, Sourced<String>)>,
    /// What `--config` names, for kube-proxy and the scheduler, or etcd's `--config-file`.
    pub config: Option<Document>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// With the unit's name.
    Unit(String),
    /// With the manifest's path.
    Pod(String),
    /// An environment file that a script turns into flags, as in Magnum's system containers.
    Script,
    /// k3s or RKE2.
    Rancher(&'static str),
    /// k0s or MicroK8s.
    Distribution(&'static str),
    OpenShift,
    Kubeadm,
    /// Only its process was found.
    Process,
}

impl Program {
    pub fn new(files: &dyn Files, launch: Launch, origin: Origin) -> Self {
        let has_config = matches!(launch.component, Component::KubeProxy | Component::Scheduler);
        let path =
            launch.line.given("config").filter(|_| has_config).and_then(|flag| launch.view.host_path(&flag.value));
        let config = path.and_then(|path| Document::load(files, &path));
        Self { launch, origin, discarded: Vec::new(), environment: Vec::new(), config }
    }

    /// Whether a flag that is not among its flags is known not to be given.
    pub fn has_all_its_flags(&self) -> bool {
        self.launch.complete || matches!(self.origin, Origin::Script | Origin::OpenShift)
    }
}
