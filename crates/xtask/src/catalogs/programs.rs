//! Asks a release's real programs what they accept.

mod flags;
mod gates;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubeplumb_catalog::Component;
use serde_json::Value;
use tempfile::TempDir;

use super::defaults;
use super::version::Version;

/// Older kubelets do not log their configuration in a form that can be read back.
pub const FIRST_TO_LOG_DEFAULTS: u32 = 29;
/// From this minor on, a kubelet on a cgroup v1 host exits by default before it logs its configuration.
const FIRST_TO_REFUSE_CGROUP_V1: u32 = 35;

pub struct Release {
    pub minor: u32,
    bin: PathBuf,
    scratch: TempDir,
}

impl Release {
    pub fn install(keep_in: Option<&Path>, minor: u32, patch: u32) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let prefix = std::path::absolute(keep_in.unwrap_or(scratch.path()).join(format!("1.{minor}.{patch}")))?;
        let bin = prefix.join("bin");
        if !Component::KUBERNETES.iter().all(|program| bin.join(program.program()).exists()) {
            let status = Command::new("micromamba")
                .args(["create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"])
                .arg(&prefix)
                .arg(format!("kubernetes-server==1.{minor}.{patch}"))
                .status()
                .context("cannot run micromamba, which installs the programs")?;
            ensure!(status.success(), "micromamba could not install Kubernetes 1.{minor}.{patch}");
        }
        Self::new(minor, bin, scratch)
    }

    pub fn in_folder(folder: &Path) -> Result<Self> {
        let unknown = Self::new(0, std::path::absolute(folder)?, tempfile::tempdir()?)?;
        let answer = unknown.run(Component::Kubelet, &["--version"])?;
        let minor = pattern!(r"Kubernetes v1\.(\d+)\.").captures(&answer);
        let minor = minor.with_context(|| format!("the kubelet in {} names no version: {answer}", folder.display()))?;
        Self::new(minor[1].parse()?, unknown.bin, unknown.scratch)
    }

    fn new(minor: u32, bin: PathBuf, scratch: TempDir) -> Result<Self> {
        let kubelet_config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
        let exception = if minor >= FIRST_TO_REFUSE_CGROUP_V1 { "failCgroupV1: false\n" } else { "" };
        fs_err::write(scratch.path().join("kubelet.yaml"), [kubelet_config, exception].concat())?;
        Ok(Self { minor, bin, scratch })
    }

    /// `expected` has what programs do not list: the types of fields, and the gates that may exist.
    pub fn observe(&self, expected: Version) -> Result<Version> {
        let mut version = Version { gates: gates::observe(self, &expected.gates)?, ..expected };
        for program in Component::KUBERNETES {
            version.flags.insert(program, flags::observe(self, program)?);
        }
        let help = self.run(Component::ApiServer, &["--help"])?;
        let plugins = pattern!(r"list of admission plugins: ([\w, ]+)\.").captures(&help);
        version.admission_plugins = plugins.context("no admission plugins")?[1].split(", ").map(Into::into).collect();

        defaults::set_all(&mut version.kube_proxy_fields, &self.kube_proxy_defaults()?)?;
        if self.minor >= FIRST_TO_LOG_DEFAULTS {
            defaults::set_all(&mut version.kubelet_fields, &self.kubelet_defaults()?)?;
        }
        Ok(version)
    }

    fn kube_proxy_defaults(&self) -> Result<Value> {
        self.run(Component::KubeProxy, &["--write-config-to=kube-proxy.yaml"])?;
        let text = fs_err::read_to_string(self.scratch.path().join("kube-proxy.yaml"))?;
        let mut config: serde_json::Map<_, _> = serde_saphyr::from_str(&text)?;
        config.retain(|name, _| name != "apiVersion" && name != "kind");
        Ok(config.into())
    }

    /// The kubelet logs its configuration, then stops because it has no API server to authenticate with.
    fn kubelet_defaults(&self) -> Result<Value> {
        let arguments = ["--config=kubelet.yaml", "--vmodule=server=5", "--root-dir=root", "--cert-dir=pki"];
        let log = self.run(Component::Kubelet, &arguments)?;
        let logged = pattern!(r#"(?s)"KubeletConfiguration" configuration=<(.*?)\n >"#).captures(&log);
        let mut config: Value =
            serde_json::from_str(&logged.with_context(|| format!("no configuration in:\n{log}"))?[1])?;
        // The arguments above set these.
        config["TLSCertFile"].take();
        config["TLSPrivateKeyFile"].take();
        config["Logging"]["vmodule"].take();
        if self.minor >= FIRST_TO_REFUSE_CGROUP_V1 {
            config["FailCgroupV1"] = true.into();
        }
        Ok(config)
    }

    /// Returns all that it printed. The program gets no network and no privileges.
    fn run(&self, program: Component, arguments: &[&str]) -> Result<String> {
        let output = Command::new("unshare")
            .args(["--user", "--net", "timeout", "--signal=KILL", "60"])
            .arg(self.bin.join(program.program()))
            .args(arguments)
            .current_dir(self.scratch.path())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("TMPDIR", self.scratch.path())
            .output()
            .context("cannot run unshare")?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(!text.starts_with("unshare:") && !text.starts_with("timeout:"), "{text}");
        Ok(text)
    }
}
