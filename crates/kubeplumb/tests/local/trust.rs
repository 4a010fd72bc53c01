//! Write access to the API must not be root on every node.

use std::fs;

use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Release, Signed, SigningKey};
use serde_json::{Value, json};

use crate::support::{Cluster, Ran, Run, eventually};
use crate::{CONTROL_PLANE, FIRST, SECOND, compute};

const OWN_KEY: &str = "home/clusters/demo/signing-key";

fn motd(text: &str) -> Value {
    compute(json!({"files": {"/etc/motd": {"content": text}}}))
}

fn new_key(cluster: &Cluster, name: &str) -> String {
    let key = SigningKey::generate().unwrap();
    fs::write(cluster.path(name), key.to_openssh().unwrap()).unwrap();
    key.signer().to_string()
}

pub fn forged_releases_are_refused(cluster: &mut Cluster) {
    let own = SigningKey::parse(&fs::read_to_string(cluster.path(OWN_KEY)).unwrap(), || unreachable!()).unwrap();
    let old = cluster.head();
    cluster.change(motd("genuine")).apply(&[]).exits(0);
    let genuine = cluster.head();
    let next = Release { sequence: cluster.release() + 1, ..old.open().unwrap() };
    let await_refusal = |cluster: &Cluster, cause: &str| {
        eventually(cause, || {
            cluster.node_status(FIRST)["reason"].as_str().is_some_and(|reason| reason.contains(cause))
        });
        eventually("an Event", || {
            cluster.get(&["events", "--field-selector=reason=ReleaseRefused"]).to_string().contains(cause)
        });
    };

    // The forger also plays the controller, which would not pass these on.
    cluster.sh(CONTROL_PLANE, "systemctl stop kubeplumb-controller");
    let order = json!({"format": 1, "release": next.sequence, "turn": null});
    cluster.kubectl(&["annotate", "--overwrite", "node", FIRST, &format!("kubeplumb.io/order={order}")]);
    for (forged, cause) in [
        (Signed { signature: String::new(), ..next.sign(&own).unwrap() }, "not signed"),
        (Signed { signature: genuine.signature.clone(), ..next.sign(&own).unwrap() }, "altered"),
        (old.clone(), "replayed"),
        (Signed { body: next.encode(), ..genuine.clone() }, "altered"),
        (Release { cluster: "other".into(), ..next.clone() }.sign(&own).unwrap(), "another cluster"),
        (next.sign(&SigningKey::generate().unwrap()).unwrap(), "not among the cluster's signers"),
    ] {
        cluster.put_head(&forged);
        await_refusal(cluster, cause);
        cluster.run(&["status"]).exits(1).says(cause);
    }

    let name = next.groups["compute"].name();
    let mut bundle = cluster.get(&["-n", "kubeplumb", "cm", &name]);
    bundle["data"]["bundle.json"] =
        bundle["data"]["bundle.json"].as_str().unwrap().replace("compute node", "forged").into();
    bundle["metadata"] = json!({"name": name, "namespace": "kubeplumb"});
    cluster.kubectl(&["-n", "kubeplumb", "delete", "cm", &name]);
    cluster.create(&bundle);
    cluster.put_head(&next.sign(&own).unwrap());
    await_refusal(cluster, &format!("bundle {name} was altered"));
    cluster.sh(CONTROL_PLANE, "systemctl start kubeplumb-controller");
    eventually("the controller refuses it too", || {
        cluster.get(&["-n", "kubeplumb", "cm", "rollout"]).to_string().contains("altered")
    });
    assert_eq!(cluster.sh(FIRST, "cat /etc/motd"), "genuine");
    cluster.revert().apply(&[]).exits(0).says("it is written again");
}

