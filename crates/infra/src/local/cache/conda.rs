//! Programs from conda-forge, through micromamba.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Cache;
use crate::run;

pub fn is_available() -> bool {
    run::locate("micromamba").is_some()
}

fn create(cache: &Cache, arguments: &[&str], keep: impl FnOnce(&Path) -> Result<()>) -> Result<String> {
    let _lock = cache.lock("conda")?;
    let home = cache.root().join("conda");
    let prefix = home.join("environment");
    run::if_found(fs_err::remove_dir_all(&prefix))?;
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"]).arg(&prefix);
    micromamba.env("MAMBA_ROOT_PREFIX", &home).env("CONDA_PKGS_DIRS", home.join("pkgs"));
    // micromamba lists each environment in a file under HOME, where the user's settings also are.
    for (variable, file) in [("CONDARC", ".condarc"), ("MAMBARC", ".mambarc")] {
        let settings = std::env::home_dir().map(|user| user.join(file)).filter(|path| path.exists());
        micromamba.envs(std::env::var_os(variable).or(settings.map(Into::into)).map(|path| (variable, path)));
    }
    let output = run::output(micromamba.env("HOME", &home).env("XDG_CACHE_HOME", &home).args(arguments))?;
    keep(&prefix.join("bin"))?;
    Ok(output)
}

pub fn newest_kubernetes(cache: &Cache, minor: u32) -> Result<String> {
    let output = create(cache, &["--dry-run", "--json", &format!("kubernetes-server=1.{minor}")], |_| Ok(()))?;
    let plan: Value = serde_json::from_str(&output).context("cannot read micromamba's answer")?;
    let mut packages = plan["actions"]["LINK"].as_array().into_iter().flatten();
    let version = packages.find(|package| package["name"] == "kubernetes-server").and_then(|it| it["version"].as_str());
    Ok(version.context("micromamba named no version")?.to_owned())
}

pub fn install(cache: &Cache, packages: &[&str], programs: &[&str], folder: &Path) -> Result<()> {
    let link = |bin: &Path, program| fs_err::hard_link(fs_err::canonicalize(bin.join(program))?, folder.join(program));
    create(cache, packages, |bin| Ok(programs.iter().try_for_each(|program| link(bin, program))?)).map(drop)
}
