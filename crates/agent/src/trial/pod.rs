//! One trial pod, from the request for it until that is taken back.

use std::net::{IpAddr, Ipv6Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use kubeplumb_cluster::Annotation;
use kubeplumb_cluster::failure::readable;
use kubeplumb_cluster::names::NAMESPACE;
use kubeplumb_cluster::trial::{Lead, Stage, Surroundings, TrialAnswer, TrialRequest};
use kubeplumb_node::live::cri::{Container, Cri};
use kubeplumb_node::live::{Live, NodeFeed, Running, api_client, guest, systemd};
use kubeplumb_node::trial_check::{Resolver, TrialCheck};
use kubeplumb_protocol::paths::KUBELET_KUBECONFIG;
use kubeplumb_protocol::{Reader, random_hex};

const POLL: Duration = Duration::from_millis(20);
const LONGEST_ELECTION: Duration = Duration::from_mins(5);
const CONTAINER_NAME: &str = "io.kubernetes.container.name";

/// What a trial needs of the node. It goes to the trial's own thread.
#[derive(Clone)]
pub struct Prober {
    pub node: String,
    pub cri: Cri,
    pub image: String,
    /// For a node that is full, where no new pod shows what the kubelet gives it.
    pub resolver: Resolver,
    pub lead: Option<Lead>,
    /// containerd mounts each container's root below it.
    tasks: PathBuf,
    runtime: tokio::runtime::Handle,
    feed: NodeFeed,
    pub cancelled: Arc<AtomicBool>,
    /// A first pod has failed, which is not yet a verdict.
    pub has_doubts: Arc<AtomicBool>,
}

impl Prober {
    pub fn of(live: &mut Live) -> Result<Self> {
        Self::read(live).context("a new pod could not be tried")
    }

    fn read(live: &mut Live) -> Result<Self> {
        live.process(&Reader::Kubelet)?;
        let state = live.containerd_config()?["state"].as_str().context("containerd names no state folder")?;
        Ok(Self {
            tasks: PathBuf::from(state).join("io.containerd.runtime.v2.task/k8s.io"),
            node: live.identity.name.clone(),
            cri: live.cri.clone(),
            image: live.sandbox_image()?,
            resolver: live.kubelet_config().map(Resolver::of_kubelet).unwrap_or_default(),
            lead: None,
            runtime: live.runtime.clone(),
            feed: live.feed.clone(),
            cancelled: Arc::default(),
            has_doubts: Arc::default(),
        })
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn call<T>(&self, request: impl AsyncFnOnce(&Client) -> kube::Result<T>) -> Result<T> {
        self.runtime.block_on(async {
            let client = api_client(KUBELET_KUBECONFIG).await?;
            let answer = tokio::time::timeout(Duration::from_secs(10), request(&client)).await;
            answer.context("the API did not answer")?.map_err(|error| readable(error.into()))
        })
    }

    pub fn ipv6_address(&self) -> Option<Ipv6Addr> {
        let addresses = self.feed.borrow().as_ref()?.status.as_ref()?.addresses.clone()?;
        addresses.iter().filter(|it| it.type_ == "InternalIP").find_map(|it| it.address.parse().ok())
    }

    pub fn annotation<A: Annotation>(&self) -> Option<A> {
        A::on(self.feed.borrow().as_ref()?)
    }

    /// Waits a moment for the controller to say that the last pod is gone.
    pub fn await_removal(&self) {
        let began = Instant::now();
        while self.annotation::<TrialAnswer>().is_some() && began.elapsed().as_secs() < 3 && !self.is_cancelled() {
            sleep(POLL);
        }
    }
}

/// Nothing went wrong, and nothing happened either. Another pod would only wait as long again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stalled(String);

/// How long a pod may take while nothing reports an error. Both count from the request.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// Until the control plane has made it and put it on the node.
    pub placing: Duration,
    pub starting: Duration,
}

pub struct TrialPod<'a> {
    prober: &'a Prober,
    request: TrialRequest,
    pub surroundings: Surroundings,
    /// `None` on a node that is full.
    container: Option<Container>,
}

impl<'a> TrialPod<'a> {
    /// An error completes "a new pod did not start".
    pub fn start(prober: &'a Prober, Timeouts { placing, starting }: Timeouts) -> Result<Self> {
        let request = TrialRequest { nonce: random_hex(8)?, image: prober.image.clone(), lead: prober.lead.clone() };
        let mut pod = Self { prober, request, surroundings: Surroundings::default(), container: None };
        prober.call(async |client| pod.request.post(client, &prober.node).await)?;
        let name = pod.request.name(&prober.node);
        let (asked, since, mut next_look) = (Instant::now(), SystemTime::now(), Duration::from_millis(1500));
        let mut began = asked;
        loop {
            ensure!(!prober.is_cancelled(), "the trial was called off");
            let answer = prober.annotation::<TrialAnswer>().filter(|answer| answer.nonce == pod.request.nonce);
            let stage = answer.map(|answer| answer.stage);
            let timeout = if matches!(stage, Some(Stage::Made(_))) { starting } else { placing };
            let awaited = match stage {
                None => "kubeplumb-controller did not make it".to_owned(),
                Some(Stage::Electing) => {
                    // An election takes as long as its Lease says.
                    began = Instant::now().min(asked + LONGEST_ELECTION);
                    "kubeplumb-controller did not hand this node the lead".into()
                }
                Some(Stage::Pending(step)) => step,
                Some(Stage::Refused(reason)) => bail!(reason),
                Some(Stage::Made(surroundings)) => {
                    pod.surroundings = surroundings;
                    let Some(in_api) = pod.surroundings.pod.clone() else { return Ok(pod) };
                    match prober.cri.containers(&[(CONTAINER_NAME, &name)])?.into_iter().next() {
                        Some(container) if container.is_running() => return pod.enter(container),
                        Some(container) if container.has_exited() => {
                            bail!("its container exited: {}", prober.cri.details(&container)?.error_line())
                        }
                        _ if began.elapsed() > next_look => {
                            next_look = began.elapsed().mul_f32(1.7);
                            if has_no_room(prober, &in_api)? {
                                return Ok(pod);
                            }
                            let failure = kubelet_error(&in_api, since, "Error syncing pod");
                            failure.map_or(Ok(()), |line| Err(anyhow!("the kubelet says: {line}")))?;
                        }
                        _ => {}
                    }
                    match (began.elapsed() > timeout).then(|| kubelet_error(&in_api, since, "")).flatten() {
                        Some(line) => format!("the kubelet says: {line}"),
                        None => "the kubelet did not start it".into(),
                    }
                }
            };
            ensure!(began.elapsed() <= timeout, Stalled(format!("after {} s, {awaited}", timeout.as_secs())));
            sleep((began.elapsed() / 30).clamp(POLL, POLL * 50));
        }
    }

