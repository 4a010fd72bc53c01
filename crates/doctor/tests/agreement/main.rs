//! Gives mutated configurations to the real programs and to `doctor`, and compares their verdicts. It needs root.

mod mutations;
mod programs;

use std::process::Command;

use kubeplumb_model::{Extent, Overlay, Tree};
use kubeplumb_syntax::Severity;
use nix::sched::{CloneFlags, unshare};

use self::programs::{MINOR, Programs};

/// In percent, of the mutations that were tried.
const LEAST_AGREEMENT: usize = 97;

#[test]
fn a_sample() {
    compare(120);
}

#[test]
fn every_mutation() {
    compare(usize::MAX);
}

fn compare(most: usize) {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
    let programs = Programs::new();
    let sound = programs.sound_setups();
    let only = std::env::var("KUBEPLUMB_MUTATIONS").unwrap_or_default();
    let mut mutations: Vec<_> = sound.iter().flat_map(mutations::of).collect();
    mutations.retain(|(name, _)| only.split('|').any(|part| name.contains(part)));
    fastrand::Rng::with_seed(1).shuffle(&mut mutations);
    mutations.truncate(most);

    let (mut misses, mut false_alarms) = (Vec::new(), Vec::new());
    let unchanged = sound.iter().map(|setup| (format!("{} unchanged", setup.component.program()), setup.clone()));
    for (number, (name, setup)) in unchanged.chain(mutations.iter().cloned()).enumerate() {
        let exit = programs.run(&setup);
        assert!(number >= sound.len() || exit.is_none(), "{name}: {exit:?}");
        let folder = Tree::new(programs.root());
        let mut files = Overlay::new(&folder);
        programs.describe(&setup, &mut files);
        let findings = kubeplumb_doctor::examine(&files, Extent::Copy, Some(MINOR)).findings;
        match (exit, findings.first().filter(|finding| finding.severity != Severity::Note)) {
            (Some(cause), None) => misses.push(format!("{name}: {cause}")),
            // Many files are opened only when they are first needed.
            (None, Some(alarm)) if alarm.severity == Severity::Error && alarm.rule != "path-missing" => {
                false_alarms.push(format!("{name}: {}", alarm.message))
            }
            _ => {}
        }
    }
    misses.sort();
    println!(
        "{}\n{} mutations, {} misses, {} false alarms",
        misses.join("\n"),
        mutations.len(),
        misses.len(),
        false_alarms.len()
    );
    assert!(false_alarms.is_empty(), "{false_alarms:#?}");
    assert!(misses.len() * 100 <= mutations.len() * (100 - LEAST_AGREEMENT));
}
