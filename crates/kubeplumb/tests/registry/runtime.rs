use serde_json::json;

use crate::support::bare::BareHosts;
use crate::support::{eventually, runtimes};

pub fn containerd_is_brought_upgraded_and_rolled_back() {
    let mut site = BareHosts::new(&[("cp1", "1.7"), ("w1", "1.6")]);
    let (mut settings, folder) = (site.publish(crate::FIRST, None), site.cluster.path("programs"));
    let programs = settings["binaries"]["folder"].as_str().unwrap();
    let ([old, new], runc) = runtimes::offer(&site.hosts, programs.as_ref(), &folder);
    let tables = json!({
        "config": {"plugins": {"io.containerd.grpc.v1.cri": {"max_container_log_line_size": 777}}},
        "runtimes": {"other": {"runtime_type": "io.containerd.runc.v2"}},
    });
    settings["binaries"]["folder"] = json!(folder);
    settings["defaults"] = json!({"containerd": tables});
    settings["nodeGroups"] = json!({"compute": {"containerd": {"version": old, "runcVersion": runc}}});
    let own = r#"mkdir /etc/containerd; printf 'version = 2\noom_score = 77\n' >/etc/containerd/config.toml"#;
    site.hosts.sh("w1", own);
    site.cluster.change_for_good(settings).apply(&[]).exits(0);
    let runs = |site: &BareHosts, node: &str, version: &str| {
        eventually(&format!("{node} runs {version}"), || {
            let runtime = site.cluster.get(&["node", node])["status"]["nodeInfo"]["containerRuntimeVersion"].take();
            runtime.as_str().unwrap().starts_with(&format!("containerd://{version}"))
        });
    };
    let at = |version: &str| {
        let own = json!({"containerd": {"version": version}});
        json!({"controlPlane": own, "nodeGroups": {"compute": own}})
    };
    runs(&site, "w1", &old);

    // A patch that is not what it says: it is tried beside the running pods, and goes back.
    let pod = site.cluster.start_pod("kept", "w1");
    std::os::unix::fs::symlink(format!("containerd-{old}"), folder.join("containerd-1.7.99")).unwrap();
    let patch = json!({"nodeGroups": at("1.7.99")["nodeGroups"]});
    let refused = site.cluster.change(patch).apply(&[]).exits(1).never_says("drains");
    refused.says(&format!("containerd.version is {old}, not 1.7.99")).says("the node was rolled back");
    assert_eq!(site.cluster.get(&["pod", "kept"])["status"]["containerStatuses"], pod["status"]["containerStatuses"]);
    site.cluster.revert();
    site.cluster.change(at("2.9.9")).apply(&[]).exits(1).says("lacks containerd, containerd-shim-runc-v2, runc");
    site.cluster.revert().apply(&[]).exits(0);

    let servers = site.cluster.processes();
    site.cluster.change(at(&new)).apply(&[]).exits(0).says("drains each node in turn");
    ["cp1", "w1"].iter().for_each(|node| runs(&site, node, &new));
    assert_eq!(site.cluster.processes().restarted_since(&servers), ["cp1/containerd", "w1/containerd"].into());
    assert_eq!(site.cluster.kubectl(&["get", "pods", "-o", "name"]), "");
    site.hosts.sh("w1", "ctr -n k8s.io images remove kubeplumb.invalid/busybox:1");
    site.cluster.start_pod("newer", "w1");
    site.hosts.sh("w1", &format!("pgrep -f ^/usr/local/lib/kubeplumb/containerd-{new}-runc-{runc}/containerd-shim"));
    let dump = site.hosts.sh("w1", "/proc/$(pgrep -ox containerd)/exe config dump");
    for kept in ["version = 3", "oom_score = 77", "max_container_log_line_size = 777", "runtimes.other]"] {
        assert!(dump.contains(kept), "{kept} is not in {dump}");
    }

    site.cluster.run(&["rollback", "--yes"]).exits(0);
    ["cp1", "w1"].iter().for_each(|node| runs(&site, node, &old));
    site.cluster.start_pod("older", "w1");
    site.cluster.revert().run(&["verify"]).exits(0);
}
