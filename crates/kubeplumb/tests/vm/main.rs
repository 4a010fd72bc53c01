//! The emptyDir quota, a machine-wide sysctl, a power cut and a reboot, on an emulated worker. It needs root, ssh and qemu.

mod quota;
#[path = "../support/mod.rs"]
mod support;
mod vm;

use std::process::ExitCode;

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        support::runner::run(|| (), |()| (), &[], named![quota::it_is_enforced_and_survives_a_power_cut])
    })
}
