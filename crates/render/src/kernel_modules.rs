use kubeplumb_protocol::Probe;
use kubeplumb_protocol::paths::KERNEL_MODULES;
use kubeplumb_spec::Group;

use crate::draft::Draft;

pub fn render(draft: &mut Draft, Group { kernel_modules, .. }: &Group) {
    for name in kernel_modules {
        let probe = Probe::KernelModule { name: name.clone() };
        draft.declare(format!("kernelModules.{name}"), "loaded", probe).file = Some(KERNEL_MODULES.into());
    }
    if !kernel_modules.is_empty() {
        draft.generate(KERNEL_MODULES, &(kernel_modules.join("\n") + "\n"), None);
    }
}
