//! The INI form of an inventory. No error quotes its line, which may hold a secret.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_syntax::Location;

use super::{Inventory, unrendered};
use crate::data::{Data, Origin, literal};
use crate::{Refusal, Result, words};

const MAX_ERRORS: usize = 20;

#[derive(Clone, Copy)]
enum Section {
    Hosts,
    Children,
    Variables,
    /// Its header was refused, so its lines cannot be judged.
    Broken,
}

struct Reader<'a> {
    inventory: &'a mut Inventory,
    group: String,
    section: Section,
    declared: BTreeSet<String>,
    /// Where each group was first a child, or had variables.
    mentioned: BTreeMap<String, Location>,
}

pub fn read(inventory: &mut Inventory, file: &str, text: &str) -> Result<()> {
    let declared = inventory.groups.keys().cloned().collect();
    let mut reader =
        Reader { inventory, group: "ungrouped".into(), section: Section::Hosts, declared, mentioned: BTreeMap::new() };
    let lines = pattern!("\r\n?|\n").split(text).map(str::trim).zip(1..);
    let content = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(['#', ';']));
    let refusals = content.filter_map(|(line, number)| reader.line(line, &Location::line(file, number)).err());
    let mut errors: Vec<_> = refusals.flat_map(|refusal| refusal.0).take(MAX_ERRORS).collect();
    if errors.is_empty() {
        for (_, at) in reader.mentioned.iter().filter(|(group, _)| !reader.declared.contains(*group)) {
            let help =
                "give it a `[GROUP]` section, even an empty one; a host belongs under `[GROUP]`, not `:children`";
            errors.extend(Refusal::malformed(at, "this line names a group that is not defined", help).0);
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(Refusal(errors)) }
}

impl Reader<'_> {
    fn line(&mut self, line: &str, at: &Location) -> Result<()> {
        if line.starts_with("{%") {
            unrendered::refuse_in_syntax(line, at)?;
        }
        if let Some(found) = pattern!(r"^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$").captures(line) {
            return self.open(&found[1], found.get(2).map_or("hosts", |kind| kind.as_str()), at);
        }
        if pattern!(r"^\[(.*\]|[^\]]*)$").is_match(line) {
            self.section = Section::Broken;
            unrendered::refuse_in_syntax(line, at)?;
            let help = "write `[GROUP]`, `[GROUP:children]` or `[GROUP:vars]`, without spaces";
            return Err(Refusal::malformed(at, "this is no valid section header", help));
        }
        match self.section {
            Section::Hosts => self.hosts(line, at),
            Section::Children => self.child(line, at),
            Section::Variables => {
                let (name, data) = assignment(line, str::trim, at)?;
                self.inventory.set_on_group(&self.group, &name, data)
            }
            Section::Broken => Ok(()),
        }
    }

    fn open(&mut self, group: &str, kind: &str, at: &Location) -> Result<()> {
        self.section = Section::Broken;
        unrendered::refuse_in_syntax(group, at)?;
        self.inventory.add_group(group, at)?;
        self.group = group.into();
        self.section = match kind {
            "hosts" => Section::Hosts,
            "children" => Section::Children,
            "vars" => Section::Variables,
            _ => return Err(Refusal::malformed(at, "this kind of section is unknown", "use `:children` or `:vars`")),
        };
        if kind == "vars" {
            self.mentioned.entry(group.into()).or_insert_with(|| at.clone());
        } else {
            self.declared.insert(group.into());
        }
        Ok(())
    }

    fn hosts(&mut self, line: &str, at: &Location) -> Result<()> {
        let words = words::split(line, true).unwrap_or_default();
        let Some((pattern, rest)) = words.split_first() else {
            return Err(Refusal::malformed(at, "a quote on this line is not closed", "close it on the same line"));
        };
        let variables = rest.iter().map(|word| assignment(word, |part| part, at));
        let variables = variables.collect::<Result<_>>().or_else(|refusal| {
            // `{{ host }}` is three words, and `key={{ value }}` too.
            unrendered::refuse_in_syntax(pattern, at).and(Err(refusal))
        })?;
        self.inventory.add_hosts(&self.group, pattern, variables, at)
    }

    fn child(&mut self, line: &str, at: &Location) -> Result<()> {
        unrendered::refuse_in_syntax(line.split('#').next().unwrap_or_default(), at)?;
        let Some(found) = pattern!(r"^([^:\]\s]+)\s*(?:#.*)?$").captures(line) else {
            let help = format!("list hosts under `[{0}]`, and only groups under `[{0}:children]`", self.group);
            return Err(Refusal::malformed(at, "this line should be a group's name", help));
        };
        self.mentioned.entry(found[1].into()).or_insert_with(|| at.clone());
        self.inventory.add_child(&self.group, &found[1], at)
    }
}

fn assignment(text: &str, tidy: fn(&str) -> &str, at: &Location) -> Result<(String, Data)> {
    let pair = text.split_once('=').map(|(name, value)| (tidy(name), tidy(value)));
    // Ansible takes any text for a name, but this is the rest of a value that went on to the next line.
    let Some((name, value)) = pair.filter(|(name, _)| pattern!(r"^[\w.-]+$").is_match(name)) else {
        unrendered::refuse_in_syntax(text, at)?;
        let help = "write `key=value` on one line; after a host, quote a value that holds spaces";
        return Err(Refusal::malformed(at, "this line has something other than `key=value`", help));
    };
    let origin = Origin::new(at, name);
    let too_deep = |_| Refusal::past_limit(at, format!("values are nested more than {} deep", literal::MAX_DEPTH));
    let data = literal::python(value, &origin).map_err(too_deep)?;
    Ok((name.into(), data.unwrap_or_else(|| Data::of_text(value, &origin))))
}
