use serde_json::json;

use crate::support::bare::BareHosts;
use crate::support::{Run, eventually};

const CONTROL_PLANE: [&str; 2] = ["cp1", "cp2"];

pub fn nothing_is_wiped_while_something_could_fail(site: &mut BareHosts) {
    let (cluster, hosts) = (&site.cluster, &site.hosts);
    cluster.run(&["backup", "unused.age"]).exits(0);
    let etcds = || CONTROL_PLANE.map(|name| hosts.sh(name, "pgrep -x etcd"));
    let before = etcds();

    for name in CONTROL_PLANE {
        hosts.sh(name, "mv /etc/kubernetes/manifests/kube-apiserver.yaml /root");
    }
    eventually("the API is away", || cluster.run(&["status"]).code == Some(2));
    cluster.run(&["restore", "unused.age", "--yes"]).exits(2).says("--allow-delete");
    for name in CONTROL_PLANE {
        hosts.sh(name, "mv /root/kube-apiserver.yaml /etc/kubernetes/manifests");
    }

    site.registry.derive("etcd:3.5.16-1", "etcd:3.5.16-2", &[("usr/local/bin/.wh.etcdctl", "/dev/null".as_ref())]);
    for (tag, cause) in [("3.5.16-2", "etcdctl of"), ("3.5.99-0", "cannot pull")] {
        let cluster = site.cluster.change(json!({"images": {"etcdTag": tag}}));
        cluster
            .run(&["restore", "unused.age", "--yes", "--allow-delete"])
            .exits(1)
            .says("nothing was wiped")
            .says(cause);
    }
    assert_eq!(etcds(), before);
    assert_eq!(
        hosts.sh("cp1", "ls -A /var/lib/etcd /var/lib/kubeplumb/staged | grep -v : | xargs"),
        "lost+found member"
    );
    site.cluster.revert();
}

/// Each control-plane host restores the snapshot once, with its own containerd.
pub fn the_nodes_are_as_they_were(site: &mut BareHosts) {
    site.cluster.put_secret("before");
    site.cluster.kubectl(&["taint", "node", "cp1", "node-role.kubernetes.io/control-plane-"]);
    site.cluster.kubectl(&["label", "node", "cp1", "cp2", "rack=seven"]);
    site.cluster.run(&["backup", "saved.age"]).exits(0);
    site.hosts.sh("cp1", "touch /etc/kubernetes/pki/oidc.pem");
    let before = site.node_marks();
    for order in [["cp2", "cp1"], CONTROL_PLANE] {
        site.cluster.kubectl(&["delete", "secret", "kept"]);
        site.cluster.change(json!({"controlPlane": {"hosts": order}}));
        let raw = |path: &str| site.cluster.kubectl_command(&["get", "--raw", path]).ran();
        let seen = raw("/api/v1/namespaces").exits(0).json()["metadata"]["resourceVersion"].take();
        site.cluster.run(&["restore", "saved.age", "--yes", "--allow-delete"]).exits(0);
        // A kubelet or kube-proxy that watches on from there would otherwise miss changes, and never know.
        let at_seen =
            format!("/api/v1/namespaces?resourceVersionMatch=Exact&resourceVersion={}", seen.as_str().unwrap());
        raw(&at_seen).exits(1).says("Expired");
        assert_eq!(site.cluster.secret(), "before");
        assert_eq!(site.hosts.etcd_members("cp1"), CONTROL_PLANE);
        site.await_marks(&before);
    }
    site.hosts.sh("cp1", "rm /etc/kubernetes/pki/oidc.pem");
}
