//! What a host says of itself, before anything is put on it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow, bail, ensure};
use kubeplumb_spec::Host;

use super::connection::Connection;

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
        let argv = ["sh", "-c", include_str!("survey.sh"), "survey", endpoint_host, data_volume];
        let mut survey = Self::parse(&connection.output(&argv, Stdio::null())?, &connection.host_name)?;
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
