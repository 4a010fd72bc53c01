use crate::site::{CONTROL_PLANE, Site};
use crate::support::eventually;

pub fn each_is_rotated_and_a_backup_follows(site: &mut Site) {
    let keys = |site: &Site| {
        let files = ["encryption-writing.json", "sa.key", "ca.key"];
        files.map(|name| site.hosts.sh("cp2", &format!("sha256sum /etc/kubernetes/pki/{name}")))
    };
    let watch = site.ask_the_api_from("w1");
    for (index, name) in ["encryption-key", "service-account-key", "ca"].into_iter().enumerate() {
        let before = keys(site);
        site.cluster.run(&["rotate", name, "--yes"]).exits(0);
        assert_ne!(keys(site)[index], before[index]);
    }
    watch.print_longest_silence(site);
    let is_backed_up = "find /var/lib/kubeplumb/backups -name '*.age' -newer /etc/kubernetes/pki/ca.crt | grep .";
    eventually("each host has a backup with the new keys", || {
        CONTROL_PLANE.iter().all(|host| site.hosts.try_sh(host, is_backed_up).code == Some(0))
    });
    site.await_health();
}
