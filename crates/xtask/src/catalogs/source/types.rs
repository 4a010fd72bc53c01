//! Turns a Go struct into the fields of its JSON form.

use anyhow::{Context, Result, bail};
use kubeplumb_catalog::{Field, FieldType};

use super::{Tree, without_comments};
use crate::catalogs::version::Fields;

pub fn fields(tree: &Tree, package: &str, name: &str) -> Result<Fields> {
    match Package::read(tree, package)?.resolve(name)? {
        FieldType::Struct(fields) => Ok(fields),
        _ => bail!("{name} is not a struct"),
    }
}

struct Package<'a> {
    tree: &'a Tree,
    path: &'a str,
    code: String,
}

impl<'a> Package<'a> {
    fn read(tree: &'a Tree, path: &'a str) -> Result<Self> {
        Ok(Self { tree, path, code: without_comments(&fs_err::read_to_string(tree.locate(path).join("types.go"))?) })
    }

    fn resolve(&self, go_type: &str) -> Result<FieldType> {
        let go_type = go_type.trim_start_matches('*');
        if let Some(item) = go_type.strip_prefix("[]") {
            return Ok(FieldType::List(self.resolve(item)?.into()));
        }
        if let Some((_, value)) = go_type.strip_prefix("map[").and_then(|rest| rest.split_once(']')) {
            return Ok(FieldType::Map(self.resolve(value)?.into()));
        }
        Ok(match go_type {
            "bool" => FieldType::Bool,
            "int32" | "uint32" => FieldType::Int32,
            "int" | "int64" | "time.Duration" => FieldType::Int64,
            "float32" | "float64" => FieldType::Float,
            "string" | "metav1.Time" => FieldType::String,
            "metav1.Duration" | "TimeOrMetaDuration" => FieldType::Duration,
            "resource.Quantity" | "resource.QuantityValue" => FieldType::Quantity,
            _ => match go_type.split_once('.') {
                Some((alias, name)) => Package::read(self.tree, self.import(alias)?)?.resolve(name)?,
                None => self.declared(go_type)?,
            },
        })
    }

    fn import(&self, alias: &str) -> Result<&str> {
        let imports = pattern!(r#"(?m)^\t(?:(\w+) )?"(k8s\.io/.*/(\w+))"$"#).captures_iter(&self.code);
        let mut named = imports.filter(|found| found.get(1).map_or(&found[3], |name| name.as_str()) == alias);
        let path = named.next().and_then(|found| found.get(2));
        Ok(path.with_context(|| format!("{} does not import {alias}", self.path))?.as_str())
    }

    fn declared(&self, name: &str) -> Result<FieldType> {
        let declaration = self.code.split_once(&format!("\ntype {name} "));
        let mut lines = declaration.with_context(|| format!("{} does not declare {name}", self.path))?.1.lines();
        let first = lines.next().unwrap_or_default();
        if first != "struct {" {
            return self.resolve(first);
        }
        let mut fields = Fields::new();
        for line in lines.take_while(|line| *line != "}") {
            let Some(found) = pattern!(r#"(\S+) +`json:"([\w-]*)"#).captures(line) else { continue };
            match (&found[1], &found[2]) {
                ("metav1.TypeMeta", _) | (_, "-") => {}
                (embedded, "") => match self.resolve(embedded)? {
                    FieldType::Struct(inner) => fields.extend(inner),
                    _ => bail!("{name} embeds {embedded}, which is not a struct"),
                },
                (go_type, key) => {
                    fields.insert(key.into(), Field { kind: self.resolve(go_type)?, default: None });
                }
            }
        }
        Ok(FieldType::Struct(fields))
    }
}
