use std::time::Instant;

use kubeplumb_cluster::names::GROUP_LABEL;
use kubeplumb_cluster::{Annotation, Challenge, Report};
use kubeplumb_plan::VERSION;
use kubeplumb_protocol::format::Document;
use serde_json::json;

use super::*;
use crate::Access;
use crate::api::fake::{list, refusal, serve};
use crate::home::Record;

const SPEC: &str = "{apiVersion: kubeplumb/v1, kind: Cluster, name: a, kubernetes: 1.34.3, provider: local,
    nodeGroups: {w: {count: 1, kubelet: {maxPods: 50}}}}";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Deleted {
    BeforeTheChallenge,
    BeforeTheWatch,
    DuringTheWatch,
}

/// Every worker but the last answers its challenge.
fn cluster(workers: &[&str], deleted: Deleted) -> Value {
    let node = |name: &str| {
        let metadata = json!({
            "name": name,
            "resourceVersion": "2",
            "labels": {GROUP_LABEL: name.rsplit_once('-').unwrap().0},
            "annotations": {Report::key(): Report::default().encode()},
        });
        (name.to_owned(), json!({"metadata": metadata}))
    };
    let mut nodes: BTreeMap<_, _> = workers.iter().copied().chain(["control-plane-1"]).map(node).collect();
    let last = workers.last().unwrap().to_string();
    serve(move |method, path, body| match path.split_once('?').unwrap_or((path, "")) {
        (path, _) if method == "PATCH" => {
            let name = path.rsplit_once('/').unwrap().1;
            let challenge = &body["metadata"]["annotations"][Challenge::key()];
            let annotations = &mut nodes.get_mut(name).unwrap()["metadata"]["annotations"];
            annotations[Challenge::key()] = challenge.clone();
            if name != last {
                let nonce = Challenge::decode(challenge.as_str().unwrap()).unwrap().nonce;
                let proof = json!({"nonce": nonce, "bundle": "", "held": false, "observations": {}, "drift": []});
                annotations[Proof::key()] = serde_json::from_value::<Proof>(proof).unwrap().encode().into();
            } else if deleted != Deleted::DuringTheWatch {
                nodes.remove(name);
            }
            let is_gone = name == last && deleted == Deleted::BeforeTheChallenge;
            if is_gone { refusal(404, json!({"kind": "nodes"})) } else { (200, json!({"metadata": {}})) }
        }
        (_, query) if query.contains("watch=true") => match nodes.remove(&last) {
            Some(node) => (200, json!({"type": "DELETED", "object": node})),
            None => refusal(503, json!({})),
        },
        ("/api/v1/nodes", _) => list(nodes.values().cloned()),
        _ => list([]),
    })
}

/// What `verify` says of each worker.
fn evidence(workers: &[&str], deleted: Deleted) -> Vec<(String, String)> {
    let home = tempfile::tempdir().unwrap();
    let kubeconfig = home.path().join("kubeconfig");
    fs_err::write(&kubeconfig, cluster(workers, deleted).to_string()).unwrap();
    let spec = kubeplumb_spec::parse("", SPEC, home.path()).spec.unwrap();
    let access = Access {
        home: home.path().into(),
        cache: home.path().into(),
        kubeconfig: Some(kubeconfig),
        signing_key: None,
        ask_passphrase: |_| anyhow::bail!("there is no key"),
    };
    let cluster = ClusterHandle::new(Some(&spec), access);
    let _lock = cluster.home.lock().unwrap();
    let (id, salt, fixed) = (String::new(), String::new(), [(VERSION.into(), "1.34.3".into())].into());
    cluster.home.save_record(&Record { id, salt, fixed, initialized: true, adopted: false, detached: false }).unwrap();

    let began = Instant::now();
    let verification = run(&spec, &cluster).unwrap();
    assert!(began.elapsed() < challenge::TIMEOUT, "a Node that was deleted {deleted:?} was waited for");
    let rows = verification.failing().filter(|row| row.setting == "kubelet.maxPods");
    rows.map(|row| (row.node.clone(), row.seen.evidence.clone())).collect()
}

fn is_left_out_unless_declared(deleted: Deleted) {
    let of_the_first = |evidence: &str| [("w-1".to_owned(), evidence.to_owned())];
    assert_eq!(evidence(&["w-1", "w-2"], deleted), of_the_first("the node has not been given this setting"));
    assert_eq!(evidence(&["w-1"], deleted), of_the_first("the node does not exist"));
}

#[test]
fn a_node_deleted_before_its_challenge_is_left_out_unless_declared() {
    is_left_out_unless_declared(Deleted::BeforeTheChallenge);
}

#[test]
fn a_node_deleted_before_the_watch_is_left_out_unless_declared() {
    is_left_out_unless_declared(Deleted::BeforeTheWatch);
}

#[test]
fn a_node_deleted_during_the_watch_is_left_out_unless_declared() {
    is_left_out_unless_declared(Deleted::DuringTheWatch);
}
