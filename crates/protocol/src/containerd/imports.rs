//! What the files that a config.toml imports do to its settings. Keys are named as in version 2.

use serde_json::Value;

use super::{CRI, Conflict, get, moved, setting};

pub struct Layers {
    pub main: Value,
    imports: Vec<(String, Value)>,
    merges: bool,
}

/// A setting that no spec declares, and that pods need.
pub struct Essential<'a> {
    pub name: &'static str,
    pub path: Vec<&'a str>,
    pub wanted: &'a Value,
    /// The import that undoes it.
    pub import: Option<&'a str>,
}

impl Layers {
    /// `imports` are paths and texts, in the order in which they apply. containerd 2 `merges` them key by key.
    pub fn new(main: &str, imports: impl Iterator<Item = (String, String)>, merges: bool) -> Result<Self, Conflict> {
        let main: Value = toml::from_str(main)?;
        // containerd itself names an import that is not TOML, and does not start.
        let imports = imports.filter_map(|(path, text)| Some((path, toml::from_str(&text).ok()?))).collect();
        Ok(Self { merges: merges || main["version"].as_u64() > Some(2), main, imports })
    }

    /// The import that leaves a key with another value than the main file's.
    pub fn overriding(&self, path: &[&str]) -> Option<&str> {
        let (value, import) = self.effective(path);
        import.filter(|_| value != setting(&self.main, path))
    }

    /// Leaves out one that the main file does not set, such as an adopted node's CNI folder.
    pub fn essentials(&self) -> Vec<Essential<'_>> {
        let in_cri = |inner: &[&'static str]| [&["plugins", CRI], inner].concat();
        let plain = |name, path: Vec<&'static str>| Essential {
            name,
            wanted: setting(&self.main, &path),
            import: self.overriding(&path),
            path,
        };
        let others =
            [plain("sandbox image", in_cri(&["sandbox_image"])), plain("CNI folder", in_cri(&["cni", "bin_dir"]))];
        self.cgroup_driver().into_iter().chain(others).filter(|it| !it.wanted.is_null()).collect()
    }

    /// That of the default runtime, which an import may choose too. Only runc's shim has the key.
    fn cgroup_driver(&self) -> Option<Essential<'_>> {
        let (chosen, chooser) = self.effective(&["plugins", CRI, "containerd", "default_runtime_name"]);
        let runtime = ["plugins", CRI, "containerd", "runtimes", chosen.as_str().unwrap_or("runc")];
        let (shim, _) = self.effective(&[&runtime[..], &["runtime_type"]].concat());
        let path = [&runtime[..], &["options", "SystemdCgroup"]].concat();
        let (value, setter) = self.effective(&path);
        let import = setter.or(chooser).filter(|_| *value != true);
        let applies =
            shim.as_str().is_none_or(|shim| shim == "io.containerd.runc.v2") && (*value == true || import.is_some());
        applies.then_some(Essential { name: "cgroup driver", path, wanted: &Value::Bool(true), import })
    }

    /// A key's value, which is null for containerd's default, and the import that decides it.
    fn effective(&self, path: &[&str]) -> (&Value, Option<&str>) {
        for (file, import) in self.imports.iter().rev() {
            let mut value = setting(import, path);
            // An import that states no version may use the main file's names.
            if value.is_null() && import["version"].is_null() {
                value = get(import, &moved(path, self.main["version"].as_u64().unwrap_or_default()));
            }
            let replaces_table = match path {
                // containerd 2 no longer converts a main file of version 2 once an import has a later one.
                ["plugins", ..] if self.merges => self.main["version"] == 2 && import["version"].as_u64() > Some(2),
                ["plugins", plugin, ..] => !import["plugins"][plugin].is_null(),
                _ => false,
            };
            if replaces_table || !value.is_null() {
                return (value, Some(file));
            }
        }
        (setting(&self.main, path), None)
    }
}
