//! Reads the providerID back, and the settings of the cloud's controller from its running process.

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::cloud::{CONTROLLER, ControllerProbe, config_in_pod};
use kubeplumb_protocol::paths::CLOUD_CONFIG;
use kubeplumb_protocol::{Reader, network_policy};
use kubeplumb_syntax::gcfg;
use serde_json::Value;

use super::Seen;
use super::probes::{flag_of, one_or_list};
use crate::disk::DiskFile;
use crate::live::cri::Details;
use crate::live::{Live, Running};
use crate::state::Applied;

/// A controller with a config that it cannot use exits within this.
const SETTLED_SECONDS: u64 = 3;

pub fn provider_id(live: &mut Live) -> Result<Seen> {
    let own = live.identity.provider_id.clone().context("the node joined without one")?;
    let observed = live.kubelet_config()?["providerID"].clone();
    if observed != own {
        let evidence = format!("reported by the kubelet's /configz; the machine is {own}");
        return Ok(Seen { observed, holds: false, evidence });
    }
    let pid = live.process(&Reader::Kubelet)?.pid;
    let on_node = live.node()?.spec.and_then(|spec| spec.provider_id);
    Ok(Seen::exactly(&own.into(), on_node, format!("enforced: on the Node, and in the kubelet's /configz (pid {pid})")))
}

pub fn pod_metadata(declared: &Value) -> Result<Seen> {
    let evidence = "enforced: the kernel's FORWARD chain in the mangle table".into();
    Ok(Seen::exactly(declared, !crate::metadata_block::is_in_kernel()?, evidence))
}

pub fn add_on(live: &Live, declared: &Value, container: &str) -> Result<Seen> {
    let (running, _) = settled(live, container)?;
    let evidence = format!("reported by containerd's CRI: {container} runs (pid {})", running.pid);
    Ok(Seen::exactly(declared, declared.clone(), evidence))
}

pub fn controller(live: &Live, applied: &Applied, declared: &Value, probe: &ControllerProbe) -> Result<Seen> {
    let (running, details) = settled(live, CONTROLLER)?;
    let loaded = format!("loaded: the file that {CONTROLLER} (pid {}) was started on", running.pid);
    Ok(match probe {
        ControllerProbe::Flag { name } => flag_of(running, CONTROLLER, declared, name)?,
        ControllerProbe::Image => Seen::exactly(declared, details.image, "reported by containerd's CRI".into()),
        ControllerProbe::Config => {
            let seen = DiskFile::private(config_of(running)?).fingerprint();
            let is_current = applied.managed.get(CLOUD_CONFIG) == Some(&seen);
            Seen::exactly(declared, if is_current { declared.clone() } else { "another".into() }, loaded)
        }
        ControllerProbe::ConfigKey { section, key } => {
            let values = values_of(&String::from_utf8(config_of(running)?)?, section, key);
            Seen::exactly(declared, one_or_list(values), loaded)
        }
    })
}

fn settled(live: &Live, name: &str) -> Result<(Running, Details)> {
    let containers = live.cri.system_containers("io.kubernetes.container.name", name)?;
    let Some(container) = containers.iter().find(|container| container.is_running()) else {
        let last = containers.first().with_context(|| format!("{name} is not running; see its pod in kube-system"))?;
        anyhow::bail!("{name} is not running: {}", crate::live::without_secrets(live.cri.details(last)?.error_line()));
    };
    let details = live.cri.details(container)?;
    let running = Running::new(details.pid)?;
    // A denied connection shows that the enforcer has come through its start.
    let has_settled = name == network_policy::CONTAINER || running.started.elapsed()?.as_secs() >= SETTLED_SECONDS;
    ensure!(has_settled, "{name} has only just started");
    Ok((running, details))
}

fn config_of(running: Running) -> Result<Vec<u8>> {
    let path = format!("/proc/{}/root{}", running.pid, config_in_pod());
    ensure!(running.started_after_change_to(&path)?, "{CONTROLLER} started before its config was written");
    Ok(fs_err::read(path)?)
}

/// `section` is as in its header.
fn values_of(text: &str, section: &str, key: &str) -> Vec<String> {
    let (name, subsection) = section.split_once(' ').map_or((section, None), |(name, rest)| (name, Some(rest)));
    let subsection = subsection.map(|quoted| quoted.trim_matches('"'));
    let mut sections = gcfg::parse("", text).sections;
    sections.retain(|found| found.name.eq_ignore_ascii_case(name) && found.subsection.as_deref() == subsection);
    let variables = sections.into_iter().flat_map(|found| found.variables);
    variables.filter(|variable| variable.name.eq_ignore_ascii_case(key)).filter_map(|variable| variable.value).collect()
}
