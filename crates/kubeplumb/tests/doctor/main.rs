//! `doctor` on a real node, and its model against the node's systemd and kubelet. Needs root, as the `local` tests do.

mod findings;
mod hardening;
mod kubelet;
#[path = "../support/mod.rs"]
mod support;
mod systemd;

use std::process::ExitCode;

use serde_json::json;
use support::{Cluster, Run};

const NODE: &str = "control-plane-1";

/// Writes files on the node byte for byte, and then runs a script there.
fn write_and_run<'a>(cluster: &Cluster, files: impl IntoIterator<Item = &'a (String, String)>, script: &str) -> String {
    let write = |(path, text): &(String, String)| {
        let escaped: String = text.bytes().map(|byte| format!("\\{byte:03o}")).collect();
        format!("mkdir -p {}; printf '{escaped}' >{path}\n", kubeplumb_model::files::parent(path))
    };
    let input: String = files.into_iter().map(write).chain([script.to_owned()]).collect();
    cluster.command(&["exec", NODE, "--", "sh", "-e"]).feed(input.as_bytes()).exits(0).stdout
}

fn one_node() -> Cluster {
    let mut spec = support::example();
    spec["controlPlane"]["kubelet"] = spec["nodeGroups"]["compute"]["kubelet"].take();
    spec["nodeGroups"] = json!({});
    // The tests start the kubelet with configurations of their own, and must still reach it through the API server.
    spec["defaults"]["kubelet"]["serverTLSBootstrap"] = false.into();
    Cluster::running(spec)
}

fn main() -> ExitCode {
    support::runner::run(
        one_node,
        |_| {},
        named![
            findings::a_fresh_node_is_clean,
            findings::a_user_is_told_what_could_not_be_read,
            findings::an_edit_is_found_and_explained_until_the_restart,
            systemd::commands_and_variables_are_those_of_systemd,
            hardening::the_benchmark_is_judged_by_the_process,
            kubelet::fields_are_those_of_the_kubelet,
        ],
        named![hardening::a_new_cluster_passes, hardening::a_running_cluster_is_hardened_in_one_apply],
    )
}
