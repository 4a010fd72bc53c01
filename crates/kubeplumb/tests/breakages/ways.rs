//! `check` passes each of these.

use serde_json::{Value, json};

use crate::web::{api_server, compute, cri};

pub type Way = (&'static str, Value);

fn sysctl(name: &'static str, value: u32) -> Way {
    (name, compute(json!({"sysctls": {name: value}})))
}

fn file(path: &str, content: &str) -> Value {
    compute(json!({"files": {path: {"content": content, "mode": "0755"}}}))
}

fn failing_program(path: &'static str) -> Way {
    (path, file(path, "#!/bin/sh\necho broken >&2; exit 1\n"))
}

fn drop_in(unit: &str, line: &'static str) -> Way {
    (line, file(&format!("/etc/systemd/system/{unit}.service.d/90-own.conf"), &format!("[Service]\n{line}\n")))
}

fn runc(name: &'static str, settings: Value) -> Way {
    (name, cri(json!({"containerd": {"runtimes": {"runc": settings}}})))
}

/// It sorts before the node's own.
fn network(name: &'static str, plugin: Value) -> Way {
    let list = json!({"cniVersion": "0.4.0", "name": "own", "plugins": [plugin]});
    (name, file("/etc/cni/net.d/00-own.conflist", &list.to_string()))
}

/// A unit that does the first while it runs, and the second as it stops.
fn unit(begin: &'static str, end: &str) -> Way {
    let script = format!("trap 'trap \"\" TERM; until {end}; do :; done; exit' TERM; {begin}; sleep infinity & wait\n");
    let unit = json!({"content": "[Service]\nExecStart=sh /etc/own.sh\n", "restart": ["own.service"]});
    (begin, compute(json!({"files": {"/etc/own.sh": {"content": script}, "/etc/systemd/system/own.service": unit}})))
}

pub fn on_workers() -> Vec<Way> {
    let ptp = |subnet: &str, routes: Value| json!({"type": "ptp", "ipam": {"type": "host-local", "subnet": subnet, "routes": routes}});
    let kubelet = |name: &'static str, value: Value| (name, compute(json!({"kubelet": {name: value}})));
    let no_table = "nft delete table ip own";
    let mut spec =
        file("/etc/containerd/base.json", r#"{"ociVersion": "1.0.2", "process": {"cwd": "/"}, "linux": {}}"#);
    json_patch::merge(&mut spec, &runc("", json!({"base_runtime_spec": "/etc/containerd/base.json"})).1);
    vec![
        sysctl("net.ipv4.conf.all.forwarding", 0),
        sysctl("net.ipv4.conf.eth0.forwarding", 0),
        sysctl("net.ipv4.conf.default.forwarding", 0),
        sysctl("net.ipv4.conf.default.arp_ignore", 8),
        kubelet("maxPods", 1.into()),
        kubelet("podPidsLimit", 1.into()),
        kubelet("resolvConf", "/etc".into()),
        kubelet("resolvConf", "/no/resolv.conf".into()),
        ("bin_dir", cri(json!({"cni": {"bin_dir": "/no/cni"}}))),
        ("conf_dir", cri(json!({"cni": {"conf_dir": "/etc/cni/typo.d"}}))),
        ("snapshotter", cri(json!({"containerd": {"snapshotter": "zfs"}}))),
        runc("BinaryName", json!({"options": {"BinaryName": "/usr/bin/crun"}})),
        runc("Root", json!({"options": {"Root": "/proc/runc"}})),
        runc("ShimCgroup", json!({"options": {"ShimCgroup": "/no/such/cgroup"}})),
        failing_program("/usr/lib/cni/loopback"),
        ("base_runtime_spec", spec),
        network("a plugin that is not there", json!({"type": "calico"})),
        network("a range that is not routed", ptp("10.200.0.0/24", json!([{"dst": "0.0.0.0/0"}]))),
        network("no route", ptp("10.244.200.0/24", json!([]))),
        failing_program("/usr/lib/cni/ptp"),
        failing_program("/usr/lib/cni/host-local"),
        failing_program("/usr/local/sbin/runc"),
        failing_program("/usr/lib/cni/portmap"),
        drop_in("containerd", "Environment=PATH=/no/bin"),
        drop_in("containerd", "CapabilityBoundingSet=~CAP_NET_ADMIN"),
        drop_in("containerd", "RestrictNamespaces=yes"),
        drop_in("kubelet", "MountFlags=slave"),
        unit("nft 'add table ip own { chain c { type filter hook forward priority 0; drop; }; }'", no_table),
        unit(
            "nft 'add table ip own { chain c { type filter hook forward priority 0; tcp flags syn drop; }; }'",
            no_table,
        ),
        unit("ip route add blackhole 10.244.0.0/17", "ip route del blackhole 10.244.0.0/17"),
    ]
}

pub fn scheduler_named(name: &str) -> Value {
    let profiles = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
        "profiles": [{"schedulerName": name}],
    });
    json!({"controlPlane": {
        "scheduler": {"flags": {"config": "/etc/scheduler.yaml"}},
        "files": {"/etc/scheduler.yaml": {"content": profiles.to_string()}},
    }})
}

pub fn on_the_control_plane() -> Vec<Way> {
    let controllers = |without: &'static str| {
        (without, json!({"controlPlane": {"controllerManager": {"flags": {"controllers": format!("*,{without}")}}}}))
    };
    vec![
        ("AlwaysDeny", api_server(json!({"enable-admission-plugins": "AlwaysDeny"}))),
        ("AlwaysPullImages", api_server(json!({"enable-admission-plugins": "AlwaysPullImages"}))),
        ("no ServiceAccount", api_server(json!({"disable-admission-plugins": "ServiceAccount"}))),
        ("api-audiences", api_server(json!({"api-audiences": "other"}))),
        controllers("-endpointslice-controller"),
        ("another scheduler's name", scheduler_named("other")),
    ]
}
