//! Gets this program into a container that runs, or into its network.

use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::Result;
use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

/// Where a container that was given it has the program.
pub const PROGRAM: &str = "/kubeplumb";
const OWN: &str = "/proc/self/exe";

/// `root` is where containerd has mounted the container's files.
pub fn lend_program(pid: i32, root: &Path) -> Result<()> {
    let mut file = fs_err::File::create_new(root.join(&PROGRAM[1..]))?;
    // It is in the container's namespace alone, so it ends with the container.
    let mounted = on_a_thread(|| {
        let program = open_tree(CWD, OWN, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
        let namespace = File::open(format!("/proc/{pid}/ns/mnt"))?;
        unshare(CloneFlags::CLONE_FS)?;
        setns(namespace, CloneFlags::CLONE_NEWNS)?;
        Ok(move_mount(program, "", CWD, PROGRAM, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    });
    // Under Kata or gVisor the container has no namespace of this kernel's, and gets a copy.
    if mounted.is_err() {
        std::io::copy(&mut File::open(OWN)?, file.file_mut())?;
        file.set_permissions(Permissions::from_mode(0o555))?;
    }
    Ok(())
}

/// `None` where that process has the host's network, or has ended.
pub fn in_network_of<T: Send>(pid: i32, work: impl FnOnce() -> T + Send) -> Option<T> {
    let namespace = File::open(format!("/proc/{pid}/ns/net")).ok()?;
    let is_own = namespace.metadata().ok()?.ino() == fs_err::metadata("/proc/self/ns/net").ok()?.ino();
    (!is_own).then(|| on_a_thread(|| Ok(setns(namespace, CloneFlags::CLONE_NEWNET).map(|()| work())?)).ok())?
}

/// A thread that has entered a namespace is of no use for anything else.
fn on_a_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| scope.spawn(work).join().expect("it does not panic"))
}
