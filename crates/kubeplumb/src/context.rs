//! The options that every command takes, and what they lead to.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::ValueEnum;
use kubeplumb_plan::InvalidSpec;
use kubeplumb_spec::{Checked, Spec};
use kubeplumb_workflows::{Access, ClusterHandle};
use serde::Serialize;

use crate::output;

pub const DEFAULT_SPEC: &str = "cluster.yaml";

#[derive(clap::Args)]
pub struct Context {
    /// The spec [default: cluster.yaml]
    #[arg(short, long, global = true, value_name = "SPEC")]
    file: Option<PathBuf>,
    /// How to print the result; SARIF is for `check` and `doctor`
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    /// Reach the API with this, and not through the cluster's machines
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The OpenSSH private key that signs releases [default: the one made with the cluster]
    #[arg(long, global = true, value_name = "FILE")]
    signing_key: Option<PathBuf>,
    /// On a terminal, also print the middle of a very long error
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
}

impl Context {
    pub fn spec_path(&self) -> &Path {
        self.file.as_deref().unwrap_or(DEFAULT_SPEC.as_ref())
    }

    /// Whether a spec was named, or lies in the usual place.
    pub fn has_spec(&self) -> bool {
        self.file.is_some() || self.spec_path().exists()
    }

    /// Says what to do where there is no spec.
    pub fn required_spec_path(&self) -> Result<&Path> {
        ensure!(
            self.has_spec(),
            "there is no {DEFAULT_SPEC} here: name a spec with -f, or write one with `kubeplumb init`"
        );
        Ok(self.spec_path())
    }

    pub fn spec(&self) -> Result<Spec> {
        let path = self.required_spec_path()?;
        let Checked { spec, findings } =
            kubeplumb_spec::load(path).with_context(|| format!("cannot read {}", path.display()))?;
        let Some(spec) = spec else { bail!(InvalidSpec(findings)) };
        output::findings_to_stderr(&findings);
        Ok(spec)
    }

    pub fn spec_and_cluster(&self) -> Result<(Spec, ClusterHandle)> {
        let spec = self.spec()?;
        let cluster = ClusterHandle::new(Some(&spec), self.access()?);
        Ok((spec, cluster))
    }

    /// For adoption and `restore`, which go through the machines. A kubeconfig from before them may not work afterwards.
    pub fn cluster_by_machines(&self, spec: &Spec) -> Result<ClusterHandle> {
        Ok(ClusterHandle::new(Some(spec), Access { kubeconfig: None, ..self.access()? }))
    }

    /// For the commands that need only to know which cluster is meant.
    pub fn cluster(&self) -> Result<ClusterHandle> {
        Ok(self.cluster_and_any_spec()?.1)
    }

    pub fn cluster_and_any_spec(&self) -> Result<(Option<Spec>, ClusterHandle)> {
        if self.kubeconfig.is_some() && !self.has_spec() {
            return Ok((None, self.foreign_cluster()?));
        }
        self.spec_and_cluster().map(|(spec, cluster)| (Some(spec), cluster))
    }

    /// The cluster behind --kubeconfig, whatever spec lies here.
    pub fn foreign_cluster(&self) -> Result<ClusterHandle> {
        ensure!(self.kubeconfig.is_some(), "name the cluster with --kubeconfig");
        Ok(ClusterHandle::new(None, self.access()?))
    }

    fn access(&self) -> Result<Access> {
        Ok(Access {
            home: folder("KUBEPLUMB_HOME", "XDG_STATE_HOME", ".local/state")?,
            cache: folder("KUBEPLUMB_CACHE", "XDG_CACHE_HOME", ".cache")?,
            kubeconfig: self.kubeconfig.clone(),
            signing_key: self.signing_key.clone(),
            ask_passphrase,
        })
    }

    pub fn check_format(&self, has_findings: bool) -> Result<()> {
        ensure!(has_findings || self.output != Format::Sarif, "only `check` and `doctor` print SARIF");
        Ok(())
    }

    /// Prints the result as JSON, or as the text that `describe` makes of it.
    pub fn print<T: Serialize>(&self, result: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        self.print_whole(result, |result| output::fitted(&describe(result)))
    }

    /// For text that a program will read, such as YAML, which a line break would spoil.
    pub fn print_whole<T: Serialize>(&self, result: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        match self.output {
            Format::Json | Format::Sarif => anstream::println!("{}", serde_json::to_string_pretty(result)?),
            Format::Text => anstream::print!("{}", describe(result)),
        }
        Ok(())
    }
}

fn folder(own: &str, xdg: &str, below_home: &str) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = || variable(xdg).or_else(|| Some(std::env::home_dir()?.join(below_home)));
    let folder = variable(own).or_else(|| Some(shared()?.join("kubeplumb"))).with_context(|| format!("set {own}"))?;
    Ok(std::path::absolute(folder)?)
}

fn ask_passphrase(key: &Path) -> Result<String> {
    let (terminal, _prompt) = (console::Term::stderr(), output::progress::PROMPT.lock());
    ensure!(terminal.is_term(), "it has a passphrase, which can be typed only at a terminal");
    terminal.write_str(&format!("Passphrase for {}: ", key.display()))?;
    Ok(terminal.read_secure_line()?)
}
