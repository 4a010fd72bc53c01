//! Brings machines the containerd and runc that their bundle names. Nothing runs them until that bundle is applied.

use anyhow::Result;
use kubeplumb_infra::{Architecture, Artifact, Cache, Host};
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::request::{InstallPrograms, Store};
use kubeplumb_protocol::runtime::{PROGRAMS, Runtime};
use kubeplumb_spec::Spec;

use crate::{Event, Progress};

/// Each with its name in a release.
pub fn files(
    (runtime, architecture): (Runtime, Architecture),
    spec: &Spec,
    cache: &Cache,
    progress: Progress,
) -> Result<Vec<(String, Artifact)>> {
    let folder = cache.runtime(spec, runtime, architecture, &|step| progress(Event::Step(step)))?;
    let file = |(name, program)| Ok((name, Artifact::at(folder.join(program))?));
    runtime.programs().into_iter().zip(PROGRAMS).map(file).collect()
}

/// The machine checks each against its digest.
pub fn bring(host: &Host, bundle: &Bundle, spec: &Spec, cache: &Cache, progress: Progress) -> Result<()> {
    let Some(runtime) = Runtime::of(bundle) else { return Ok(()) };
    let (names, files): (Vec<_>, Vec<_>) =
        files((runtime, host.architecture()?), spec, cache, progress)?.into_iter().unzip();
    host.upload(Store::Staged, &files, &|| progress(Event::Node { name: &host.name, doing: "receiving containerd" }))?;
    host.call(&InstallPrograms(names.into_iter().zip(files.into_iter().map(|file| file.digest)).collect()))
}
