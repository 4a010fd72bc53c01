//! What a host says of itself, before anything is put on it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow, bail, ensure};
use kubeplumb_spec::Host;

use super::connection::Connection;
use crate::Transport;

const SCRIPT: &str = concat!(include_str!("survey_imports.sh"), include_str!("survey.sh"));

pub struct Survey {
    facts: BTreeMap<String, Vec<String>>,
    /// The least by which its clock is ahead of this machine's, or behind if negative, in seconds.
    pub skew: i64,
    /// What ssh connected to.
    reached_at: String,
}

impl Survey {
    pub fn take(connection: &Connection, endpoint_host: &str, data_volume: &str) -> Result<Self> {
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        let asked = now();
        let argv = ["sh", "-c", SCRIPT, "survey", endpoint_host, data_volume];
        let output = connection.command(&argv.map(OsStr::new))?.stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), connection.failure(&output));
        let mut survey = Self::parse(&String::from_utf8_lossy(&output.stdout), &connection.host_name)?;
        let time: i64 = survey.one("time").parse()?;
        survey.skew = (time - now()).max(0) + (time - asked).min(0);
        Ok(survey)
    }

    pub fn parse(text: &str, reached_at: &str) -> Result<Self> {
        ensure!(
            text.starts_with("begin survey\n") && text.ends_with("end survey\n"),
            "its login prints `{:.60}`, which would garble each command's output: keep a session with no terminal silent",
            text.lines().next().unwrap_or_default().escape_debug().to_string()
        );
        let mut facts = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            facts.entry(name.to_owned()).or_default().push(value.to_owned());
        }
        Ok(Self { facts, skew: 0, reached_at: reached_at.into() })
    }

    pub fn all(&self, name: &str) -> &[String] {
        self.facts.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn one(&self, name: &str) -> &str {
        self.all(name).first().map_or("", String::as_str)
    }

    pub fn has(&self, feature: &str) -> bool {
        self.all("has").iter().any(|found| found == feature)
    }

    /// The path and text of each file that containerd's own imports, in the order in which they apply.
    pub fn containerd_imports(&self) -> impl Iterator<Item = (String, String)> {
        let text = |number: usize| self.all(&format!("containerd-import-{number}")).join("\n");
        self.all("containerd-import").iter().cloned().zip((1..).map(text))
    }

    pub fn node_name(&self) -> String {
        self.one("host-name").to_lowercase()
    }

    pub fn node_ip(&self, host: &Host) -> Result<Ipv4Addr> {
        ensure!(self.has("ip"), "it has no `ip` command: install iproute2");
        let own = self.all("address");
        let chosen = match host.node_ip.map(|declared| declared.to_string()) {
            Some(declared) if own.contains(&declared) => declared,
            Some(declared) => bail!("its `nodeIP`, {declared}, is not among its addresses ({})", own.join(", ")),
            None => {
                let reached = own.iter().find(|address| **address == self.reached_at);
                let only = own.first().filter(|_| own.len() == 1);
                let found = reached.or(self.all("default-address").first()).or(only).cloned();
                found.ok_or_else(|| anyhow!("it has no default route: give one of its IPv4 addresses as `nodeIP`"))?
            }
        };
        Ok(chosen.parse()?)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn imports_are_listed_once_each_in_containerds_order() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().display().to_string();
        fs_err::create_dir(format!("{root}/conf d")).unwrap();
        for (name, text) in [
            (
                "config.toml",
                &*format!("# imports = ['no.toml']\nimports = [\r\n\t'conf d/*.toml', # a\n\"{root}/z.toml\", 'gone']"),
            ),
            ("conf d/1.toml", "version = 2\nimports=['../last.toml', '../config.toml', './1.toml']\n[plugins]"),
            ("conf d/2.toml", ""),
            ("no.toml", ""),
            ("z.toml", "imports = []"),
            ("last.toml", ""),
        ] {
            fs_err::write(format!("{root}/{name}"), text).unwrap();
        }
        let script = concat!(include_str!("survey_imports.sh"), r#"containerd_imports "$0/config.toml""#);
        let listed = crate::run::output(Command::new("sh").args(["-c", script, &root])).unwrap();
        let listed: Vec<_> = listed.lines().map(|path| &path[root.len() + 1..]).collect();
        assert_eq!(listed, ["conf d/1.toml", "conf d/2.toml", "z.toml", "last.toml"]);
    }
}
