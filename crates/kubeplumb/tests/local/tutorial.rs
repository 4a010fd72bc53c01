//! Runs the commands of docs/tutorial.md.

use std::process::Command;

use crate::support::{Cluster, Run};

pub fn its_commands_do_what_it_says() {
    // It has no cluster of its own, and lends a folder that is cleaned up.
    let place = Cluster::new(crate::support::example());
    let blocks = include_str!("../../../../docs/tutorial.md").split("```sh\n").skip(1);
    let said = blocks.map(|block| {
        let script = block.split("```").next().unwrap();
        let script = format!("sudo() {{ \"$@\"; }}\nkubeplumb() {{ '{}' \"$@\"; }}\n{script}", place.program.display());
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &script])
            .current_dir(place.path(""))
            .env("KUBEPLUMB_HOME", place.path("home"))
            .ran()
            .exits(0)
    });
    let [_, made, changed, broken, mended, _] = Vec::from_iter(said).try_into().ok().unwrap();
    made.says("settings on 2 nodes");
    changed.says("kubelet.maxPods: 50 -> 80").says("80 on web-1: holds");
    broken.says("rolled back").says("apply exited 1");
    mended.says("Proved all");
    assert!(!place.path("home/clusters/tutorial").exists());
}
