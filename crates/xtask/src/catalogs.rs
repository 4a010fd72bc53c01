//! Generates `crates/catalog/data`. docs/catalogs.md describes the method.

/// A pattern that is compiled once.
macro_rules! pattern {
    ($pattern:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));
        &*PATTERN
    }};
}

mod defaults;
mod fork;
mod inference;
mod programs;
mod source;
mod version;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kubeplumb_catalog::{Catalog, etcd_flags, etcd_minors};

use crate::generated::Output;
use programs::{FIRST_TO_LOG_DEFAULTS, Release};
use source::Tree;
use version::{Flags, Version};

/// The newest patch release of each minor that conda-forge has.
const RELEASES: [(u32, u32); 14] = [
    (17, 5),
    (18, 8),
    (20, 3),
    (21, 2),
    (22, 4),
    (23, 6),
    (24, 3),
    (25, 3),
    (29, 4),
    (30, 3),
    (31, 4),
    (32, 3),
    (33, 4),
    (34, 3),
];
const OLDEST_MANAGED: u32 = 33;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of upstream source trees named kubernetes-1.N and etcd-3.N.
    /// Without it, only the versions of managed clusters are read again, from their programs
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Keep the Kubernetes programs in this folder, and reuse those that are there
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,
    /// Read a version from this folder of programs of OpenShift's fork, and leave out what the fork changed.
    /// It can be given several times. Without --source, no other version is read
    #[arg(long, value_name = "DIR")]
    fork: Vec<PathBuf>,
    /// Also infer each version that has programs as if it had none, and print the mistakes
    #[arg(long, requires = "source")]
    audit: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<()> {
    let (mut kubernetes, etcd) = match &args.source {
        Some(source) => (every_version(args, source)?, etcd_versions(source)?),
        None => {
            let catalogs = Catalog::minors().filter_map(Catalog::for_minor);
            let etcd = etcd_minors().filter_map(|minor| Some((minor, etcd_flags(minor)?.clone())));
            (catalogs.map(|catalog| (catalog.minor(), Version::from(catalog))).collect(), etcd.collect())
        }
    };
    if args.source.is_none() && args.fork.is_empty() {
        for (minor, patch) in RELEASES.into_iter().filter(|(minor, _)| *minor >= OLDEST_MANAGED) {
            kubernetes.insert(minor, observe(args, minor, patch, expected(minor, &kubernetes)?)?);
        }
    }
    for folder in &args.fork {
        let release = Release::in_folder(folder)?;
        eprintln!("reading the fork of Kubernetes 1.{}", release.minor);
        let observed = release.observe(expected(release.minor, &kubernetes)?)?;
        kubernetes.insert(release.minor, fork::without_changes(observed));
    }
    args.output.finish(version::tables(&kubernetes, &etcd)?)
}

/// A version's tables and its neighbours' gates stand in for the source, as the names to try on the programs.
fn expected(minor: u32, versions: &BTreeMap<u32, Version>) -> Result<Version> {
    let known = versions.get(&minor).with_context(|| format!("1.{minor} has no catalog; add it with --source first"));
    let mut expected = known?.clone();
    for neighbour in [minor - 1, minor + 1].iter().filter_map(|minor| versions.get(minor)) {
        expected.gates = neighbour.gates.clone().into_iter().chain(expected.gates).collect();
    }
    Ok(expected)
}

fn every_version(args: &Args, source: &Path) -> Result<BTreeMap<u32, Version>> {
    let open = |minor| Ok((minor, Tree::open(&source.join(format!("kubernetes-1.{minor}")))?));
    let trees: BTreeMap<_, _> = Catalog::minors().map(open).collect::<Result<_>>()?;

    let mut observed = BTreeMap::new();
    for (minor, patch) in RELEASES {
        observed.insert(minor, observe(args, minor, patch, trees[&minor].declared()?)?);
    }
    if args.audit {
        inference::audit(&observed, &trees)?;
    }
    let mut versions = BTreeMap::<u32, Version>::new();
    for (&minor, tree) in trees.iter().rev() {
        let mut version = match observed.get(&minor) {
            Some(version) => version.clone(),
            None => inference::infer(minor, &observed, &trees)?,
        };
        if minor < FIRST_TO_LOG_DEFAULTS || !observed.contains_key(&minor) {
            let logged = observed.range(FIRST_TO_LOG_DEFAULTS..);
            let (_, nearest) = logged.min_by_key(|(other, _)| other.abs_diff(minor)).expect("1.29 has programs");
            defaults::inherit(&mut version.kubelet_fields, &nearest.kubelet_fields);
            for (path, value) in tree.kubelet_defaults()? {
                defaults::set(&mut version.kubelet_fields, &path, &value)
                    .with_context(|| format!("in the source of 1.{minor}"))?;
            }
        }
        if minor < OLDEST_MANAGED {
            // A node may run a later patch release than the programs here, with gates brought back from the next minor.
            let next = &versions[&(minor + 1)].gates;
            for (name, gate) in tree.declared()?.gates.into_iter().filter(|(name, _)| next.contains_key(name)) {
                version.gates.entry(name).or_insert(gate);
            }
        }
        versions.insert(minor, version);
    }
    Ok(versions)
}

fn observe(args: &Args, minor: u32, patch: u32, expected: Version) -> Result<Version> {
    eprintln!("reading Kubernetes 1.{minor}.{patch}");
    let release = Release::install(args.programs.as_deref(), minor, patch)?;
    release.observe(expected).with_context(|| format!("reading Kubernetes 1.{minor}.{patch}"))
}

fn etcd_versions(source: &Path) -> Result<BTreeMap<u32, Flags>> {
    etcd_minors().map(|minor| Ok((minor, Tree::open(&source.join(format!("etcd-3.{minor}")))?.etcd_flags()?))).collect()
}
