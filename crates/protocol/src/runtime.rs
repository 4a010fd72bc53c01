//! A containerd and runc that kubeplumb brings. Each pair has a folder of its own, so a change only names another.

use crate::Bundle;

pub const CONTAINERD: &str = "containerd.version";
pub const RUNC: &str = "containerd.runcVersion";
/// containerd is first, and is installed last, so a folder that has it is whole.
pub const PROGRAMS: [&str; 3] = ["containerd", "containerd-shim-runc-v2", "runc"];
/// A folder stays when its version has gone, for a rollback, and for the pods that still have its shim.
pub const FOLDERS: &str = "/usr/local/lib/kubeplumb";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Runtime<'a> {
    pub containerd: &'a str,
    pub runc: Option<&'a str>,
}

impl<'a> Runtime<'a> {
    /// `None` where nodes run their host's own.
    pub fn of(bundle: &'a Bundle) -> Option<Self> {
        let declared = |name| bundle.settings.get(name)?.declared.as_str();
        Some(Self { containerd: declared(CONTAINERD)?, runc: declared(RUNC) })
    }

    pub fn name(&self) -> String {
        format!("containerd-{}{}", self.containerd, self.runc.map(|runc| format!("-runc-{runc}")).unwrap_or_default())
    }

    pub fn folder(&self) -> String {
        format!("{FOLDERS}/{}", self.name())
    }

    /// Their names in a release, which are their paths below `FOLDERS`.
    pub fn programs(&self) -> [String; 3] {
        PROGRAMS.map(|program| format!("{}/{program}", self.name()))
    }

    /// containerd promises running containers nothing across other steps than a patch.
    pub fn is_patch(old: &Bundle, new: &Bundle) -> bool {
        let series = |bundle| Some(Runtime::of(bundle)?.containerd.rsplit_once('.')?.0);
        series(old) == series(new)
    }
}

/// From what `--version` prints, as in `containerd github.com/containerd/containerd/v2 v2.1.4 REVISION`.
pub fn printed_version(printed: &str) -> &str {
    let word = printed.split_whitespace().nth(2).unwrap_or_default();
    word.trim_start_matches('v').split(['-', '+', '~']).next().unwrap_or_default()
}

#[test]
fn versions_are_read_as_makers_and_distributions_print_them() {
    let printed = ["containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b", "runc version 1.1.5+ds1\ncommit: 1"];
    assert_eq!(printed.map(printed_version), ["2.1.4", "1.1.5"]);
    assert_eq!(printed_version("containerd github.com/containerd/containerd 1.7.24~ds1 1.7.24~ds1-6"), "1.7.24");
}
