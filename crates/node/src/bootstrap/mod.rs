//! Turns a bare machine into a node: its bundle first, then kubeadm, then kubeplumb's units.

mod kubeadm_run;
mod units;

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Context, Result};
use kubeplumb_protocol::encryption;
use kubeplumb_protocol::paths::{self, JOINED, PKI, STATE};
use kubeplumb_protocol::request::{BootstrapData, Role, shared_paths};
use kubeplumb_protocol::rotation::BRIDGE;
use kubeplumb_protocol::{Component, Reader, Repair, SecretValue};

use crate::change::{Intent, Plan, Target};
use crate::disk::{Disk, DiskFile, Tree};
use crate::kubeadm::{self, Kubeadm};
use crate::live::{Live, command, sysctl, systemd};
use crate::state::{self, Applied};
use crate::{etcd, proof, replacement};

pub use kubeadm_run::kubeconfig;
pub use units::{start_balancer, start_units};

pub(crate) const BEGUN: &str = "/var/lib/kubeplumb/kubeadm-begun";
/// The applied bundle is in place for a join. Neither a reboot nor kubeadm has come since.
const WRITTEN_AHEAD: &str = "/run/kubeplumb/written-ahead";
pub(crate) const KUBEADM_LOG: &str = "/var/log/kubeplumb-kubeadm.log";

/// Only one bootstrap may run. kubeadm inherits the lock, in case it outlives its parent.
pub fn lock() -> Result<File> {
    fs_err::create_dir_all(STATE)?;
    let lock = File::create(format!("{STATE}/bootstrap.lock"))?;
    lock.lock()?;
    Ok(lock)
}

/// Undoes an unfinished kubeadm run, so that the machine is either a node or bare.
pub fn has_joined() -> Result<bool> {
    let disk = Tree::node();
    if disk.exists(BEGUN) {
        command::output(kubeadm::program().args(["reset", "--force"]))?;
        disk.remove(BEGUN)?;
    }
    Ok(disk.exists(JOINED))
}

/// Makes a control-plane node bare again, whatever is left of it. Its etcd data is set aside.
pub fn wipe() -> Result<()> {
    let disk = Tree::node();
    for unit in replacement::SUPERVISED {
        // A new host has none.
        let _ = systemd::systemctl(&["disable", "--now", unit]);
    }
    let _lock = lock()?;
    disk.remove(JOINED)?;
    kubeadm::clean_up_own_files()?;
    etcd::set_aside()?;
    Ok(disk.remove(BEGUN)?)
}

pub fn write_ahead(data: &BootstrapData, live: &mut Live, progress: &dyn Fn(&str)) -> Result<()> {
    let disk = Tree::node();
    put_bundle_in_place(data, live, &disk, progress)?;
    Ok(disk.write(WRITTEN_AHEAD, &DiskFile::private([]))?)
}

pub fn join(data: &BootstrapData, role: &Role, live: &mut Live, lock: &File, progress: &dyn Fn(&str)) -> Result<()> {
    let disk = Tree::node();
    // An earlier attempt may have left another cluster's key.
    [encryption::READING, encryption::WRITING, BRIDGE].into_iter().try_for_each(|path| disk.remove(path))?;
    for (path, SecretValue(bytes)) in role.files() {
        disk.replace(path, &DiskFile::private(bytes.clone()))?;
    }
    crate::prerequisites::encryption_key::provide(&Default::default(), &data.bundle, &disk)?;
    put_bundle_in_place(data, live, &disk, progress)?;
    // A DaemonSet's pod may start before the agent does.
    crate::metadata_block::impose(&data.bundle)?;

    disk.write(BEGUN, &DiskFile::private([]))?;
    if let Role::Init { restores: true, .. } = role {
        etcd::take_restored()?;
    }
    kubeadm_run::run(data, role, live, lock, progress)?;
    crate::certificates::add_bridge(&disk)?;

    let mut applied: Applied = state::load(&disk)?;
    for path in data.bundle.static_pods.keys().map(|&pod| paths::manifest(pod)) {
        let manifest = disk.read(&path)?.with_context(|| format!("kubeadm did not write {path}"))?;
        applied.managed.insert(path, manifest.fingerprint());
    }
    state::save(&disk, &applied)?;
    // kubeadm syncs nothing, and a node marked as joined is never set up again.
    nix::unistd::syncfs(File::open(PKI)?)?;
    Ok(disk.rename(BEGUN, JOINED)?)
}

