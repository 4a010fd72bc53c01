use kubeplumb_protocol::Probe;
use kubeplumb_protocol::paths::SYSCTLS;
use kubeplumb_spec::{Group, Spec};

use crate::draft::Draft;

pub fn render(draft: &mut Draft, group: &Group, spec: &Spec) {
    let mut sysctls = group.sysctls.clone();
    if spec.network.ipv6.is_some() {
        sysctls.entry("net.ipv6.conf.all.forwarding".into()).or_insert("1".into());
    }
    if sysctls.is_empty() {
        return;
    }
    let mut lines = String::new();
    for (name, value) in &sysctls {
        lines.push_str(&format!("{name} = {value}\n"));
        let probe = Probe::Sysctl { name: name.clone() };
        draft.declare(format!("sysctls.{name}"), value.as_str(), probe).file = Some(SYSCTLS.into());
    }
    draft.generate(SYSCTLS, &lines, None);
    draft.bundle.sysctls = sysctls;
}
