//! The running node: its processes, and what they say of themselves.

pub(crate) mod addresses;
mod baseline;
pub mod command;
pub mod cri;
mod cri_messages;
pub(crate) mod data_folder;
pub mod data_volume;
pub(crate) mod error_line;
pub mod guest;
pub(crate) mod health;
mod http;
pub(crate) mod leader_elected;
mod masking;
pub mod mounted_config;
mod process;
pub mod sysctl;
pub mod systemd;
pub(crate) mod virtual_ip;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kubeplumb_protocol::runtime::printed_version;
use kubeplumb_protocol::{Identity, Reader, bare_version, containerd};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::watch;

pub use baseline::{Baseline, pod_capacity};
pub use http::{api_client, api_config, served_certificate, status_of};
pub use masking::{mask_secrets, without_secrets};
pub use process::Running;

/// This node's Node object, as last seen.
pub type NodeFeed = watch::Receiver<Option<Node>>;

/// Its methods block, so call them outside the runtime's own threads.
pub struct Live {
    pub identity: Identity,
    pub cri: cri::Cri,
    pub runtime: Handle,
    pub feed: NodeFeed,
    processes: BTreeMap<Reader, Running>,
    /// A process's configuration lasts as long as it does, so it is asked once.
    answers: BTreeMap<(Reader, &'static str), Value>,
    versions: BTreeMap<Reader, (process::ProgramFile, String)>,
    may_read_configz: bool,
    /// With its container's ID.
    kube_proxy_config: (String, Value),
    /// The evidence that Secrets are stored as declared, with the API server's pid. Reading them all is costly.
    pub secrets_proof: Option<(i32, bool, String)>,
}

impl Live {
    pub fn new(identity: Identity, runtime: Handle, feed: NodeFeed) -> Self {
        let cri = cri::Cri::new(runtime.clone());
        Self {
            identity,
            cri,
            runtime,
            feed,
            processes: BTreeMap::new(),
            answers: BTreeMap::new(),
            versions: BTreeMap::new(),
            may_read_configz: false,
            kube_proxy_config: Default::default(),
            secrets_proof: None,
        }
    }

    /// Makes the next observations start from nothing.
    pub fn forget(&mut self) {
        self.processes.clear();
        self.answers.clear();
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub fn node(&self) -> Result<Node> {
        self.feed.borrow().clone().context("the Node object has not been read")
    }

    pub fn process(&mut self, reader: &Reader) -> Result<Running> {
        if let Some(known) = self.processes.get(reader).filter(|known| known.is_alive()) {
            return Ok(*known);
        }
        self.answers.retain(|(asked, _), _| asked != reader);
        let running = match reader {
            Reader::StaticPod(component) => {
                let containers = self.cri.static_pod(*component, &self.identity.name)?;
                let running = containers.iter().find(|container| container.is_running());
                running.map(|container| Running::new(self.cri.details(container)?.pid)).transpose()?
            }
            unit => systemd::running(unit.unit().unwrap_or_default())?,
        };
        let running = running.with_context(|| format!("{reader} is not running"))?;
        self.processes.insert(reader.clone(), running);
        Ok(running)
    }

    pub fn kubelet_config(&mut self) -> Result<&Value> {
        // The kubelet remembers a refusal for 30 s, and a first node's agent starts before its role is made.
        if !self.may_read_configz && self.feed.borrow().is_some() {
            let allowed = self.runtime.block_on(http::may_read_configz(&self.identity.name));
            self.may_read_configz = allowed.unwrap_or(true);
            ensure!(
                self.may_read_configz,
                "the ClusterRole `kubeplumb:agent` does not let this node read its /configz"
            );
        }
        self.ask(Reader::Kubelet, "configz", |live, kubelet| {
            // Its certificate is self-signed, so the proof of who answers is who holds the port.
            ensure!(kubelet.listens_on_port(http::KUBELET_PORT)?, "the kubelet is not serving yet");
            let page = live.runtime.block_on(http::kubelet_configz()).context("cannot read the kubelet's /configz")?;
            Ok(serde_json::from_str::<Value>(&page)?["kubeletconfig"].take())
        })
    }

    pub fn kube_proxy_config(&mut self) -> Result<&Value> {
        let running =
            self.cri.kube_proxy()?.into_iter().find(cri::Container::is_running).context("kube-proxy is not running")?;
        if self.kube_proxy_config.0 != running.id {
            let page = self.block_on(http::get_anonymously("http://127.0.0.1:10249", "/configz"));
            let mut page: Value = serde_json::from_str(&page.context("cannot read kube-proxy's /configz")?)?;
            self.kube_proxy_config = (running.id, page["kubeproxy.config.k8s.io"].take());
        }
        Ok(&self.kube_proxy_config.1)
    }

    /// For a node that may not yet read its own /configz, and has had it read by an admin.
    pub fn take_kubelet_config(&mut self, config: Value) -> Result<()> {
        self.ask(Reader::Kubelet, "configz", |_, _| Ok(config)).map(drop)
    }

    /// Asks the very program that runs, which may no longer be the one on disk.
    pub fn version(&mut self, reader: &Reader) -> Result<String> {
        let running = self.process(reader)?;
        let program = running.program()?;
        if self.versions.get(reader).is_none_or(|(asked, _)| *asked != program) {
            let line =
                command::output(std::process::Command::new(format!("/proc/{}/exe", running.pid)).arg("--version"))?;
            let version = if *reader == Reader::Containerd { printed_version(&line) } else { bare_version(&line) };
            self.versions.insert(reader.clone(), (program, version.to_owned()));
        }
        Ok(self.versions[reader].1.clone())
    }

    /// The CRI plugin's own account of its configuration.
    pub fn cri_config(&mut self) -> Result<&Value> {
        self.ask(Reader::Containerd, "cri", |live, _| Ok(live.cri.status()?.config))
    }

    /// The file as containerd's own parser takes it, which leaves out keys that it does not know.
    pub fn containerd_config(&mut self) -> Result<&Value> {
        self.ask(Reader::Containerd, "dump", |_, running| {
            let program = format!("/proc/{}/exe", running.pid);
            Ok(toml::from_str(&command::output(std::process::Command::new(program).args(["config", "dump"]))?)?)
        })
    }

    /// The image of every pod's sandbox.
    pub fn sandbox_image(&mut self) -> Result<String> {
        let image = containerd::setting(self.containerd_config()?, &["plugins", containerd::CRI, "sandbox_image"]);
        Ok(image.as_str().context("containerd names no sandbox image")?.into())
    }

    fn ask(
        &mut self,
        reader: Reader,
        question: &'static str,
        fetch: impl FnOnce(&Self, Running) -> Result<Value>,
    ) -> Result<&Value> {
        let running = self.process(&reader)?;
        let key = (reader, question);
        if !self.answers.contains_key(&key) {
            let answer = fetch(self, running)?;
            ensure!(running.is_alive(), "{} has just exited", key.0);
            self.answers.insert(key.clone(), answer);
        }
        Ok(&self.answers[&key])
    }
}
