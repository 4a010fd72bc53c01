//! Labels and taints.

use kubeplumb_protocol::{Probe, Taint};
use kubeplumb_spec::Group;

use crate::draft::Draft;

pub fn render(draft: &mut Draft, group: &Group) {
    for (key, value) in &group.labels {
        draft.declare(format!("labels.{key}"), value.as_str(), Probe::Label { key: key.clone() });
    }
    draft.bundle.labels.clone_from(&group.labels);

    for kubeplumb_spec::Taint { key, value, effect } in group.taints.iter().cloned() {
        let name = format!("taints.{key}:{effect}");
        let taint = Taint { key: key.clone(), value, effect: effect.clone() };
        draft.declare(name, taint.to_string(), Probe::Taint { key, effect });
        draft.bundle.taints.push(taint);
    }
    if group.untainted {
        let Taint { key, effect, .. } = Taint::of_control_plane();
        draft.declare(format!("taints.{key}:{effect}"), Taint::ABSENT, Probe::Taint { key, effect });
    }
}
