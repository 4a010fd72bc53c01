use anyhow::Result;
use kubeplumb_spec::Provider;
use serde_json::json;

use super::{Consent, Exit};
use crate::context::Context;
use crate::output::progress::Display;

pub fn run(consent: &Consent, context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    if cluster.is_remote()? || cluster.doubt().is_some() {
        cluster.must_be_here()?;
    }
    cluster.must_be_own()?;
    if !cluster.exists() {
        context.print(&json!({"machines": []}), |_| format!("There is no cluster `{}` to destroy.\n", spec.name))?;
        return Ok(Exit::Well);
    }
    let names: Vec<String> = cluster.machines()?.into_iter().map(|machine| machine.name).collect();
    let fate = if matches!(spec.provider, Provider::Ssh(_)) {
        "These hosts are released"
    } else {
        "These machines are deleted"
    };
    crate::output::say(&format!(
        "Cluster `{}` will be removed with its data and keys. {fate}: {}",
        spec.name,
        names.join(", ")
    ));
    let survivors = kubeplumb_workflows::cloud::survivors(&cluster)?;
    if !survivors.is_empty() {
        let advice = "delete their Services and claims first, or delete them in the cloud";
        crate::output::say(&format!(
            "Its workloads made these, which will stay ({advice}):\n  {}",
            survivors.join("\n  ")
        ));
    }
    consent.ask("Go ahead?")?;
    let _guard = cluster.guard_machines()?;
    let display = Display::new();
    let destroyed = cluster.destroy(&|event| display.show(event));
    drop(display);
    Ok(Exit::of(destroyed.and_then(|()| {
        context.print(&json!({"machines": names, "survivors": survivors}), |_| {
            format!("Destroyed cluster `{}`.\n", spec.name)
        })
    })))
}
