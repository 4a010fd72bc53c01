//! What kubeplumb asks of containerd, over the CRI's gRPC.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow};
use kubeplumb_protocol::Component;
use kubeplumb_protocol::paths::CONTAINERD_SOCKET;
use prost::Message;
use serde_json::Value;
use tokio::runtime::Handle;
use tonic::client::Grpc;
use tonic::transport::Endpoint;
use tonic::{Request, Response};
use tonic_prost::ProstCodec;

use super::{cri_messages as wire, error_line};

pub use super::cri_messages::{Container, Credentials, ExecReply};

#[derive(Clone)]
pub struct Cri {
    runtime: Handle,
}

pub struct Status {
    pub runtime_ready: bool,
    pub network_ready: bool,
    pub config: Value,
}

pub struct Details {
    pub pid: i32,
    pub image: String,
    log_path: String,
    message: String,
}

impl Container {
    pub fn is_running(&self) -> bool {
        self.state == 1
    }

    pub fn has_exited(&self) -> bool {
        self.state == 2
    }

    /// Counts from 0.
    pub fn attempt(&self) -> u32 {
        self.metadata.as_ref().map_or(0, |metadata| metadata.attempt)
    }

    pub fn created(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.created_at.unsigned_abs())
    }
}

impl Details {
    pub fn error_line(&self) -> String {
        match fs_err::read(&self.log_path) {
            Ok(log) if !log.is_empty() => error_line::from_container_log(&String::from_utf8_lossy(&log)),
            _ => error_line::pick(&self.message),
        }
    }
}

impl Cri {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime }
    }

    pub fn status(&self) -> Result<Status> {
        let reply: wire::StatusReply = self.call("RuntimeService/Status", wire::StatusRequest { verbose: true })?;
        let conditions = reply.status.unwrap_or_default().conditions;
        let is = |name| conditions.iter().any(|condition| condition.kind == name && condition.holds);
        let config = serde_json::from_str(reply.info.get("config").context("containerd reported no configuration")?)?;
        Ok(Status { runtime_ready: is("RuntimeReady"), network_ready: is("NetworkReady"), config })
    }

    /// The newest first.
    pub fn static_pod(&self, component: Component, node: &str) -> Result<Vec<Container>> {
        self.system_containers("io.kubernetes.pod.name", &format!("{}-{node}", component.program()))
    }

    /// Whether the kubelet has yet to stop the pod, which it may have even with no container running.
    pub fn has_sandbox(&self, component: Component, node: &str) -> Result<bool> {
        let labels = [("io.kubernetes.pod.name".into(), format!("{}-{node}", component.program()))].into();
        let request = wire::SandboxRequest { filter: Some(wire::SandboxFilter { labels }) };
        let reply: wire::SandboxReply = self.call("RuntimeService/ListPodSandbox", request)?;
        Ok(reply.sandboxes.iter().any(|sandbox| sandbox.state == 0))
    }

    /// The newest first.
    pub fn kube_proxy(&self) -> Result<Vec<Container>> {
        self.system_containers("io.kubernetes.container.name", "kube-proxy")
    }

    pub fn system_containers(&self, label: &str, value: &str) -> Result<Vec<Container>> {
        self.containers(&[("io.kubernetes.pod.namespace", "kube-system"), (label, value)])
    }

    /// The newest first.
    pub fn containers(&self, labels: &[(&str, &str)]) -> Result<Vec<Container>> {
        let labels: HashMap<_, _> = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let request = wire::ListRequest { filter: Some(wire::Filter { labels }) };
        let mut reply: wire::ListReply = self.call("RuntimeService/ListContainers", request)?;
        reply.containers.sort_by_key(|container| -container.created_at);
        Ok(reply.containers)
    }

    pub fn details(&self, container: &Container) -> Result<Details> {
        let request = wire::ContainerRequest { id: container.id.clone(), verbose: true };
        let reply: wire::ContainerReply = self.call("RuntimeService/ContainerStatus", request)?;
        let info: Value = serde_json::from_str(reply.info.get("info").map_or("{}", String::as_str))?;
        let wire::ContainerStatus { image, message, log_path } = reply.status.unwrap_or_default();
        let image = image.unwrap_or_default().name;
        Ok(Details { pid: info["pid"].as_i64().unwrap_or_default().try_into()?, image, log_path, message })
    }

    /// The kubelet backs off for up to five minutes from a pod that has exited containers.
    pub fn forget_exits(&self, component: Component, node: &str) -> Result<()> {
        for container in self.static_pod(component, node)?.into_iter().filter(Container::has_exited) {
            self.call::<()>(
                "RuntimeService/RemoveContainer",
                wire::ContainerRequest { id: container.id, verbose: false },
            )?;
        }
        Ok(())
    }

    pub fn has_image(&self, name: &str) -> Result<bool> {
        let request = wire::ImageMessage { image: Some(wire::Image { name: name.into() }) };
        Ok(self.call::<wire::ImageMessage>("ImageService/ImageStatus", request)?.image.is_some())
    }

    pub fn pull(&self, name: &str, credentials: Option<Credentials>) -> Result<()> {
        let request = wire::PullRequest { image: Some(wire::Image { name: name.into() }), credentials };
        self.call_within(Duration::from_mins(20), "ImageService/PullImage", request)
    }

    pub fn exec(&self, container: &Container, command: Vec<String>) -> Result<ExecReply> {
        let request = wire::ExecRequest { id: container.id.clone(), command, timeout_seconds: 20 };
        self.call_within(Duration::from_secs(25), "RuntimeService/ExecSync", request)
    }

    pub fn stop(&self, container: &Container) -> Result<()> {
        let request = wire::StopRequest { id: container.id.clone(), grace_seconds: 10 };
        self.call_within(Duration::from_secs(20), "RuntimeService/StopContainer", request)
    }

    fn call<Reply: Message + Default + 'static>(&self, method: &str, request: impl Message + 'static) -> Result<Reply> {
        self.call_within(Duration::from_secs(5), method, request).context("containerd's CRI does not answer")
    }

    /// Each call connects anew, since a change may have restarted containerd.
    fn call_within<Reply: Message + Default + 'static>(
        &self,
        timeout: Duration,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<Reply> {
        let exchange = async {
            let channel = Endpoint::try_from(format!("unix://{CONTAINERD_SOCKET}"))?.connect().await?;
            let mut client = Grpc::new(channel).max_decoding_message_size(64 << 20);
            client.ready().await?;
            let reply =
                client.unary(Request::new(request), format!("/runtime.v1.{method}").parse()?, ProstCodec::default());
            reply.await.map(Response::into_inner).map_err(|status| anyhow!("{}", status.message()))
        };
        self.runtime.block_on(async { tokio::time::timeout(timeout, exchange).await })?
    }
}
