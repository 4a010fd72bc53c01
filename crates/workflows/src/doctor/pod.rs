//! The pod through which a node is read. It borrows the node's own programs, so any image will do.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{AttachParams, DeleteParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_cluster::backoff::pause;
use kubeplumb_cluster::failure::readable;
use kubeplumb_cluster::is_ready;
use kubeplumb_protocol::random_hex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Shell;

/// Every cluster has it, and lets privileged pods run in it.
pub const NAMESPACE: &str = "kube-system";
/// Its value tells one run from another.
const LABEL: &str = "kubeplumb.io/doctor";
const ROOT: &str = "/host";
const START: Duration = Duration::from_secs(45);
/// The pod ends by itself after this, in case nothing is left to remove it.
const LIFETIME: Duration = Duration::from_secs(180);
const REQUEST: Duration = Duration::from_secs(20);

pub struct Pods {
    client: Client,
    api: Api<Pod>,
    run: String,
}

impl Pods {
    pub fn new(client: &Client, run: String) -> Self {
        Self { client: client.clone(), api: Api::namespaced(client.clone(), NAMESPACE), run }
    }

    pub async fn configz(&self, node: &str) -> Option<String> {
        let request = http::Request::get(format!("/api/v1/nodes/{node}/proxy/configz")).body(Vec::new()).ok()?;
        timeout(REQUEST, self.client.request_text(request)).await.ok()?.ok()
    }

    pub async fn on<T>(&self, node: &Node, number: usize, work: impl AsyncFnOnce(Shell) -> Result<T>) -> Result<T> {
        ensure!(is_ready(node), "it is not Ready");
        let name = format!("kubeplumb-doctor-{}-{number}", self.run);
        let pod = serde_json::from_value(self.manifest(&name, node)?)?;
        let attempt = async {
            let made = self.api.create(&PostParams::default(), &pod).await;
            made.map_err(|error| readable(error.into())).context("the API did not admit its pod")?;
            self.await_start(&name).await?;
            let mark = random_hex(16)?;
            let streams = AttachParams::default().container("read").stdin(true).stderr(false);
            let streams = streams.max_stdin_buf_size(64 << 10).max_stdout_buf_size(256 << 10);
            let entered = self.api.exec(&name, Shell::command(ROOT, &mark), &streams).await;
            let mut process = entered.context("the API server could not run a command in its pod")?;
            let (input, output) = process.stdin().zip(process.stdout()).context("its pod gave no streams")?;
            work(Shell::new(input, output, mark)).await
        };
        let outcome = timeout(LIFETIME, attempt).await.context("it did not answer in time");
        // `remove_all` takes one that stays.
        let _ = timeout(REQUEST, self.api.delete(&name, &DeleteParams::default().grace_period(0))).await;
        outcome?
    }

    /// Also those of an earlier run that was killed, once they have ended.
    pub async fn remove_all(&self) -> Result<()> {
        let own = ListParams::default().labels(&format!("{LABEL}={}", self.run));
        let ended = ListParams::default().labels(LABEL).fields("status.phase!=Running,status.phase!=Pending");
        let remove = async {
            for selected in [own, ended] {
                for pod in self.api.list_metadata(&selected).await? {
                    self.api.delete_opt(&pod.name_any(), &DeleteParams::default().grace_period(0)).await?;
                }
            }
            anyhow::Ok(())
        };
        let removed = timeout(REQUEST * 2, remove).await.context("the API did not answer").flatten().map_err(readable);
        removed.with_context(|| format!("pods may be left; run `kubectl delete pods -n {NAMESPACE} -l {LABEL}`"))
    }

    async fn await_start(&self, name: &str) -> Result<()> {
        let began = Instant::now();
        loop {
            sleep(pause(began) * 2).await;
            let status = self.api.get(name).await?.status.unwrap_or_default();
            let container = status.container_statuses.into_iter().flatten().find(|it| it.name == "read");
            let state = container.and_then(|it| it.state).unwrap_or_default();
            let waiting = state.waiting.unwrap_or_default();
            match (state.running, state.terminated, waiting.message) {
                (Some(_), ..) => return Ok(()),
                _ if status.reason.is_some() => {
                    bail!("the kubelet refused its pod: {}", status.message.unwrap_or_default())
                }
                (_, Some(ended), _) => {
                    bail!(
                        "its pod cannot run the node's programs: {}",
                        ended.message.or(ended.reason).unwrap_or_default()
                    )
                }
                (.., Some(message)) => bail!("its pod does not start: {message}"),
                _ => ensure!(began.elapsed() < START, "the kubelet did not start its pod within {} s", START.as_secs()),
            }
        }
    }

    /// On the host's network, so that it starts where the pod network is broken.
    fn manifest(&self, name: &str, node: &Node) -> Result<Value> {
        let system = node.status.as_ref().and_then(|it| it.node_info.clone()).unwrap_or_default();
        ensure!(system.operating_system == "linux", "it does not run Linux");
        let programs = ["/bin", "/lib", "/usr"].into_iter().chain((system.architecture == "amd64").then_some("/lib64"));
        // With a type, a folder that is missing is not made on the node.
        let (volumes, mounts): (Vec<_>, Vec<_>) = programs
            .map(|folder| (folder, folder))
            .chain([("/", ROOT)])
            .map(|(source, target)| {
                let name = &target[1..];
                let volume = json!({"name": name, "hostPath": {"path": source, "type": "Directory"}});
                (volume, json!({"name": name, "mountPath": target, "readOnly": true}))
            })
            .unzip();
        Ok(json!({
            "metadata": {"name": name, "labels": {LABEL: self.run}},
            "spec": {
                "nodeName": node.name_any(),
                "hostNetwork": true,
                "dnsPolicy": "Default",
                "tolerations": [{"operator": "Exists"}],
                "restartPolicy": "Never",
                "activeDeadlineSeconds": LIFETIME.as_secs(),
                "terminationGracePeriodSeconds": 0,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "volumes": volumes,
                "containers": [{
                    "name": "read",
                    "image": image_on(node).context("its status lists no image")?,
                    "imagePullPolicy": "Never",
                    "command": ["/bin/sleep", LIFETIME.as_secs().to_string()],
                    "workingDir": "/",
                    "env": [{"name": "PATH", "value": "/usr/bin:/bin"}, {"name": "LC_ALL", "value": "C"}],
                    "securityContext": {"privileged": true, "runAsUser": 0},
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    "volumeMounts": mounts,
                }],
            },
        }))
    }
}

/// The sandbox's if it is listed, since nothing removes that one. Otherwise the smallest.
fn image_on(node: &Node) -> Option<&String> {
    let images = node.status.as_ref()?.images.iter().flatten();
    let names = images.flat_map(|image| image.names.iter().flatten().map(|name| (name, image.size_bytes)));
    let usable = names.filter(|(name, _)| !name.contains("<none>"));
    usable.min_by_key(|(name, size)| (!name.contains("/pause"), name.contains('@'), *size)).map(|(name, _)| name)
}