fn put_bundle_in_place(data: &BootstrapData, live: &mut Live, disk: &Tree, progress: &dyn Fn(&str)) -> Result<()> {
    state::save(disk, &data.identity)?;
    let is_in_place = disk.exists(WRITTEN_AHEAD) && is_untouched(data, &state::load(disk)?, disk);
    disk.remove(WRITTEN_AHEAD)?;
    if is_in_place {
        return Ok(());
    }
    progress("writing the group's bundle");
    write_bundle(data, live, disk)
}

/// Preparing the host again sets sysctls, and a person may have edited a file.
fn is_untouched(data: &BootstrapData, applied: &Applied, disk: &Tree) -> bool {
    let holds = |(name, value): (&String, &String)| sysctl::read(name).is_ok_and(|live| live == sysctl::normal(value));
    (applied.release, &applied.bundle) == (data.release, &data.bundle)
        && proof::edited_files(applied, disk).is_empty()
        && data.bundle.sysctls.iter().all(holds)
}

fn write_bundle(data: &BootstrapData, live: &mut Live, disk: &Tree) -> Result<()> {
    live.finish_interrupted_change()?;
    let mut old = if disk.exists(&state::path_of::<Applied>()) { state::load(disk)? } else { Applied::default() };
    old.bundle.static_pods.clear();
    old.owes_etcd = false;
    // `kubeadm reset` may have removed some of an earlier attempt's files, and a reboot its sysctls.
    let sysctls = old.bundle.sysctls.keys().map(|name| format!("sysctls.{name}"));
    let repair = Repair { overwrite: old.bundle.files.keys().cloned().chain(sysctls).collect(), ..Repair::default() };
    let mut intent = Intent::between(&old, &data.bundle, &repair);
    // kubeadm starts the kubelet and the static pods, and the agent proves them.
    intent.restarts.extend(data.bundle.files.values().flat_map(|file| file.readers.clone()));
    intent.restarts.retain(|reader| matches!(reader, Reader::Containerd | Reader::Unit(_)));
    intent.files.retain(|path| Component::CONTROL_PLANE.iter().all(|&pod| paths::manifest(pod) != *path));
    intent.prove.clear();
    (intent.upgrades, intent.renews, intent.watch_pressure) = (false, false, false);

    let BootstrapData { release, bundle, secrets, timeout_seconds, .. } = data;
    let target = Target {
        release: *release,
        bundle,
        secrets,
        repair: &repair,
        programs: &BTreeMap::new(),
        timeout_seconds: *timeout_seconds,
    };
    let plan = Plan::new(&old, &target, &intent, disk, &data.identity)?;
    live.carry_out(plan)?;
    // The join itself brings these.
    let to_come = if data.role.is_none() { shared_paths(bundle) } else { Vec::new() };
    let check = |component| {
        let manifest = Kubeadm::new(&data.identity).manifest(component, bundle)?;
        kubeadm::check_mounted_files(&manifest, |path| {
            to_come.iter().any(|it| it == path) || disk.locate(path).is_file()
        })
    };
    std::thread::scope(|scope| {
        let checks: Vec<_> = bundle.static_pods.keys().map(|&pod| scope.spawn(move || check(pod))).collect();
        checks.into_iter().try_for_each(|check| check.join().expect("a check does not panic"))
    })
}