    /// The sandbox image has no program that could run a check, and a volume from the host is not `restricted`.
    fn enter(mut self, container: Container) -> Result<Self> {
        let root = self.prober.tasks.join(&container.id).join("rootfs");
        guest::lend_program(self.prober.cri.details(&container)?.pid, &root)
            .context("cannot give it the trial's program")?;
        self.container = Some(container);
        Ok(self)
    }

    pub fn is_borrowed(&self) -> bool {
        self.container.is_none()
    }

    /// Of the API's Service, as the kubelet has told the pod.
    pub fn api_address(&self) -> Option<IpAddr> {
        let process = Running::new(self.prober.cri.details(self.container.as_ref()?).ok()?.pid).ok()?;
        process.variable("KUBERNETES_SERVICE_HOST").ok()??.parse().ok()
    }

    /// The inner error is the check's own. The outer one means that it could not be run.
    pub fn run(&self, trial_check: &TrialCheck) -> Result<Result<()>> {
        let Some(container) = &self.container else { return self.run_in_other_pods(trial_check) };
        let command = [guest::PROGRAM, "node", "trial", &serde_json::to_string(trial_check)?].map(String::from);
        let reply = self.prober.cri.exec(container, command.into())?;
        let [output, errors] = [&reply.stdout, &reply.stderr].map(|bytes| String::from_utf8_lossy(bytes.trim_ascii()));
        ensure!(reply.status == 0, "it ended with status {}: {errors}", reply.status);
        Ok(if output.is_empty() { Ok(()) } else { Err(anyhow!("{output}")) })
    }

    /// A NetworkPolicy may confine one of them, so a few are tried.
    fn run_in_other_pods(&self, trial_check: &TrialCheck) -> Result<Result<()>> {
        let Prober { cri, resolver, .. } = self.prober;
        let running = cri.containers(&[])?.into_iter().filter(Container::is_running);
        let outcomes =
            running.filter_map(|it| guest::in_network_of(cri.details(&it).ok()?.pid, || trial_check.run(resolver)));
        let mut failure = None;
        for outcome in outcomes.take(5) {
            if outcome.is_ok() {
                return Ok(outcome);
            }
            failure = Some(outcome);
        }
        failure.context("the kubelet has no room for it, since it runs its `maxPods`")
    }
}

impl Drop for TrialPod<'_> {
    fn drop(&mut self) {
        // The next request replaces one that stays, and the controller does not keep its pod for ever.
        let _ = self.prober.call(async |client| TrialRequest::remove(client, &self.prober.node).await);
    }
}

/// Any other refusal of the kubelet's is an error.
fn has_no_room(prober: &Prober, pod: &str) -> Result<bool> {
    let found = prober.call(async |client| Api::<Pod>::namespaced(client.clone(), NAMESPACE).get(pod).await);
    let status = found.ok().and_then(|pod| pod.status).filter(|status| status.phase.as_deref() == Some("Failed"));
    let Some(status) = status else { return Ok(false) };
    ensure!(status.reason.as_deref() == Some("OutOfpods"), "the kubelet says: {}", status.message.unwrap_or_default());
    Ok(true)
}

/// The last error about that pod whose line has `sign`.
fn kubelet_error(pod: &str, since: SystemTime, sign: &str) -> Option<String> {
    let log = systemd::log_since("kubelet.service", since);
    let is_error = |line: &&str| line.starts_with('E') || line.contains("\"err\":");
    log.lines().filter(is_error).rfind(|line| line.contains(pod) && line.contains(sign)).map(cause_in)
}

/// The kubelet wraps a cause in several layers that each repeat the pod's name.
fn cause_in(line: &str) -> String {
    let inner = ["desc = ", "Error: \\\"", "err=\""]
        .iter()
        .find_map(|mark| line.rsplit_once(mark))
        .map_or(line, |(_, rest)| rest);
    let inner = inner.rsplit_once("\" pod=").map_or(inner, |(cause, _)| cause).replace("\\n", " ").replace('\\', "");
    let is_id = |word: &str| word.chars().filter(char::is_ascii_hexdigit).count() >= 64;
    inner.trim_end_matches('"').split(' ').filter(|word| !is_id(word)).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_kubelets_innermost_cause_is_quoted() {
    let line = r#"E0101 1 pod_workers.go:1] "Error syncing pod, skipping" err="failed to \"CreatePodSandbox\" for \"trial-1_kubeplumb(u)\" with CreatePodSandboxError: \"Failed to create sandbox: rpc error: code = Unknown desc = open /no/resolv.conf: no such file\"" pod="kubeplumb/trial-1" podUID="u""#;
    assert_eq!(cause_in(line), "open /no/resolv.conf: no such file");
}
