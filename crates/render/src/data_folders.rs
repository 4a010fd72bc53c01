//! `machine.dataFolders`. A machine mounts them as it is prepared, so its bundle only declares them.

use kubeplumb_protocol::{Bundle, Probe};
use kubeplumb_spec::Group;

use crate::draft::Draft;

pub fn render(draft: &mut Draft, group: &Group) {
    for (program, folder) in &group.data_folders {
        let probe = Probe::DataFolder { program: program.clone() };
        draft.declare(format!("{}{program}", Bundle::DATA_FOLDERS), folder.as_str(), probe);
    }
}
