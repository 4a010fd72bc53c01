//! Rollouts, drift, backups and etcd in Prometheus' text format.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use kubeplumb_protocol::{DriftKind, EtcdHealth};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::rollout::Rollout;
use crate::{Backup, BackupReport, NodeInfo};

const ETCD_ANSWER: Duration = Duration::from_millis(1500);

/// What the leader saw last. Another controller has nothing.
#[derive(Clone, Default)]
pub struct Metrics(watch::Sender<Option<String>>);

impl Metrics {
    pub(super) fn set(&self, rollout: &Rollout, nodes: &BTreeMap<String, NodeInfo>) {
        self.0.send_replace(Some(describe(rollout, nodes)));
    }

    pub(super) fn clear(&self) {
        self.0.send_replace(None);
    }

    pub fn is_leader(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Each controller asks its own node's `etcd`, since none leads while that is full.
    pub async fn serve<Asking>(&self, address: SocketAddr, etcd: fn() -> Asking) -> Result<Infallible>
    where
        Asking: Future<Output = Option<EtcdHealth>>,
    {
        let listener = TcpListener::bind(address).await?;
        loop {
            let (connection, metrics) = (TokioIo::new(listener.accept().await?.0), self.clone());
            let answer = service_fn(move |request| {
                let metrics = metrics.clone();
                async move { metrics.answer(request.uri().path(), timeout(ETCD_ANSWER, etcd()).await.ok().flatten()) }
            });
            let exchange = http1::Builder::new().keep_alive(false).serve_connection(connection, answer);
            // One at a time, so that no number of clients can use up the controller's files or memory.
            let _ = timeout(ETCD_ANSWER * 2, exchange).await;
        }
    }

    fn answer(&self, path: &str, etcd: Option<EtcdHealth>) -> hyper::http::Result<Response<String>> {
        if path != "/metrics" {
            return Response::builder().status(StatusCode::NOT_FOUND).body("see /metrics\n".into());
        }
        let seen = self.0.borrow();
        let leader = single("controller_leader", "Whether this controller leads.", seen.is_some());
        let page = leader + &describe_etcd(etcd) + seen.as_deref().unwrap_or_default();
        Response::builder().header("content-type", "text/plain; version=0.0.4").body(page)
    }
}

fn describe_etcd(health: Option<EtcdHealth>) -> String {
    let up = single("etcd_up", "Whether this node's member of etcd answers.", health.is_some());
    let Some(EtcdHealth { size_bytes, in_use_bytes, quota_bytes, alarms, lost_members, .. }) = health else {
        return up;
    };
    let alarm = |name| (format!("{{alarm=\"{name}\"}}"), alarms.contains(name).into());
    [
        up,
        single("etcd_size_bytes", "The size of its database, which counts against the quota.", size_bytes),
        single("etcd_in_use_bytes", "What would be left of that if it were defragmented.", in_use_bytes),
        single("etcd_quota_bytes", "The size at which it takes no more writes.", quota_bytes),
        gauge("etcd_alarm", "Whether the alarm is raised.", ["NOSPACE", "CORRUPT"].map(alarm).into()),
        single("etcd_lost_members", "The other members that do not answer this node.", lost_members.len() as u64),
    ]
    .concat()
}

/// A group's name is the value of a Kubernetes label, so it needs no escaping.
fn describe(rollout: &Rollout, nodes: &BTreeMap<String, NodeInfo>) -> String {
    const KINDS: [(DriftKind, &str); 3] =
        [(DriftKind::Edited, "edited"), (DriftKind::Shadowed, "shadowed"), (DriftKind::Stale, "stale")];
    let (mut states, mut drifted) = (BTreeMap::new(), BTreeMap::new());
    for node in nodes.values() {
        *states.entry((&*node.group, node.phase(rollout))).or_insert(0) += 1;
        for (kind, word) in KINDS {
            let has_it = node.report.iter().flat_map(|report| &report.drift).any(|item| item.kind == kind);
            *drifted.entry((&*node.group, word)).or_insert(0) += i128::from(has_it);
        }
    }
    let by_group = |label: &str, counts: BTreeMap<(&str, &str), i128>| {
        let labels = |(group, value)| format!("{{group=\"{group}\",{label}=\"{value}\"}}");
        counts.into_iter().map(|(key, count)| (labels(key), count)).collect()
    };
    let expiry = nodes.values().filter_map(|node| node.report.as_ref()?.certificates_expire).min();
    let expiry = expiry.map(|time| (String::new(), time.as_second().into()));
    let newest = |of: fn(&BackupReport) -> Option<&Backup>| {
        let newest = nodes.values().filter_map(|node| of(node.backups.as_ref()?)).max();
        Vec::from_iter(newest.map(|backup| (String::new(), backup.time.as_second().into())))
    };
    [
        single("release", "The release that is rolled out.", rollout.release),
        single("release_last_good", "The newest release that went round with no failure.", rollout.last_good),
        single("release_refused", "Whether the release in the API is not genuine.", rollout.refusal.is_some()),
        single("rollout_in_progress", "Whether a rollout is under way.", !rollout.settled),
        single("rollout_halted", "Whether the rollout has halted at a failure.", rollout.halt.is_some()),
        single("rollout_turns", "Nodes that are being drained or changed.", rollout.slots.len() as u64),
        single("rollout_start_time_seconds", "When the rollout began.", rollout.began),
        single("rollout_progress_time_seconds", "When it began, or a turn last ended.", rollout.moved),
        gauge("nodes", "Nodes in each state.", by_group("state", states)),
        gauge("drifted_nodes", "Nodes with drift of each kind.", by_group("kind", drifted)),
        gauge("certificate_expiry_time_seconds", "When the control plane's first expires.", Vec::from_iter(expiry)),
        gauge("backup_time_seconds", "When a node last took a backup.", newest(|it| it.last.as_ref())),
        gauge("backup_uploaded_time_seconds", "When the bucket's newest was taken.", newest(|it| it.uploaded.as_ref())),
    ]
    .concat()
}

fn single(name: &str, help: &str, value: impl Into<i128>) -> String {
    gauge(name, help, vec![(String::new(), value.into())])
}

fn gauge(name: &str, help: &str, samples: Vec<(String, i128)>) -> String {
    let samples: String = samples.iter().map(|(labels, value)| format!("kubeplumb_{name}{labels} {value}\n")).collect();
    format!("# HELP kubeplumb_{name} {help}\n# TYPE kubeplumb_{name} gauge\n{samples}")
}