pub fn a_node_keeps_to_its_own_group_and_secrets(cluster: &mut Cluster) {
    const SECRET: &str = "correct-horse-battery";
    fs::write(cluster.path("token"), SECRET).unwrap();
    cluster.change(compute(json!({"files": {"/etc/token": {"secretFrom": {"file": "token"}}}})));
    for command in [&["plan"][..], &["apply", "--yes"], &["verify", "--all"], &["explain", "files./etc/token"]] {
        cluster.run(command).exits(0).never_says(SECRET);
    }
    assert_eq!(cluster.sh(FIRST, "cat /etc/token; stat -c ' %a' /etc/token"), format!("{SECRET} 600"));
    assert!(!cluster.get(&["-A", "cm,nodes,events"]).to_string().contains(SECRET));
    cluster.try_sh(FIRST, "journalctl --no-pager").exits(0).never_says(SECRET);

    let as_node = |node, command: &str| {
        cluster.try_sh(node, &format!("kubectl --kubeconfig /etc/kubernetes/kubelet.conf {command}"))
    };
    let read = format!("-n kubeplumb get secret {}", cluster.node_status(FIRST)["bundle"].as_str().unwrap());
    as_node(FIRST, &read).exits(0);
    as_node(CONTROL_PLANE, &read).exits(1).says("Forbidden");
    as_node(FIRST, "-n kubeplumb get secret salt").exits(1).says("Forbidden");
    as_node(FIRST, "-n kubeplumb delete cm release").exits(1).says("Forbidden");
    let relabel =
        format!("label --overwrite node {FIRST} node-restriction.kubernetes.io/kubeplumb-group=control-plane");
    as_node(FIRST, &relabel).exits(1).says("Forbidden");
}

pub fn two_applies_at_once_lose_no_change(cluster: &mut Cluster) {
    for name in ["one", "two"] {
        fs::copy(cluster.change(motd(name)).path("cluster.yaml"), cluster.path(name)).unwrap();
    }
    let release = cluster.release().to_string();
    let apply = |name| (name, cluster.apply(&["-f", name, "--expect-release", &release]));
    let (one, two) = std::thread::scope(|scope| {
        let other = scope.spawn(|| apply("one"));
        let two = apply("two");
        (other.join().unwrap(), two)
    });
    let ((winner, won), (_, lost)) = if one.1.code == Some(0) { (one, two) } else { (two, one) };
    won.exits(0);
    lost.exits(2);
    assert_eq!(cluster.sh(SECOND, "cat /etc/motd"), winner);
}

pub fn signers_change_and_a_lost_key_is_replaced(cluster: &mut Cluster) {
    let own = fs::read_to_string(cluster.path(&format!("{OWN_KEY}.pub"))).unwrap();
    let colleague = new_key(cluster, "colleague");
    fs::write(cluster.path("theirs.conf"), cluster.run(&["kubeconfig"]).exits(0).stdout).unwrap();
    let as_colleague = |cluster: &Cluster| -> Ran {
        let mut command =
            cluster.command(&["apply", "--yes", "--kubeconfig", "theirs.conf", "--signing-key", "colleague"]);
        command.env("KUBEPLUMB_HOME", cluster.path("their-home")).ran()
    };
    as_colleague(cluster.change(motd("theirs"))).exits(2).says("not among the cluster's signers");
    cluster.change(json!({"signers": [colleague]})).apply(&[]).exits(2).says("lock you out");

    // This node misses both changes of signers, and must follow the chain.
    cluster.sh(FIRST, "kubeplumb hold; systemctl stop kubeplumb-agent");
    cluster.change(json!({"signers": [own.trim(), colleague]})).apply(&[]).exits(1).says("signers");
    fs::rename(cluster.path("theirs.conf"), cluster.path("former.conf")).unwrap();
    fs::write(cluster.path("theirs.conf"), cluster.run(&["kubeconfig", "--signing-key", "colleague"]).exits(0).stdout)
        .unwrap();
    cluster.change(json!({"signers": [colleague]}));
    as_colleague(cluster).exits(1);
    cluster.run(&["history", "--kubeconfig", "former.conf"]).exits(2).says("forbidden");
    cluster.sh(FIRST, "kubeplumb resume; systemctl start kubeplumb-agent");
    eventually("it catches up", || cluster.sh(FIRST, "cat /etc/motd") == "theirs");
    assert_eq!(cluster.sh(FIRST, "kubeplumb trust"), colleague);
    as_colleague(cluster).exits(0);
    cluster.revert().apply(&[]).exits(2).says("not among the cluster's signers");

    for node in cluster.nodes() {
        cluster.command(&["exec", &node, "--", "kubeplumb", "trust", "--reset", "-"]).feed(own.as_bytes()).exits(0);
    }
    cluster.apply(&[]).exits(0);
    as_colleague(cluster.change(motd("theirs"))).exits(2).says("forbidden");
}
