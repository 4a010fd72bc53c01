//! The memory that a scheduled backup takes.

use serde_json::json;

use crate::measure::{header, mebibytes, row};
use crate::support::{Cluster, eventually};

const NODE: &str = "control-plane-1";
/// Outside /registry, so that the API server does not hold it all in its cache.
const FILL: &str = r#"cd /etc/kubernetes/pki/etcd; head -c 1048576 /dev/urandom | base64 -w0 >/run/value
    for key in $(seq 1000 2023); do
        printf '{"key": "%s", "value": "%s"}' $key $(cat /run/value) |
            curl -sSfo /dev/null --cacert ca.crt --cert peer.crt --key peer.key -d @- https://127.0.0.1:2379/v3/kv/put
    done"#;
/// Their other pages are those of the snapshot, which they map.
const WATCH_TOOLS: &str = r#"systemd-run -q sh -c 'while sleep 0.05; do
    for tool in $$(pgrep -x "etcd(ctl|utl)"); do grep RssAnon /proc/$$tool/status; done; done >/run/tools'"#;

pub fn of_a_gibibyte() {
    let mut cluster = Cluster::running(json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "backup", "kubernetes": "1.34",
        "provider": {"local": {}}, "backups": false,
    }));
    cluster.sh(NODE, FILL);
    cluster.sh(NODE, WATCH_TOOLS);
    cluster.change(json!({"backups": {"every": "1h"}})).apply(&[]);
    let size = || cluster.try_sh(NODE, "stat -c %s /var/lib/kubeplumb/backups/*.age").stdout.trim().parse::<u64>();
    eventually("a backup is taken", || size().is_ok());
    let status = cluster.sh(NODE, "cat /proc/$(systemctl show --value --property MainPID kubeplumb-controller)/status");
    let tools = cluster.sh(NODE, "sort -nk2 /run/tools | tail -n 1");
    let [own, tools] = [(status, "VmHWM"), (tools, "RssAnon")].map(|(text, field)| mebibytes(&text, field).unwrap());
    header(&[
        "a scheduled backup of",
        "the controller's most memory",
        "that of etcd's tools, besides mapped files",
        "target",
    ]);
    row(&[&format!("{} MiB", size().unwrap() >> 20), &format!("{own:.0} MiB"), &format!("{tools:.0} MiB"), "100 MiB"]);
}
