//! No arm64 host can run here. One host says that it is one, and its programs are x86-64's with a mark at their end.

use std::fs;
use std::path::Path;

use kubeplumb_protocol::{Program, version};
use serde_json::{Value, json};

use crate::support::bare::BareHosts;

const MARK: &str = "for arm64";
const UNAME: &str = r#"printf '#!/bin/sh\n[ "$1" = -m ] && echo aarch64 || /usr/bin/uname "$@"\n' >/usr/local/bin/uname
    chmod +x /usr/local/bin/uname"#;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::copy(from, to).unwrap();
}

fn copy_marked(from: &Path, to: &Path) {
    copy(from, to);
    fs::write(to, [fs::read(from).unwrap(), MARK.into()].concat()).unwrap();
}

/// Returns what the spec needs for that version.
fn publish(site: &BareHosts, version: &str, has_arm64: bool) -> Value {
    let (published, folder) = (site.publish(version, None), site.cluster.path(version));
    for name in Program::KUBERNETES {
        let program = Path::new(published["binaries"]["folder"].as_str().unwrap()).join(name);
        copy(&program, &folder.join(name));
        if has_arm64 {
            copy_marked(&program, &folder.join("arm64").join(name));
        }
    }
    json!({"kubernetes": version, "binaries": {"folder": folder}})
}

pub fn each_host_gets_its_own_programs_or_is_refused() {
    let mut site = BareHosts::new(&[("cp1", "2"), ("w1", "2")]);
    site.hosts.sh("w1", UNAME);
    let (prefix, node_binary) = (site.cluster.path("usr"), site.cluster.program.with_file_name("kubeplumb-node"));
    copy(&site.cluster.program, &prefix.join("bin/kubeplumb"));
    copy(&node_binary, &prefix.join("bin/kubeplumb-node"));
    site.cluster.program = prefix.join("bin/kubeplumb");

    let first = publish(&site, crate::FIRST, false);
    site.cluster.change_for_good(first).apply(&[]).exits(2).says("its architecture is arm64, for which");
    copy_marked(&node_binary, &prefix.join(format!("lib/kubeplumb/kubeplumb-node-{}-arm64", version::own())));
    site.cluster.apply(&[]).exits(2).says("arm64 lacks kubeadm, kubelet, kubectl");
    ["cp1", "w1"].iter().for_each(|host| drop(site.hosts.sh(host, "test ! -e /var/lib/kubeplumb")));

    for version in [crate::FIRST, "1.34.3"] {
        let settings = publish(&site, version, true);
        site.cluster.change_for_good(settings);
        if version != crate::FIRST {
            let [older, own] = [crate::FIRST, version].map(|it| site.cluster.path(it).join("arm64/kubelet"));
            copy(&older, &own);
            site.cluster.apply(&[]).exits(1).says("the upgrade was not begun").says("is version 1.34.0, not 1.34.3");
            publish(&site, version, true);
        }
        site.cluster.apply(&[]).exits(0);
        for (host, is_marked) in [("cp1", false), ("w1", true)] {
            assert_eq!(site.cluster.kubelet_version(host), format!("v{version}"));
            for program in ["/usr/local/bin/kubeplumb", "/usr/bin/kubeadm", "/proc/$(pgrep -x kubelet)/exe"] {
                let marks =
                    site.hosts.sh(host, &format!("tail -c {} {program} | grep -c '{MARK}' || true", MARK.len()));
                assert_eq!(marks == "1", is_marked, "{program} on {host}");
            }
        }
    }
}
