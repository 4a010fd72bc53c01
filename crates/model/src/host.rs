//! What the machine does at boot, before any component starts.

use std::collections::BTreeMap;

use kubeplumb_syntax::{Location, Sourced};

use crate::Node;
use crate::files::{Files, file_name};

/// In the order in which they are set.
pub struct Sysctls(Vec<(String, Sourced<String>)>);

impl Sysctls {
    pub fn read(files: &dyn Files) -> Self {
        let mut paths = drop_ins(files, "sysctl.d");
        // It is read at boot through a link of this name. Without one, a script may still apply it.
        let place = if paths.contains_key("99-sysctl.conf") { "99-sysctl.conf" } else { "" };
        if files.exists("/etc/sysctl.conf") {
            paths.insert(place.into(), "/etc/sysctl.conf".into());
        }
        let mut settings = Vec::new();
        for path in paths.values() {
            for (line, number) in files.read(path).unwrap_or_default().lines().zip(1..) {
                if let Some((name, value)) = line.split_once('=') {
                    let set = Sourced { value: value.trim().into(), at: Location::line(path, number) };
                    settings.push((name.trim().trim_start_matches('-').replace('/', "."), set));
                }
            }
        }
        Self(settings)
    }

    pub fn all(&self, name: &str) -> impl DoubleEndedIterator<Item = &Sourced<String>> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, set)| set)
    }

    pub fn last(&self, name: &str) -> Option<&Sourced<String>> {
        self.all(name).next_back()
    }
}

/// By file name. One in /etc hides the others of its name.
fn drop_ins(files: &dyn Files, folder: &str) -> BTreeMap<String, String> {
    let folders = ["/usr/lib", "/usr/local/lib", "/run", "/etc"].map(|root| format!("{root}/{folder}"));
    let paths = folders.iter().flat_map(|folder| files.list(folder).unwrap_or_default());
    paths.filter(|path| path.ends_with(".conf")).map(|path| (file_name(&path).to_owned(), path)).collect()
}

/// What `/etc/hosts` gives for a name.
pub fn addresses_of(files: &dyn Files, name: &str) -> Vec<String> {
    let address = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = words.next()?;
        words.any(|word| word.eq_ignore_ascii_case(name)).then(|| address.to_owned())
    };
    files.read("/etc/hosts").unwrap_or_default().lines().filter_map(address).collect()
}

/// Also true for a module that is built into the running kernel.
pub fn loads_module(node: &Node, module: &str) -> bool {
    let mut lists = drop_ins(node.files, "modules-load.d").into_values().chain(["/etc/modules".into()]);
    let names = |path: String| {
        node.files.read(&path).is_ok_and(|text| text.lines().any(|line| line.trim().replace('-', "_") == module))
    };
    let is_built_in =
        node.files.exists("/proc/sys/net/bridge") && !node.files.exists(&format!("/sys/module/{module}/initstate"));
    lists.any(names) || units_run(node, module) || is_built_in
}

/// Whether a command that runs before a component or a runtime has that word in it.
pub fn units_run(node: &Node, word: &str) -> bool {
    let mut directives = node.services.iter().flat_map(|service| &service.directives);
    directives.any(|directive| directive.key == "ExecStartPre" && directive.value.to_string().contains(word))
}
