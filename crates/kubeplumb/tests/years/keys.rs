use kubeplumb_protocol::rotation::Keys;

use crate::site::{CONTROL_PLANE, Site};
use crate::support::api_watch::ApiWatch;
use crate::support::eventually;

pub fn each_is_rotated_though_every_stage_is_cut_short(site: &mut Site) {
    let keys = |site: &Site| {
        let files = ["encryption-writing.json", "sa.key", "ca.key"];
        files.map(|name| site.hosts.sh("cp2", &format!("sha256sum /etc/kubernetes/pki/{name}")))
    };
    let watch = ApiWatch::start(&site.hosts, "w1");
    for (index, kind) in [Keys::EncryptionKey, Keys::ServiceAccountKey, Keys::Ca].into_iter().enumerate() {
        let (before, release) = (keys(site), site.cluster.release());
        let rotate = ["rotate", &kind.to_string(), "--yes"];
        for stage in kind.stages() {
            let begins = &format!("rotate {kind}: {stage}");
            site.cluster.interrupt(&rotate, &[begins]);
            site.cluster.interrupt(&rotate, &[begins, ": applying"]);
        }
        site.cluster.interrupt(&rotate, &[&format!("rotate {kind}: end")]);
        let last = release + kind.stages().len() as u64 + 1;
        // After its last release, the command would begin another rotation.
        if site.cluster.release() < last {
            site.cluster.run(&rotate).exits(0);
        }
        site.cluster.apply(&[]).exits(0);
        assert_eq!(site.cluster.release(), last);
        assert_ne!(keys(site)[index], before[index]);
    }
    watch.print_longest_silence(&site.hosts);
    let is_backed_up = "find /var/lib/kubeplumb/backups -name '*.age' -newer /etc/kubernetes/pki/ca.crt | grep .";
    eventually("each host has a backup with the new keys", || {
        CONTROL_PLANE.iter().all(|host| site.hosts.try_sh(host, is_backed_up).code == Some(0))
    });
    site.await_health();
}
