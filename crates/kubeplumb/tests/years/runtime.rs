use serde_json::json;

use crate::site::{ALL, Site};
use crate::support::api_watch::ApiWatch;
use crate::support::{eventually, runtimes};

pub fn containerd_goes_from_1_7_to_2_though_it_is_cut_short(site: &mut Site) {
    let folder = site.cluster.path("programs");
    let (versions, runc) = runtimes::offer(&site.hosts, &site.hosts.programs(), &folder);
    let watch = ApiWatch::start(&site.hosts, "w1");
    let moments = [&[][..], &["receiving containerd", "publishing release", "cp2: applying", ": draining"]];
    for (version, moments) in versions.into_iter().zip(moments) {
        let containerd = json!({"version": version, "runcVersion": runc});
        site.cluster.change_for_good(json!({"binaries": {"folder": folder}, "defaults": {"containerd": containerd}}));
        moments.iter().for_each(|moment| site.cluster.interrupt(&["apply", "--yes"], &[moment]));
        site.cluster.apply(&[]).exits(0);
        eventually(&format!("every node runs {version}"), || {
            site.kubectl("get nodes -o wide").matches(&format!("containerd://{version}")).count() == ALL.len()
        });
    }
    watch.print_longest_silence(&site.hosts);
    site.await_health();
}
