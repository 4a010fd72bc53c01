//! The emptyDir quota: each fsGroup's emptyDirs form one XFS project, which has a hard limit.
//!
//! The kernel holds all the state. One more project, with no files, carries the limit for the
//! fsGroups that are yet to come.

mod kernel;
mod volumes;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use kubeplumb_protocol::paths::KUBELET_ROOT;
use serde_json::Value;

use self::kernel::Quotas;
use self::volumes::EmptyDir;

/// An fsGroup is below this, so adding it gives each its own project, far from other programs'.
const FIRST_PROJECT: u32 = 1 << 31;
const TEMPLATE: u32 = FIRST_PROJECT - 1;
/// XFS would round a limit up to its block.
const BLOCK: u64 = 4096;

pub enum Reading {
    Holds { groups: usize },
    Differs(String),
}

/// Why this node cannot enforce a quota.
pub fn obstacle() -> Option<String> {
    Quotas::open().err().map(|error| format!("{error:#}"))
}

/// Gives every fsGroup this limit, whatever it had.
pub fn impose(bytes: u64) -> Result<()> {
    let quotas = Quotas::open()?;
    set_all(&quotas, whole_blocks(bytes))?;
    claim(&quotas, &volumes::all()?)
}

/// Finishes a change of the limit, and takes in the emptyDirs that are under no quota. Leaves a hand edit alone.
pub fn maintain(bytes: Option<u64>) -> Result<()> {
    if bytes.is_none() && !Quotas::has_limit(TEMPLATE) {
        return Ok(());
    }
    let quotas = Quotas::open()?;
    let limit = bytes.map_or(0, whole_blocks);
    if quotas.limit(TEMPLATE)? != limit {
        set_all(&quotas, limit)?;
    }
    claim(&quotas, &volumes::all()?)
}

/// `arguments` are those of `runc create`. Only that container's pod is looked at, so no other can hold it up.
pub fn before_container(arguments: &[String]) -> Result<()> {
    let Some([_, bundle]) = arguments.array_windows().find(|[flag, _]| flag == "--bundle") else { return Ok(()) };
    let config: Value = serde_json::from_slice(&fs_err::read(Path::new(bundle).join("config.json"))?)?;
    let sources = config["mounts"].as_array().into_iter().flatten().filter_map(|mount| mount["source"].as_str());
    let folder = format!("{KUBELET_ROOT}/pods/");
    let pods: BTreeSet<&str> = sources.filter_map(|source| source.strip_prefix(&folder)?.split('/').next()).collect();
    for pod in pods {
        let found = volumes::of_pod(&Path::new(&folder).join(pod))?;
        if !found.is_empty() {
            claim(&Quotas::open()?, &found)?;
        }
    }
    Ok(())
}

pub fn read(bytes: u64) -> Result<Reading> {
    let quotas = match Quotas::open() {
        Ok(quotas) => quotas,
        Err(obstacle) => return Ok(Reading::Differs(format!("not enforced, as {obstacle}"))),
    };
    // The kubelet makes a volume some time before the first container, when nothing can write to it yet.
    let found = volumes::all()?;
    claim(&quotas, &found)?;
    let projects: BTreeSet<u32> = found.iter().map(EmptyDir::project).collect();
    for &project in [TEMPLATE].iter().chain(&projects) {
        let limit = quotas.limit(project)?;
        if limit != whole_blocks(bytes) {
            let size = if limit == 0 { "unlimited".into() } else { format!("{}Ki", limit / 1024) };
            let whose = project.checked_sub(FIRST_PROJECT).map_or("new fsGroups".into(), |id| format!("fsGroup {id}"));
            return Ok(Reading::Differs(format!("{size} for {whose}")));
        }
    }
    Ok(Reading::Holds { groups: projects.len() })
}

fn whole_blocks(bytes: u64) -> u64 {
    bytes - bytes % BLOCK
}

/// The template goes last, so that `maintain` sees when this was cut short.
fn set_all(quotas: &Quotas, limit: u64) -> Result<()> {
    let in_use = volumes::all()?.into_iter().map(|volume| volume.project());
    let projects: BTreeSet<u32> = quotas.projects_from(FIRST_PROJECT)?.into_iter().chain(in_use).collect();
    projects.into_iter().chain([TEMPLATE]).try_for_each(|project| quotas.set_limit(project, limit))
}

fn claim(quotas: &Quotas, found: &[EmptyDir]) -> Result<()> {
    let limit = quotas.limit(TEMPLATE)?;
    for volume in found.iter().filter(|volume| limit > 0 && !volume.is_claimed()) {
        if quotas.limit(volume.project())? == 0 {
            quotas.set_limit(volume.project(), limit)?;
        }
        volume.claim().with_context(|| format!("cannot put {} under the quota", volume.path.display()))?;
    }
    Ok(())
}
