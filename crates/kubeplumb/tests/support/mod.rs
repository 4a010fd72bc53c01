//! Drives the real binary, and reads its nodes with kubectl and a shell.

#![allow(dead_code, reason = "each test target uses its own part")]

pub mod add_ons;
pub mod api_watch;
pub mod bare;
mod cluster;
mod expire;
pub mod hosts;
pub mod mirror;
pub mod network;
mod observe;
mod ran;
pub mod registry;
pub mod runner;
pub mod runtimes;

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

#[allow(unused_imports, reason = "each test target uses its own part")]
pub use cluster::{Cluster, example, program};
#[allow(unused_imports, reason = "each test target uses its own part")]
pub use observe::pod_spec;
pub use ran::{Ran, Run};

/// Of the programs that no package has.
pub fn binaries(name: &str) -> PathBuf {
    let folder = std::env::var_os("KUBEPLUMB_TEST_BINARIES").expect("KUBEPLUMB_TEST_BINARIES: see docs/testing.md");
    Path::new(&folder).join(name).canonicalize().unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The limit only ends a test that has failed. It measures nothing.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(420);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        sleep(Duration::from_millis(300));
    }
}
