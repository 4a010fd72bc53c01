//! Rollouts and drift in Prometheus' text format.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use kubeplumb_protocol::DriftKind;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::NodeInfo;
use crate::rollout::Rollout;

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

    pub async fn serve(&self, address: SocketAddr) -> Result<Infallible> {
        let listener = TcpListener::bind(address).await?;
        loop {
            let (connection, metrics) = (TokioIo::new(listener.accept().await?.0), self.clone());
            let answer = service_fn(move |request| std::future::ready(metrics.answer(request.uri().path())));
            let exchange = http1::Builder::new().keep_alive(false).serve_connection(connection, answer);
            // One at a time, so that no number of clients can use up the controller's files or memory.
            let _ = tokio::time::timeout(Duration::from_secs(2), exchange).await;
        }
    }

    fn answer(&self, path: &str) -> hyper::http::Result<Response<String>> {
        if path != "/metrics" {
            return Response::builder().status(StatusCode::NOT_FOUND).body("see /metrics\n".into());
        }
        let seen = self.0.borrow();
        let leader = single("controller_leader", "Whether this controller leads.", seen.is_some());
        let page = leader + seen.as_deref().unwrap_or_default();
        Response::builder().header("content-type", "text/plain; version=0.0.4").body(page)
    }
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
