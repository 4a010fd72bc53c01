//! Every place that sets a flag, and which of them count.

use kubeplumb_syntax::Location;
use kubeplumb_syntax::pflag::{Argument, Flag};
use serde::Serialize;
use serde_json::Value;

use crate::invocation::Invocation;
use crate::launch::Launch;
use crate::systemd::Service;

/// Lists of these come strongest first, so the first is the winner if any is `in_effect`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// Null where the source takes the setting away.
    pub value: Value,
    #[serde(flatten)]
    pub at: Location,
    pub kind: SourceKind,
    /// Several are when their lists or maps add up.
    pub in_effect: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SourceKind {
    Flag,
    /// A map flag without this key, which replaces the files' whole map.
    ReplacedMap,
    /// An empty `ExecStart=` that discards the command which had the flag.
    ClearedCommand,
    /// An assignment that replaces the variable which had the flag.
    ReplacedVariable,
    /// A flag that one of those two took away.
    DiscardedFlag,
    DropIn,
    ConfigFile,
}

impl SourceKind {
    /// Completes "this is ...".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Flag => "a flag",
            Self::ReplacedMap => "a flag that replaces the whole map",
            Self::ClearedCommand => "an ExecStart= that discards the earlier command",
            Self::ReplacedVariable => "an assignment that replaces the variable",
            Self::DiscardedFlag => "a flag that never reaches the command line",
            Self::DropIn => "a drop-in",
            Self::ConfigFile => "the config file",
        }
    }
}

/// A flag that a unit's files hold and its command line does not.
#[derive(Debug, Clone)]
pub struct Discarded {
    pub flag: Flag,
    pub by: Location,
    pub how: SourceKind,
}

/// The latest first.
pub fn discarded_flags(service: &Service, launch: &Launch) -> Vec<Discarded> {
    let mut discarded = Vec::new();
    let mut add = |arguments: Vec<Argument>, by: &Location, how| {
        let invocation = Invocation { component: launch.component, at: by.clone(), arguments, in_container: false };
        let flags = Launch::new(&invocation, launch.minor).line.flags.into_iter();
        let arrives = |flag: &Flag| launch.line.occurrences(&flag.name).any(|given| given.word == flag.word);
        discarded.extend(flags.filter(|flag| !arrives(flag)).map(|flag| Discarded { flag, by: by.clone(), how }));
    };
    for (variable, winner) in service.environment.overridden().filter(|(variable, _)| variable.holds_flags()) {
        add(variable.arguments(), &winner.at, SourceKind::ReplacedVariable);
    }
    let cleared = service.commands.iter().rev().filter_map(|command| Some((command, command.cleared_by.as_ref()?)));
    // Each expansion can be as long as a command line, so only the latest few are made.
    for (command, by) in cleared.take(8).collect::<Vec<_>>().into_iter().rev() {
        let invocation = Invocation::find(&command.expand(&service.environment), &service.environment);
        add(invocation.map(|found| found.arguments).unwrap_or_default(), by, SourceKind::ClearedCommand);
    }
    discarded.reverse();
    discarded
}

pub fn flag_sources(launch: &Launch, discarded: &[Discarded], name: &str) -> Vec<Source> {
    let mut sources = Vec::new();
    for flag in launch.line.occurrences(name).rev() {
        let value = launch.value_of(flag);
        let in_effect = sources.is_empty() || value.is_array() || value.is_object();
        sources.push(Source { value, at: flag.word.at.clone(), kind: SourceKind::Flag, in_effect });
    }
    for lost in discarded.iter().filter(|lost| lost.flag.name == name) {
        if sources.is_empty() {
            sources.push(Source { value: Value::Null, at: lost.by.clone(), kind: lost.how, in_effect: true });
        }
        let (value, at) = (launch.value_of(&lost.flag), lost.flag.word.at.clone());
        if sources.last().is_none_or(|last| last.at != at) {
            sources.push(Source { value, at, kind: SourceKind::DiscardedFlag, in_effect: false });
        }
    }
    sources
}
