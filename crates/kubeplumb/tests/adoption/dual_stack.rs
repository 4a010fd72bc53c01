use serde_json::json;

use crate::import;
use crate::plain::Plain;
use crate::support::eventually;
use crate::support::hosts::Hosts;

pub fn one_that_verifies_its_kubelets_is_adopted_and_gets_a_worker() {
    let plain = Plain { hosts: Hosts::dual_stack(&["cp1", "w1"]) };
    plain.hosts.sh("cp1", "sysctl net.ipv6.conf.all.forwarding=1");
    let flag = |name: &str, value: &str| json!({"extraArgs": [{"name": name, "value": value}]});
    let configuration = json!({
        "networking": {"podSubnet": "10.244.0.0/16,fd00:244::/56", "serviceSubnet": "10.96.0.0/16,fd00:96::/112"},
        "apiServer": flag("kubelet-certificate-authority", "/etc/kubernetes/pki/ca.crt"),
        "controllerManager": flag("node-cidr-mask-size-ipv4", "23"),
    });
    plain.init(&configuration, &json!({"serverTLSBootstrap": true}));
    eventually("the kubelet serves", || {
        let script = "export KUBECONFIG=/etc/kubernetes/admin.conf
            kubectl certificate approve $(kubectl get csr -o name); kubectl get --raw /api/v1/nodes/cp1/proxy/healthz";
        plain.hosts.try_sh("cp1", script).code == Some(0)
    });

    let (mut cluster, imported) = import(&plain);
    imported.exits(0).never_says("not-imported");
    let spec = cluster.spec().clone();
    assert_eq!(spec["network"]["podCIDR"], json!(["10.244.0.0/16", "fd00:244::/56"]));
    assert_eq!(
        (&spec["network"]["nodeMask"], &spec["controlPlane"]["kubelet"]["serverTLSBootstrap"]),
        (&json!(23), &json!(true))
    );
    let server = || plain.hosts.sh("cp1", "pgrep -ox kube-apiserver");
    let before = server();
    cluster.apply(&["--adopt"]).exits(0);

    let worker = json!({"hosts": ["w1"]});
    cluster.change(json!({"binaries": plain.hosts.spec()["binaries"], "defaults": plain.hosts.spec()["defaults"], "nodeGroups": {"new": worker}}));
    cluster.apply(&[]).exits(0);
    assert_eq!(server(), before);
    let node = cluster.get(&["node", "w1"]);
    assert!(node["spec"]["podCIDRs"][0].as_str().unwrap().ends_with("/23"));
    assert!(node["status"]["addresses"][1]["address"].as_str().unwrap().starts_with("fd77::"));
    assert_eq!(cluster.configz("w1")["serverTLSBootstrap"], true);
}
