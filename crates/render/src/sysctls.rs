use kubeplumb_protocol::Probe;
use kubeplumb_protocol::paths::SYSCTLS;
use kubeplumb_spec::Group;

use crate::draft::Draft;

pub fn render(draft: &mut Draft, group: &Group) {
    if group.sysctls.is_empty() {
        return;
    }
    let mut lines = String::new();
    for (name, value) in &group.sysctls {
        lines.push_str(&format!("{name} = {value}\n"));
        let probe = Probe::Sysctl { name: name.clone() };
        draft.declare(format!("sysctls.{name}"), value.as_str(), probe).file = Some(SYSCTLS.into());
    }
    draft.generate(SYSCTLS, &lines, None);
    draft.bundle.sysctls.clone_from(&group.sysctls);
}
