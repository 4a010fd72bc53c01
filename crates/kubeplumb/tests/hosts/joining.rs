use serde_json::json;

use crate::rack::{ALL, Rack};
use crate::support::Run;

/// The last three are a container's own views, so the machine under it keeps its clock and swap.
const SPOIL: &str = r#"hostname cp1
    systemd-run socat TCP-LISTEN:10250,fork /dev/null
    printf '#!/bin/sh\nexec /usr/bin/date -d "+2 hours" "$@"\n' >/usr/local/bin/date
    printf '#!/bin/sh\n[ "$1" = -m ] && echo riscv64 || /usr/bin/uname "$@"\n' >/usr/local/bin/uname
    chmod +x /usr/local/bin/*
    printf 'Filename\n/swap.img file 1 0 -2\n' >/run/swaps; mount --bind /run/swaps /proc/swaps"#;

pub fn every_problem_is_reported_at_once_and_nothing_changes(rack: &mut Rack) {
    rack.list(&["cp1", "odd", "locked"]);
    rack.hosts.sh("odd", SPOIL);
    rack.hosts.sh("locked", "rm /etc/sudoers.d/admin");
    let absent = "10.77.0.199";
    let settings = json!({
        "hosts": ["odd", "locked", absent, {"address": "bare", "nodeIP": "10.77.0.198"}],
        "kubelet": {"failSwapOn": true},
        "emptyDirQuota": {"perFSGroup": "1Gi"},
    });
    let mut refusal = rack.change_compute(settings).apply(&[]).exits(2).never_says("  cp1: ");
    for problem in [
        "odd: its architecture is riscv64",
        "odd: its clock is 7",
        "odd: swap is on (/swap.img)",
        "odd: port 10250 is in use",
        "odd: its name, cp1, is a duplicate of cp1's",
        "locked: sudo does not work without a password",
        "10.77.0.199: it is unreachable",
        "bare: its `nodeIP`, 10.77.0.198, is not among its addresses",
        "bare: `emptyDirQuota` cannot be enforced",
    ] {
        refusal = refusal.says(problem);
    }
    for name in ["cp1", "bare"] {
        assert_eq!(rack.traces_on(name), [""; 0]);
    }
    assert!(!rack.cluster.path("home").exists());
    ["odd", "locked"].into_iter().for_each(|name| rack.hosts.scrap(name));
}

pub fn hosts_become_a_highly_available_cluster(rack: &mut Rack) {
    let kubelet = |rack: &Rack| rack.hosts.sh("cp2", "stat -c '%i %Y' /usr/bin/kubelet");
    let before = kubelet(rack);
    let cluster = rack.with_nodes(&ALL);
    assert_eq!(cluster.nodes(), ["bare", "cp1", "cp2", "cp3"]);
    assert_eq!(cluster.configz("bare")["maxPods"], 50);
    let server = cluster.start_pod("server", "bare");
    let fetch = format!("curl -sS http://{}:8080", server["status"]["podIP"].as_str().unwrap());
    assert_eq!(rack.hosts.sh("cp3", &fetch), "server");
    rack.cluster.kubectl(&["delete", "pod", "server", "--now"]);

    assert_eq!(rack.hosts.etcd_members("cp1"), ["cp1", "cp2", "cp3"]);
    for name in ["cp1", "cp3"] {
        rack.hosts.sh(name, "grep ' /backups ' /proc/$(pgrep -x etcd)/mounts");
    }
    assert_eq!(kubelet(rack), before);

    let processes = rack.cluster.processes();
    let plan = rack.cluster.run(&["plan", "-o", "json"]).exits(0).json();
    assert_eq!((&plan["changes"], &plan["machines"]), (&json!([]), &json!([])));
    rack.cluster.apply(&[]).exits(0);
    assert_eq!(rack.cluster.processes().restarted_since(&processes), [].into());
}

pub fn a_host_keeps_its_own_containerd_settings(rack: &mut Rack) {
    rack.with_nodes(&ALL);
    let config = rack.hosts.sh("cp1", "containerd config dump").replace('\'', "\"");
    for line in ["restrict_oom_score_adj = true", r#"bin_dir = "/opt/cni/bin""#] {
        assert!(config.contains(line), "{config}");
    }
}

pub fn the_api_takes_flannels_objects(rack: &mut Rack) {
    let text = include_str!("../../../../examples/ssh.yaml");
    let spec = kubeplumb_spec::parse("ssh.yaml", text, ".".as_ref()).spec.unwrap();
    let objects = kubeplumb_infra::Layout::add_ons(&spec, "api.example.com:6443");
    let cluster = rack.with_nodes(&ALL);
    cluster.create(&objects[0]);
    let mut trial = cluster.kubectl_command(&["create", "--dry-run=server", "--validate=strict", "-f", "-"]);
    let rest = json!({"apiVersion": "v1", "kind": "List", "items": objects[1..]});
    trial
        .feed(rest.to_string().as_bytes())
        .exits(0)
        .says("daemonset.apps/kube-flannel-ds created")
        .never_says("Warning");
}

pub fn a_quota_is_refused_where_it_cannot_be_enforced(rack: &mut Rack) {
    let release = rack.with_nodes(&ALL).release();
    let cluster = rack.change_compute(json!({"emptyDirQuota": {"perFSGroup": "1Gi"}}));
    cluster.apply(&[]).exits(2).says("bare: emptyDirQuota.perFSGroup cannot be enforced").says("machine.dataVolume");
    assert_eq!(cluster.release(), release);
}
