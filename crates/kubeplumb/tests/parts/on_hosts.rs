//! Hosts with no load balancer in front of them.

use std::fs;

use kubeplumb_infra::local::layout::IMAGE_REPOSITORY;
use serde_json::{Value, json};

use crate::support::add_ons::web;
use crate::support::api_watch::ApiWatch;
use crate::support::bare::BareHosts;
use crate::support::hosts::Hosts;
use crate::support::registry::{PASSWORD, PRIVATE, Registry};
use crate::support::{Cluster, Run, eventually, pod_spec};
use crate::{data_folders, virtual_ip};

const CONTROL_PLANE: [&str; 3] = ["cp1", "cp2", "cp3"];
const WATCH: &str = "curl -sN --cacert /etc/kubernetes/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem \
    https://127.0.0.1:10291/api/v1/services?watch=1";

pub fn the_production_example_comes_up_and_outlives_its_first_host() {
    let mut site = BareHosts::new(&[("cp1", "2"), ("cp2", "1.7"), ("cp3", "2"), ("w1", "1.6")]);
    let (version, (private, ca)) = (site.publish("1.34.3", None), Registry::start_private(&site.hosts));
    let BareHosts { cluster, hosts, .. } = &mut site;
    cluster.write_chart();
    fs::write(cluster.path("ca.crt"), ca).unwrap();
    fs::write(cluster.path("password"), format!("{PASSWORD}\r\n")).unwrap();
    fs::create_dir(cluster.path("addons")).unwrap();
    fs::write(
        cluster.path("addons/local-storage.yaml"),
        include_str!("../../../../examples/addons/local-storage.yaml"),
    )
    .unwrap();
    // The example, with this site's hosts and registry, and a chart that can be had here.
    let here = cluster.spec().clone();
    cluster.change_for_good(serde_saphyr::from_str(include_str!("../../../../examples/production.yaml")).unwrap());
    let login = json!({"ca": "ca.crt", "username": "puller", "password": {"file": "password"}, "overridePath": true});
    let containerd = json!({
        "registries": {"registry.example.com": null, PRIVATE: login},
        "mirrors": {IMAGE_REPOSITORY: [format!("https://{PRIVATE}/v2")]},
    });
    let own = json!({
        "images": {"repository": PRIVATE},
        "network": {"nodeMask": 23},
        "defaults": {"containerd": containerd},
        "controlPlane": {"endpoint": null, "virtualIP": virtual_ip::ADDRESS},
        "addons": {"metrics-server": {"chart": "chart", "version": null, "values": {"object": web("web", "a")}}},
    });
    for patch in [here, version, own, data_folders::prepare(hosts, &CONTROL_PLANE)] {
        cluster.change_for_good(patch);
    }
    let registry =
        |settings: Value| json!({"nodeGroups": {"compute": {"containerd": {"registries": {PRIVATE: settings}}}}});
    cluster.apply(&[]).exits(0).never_says(PASSWORD);

    for host in ["cp1", "cp2", "w1"] {
        let served = |image| private.has_served(&hosts.address(host).to_string(), image);
        assert!(served("pause") && served(if host == "w1" { "busybox" } else { "kube-apiserver" }), "{host}");
    }
    assert!(!cluster.kubectl(&["-n", "kubeplumb", "get", "cm", "-o", "json"]).contains("cHVsbGVyOm9wZW4gc2VzYW1l"));
    assert!(cluster.get(&["node", "w1"])["spec"]["podCIDR"].as_str().unwrap().ends_with("/23"));
    assert_eq!(cluster.get(&["storageclass", "local"])["reclaimPolicy"], "Retain");
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "host"}, "spec": pod_spec("")});
    pod["spec"]["hostPID"] = true.into();
    cluster
        .kubectl_command(&["create", "-f", "-"])
        .feed(pod.to_string().as_bytes())
        .exits(1)
        .says("violates PodSecurity");
    cluster.put_secret("encrypted-from-the-start");
    hosts
        .try_sh(
            "cp2",
            "grep -q ResponseComplete /var/log/kubernetes/audit.log || exit 3; grep -rq encrypted-from /var/lib/etcd",
        )
        .exits(1);

    data_folders::hold_the_data_and_cannot_move(cluster, hosts, "cp2");

    fs::write(cluster.path("wrong"), "wrong").unwrap();
    fs::write(cluster.path("other.crt"), hosts.sh("cp1", "cat /etc/kubernetes/pki/ca.crt")).unwrap();
    for (settings, cause) in [
        (json!({"password": {"file": "wrong"}}), "refuses the username or the password"),
        (json!({"ca": "other.crt"}), "unknown authority"),
    ] {
        cluster.change(registry(settings)).apply(&[]).exits(1).says(cause).says("nothing was changed");
        cluster.revert();
    }
    cluster.apply(&[]).exits(0);

    // Only the first host is left to take the virtual address, and it keeps that when the others are back.
    let keepalived =
        |verb: &str| ["cp2", "cp3"].map(|it| hosts.sh(it, &format!("systemctl {verb} kubeplumb-virtual-ip")));
    keepalived("stop");
    eventually("the first host has it", || virtual_ip::holders(hosts, &CONTROL_PLANE) == ["cp1"]);
    keepalived("start");
    let watch = ApiWatch::start(hosts, "w1");
    // As when its power fails, it closes no connection.
    let through_first = format!("ss -Htn state established dst {}:6443", hosts.address("cp1"));
    eventually("the worker has a connection to the first host", || {
        !hosts.sh("w1", &format!("systemd-run -q {WATCH}; sleep 0.3; {through_first}")).is_empty()
    });
    hosts.sh("cp1", "ip link set eth0 down");
    eventually("the balancer has given it up", || hosts.sh("w1", &through_first).is_empty());
    eventually("another host has the address", || {
        virtual_ip::holders(hosts, &CONTROL_PLANE[1..]).len() == 1 && virtual_ip::answers(hosts)
    });
    fs::remove_file(cluster.path("kubectl")).unwrap();
    eventually("it is seen to be down", || cluster.node_status("cp1")["ready"] == false);
    watch.print_longest_silence(hosts);
    let change = json!({
        "nodeGroups": {"compute": {"kubelet": {"maxPods": 61}}},
        "addons": {"metrics-server": {"values": {"object": web("web", "b")}}},
    });
    // The host that is down cannot be proved.
    cluster.change(change).apply(&[]).exits(1).says("addons.metrics-server: ready");
    assert!(hosts.sh("w1", "cat /etc/kubernetes/kubelet.conf.d/*").contains("maxPods: 61"));
    let admin = |words: &str| hosts.sh("cp2", &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {words}"));
    assert!(admin("get --raw /api/v1/nodes/w1/proxy/configz").contains(r#""maxPods":61"#));
    assert_eq!(admin("-n kube-system exec deploy/web -- cat /www/index.html"), "b");
    hosts.sh("cp1", "ip link set eth0 up");
}

pub fn a_single_host_is_swapped_and_restored_with_no_load_balancer() {
    let hosts = Hosts::new(&["cp1", "cp2", "cp3", "w1"]);
    let mut cluster = Cluster::new(hosts.spec());
    let control_plane = |names: &[&str]| json!({"controlPlane": {"endpoint": null, "hosts": names}});
    let servers = || hosts.sh("w1", "cat /etc/kubernetes/kubeplumb/api-servers");
    cluster.change_for_good(json!({"nodeGroups": {"compute": {"hosts": ["w1"]}}}));
    cluster.change_for_good(control_plane(&["cp1"])).apply(&[]).exits(0);
    cluster.run(&["kubeconfig"]).exits(0).says(&format!("https://{}:6443", hosts.address("cp1")));
    cluster.put_secret("before");
    cluster.run(&["backup", "saved.age"]).exits(0);

    cluster.change_for_good(control_plane(&["cp1", "cp2", "cp3"])).apply(&[]).exits(0);
    assert_eq!(servers().lines().count(), 3);
    // From here on the API is reached through a tunnel, at first to a host that leaves.
    for name in ["cp1", "cp2", "cp3"] {
        hosts.hide(name);
    }
    cluster.change_for_good(control_plane(&["cp2"])).apply(&["--allow-delete"]).exits(0);
    eventually("the worker knows only that host", || servers() == hosts.address("cp2").to_string());
    hosts.try_sh("cp1", "systemctl cat kubeplumb-balancer").exits(1);

    hosts.sh("cp2", "ip link set eth0 down");
    cluster.change_for_good(control_plane(&["cp3"])).run(&["restore", "saved.age", "--yes", "--allow-delete"]).exits(0);
    assert_eq!(servers(), hosts.address("cp3").to_string());
    let read =
        "kubectl --kubeconfig /etc/kubernetes/admin.conf get secret kept -o go-template='{{base64decode .data.text}}'";
    assert_eq!(hosts.sh("cp3", read), "before");

    cluster.run(&["detach", "--yes"]).exits(2).says("only kubeplumb approves");
    let backups = || hosts.try_sh("cp3", "ls /var/lib/kubeplumb/backups/*.age").code == Some(0);
    eventually("it has a backup", backups);
    cluster.change(json!({"defaults": {"kubelet": {"serverTLSBootstrap": true}}})).run(&["detach", "--yes"]).exits(0);
    assert!(backups() && hosts.sh("cp3", "ls -A /var/lib/kubeplumb") == "backups");
    hosts.sh("w1", "systemctl restart kubeplumb-balancer; curl -skf https://127.0.0.1:10291/readyz");
}
