//! Runs a command in a machine's namespaces.
//!
//! A machine cannot end until each of its processes is reaped, and this one's parent is outside it.
//! nsenter will not do: it stops whenever its child does, as all do for a moment in a shutdown.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use fs_err::File;
use nix::sched::{CloneFlags, setns};
use nix::sys::stat::{Mode, umask};

use super::cgroups::Cgroups;
use super::state::State;

pub fn enter(state: &State, name: &str, program: &OsString, arguments: &[OsString]) -> Result<ExitCode> {
    let cgroups = Cgroups::of(&state.machine_folder(name));
    let init = cgroups.init()?.with_context(|| format!("{name} has stopped"))?;
    // Stopping the machine then ends this process too, even if it was suspended.
    cgroups.join()?;
    let namespaces =
        ["cgroup", "ipc", "uts", "net", "pid", "mnt"].map(|kind| File::open(format!("/proc/{init}/ns/{kind}")));
    for namespace in namespaces {
        setns(namespace?.file(), CloneFlags::empty()).with_context(|| format!("cannot enter {name}"))?;
    }
    umask(Mode::from_bits_truncate(0o022));

    // The statuses are a shell's.
    let code = match Command::new(program).args(arguments).status() {
        Ok(status) => status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1),
        Err(error) => {
            eprintln!("cannot run {} on {name}: {error}", program.display());
            if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
        }
    };
    Ok(u8::try_from(code)?.into())
}
