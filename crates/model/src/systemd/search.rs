//! Which files make up a unit.

use std::collections::{BTreeMap, BTreeSet};

use crate::Files;
use crate::files::file_name;

/// The folders that hold system units. An earlier one wins.
const UNIT_PATH: [&str; 11] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct UnitFiles {
    pub main: String,
    /// In the order in which they apply, which is by name whatever their folder.
    pub drop_ins: Vec<String>,
    /// A file that is not read, and the one of the same name that is.
    pub hidden: Vec<(String, String)>,
    /// Files among the drop-ins whose name does not end in `.conf`.
    pub skipped: Vec<String>,
}

impl UnitFiles {
    pub fn find(files: &dyn Files, name: &str) -> Option<Self> {
        let folders = unit_folders(files);
        let is_there = |path: &String| files.exists(path) || files.link_target(path).is_some();
        let mut mains = folders.iter().map(|folder| format!("{folder}/{name}")).filter(is_there);
        let main = mains.next().filter(|main| files.link_target(main).as_deref() != Some("/dev/null"))?;
        let mut found = Self { hidden: mains.map(|path| (path, main.clone())).collect(), main, ..Self::default() };

        let stem = name.strip_suffix(".service").unwrap_or(name);
        let prefixes = stem.rmatch_indices('-').map(|(dash, _)| format!("{}.service", &stem[..=dash]));
        let owners: Vec<String> = [name.to_owned()].into_iter().chain(prefixes).collect();
        let own = folders.iter().flat_map(|folder| owners.iter().map(move |owner| format!("{folder}/{owner}.d")));
        let of_every_service = folders.iter().map(|folder| format!("{folder}/service.d"));

        let mut by_name: BTreeMap<String, String> = BTreeMap::new();
        for path in own.chain(of_every_service).flat_map(|folder| files.list(&folder).unwrap_or_default()) {
            let file = file_name(&path).to_owned();
            match by_name.get(&file) {
                _ if file.starts_with('.') => {}
                _ if !file.ends_with(".conf") => found.skipped.push(path),
                Some(winner) => found.hidden.push((path, winner.clone())),
                None => drop(by_name.insert(file, path)),
            }
        }
        found.drop_ins = by_name.into_values().collect();
        found.hidden.retain(|(hidden, winner)| !files.same_file(hidden, winner));
        Some(found)
    }

    pub fn in_order(&self) -> impl Iterator<Item = &String> {
        [&self.main].into_iter().filter(|main| !main.is_empty()).chain(&self.drop_ins)
    }
}

/// Those that exist, once each: `/lib` is often a link to `/usr/lib`.
fn unit_folders(files: &dyn Files) -> Vec<&'static str> {
    let mut seen = BTreeSet::new();
    UNIT_PATH.into_iter().filter(|folder| files.resolve(folder).is_ok_and(|(real, _)| seen.insert(real))).collect()
}

pub fn service_names(files: &dyn Files) -> BTreeSet<String> {
    let paths = unit_folders(files).into_iter().flat_map(|folder| files.list(folder).unwrap_or_default());
    paths.map(|path| file_name(&path).to_owned()).filter(|name| name.ends_with(".service")).collect()
}
