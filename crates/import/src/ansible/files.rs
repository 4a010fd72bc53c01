//! Finds the files that Ansible would read.

use std::path::{Path, PathBuf};

use kubeplumb_syntax::{Diagnostic, Location, Severity};

use super::{Inventory, Variables, ini, unrendered, yaml};
use crate::data::{Data, Origin};
use crate::input::{self, start_of};
use crate::{Refusal, Result, printable, words};

const YAML_ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];
const MAX_FILES: usize = 20_000;
const MAX_TOTAL_BYTES: usize = 32 << 20;

#[derive(Default)]
struct Loader {
    inventory: Inventory,
    files: usize,
    bytes: usize,
}

/// Why a file is passed over, and what to do about it.
type Unread = (&'static str, &'static str);

const ENCRYPTED: Unread =
    ("the file is encrypted with ansible-vault", "if it holds more than secrets, import a decrypted copy");
const DYNAMIC: Unread = (
    "this is a dynamic inventory, which is never run",
    "save its hosts with `ansible-inventory --list --yaml`, and import that file",
);

pub fn load(path: &Path, extra: &[String]) -> Result<Inventory> {
    let mut loader = Loader::default();
    let loaded = loader.all(path, extra);
    let refusals = [loaded, unrendered::refuse_in_values(&loader.inventory.definitions)];
    let mut errors: Vec<_> = refusals.into_iter().filter_map(Result::err).flat_map(|refusal| refusal.0).collect();
    errors.sort_by(|a, b| a.at.cmp(&b.at));
    errors.dedup_by(|a, b| a.at == b.at);
    if errors.is_empty() { Ok(loader.inventory) } else { Err(Refusal(errors)) }
}

impl Inventory {
    pub(super) fn skip(&mut self, at: &Location, message: &str, help: &str) {
        let finding = Diagnostic::error("not-read", at.clone(), printable(message), help);
        self.findings.push(finding.with_severity(Severity::Warning));
    }
}

impl Loader {
    fn all(&mut self, path: &Path, extra: &[String]) -> Result<()> {
        for argument in extra {
            let variables = self.extra(argument)?;
            self.inventory.extra.extend(variables);
        }
        self.inventory.add_group("all", &start_of(path))?;
        self.inventory.add_group("ungrouped", &start_of(path))?;
        let folder = if path.is_dir() {
            self.folder(path)?;
            path
        } else {
            if let Some((cause, help)) = self.source(path)? {
                return Err(Refusal::new("unreadable-input", &start_of(path), cause, help));
            }
            path.parent().unwrap_or(path)
        };
        self.inventory.settle()?;
        self.beside(&folder.join("group_vars"), |it, name| Some(&mut it.groups.get_mut(name)?.from_files))?;
        self.beside(&folder.join("host_vars"), |it, name| Some(&mut it.hosts.get_mut(name)?.variables))
    }

    fn folder(&mut self, folder: &Path) -> Result<()> {
        for (name, path) in self.list(folder)? {
            let ignored =
                pattern!(r"^(host_vars|group_vars|vars_plugins)$|\.(py[co]|swp|bak|rpm|md|txt|rst|orig|retry|cfg)$");
            let unread = if ignored.is_match(&name) {
                None
            } else if name.ends_with(".ini") {
                Some(("in a folder, Ansible 2 passes over a file that ends in `.ini`", "to import it, name the file"))
            } else if path.is_dir() {
                self.folder(&path).map(|()| None)?
            } else {
                self.source(&path)?
            };
            unread.inspect(|(cause, help)| self.inventory.skip(&start_of(&path), cause, help));
        }
        Ok(())
    }

