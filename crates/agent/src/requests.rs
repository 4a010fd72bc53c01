//! Answers one request of the command line's.

use std::io::{BufRead, Read, Write, stdin, stdout};

use anyhow::{Context, Result, ensure};
use kubeplumb_node::balancer;
use kubeplumb_node::disk::{Disk, DiskFile, Tree};
use kubeplumb_node::state::{self, Applied};
use kubeplumb_node::{
    adoption, artifact_server, bootstrap, etcd, host, image_archives, programs, rehearsal, renewal, replacement,
};
use kubeplumb_protocol::paths::{ARTIFACTS, OWNER, STATE, STATE_COPY};
use kubeplumb_protocol::request::{Reply, *};
use kubeplumb_protocol::rotation::NEW_KEYS;
use kubeplumb_protocol::version;
use serde::Serialize;

use crate::runtime::{runtime, without_api};
use crate::{certificates, rescue};

const BACKUP: &str = "/var/lib/kubeplumb/before-upgrade.age";

/// Declines if this program is older than `at_least`.
pub fn serve(at_least: &str) -> Result<()> {
    ensure!(!version::is_newer(at_least, version::own()), "this is only kubeplumb {}", version::own());
    let (mut input, mut line, disk) = (stdin().lock(), String::new(), Tree::node());
    input.read_line(&mut line)?;
    // The parser's own message could quote a secret.
    let request = serde_json::from_str(&line).ok().context("the request is unknown or damaged")?;
    send(Reply::<()>::Accepted);
    let progress = &|line: &str| send(Reply::<()>::Progress(line.into()));
    match request {
        Any::Prepare(it) => answer(it, |it| host::prepare(&it, progress)),
        Any::Settle(it) => answer(it, |it| {
            Ok(Settled { has_joined: crate::bootstrap::has_joined()?, lacks: programs::lacking(&it.kubernetes) })
        }),
        Any::Identify(it) => answer(it, |it| crate::bootstrap::provider_id(&it.platform, &it.name)),
        Any::BootstrapData(it) => answer(it, |it| crate::bootstrap::run(it, progress)),
        Any::Examine(it) => answer(it, crate::bootstrap::examine),
        Any::Adopt(it) => answer(it, crate::bootstrap::adopt),
        Any::Detach(it) => answer(it, |_| adoption::detach()),
        Any::Wipe(it) => answer(it, |Wipe(staged)| bootstrap::wipe().and_then(|()| programs::install(&staged))),
        Any::LackingFiles(it) => answer(it, |it| Ok(programs::lacking_files(it))),
        Any::StoreFile(it) => answer(it, |StoreFile(store, digest)| programs::receive(store, &digest, input)),
        Any::PruneArtifacts(it) => answer(it, |it| artifact_server::prune(ARTIFACTS.as_ref(), &it.keep)),
        Any::HasImages(it) => answer(it, |HasImages(digest)| image_archives::is_loaded(&digest)),
        Any::LoadImages(it) => answer(it, |it| image_archives::load(it, input)),
        Any::ReplaceAgent(it) => locked(it, |ReplaceAgent(digest)| match replacement::is_open(&disk) {
            true => replacement::resume(),
            false => replacement::begin(&disk, &programs::staged_path(&digest), 0, 0),
        }),
        Any::RehearseUpgrade(it) => {
            locked(it, |it| without_api(state::load(&disk)?, |live| rehearsal::upgrade(&it, live)))
        }
        Any::RehearseRestore(it) => {
            locked(it, |it| without_api(it.identity.clone(), |live| rehearsal::restore(&it, live)))
        }
        Any::AppliedBundle(it) => answer(it, |_| Ok(state::load::<Applied>(&disk)?.bundle)),
        Any::SnapshotEtcd(it) => answer(it, |_| Ok(())).and_then(|()| etcd::snapshot(&mut stdout().lock())),
        Any::KeepBackup(it) => answer(it, |_| keep_backup(input)),
        Any::KeepState(it) => answer(it, |KeepState { owner, text }| {
            let is_ours = fs_err::read_to_string(OWNER).is_ok_and(|mark| mark.starts_with(&owner));
            Ok(if is_ours { disk.replace(STATE_COPY, &DiskFile::private(text)) } else { Ok(()) }?)
        }),
        Any::SetApiServers(it) => answer(it, |SetApiServers(servers)| balancer::set(&servers)),
        Any::RemoveEtcdMember(it) => answer(it, |it| runtime()?.block_on(etcd::remove_member(&it.name, it.address))),
        Any::ExamineEtcd(it) => answer(it, |_| Ok(runtime()?.block_on(etcd::examine())?.health)),
        Any::CompactEtcd(it) => answer(it, |_| runtime()?.block_on(etcd::compact())),
        Any::DefragmentEtcd(it) => locked(it, |_| runtime()?.block_on(etcd::defragment())),
        Any::DisarmEtcd(it) => answer(it, |_| runtime()?.block_on(etcd::disarm_quota_alarms())),
        Any::Diagnose(it) => answer(it, |_| rescue::diagnose()),
        Any::Deliver(it) => locked(it, rescue::deliver),
        Any::KeepNewKeys(it) => answer(it, |KeepNewKeys(keys)| Ok(disk.replace(NEW_KEYS, &DiskFile::private(keys.0))?)),
        Any::InstallPrograms(it) => locked(it, |InstallPrograms(staged)| programs::install(&staged)),
        Any::Renew(it) => locked(it, |_| certificates::renew()),
        Any::IsKubeletLockedOut(it) => answer(it, |_| Ok(renewal::kubelet_is_locked_out(&disk))),
        Any::IssueKubeletClient(it) => answer(it, |IssueKubeletClient(node)| certificates::issue(&node)),
        Any::InstallKubeletClient(it) => answer(it, |it| renewal::install_kubelet_client(&it.kubeconfig)),
    }
}

fn answer<R: Request>(request: R, work: impl FnOnce(R) -> Result<R::Response>) -> Result<()> {
    work(request).map(|response| send(Reply::Done(response)))
}

/// For work that must not overlap a bootstrap or the agent's turn.
fn locked<R: Request>(request: R, work: impl FnOnce(R) -> Result<R::Response>) -> Result<()> {
    let _lock = bootstrap::lock()?;
    answer(request, work)
}

fn send(reply: Reply<impl Serialize>) {
    // The work goes on to its end when the command line has gone.
    let _ = writeln!(stdout(), "{}", serde_json::json!(reply));
}

fn keep_backup(mut archive: impl Read) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(STATE)?;
    std::io::copy(&mut archive, &mut file)?;
    Ok(file.persist(BACKUP).map(drop)?)
}
