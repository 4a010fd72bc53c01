//! The YAML form of an inventory.

use super::{Inventory, unrendered};
use crate::data::{Data, Kind, Origin};
use crate::{Refusal, Result};

pub fn read(inventory: &mut Inventory, document: &Data) -> Result<()> {
    if !document.is_map() {
        let help = "start it with `all:`, or with another group's name";
        return Err(Refusal::malformed(&document.origin.at(), "a YAML inventory is a map of groups", help));
    }
    document.entries().iter().try_for_each(|(name, group)| read_group(inventory, name, group))
}

fn read_group(inventory: &mut Inventory, name: &str, group: &Data) -> Result<()> {
    unrendered::refuse_in_syntax(name, &group.origin.at())?;
    inventory.add_group(name, &group.origin.at())?;
    for (key, section) in entries(group, "a group")? {
        // One name may stand for a map of it alone.
        let lone = section.text().map(|name| [(name, Data::new(Kind::Null, &section.origin))]);
        let members = match &lone {
            _ if !["hosts", "children", "vars"].contains(&key.as_str()) => {
                let message = format!("Ansible ignores `{key}` here, with all that is under it");
                let help = "a group takes only `hosts`, `children` and `vars`: move it under one, or remove it";
                inventory.skip(&section.origin.at(), &message, help);
                continue;
            }
            Some(lone) => lone,
            None => entries(section, &format!("`{key}`"))?,
        };
        for (member, data) in members {
            let at = data.origin.at();
            match key.as_str() {
                "vars" => inventory.set_on_group(name, member, named(member, data))?,
                "children" => {
                    read_group(inventory, member, data).and_then(|()| inventory.add_child(name, member, &at))?
                }
                _ => {
                    let variables = entries(data, "a host")?.iter();
                    let variables = variables.map(|(name, data)| (name.clone(), named(name, data))).collect();
                    inventory.add_hosts(name, member, variables, &at)?;
                }
            }
        }
    }
    Ok(())
}

pub fn entries<'a>(data: &'a Data, what: &str) -> Result<&'a [(String, Data)]> {
    if !data.is_map() && !data.is_empty() {
        let help = "write `name: value` lines under it, without dashes";
        return Err(Refusal::malformed(&data.origin.at(), format!("{what} must be a map"), help));
    }
    Ok(data.entries())
}

/// A variable's name does not include the groups that it stands under.
fn named(name: &str, data: &Data) -> Data {
    data.clone().renamed(Origin { name: name.into(), ..data.origin.clone() })
}
