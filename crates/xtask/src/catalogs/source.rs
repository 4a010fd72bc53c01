//! Reads names, types and defaults from upstream's Go source. It relies on gofmt's layout, and compiles nothing.

mod flags;
mod gates;
mod types;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kubeplumb_catalog::{Component, Flag, FlagType};
use serde_json::Value;
use walkdir::WalkDir;

use super::version::{Flags, Version};

pub use flags::registered as registered_flags;

pub struct Tree(PathBuf);

impl Tree {
    pub fn open(root: &Path) -> Result<Self> {
        ensure!(root.is_dir(), "{} is missing; docs/catalogs.md says what belongs there", root.display());
        Ok(Self(root.into()))
    }

    /// The gates, and the fields without their defaults.
    pub fn declared(&self) -> Result<Version> {
        let read = || -> Result<_> {
            Ok(Version {
                gates: gates::declared(self)?,
                kubelet_fields: types::fields(self, "k8s.io/kubelet/config/v1beta1", "KubeletConfiguration")?,
                kube_proxy_fields: types::fields(self, "k8s.io/kube-proxy/config/v1alpha1", "KubeProxyConfiguration")?,
                ..Version::default()
            })
        };
        read().with_context(|| format!("reading {}", self.0.display()))
    }

    /// The code that registers a program's flags, or `None` if this tree lacks the program.
    pub fn flag_code(&self, program: Component) -> Result<Option<String>> {
        let command = format!("cmd/{}", program.program());
        if !self.0.join(&command).is_dir() {
            return Ok(None);
        }
        Ok(Some(self.code(&[&command, "k8s.io/component-base/logs"])? + &self.code(flags::libraries(program))?))
    }

    /// `None` if this tree lacks the API server.
    pub fn admission_plugins(&self) -> Result<Option<BTreeSet<String>>> {
        if !self.0.join("plugin/pkg/admission").is_dir() {
            return Ok(None);
        }
        let code = self.code(&["plugin/pkg/admission", "k8s.io/apiserver/pkg/admission/plugin"])?;
        Ok(Some(pattern!(r#"\bPluginName += "(\w+)""#).captures_iter(&code).map(|found| found[1].into()).collect()))
    }

    /// The defaults that are written as plain values, by Go's dotted names.
    pub fn kubelet_defaults(&self) -> Result<Vec<(String, Value)>> {
        let code = self.code(&[
            "pkg/kubelet/apis/config/v1beta1/defaults.go",
            "pkg/kubelet/apis/config/v1beta1/defaults_linux.go",
            "pkg/kubelet/eviction/defaults_linux.go",
        ])?;
        let plain = pattern!(r#"(?m)\bobj\.([\w.]+) = (?:[\w.\[\]]+\()?(true|false|-?\d+|"[^"]*")\)?$"#);
        let parse = |found: regex::Captures| Ok((found[1].to_owned(), serde_json::from_str(&found[2])?));
        let mut defaults = plain.captures_iter(&code).map(parse).collect::<Result<Vec<_>>>()?;
        // Of an `if` and its `else`, the first is for a configuration that sets nothing.
        defaults.dedup_by(|later, first| later.0 == first.0);

        let thresholds = pattern!(r"DefaultEvictionHard = map\[string\]string(\{[^}]*),\s*\}").captures(&code);
        let thresholds = thresholds.with_context(|| format!("no DefaultEvictionHard in {}", self.0.display()))?;
        defaults.push(("EvictionHard".into(), serde_json::from_str(&format!("{}}}", &thresholds[1]))?));
        Ok(defaults)
    }

    pub fn etcd_flags(&self) -> Result<Flags> {
        let code = self.code(&["etcdmain/config.go", "server/etcdmain/config.go", "server/embed/config.go"])?;
        let mut flags = flags::registered(&code);
        ensure!(!flags.is_empty(), "no flags in {}", self.0.display());
        let flag = |kind, deprecated| Flag { kind, default: None, deprecated };
        // etcd accepts these old flags and does nothing with them.
        for list in pattern!(r"\bignored = \[\]string\{[^}]*\}").find_iter(&code) {
            let names = pattern!(r#""(.+)""#).captures_iter(list.as_str());
            flags.extend(names.map(|name| (name[1].into(), flag(FlagType::String, true))));
        }
        if let Some(name) = pattern!(r#"ServerFeatureGateFlagName += "(.+)""#).captures(&code) {
            flags.insert(name[1].into(), flag(FlagType::Map, false));
        }
        Ok(flags)
    }

    /// The Linux code in these files and folders, those that exist. `k8s.io/...` names a staged package.
    fn code(&self, paths: &[&str]) -> Result<String> {
        let mut code = String::new();
        for path in paths.iter().map(|path| self.locate(path)).filter(|path| path.exists()) {
            let walk = WalkDir::new(path).sort_by_file_name().into_iter();
            let is_unused = |name: &str| pattern!(r"^(example|testing|testdata)$|_(test|windows)\.go$").is_match(name);
            for entry in walk.filter_entry(|entry| !entry.file_name().to_str().is_some_and(is_unused)) {
                let entry = entry?;
                if entry.path().extension().is_some_and(|extension| extension == "go") {
                    code += &without_comments(&fs_err::read_to_string(entry.path())?);
                }
            }
        }
        Ok(code)
    }

    fn locate(&self, path: &str) -> PathBuf {
        self.0.join(if path.starts_with("k8s.io/") { "staging/src" } else { "" }).join(path)
    }
}

fn without_comments(code: &str) -> String {
    code.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}
