use std::fs;

use serde_json::json;

use crate::rack::{ALL, Rack};
use crate::support::Run;

pub fn exec_passes_everything_on_through_the_jump_host(rack: &mut Rack) {
    let script = r#"printf '[%s]' "$@"; cat; id -u >&2; exit 7"#;
    let words = ["", "a b", "it's", "$HOME `id` *", "two\nlines", "~."];
    let mut exec = rack.with_nodes(&ALL).command(&["exec", "cp3", "--", "sh", "-c", script, "sh"]);
    let ran = exec.args(words).feed(b"\n~.\r\ninput").exits(7);
    assert_eq!(ran.stdout, format!("[{}]\n~.\r\ninput", words.join("][")));
    assert_eq!(ran.stderr, "0\n");
}

pub fn the_api_is_reached_by_ssh_only_where_it_must_be(rack: &mut Rack) {
    rack.with_nodes(&ALL).run(&["kubeconfig"]).exits(0).says("https://10.77.0.1:6443");
    rack.hosts.hide_endpoint();
    for name in ["cp1", "cp2"] {
        rack.hosts.sh(name, "systemctl stop ssh.service");
    }
    let kubeconfig = rack.cluster.run(&["kubeconfig"]).exits(0).says("https://127.0.0.1:").stdout;
    fs::write(rack.cluster.path("kubeconfig"), kubeconfig).unwrap();
    assert_eq!(rack.cluster.nodes().len(), ALL.len());
    for name in ["cp1", "cp2"] {
        rack.hosts.sh(name, "systemctl start ssh.service");
    }
    rack.cluster.run(&["verify"]).exits(0);
}

pub fn a_changed_host_key_is_never_accepted(rack: &mut Rack) {
    rack.with_nodes(&ALL);
    let config = fs::read_to_string(rack.hosts.path("ssh_config")).unwrap();
    let swap_key = "cd /etc/ssh; mv key key.old; ssh-keygen -q -t ed25519 -N '' -f key; systemctl restart ssh";
    let exec = |rack: &Rack| rack.cluster.run(&["exec", "bare", "--", "echo", "inside"]);
    let lax = ["", "StrictHostKeyChecking no\n", "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"];
    for settings in lax {
        fs::write(rack.hosts.path("ssh_config"), format!("{settings}{config}")).unwrap();
        exec(rack).exits(0).says("inside");
        rack.hosts.sh("bare", swap_key);
        exec(rack).exits(255).says("HAS CHANGED").never_says("inside");
        rack.hosts.sh("bare", "cd /etc/ssh; mv key.old key; rm key.pub; systemctl reset-failed; systemctl restart ssh");
    }
    fs::write(rack.hosts.path("ssh_config"), config).unwrap();
}

pub fn a_host_that_ssh_cannot_reach_holds_no_change_up(rack: &mut Rack) {
    rack.with_nodes(&ALL);
    rack.hosts.sh("bare", "systemctl stop ssh.service");
    rack.change_compute(json!({"kubelet": {"maxPods": 60}})).apply(&[]).exits(0).says("unreachable");
    assert_eq!(rack.cluster.configz("bare")["maxPods"], 60);
    rack.hosts.sh("bare", "systemctl start ssh.service");
    rack.list(&ALL);
    rack.cluster.apply(&[]).exits(0);
}
