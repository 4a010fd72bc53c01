//! One program with the flags that it is given.

use std::collections::BTreeMap;

use kubeplumb_catalog::{self as catalog, Catalog, Component, FlagType};
use kubeplumb_syntax::pflag::{self, Argument, Arity, CommandLine, Dialect, Flag};
use kubeplumb_syntax::{Location, go};
use serde_json::Value;

use crate::files::below;
use crate::invocation::Invocation;
use crate::specifiers::UNKNOWN;

/// Several times as many as any component has flags.
const MAX_ARGUMENTS: usize = 1000;

#[derive(Debug, Clone)]
pub struct Launch {
    pub component: Component,
    /// The version's second number: of Kubernetes, or for etcd of etcd.
    pub minor: Option<u32>,
    pub at: Location,
    pub line: CommandLine,
    pub view: View,
    /// False when it may get further flags from somewhere that cannot be read.
    pub complete: bool,
}

/// What the program sees of the host's files.
#[derive(Debug, Clone, PartialEq)]
pub enum View {
    Host,
    Pod(Vec<Mount>),
    Unknown,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    pub path: String,
    /// `None` for a volume that is not a `hostPath`.
    pub host_path: Option<String>,
    pub read_only: bool,
    pub at: Location,
}

impl View {
    /// The innermost mount that holds the path.
    pub fn mount(&self, path: &str) -> Option<&Mount> {
        let Self::Pod(mounts) = self else { return None };
        mounts.iter().filter(|mount| below(&mount.path, path).is_some()).max_by_key(|mount| mount.path.len())
    }

    /// Where on the host the program finds an absolute path.
    pub fn host_path(&self, path: &str) -> Option<String> {
        if !path.starts_with('/') || path.contains(UNKNOWN) {
            return None;
        }
        let Self::Pod(_) = self else { return Some(path.to_owned()) };
        let mount = self.mount(path)?;
        Some(format!("{}{}", mount.host_path.as_ref()?.trim_end_matches('/'), below(&mount.path, path)?))
    }
}

impl Launch {
    pub fn new(invocation: &Invocation, minor: Option<u32>) -> Self {
        let component = invocation.component;
        let arguments = &invocation.arguments[..invocation.arguments.len().min(MAX_ARGUMENTS)];
        let dialect = if component == Component::Etcd { Dialect::Go } else { Dialect::Pflag };
        let line = pflag::parse(arguments, dialect, |name| match flag_type(component, minor, name) {
            Some(FlagType::Bool) => Arity::Switch,
            Some(_) if name != "version" => Arity::Value,
            _ => Arity::Unknown,
        });
        let complete = arguments.len() < MAX_ARGUMENTS && !arguments.iter().any(|word| word.text.starts_with(UNKNOWN));
        let view = if invocation.in_container { View::Unknown } else { View::Host };
        Self { component, minor, at: invocation.at.clone(), line, view, complete }
    }

    /// Flags that another program passes on, beside any of its own.
    pub fn embedded(component: Component, at: Location, arguments: Vec<Argument>, minor: Option<u32>) -> Self {
        let minor = minor.filter(|_| component != Component::Etcd);
        Self { complete: false, ..Self::new(&Invocation { component, at, arguments, in_container: false }, minor) }
    }

    /// Whether anything is known of its flags, which is not so behind a script.
    pub fn is_visible(&self) -> bool {
        self.complete || !self.line.flags.is_empty()
    }

    pub fn program(&self) -> &'static str {
        self.component.program()
    }

    /// Every flag of exactly this version, where there is a catalog for it.
    pub fn known_flags(&self) -> Option<&'static BTreeMap<String, catalog::Flag>> {
        flags_of(self.component, self.minor?)
    }

    pub fn nearest_flags(&self) -> &'static BTreeMap<String, catalog::Flag> {
        flags_of(self.component, nearest_minor(self.component, self.minor)).expect("every minor in the range has them")
    }

    pub fn flag_type(&self, name: &str) -> Option<FlagType> {
        flag_type(self.component, self.minor, name)
    }

    /// What the flag's occurrences add up to: the last, or all their items.
    pub fn value(&self, name: &str) -> Option<Value> {
        self.line.occurrences(name).map(|flag| self.value_of(flag)).reduce(|earlier, later| match (earlier, later) {
            (Value::Array(earlier), Value::Array(later)) => earlier.into_iter().chain(later).collect(),
            (Value::Object(earlier), Value::Object(later)) => earlier.into_iter().chain(later).collect(),
            (_, later) => later,
        })
    }

    /// One occurrence's value, in the shape that it would have in a configuration file.
    pub fn value_of(&self, flag: &Flag) -> Value {
        let text = flag.value.as_str();
        let typed = match self.flag_type(&flag.name) {
            Some(FlagType::Bool) => go::boolean(text).map(Value::from),
            Some(FlagType::Int) => go::integer(text).and_then(|number| i64::try_from(number).ok()).map(Value::from),
            Some(FlagType::Float) => text.parse::<f64>().ok().map(Value::from),
            Some(FlagType::List) => Some(text.split(',').filter(|item| !item.is_empty()).collect()),
            Some(FlagType::Repeated) => Some([text].into_iter().collect()),
            Some(FlagType::Map) => {
                let value = |text: &str| match go::boolean(text).filter(|_| flag.name == "feature-gates") {
                    Some(on) => Value::from(on),
                    None => text.into(),
                };
                Some(map_entries(flag).map(|(key, text)| (key, value(text.unwrap_or_default()))).collect())
            }
            _ => None,
        };
        typed.unwrap_or_else(|| text.into())
    }
}

/// What stands between a key and its value in a map flag.
pub fn separator(flag: &str) -> char {
    match flag {
        "eviction-hard" | "eviction-soft" => '<',
        "manifest-url-header" => ':',
        _ => '=',
    }
}

/// The keys of a map flag, each with its value unless the separator is missing.
pub fn map_entries(flag: &Flag) -> impl Iterator<Item = (&str, Option<&str>)> {
    flag.value.split(',').filter(|entry| !entry.is_empty()).map(|entry| match entry.split_once(separator(&flag.name)) {
        Some((key, value)) => (key.trim(), Some(value.trim())),
        None => (entry.trim(), None),
    })
}

/// The versions whose flags are known.
pub fn minors(component: Component) -> std::ops::RangeInclusive<u32> {
    if component == Component::Etcd { catalog::etcd_minors() } else { Catalog::minors() }
}

pub fn flags_of(component: Component, minor: u32) -> Option<&'static BTreeMap<String, catalog::Flag>> {
    match component {
        Component::Etcd => catalog::etcd_flags(minor),
        _ => Some(Catalog::for_minor(minor)?.flags(component)),
    }
}

/// The version with a catalog that comes closest to `minor`, and the newest for an unknown one.
pub fn nearest_minor(component: Component, minor: Option<u32>) -> u32 {
    let (oldest, newest) = minors(component).into_inner();
    minor.unwrap_or(newest).clamp(oldest, newest)
}

pub fn nearest_catalog(minor: Option<u32>) -> &'static Catalog {
    Catalog::for_minor(nearest_minor(Component::Kubelet, minor)).expect("every minor in the range has one")
}

/// A flag keeps its type, so any version that has it will do.
fn flag_type(component: Component, minor: Option<u32>, name: &str) -> Option<FlagType> {
    let (oldest, newest) = minors(component).into_inner();
    let nearest = nearest_minor(component, minor);
    [nearest, newest, oldest].into_iter().find_map(|minor| Some(flags_of(component, minor)?.get(name)?.kind))
}
