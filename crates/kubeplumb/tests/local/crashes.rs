//! Crashes on real nodes. The node crate's own tests stop a transaction at every step.

use serde_json::json;

use crate::support::{Cluster, eventually};
use crate::{FIRST, SECOND, compute};

pub fn a_killed_agent_finishes_its_change(cluster: &mut Cluster) {
    // Restarting this unit kills the agent once: after the files have moved, and before the kubelet's restart.
    let unit = "[Service]\nType=oneshot\nRemainAfterExit=yes\n\
                ExecStart=sh -c 'test -e /tmp/struck || { touch /tmp/struck; systemctl kill -s KILL kubeplumb-agent; }'\n";
    let files = json!({"/etc/systemd/system/strike.service": {"content": unit, "restart": ["strike.service"]}});
    cluster.change(compute(json!({"kubelet": {"maxPods": 77}, "files": files}))).apply(&[]).exits(0);
    for node in [FIRST, SECOND] {
        cluster.sh(node, "journalctl -u kubeplumb-agent | grep -q 'finishing an interrupted change'");
        assert_eq!(cluster.configz(node)["maxPods"], 77);
        assert_eq!(cluster.sh(node, "find /etc /var/lib/kubeplumb -name '.kubeplumb-*'"), "");
    }
}

pub fn a_full_disk_leaves_the_node_wholly_old(cluster: &mut Cluster) {
    let before = cluster.processes();
    for node in [FIRST, SECOND] {
        cluster.sh(node, "mkdir -p /srv/full; mount -t tmpfs -o size=4k tmpfs /srv/full; echo >/srv/full/filler");
    }
    let files = json!({"/etc/motd": {"content": "new"}, "/srv/full/file": {"content": "new"}});
    cluster.change(compute(json!({"kubelet": {"maxPods": 77}, "files": files})));
    cluster.apply(&[]).exits(1).says("No space left on device");
    assert_eq!(cluster.processes(), before);
    for node in [FIRST, SECOND] {
        assert_eq!(cluster.sh(node, "cat /etc/motd; ls -A /srv/full"), "compute node\nfiller");
        cluster.sh(node, "umount /srv/full");
    }
    cluster.apply(&[]).exits(0);
    eventually("the retry arrives", || cluster.configz(FIRST)["maxPods"] == 77);
}