    fn source(&mut self, path: &Path) -> Result<Option<Unread>> {
        let (text, start) = (self.read(path)?, start_of(path));
        let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        let is_yaml = match path.extension().and_then(|ending| ending.to_str()) {
            _ if text.starts_with("$ANSIBLE_VAULT") => return Ok(Some(ENCRYPTED)),
            _ if text.starts_with("#!") => return Ok(Some(DYNAMIC)),
            Some("toml") => return Ok(Some(("TOML inventories are not supported", DYNAMIC.1))),
            Some("yml" | "yaml" | "json") if !first.is_some_and(|line| line.starts_with('[')) => true,
            _ => first.is_some_and(|line| pattern!(r#"^(---|%YAML|\{\s*("|$)|[^\s=\[]+:(\s|$))"#).is_match(line)),
        };
        if !is_yaml {
            return ini::read(&mut self.inventory, &start.file, &text).map(|()| None);
        }
        let document = input::yaml(&text, &Origin::new(&start, ""), &mut self.inventory.findings)?;
        if document.get("plugin").is_some() {
            return Ok(Some(DYNAMIC));
        }
        yaml::read(&mut self.inventory, &document).map(|()| None)
    }

    /// Of `NAME`, `NAME.yml`, `NAME.yaml` and `NAME.json`, only the first is read.
    fn beside(
        &mut self,
        folder: &Path,
        owner: for<'a> fn(&'a mut Inventory, &str) -> Option<&'a mut Variables>,
    ) -> Result<()> {
        for (file, path) in if folder.is_dir() { self.list(folder)? } else { Vec::new() } {
            let first =
                |name: &str| YAML_ENDINGS.iter().map(|end| folder.join(format!("{name}{end}"))).find(|it| it.exists());
            let mut names = YAML_ENDINGS.iter().filter_map(|ending| file.strip_suffix(ending));
            match names.find(|name| owner(&mut self.inventory, name).is_some() && first(name).as_ref() == Some(&path)) {
                Some(name) => {
                    let variables = self.variables(&path)?;
                    owner(&mut self.inventory, name).into_iter().for_each(|own| own.extend(variables.clone()));
                }
                None => self.inventory.skip(
                    &start_of(&path),
                    "Ansible does not read this file: it is named after no host or group, or after one that has another",
                    "check whether you rely on it",
                ),
            }
        }
        Ok(())
    }

    fn variables(&mut self, path: &Path) -> Result<Variables> {
        let mut variables = Variables::new();
        if path.is_dir() {
            for (_, inner) in self.list(path)? {
                let ending = inner.extension().map_or(String::new(), |ending| format!(".{}", ending.display()));
                if YAML_ENDINGS.contains(&&*ending) {
                    variables.extend(self.variables(&inner)?);
                }
            }
            return Ok(variables);
        }
        let text = self.read(path)?;
        if text.starts_with("$ANSIBLE_VAULT") {
            self.inventory.skip(&start_of(path), ENCRYPTED.0, ENCRYPTED.1);
            return Ok(variables);
        }
        self.document(&text, &start_of(path))
    }

    fn document(&mut self, text: &str, start: &Location) -> Result<Variables> {
        let document = input::yaml(text, &Origin::new(start, ""), &mut self.inventory.findings)?;
        self.spend(document.weight(), start)?;
        let entries = yaml::entries(&document, "a file of variables")?.iter();
        Ok(entries.map(|(name, data)| (name.clone(), self.inventory.define(data.clone()))).collect())
    }

    fn extra(&mut self, argument: &str) -> Result<Variables> {
        let at = Location::line("--extra-vars", 1);
        if let Some(path) = argument.strip_prefix('@') {
            return self.variables(Path::new(path));
        } else if argument.starts_with(['{', '[']) {
            return self.document(argument, &at);
        }
        let refusal =
            || Refusal::malformed(&at, "`-e` takes `@FILE`, `key=value` or JSON", "put `@` before a file's name");
        let pair = |word: String| {
            let (name, value) = word.split_once('=').ok_or_else(refusal)?;
            Ok((name.to_owned(), self.inventory.define(Data::of_text(value, &Origin::new(&at, name)))))
        };
        words::split(argument, false).ok_or_else(refusal)?.into_iter().map(pair).collect()
    }

    /// Sorted, without hidden files and editors' copies.
    fn list(&mut self, folder: &Path) -> Result<Vec<(String, PathBuf)>> {
        let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let entries = entries.map_err(|error| input::unreadable(folder, &error))?;
        self.files += entries.len();
        self.spend(0, &start_of(folder))?;
        let named = entries.iter().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
        let mut listed: Vec<_> = named.filter(|(name, _)| !name.starts_with('.') && !name.ends_with('~')).collect();
        listed.sort();
        Ok(listed)
    }

    fn read(&mut self, path: &Path) -> Result<String> {
        let text = input::read(path)?;
        self.spend(text.len(), &start_of(path)).map(|()| text)
    }

    fn spend(&mut self, bytes: usize, at: &Location) -> Result<()> {
        self.bytes += bytes;
        if self.files > MAX_FILES || self.bytes > MAX_TOTAL_BYTES {
            let message = format!("the inventory has more than {MAX_FILES} files or {} MiB", MAX_TOTAL_BYTES >> 20);
            return Err(Refusal::past_limit(at, message));
        }
        Ok(())
    }
}
