//! One scheduled backup. Every large file goes from disk to disk, so that memory does not grow with etcd.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kubeplumb_backup::Series;
use kubeplumb_backup::archive::{self, Contents};
use kubeplumb_cluster::{SignedState, StateCopy, store};
use kubeplumb_node::disk::{Tree, remove_tree};
use kubeplumb_node::etcd;
use kubeplumb_node::state::{self, Applied};
use kubeplumb_protocol::paths::{OWNER, STATE_COPY};
use kubeplumb_protocol::request::shared_paths;
use kubeplumb_protocol::rotation::BRIDGE;
use kubeplumb_protocol::upkeep::{Backups, FOLDER};
use kubeplumb_protocol::{Identity, Record, Release, SecretValue, Trust, file_digest};

use crate::reporter::Reporter;
use crate::runtime::without_api;

/// The log of the trial restore.
const LOG_BYTES: u64 = 128 << 20;
/// With less of a disk free, a kubelet by default begins to evict pods.
const SPARE_PERCENT: u64 = 15;

/// Returns its file's name. A failure leaves nothing behind.
pub fn take(
    node: &Identity,
    (release, trust): (&Release, &Trust),
    terms: &Backups,
    api: &mut Reporter,
) -> Result<String> {
    let recipients = archive::or_signers(&terms.recipients, trust)?;
    let Applied { bundle, adopted, .. } = state::load(&Tree::node())?;
    let secrets = api.call(async |client| store::secrets(client, &bundle).await)?;
    let is_whole = bundle.files.values().all(|file| secrets.bytes(&file.content).is_some());
    ensure!(is_whole, "a Secret of kubeplumb's is gone; `kubeplumb apply` puts it back");
    let salt = api.call(store::salt)?.context("the Secret `salt` cannot be read")?;
    let signed = api.call(SignedState::read)?.filter(|it| it.signer().is_some_and(|key| trust.signers.contains(&key)));
    // The disk's copy may be older, but only root can have put it there. Only a `local` machine has no owner, and no copy.
    let on_disk = || state::load_from::<StateCopy>(&Tree::node(), STATE_COPY).map(|copy| copy.signed);
    let signed = signed.map(Ok).or_else(|| Path::new(OWNER).exists().then(on_disk)).transpose();
    let signed =
        signed.context("the cluster lacks its signed state; run `kubeplumb apply` with access to the machines")?;
    let facts = if node.provider_id.is_some() { api.call(store::cloud_facts)? } else { Default::default() };
    let read = |path: String| Ok((path.clone(), SecretValue(fs_err::read(path)?)));
    let mut contents = Contents {
        name: release.name.clone(),
        time: Timestamp::now(),
        node: Some(node.name.clone()),
        state: signed.map(|signed| StateCopy { signed, salt: salt.clone(), facts }),
        record: Record {
            id: release.cluster.clone(),
            salt,
            fixed: release.fixed.clone(),
            initialized: true,
            adopted,
            detached: false,
        },
        trust: trust.clone(),
        files: shared_paths(&bundle)
            .into_iter()
            .chain(Path::new(BRIDGE).exists().then(|| BRIDGE.into()))
            .map(read)
            .collect::<Result<_>>()?,
        bundle,
        secrets,
        snapshot_digest: String::new(),
    };

    let name = Series::new(&release.name, &release.cluster).name_at(contents.time);
    let scratch = format!("{FOLDER}/.scratch");
    remove_tree(&scratch)?;
    DirBuilder::new().recursive(true).mode(0o700).create(&scratch)?;
    let (snapshot, restored, packed) = ["etcd.db", "restored", "archive"].map(|it| format!("{scratch}/{it}")).into();
    let written = ensure_room().and_then(|()| {
        etcd::save_snapshot(&snapshot)?;
        without_api(node.clone(), |live| etcd::try_restore(&snapshot, &restored, live))
            .context("the snapshot does not restore")?;
        remove_tree(&restored)?;
        contents.snapshot_digest = file_digest(Path::new(&snapshot))?;
        archive::write(packed.as_ref(), &contents, snapshot.as_ref(), &recipients)?;
        fs_err::rename(&packed, format!("{FOLDER}/{name}"))?;
        Ok(File::open(FOLDER)?.sync_all()?)
    });
    remove_tree(&scratch)?;
    written.map(|()| name)
}

/// The snapshot lies beside its trial restore, and then beside its archive.
fn ensure_room() -> Result<()> {
    let needed = 2 * fs_err::metadata(format!("{}/snap/db", etcd::MEMBER))?.len() + LOG_BYTES;
    let disk = nix::sys::statvfs::statvfs(FOLDER)?;
    let [size, free] = [disk.blocks(), disk.blocks_available()].map(|blocks| blocks * disk.fragment_size());
    ensure!(
        free > needed + size / 100 * SPARE_PERCENT,
        "it takes {} MiB and must leave {SPARE_PERCENT}% of its disk free, and {FOLDER} has {} of {} MiB: free some",
        needed >> 20,
        free >> 20,
        size >> 20
    );
    Ok(())
}
