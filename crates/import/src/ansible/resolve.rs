//! A variable's value for one host. A secret is replaced before anything can read it, even a template.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Inventory, Member, jinja};
use crate::data::{Data, Kind, Origin, Unknown};
use crate::secrets::is_secret_name;
use crate::{Refusal, Result};

const MAX_REFERENCE_DEPTH: usize = 32;
/// Roughly bytes made, with 64 for each step of a template.
const MAX_WORK: usize = 64 << 20;

#[derive(Debug)]
pub struct Resolver {
    pub inventory: Arc<Inventory>,
    pub(super) templates: minijinja::Environment<'static>,
    /// The variables that a secret is just another name for.
    aliases_of_secrets: BTreeSet<String>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// What each definition that was asked for came to.
    evaluated: BTreeMap<usize, Data>,
    asked_for: BTreeSet<String>,
    /// The definitions that a template read.
    referenced: BTreeSet<usize>,
    in_progress: Vec<(Option<String>, usize)>,
    work: usize,
    refusal: Option<Refusal>,
}

/// The variables as one host sees them.
#[derive(Debug, Clone)]
pub struct Scope {
    pub(super) resolver: Arc<Resolver>,
    pub(super) member: Arc<Member>,
}

/// What became of the inventory's definitions.
#[derive(Default)]
pub struct Outcome {
    /// Evaluated, where they were asked for.
    pub inputs: Vec<Data>,
    pub referenced: BTreeSet<Origin>,
    /// No host sees these.
    pub overridden: BTreeSet<Origin>,
    /// Their names were asked for, but not of a host that sees them.
    pub misplaced: BTreeSet<Origin>,
}

impl Resolver {
    pub fn new(inventory: Arc<Inventory>) -> Arc<Self> {
        let aliases_of_secrets = aliases_of_secrets(&inventory.definitions);
        Arc::new(Self { inventory, templates: jinja::environment(), aliases_of_secrets, state: Mutex::default() })
    }

    pub fn host(self: &Arc<Self>, name: &str) -> Scope {
        Scope { resolver: self.clone(), member: self.inventory.host(name).into() }
    }

    /// As a host in these groups would see them.
    pub fn stand_in(self: &Arc<Self>, groups: &[&str]) -> Scope {
        Scope { resolver: self.clone(), member: self.inventory.stand_in(groups.iter().copied()).into() }
    }

    pub fn outcome(&self) -> Result<Outcome> {
        let (inventory, mut state) = (&self.inventory, self.state());
        state.refusal.take().map_or(Ok(()), Err)?;
        let hosts = inventory.hosts.keys().map(|name| inventory.host(name));
        let empty = inventory.groups.iter().filter(|(_, group)| group.hosts.is_empty() && group.children.is_empty());
        let stand_ins = empty.filter(|(name, _)| *name != "ungrouped").map(|(name, _)| inventory.stand_in([&**name]));
        let mut winning = BTreeSet::new();
        for member in hosts.chain(stand_ins) {
            winning.extend(inventory.seen_by(&member).into_values());
        }
        let mut outcome = Outcome::default();
        for (place, written) in inventory.definitions.iter().enumerate() {
            if state.referenced.contains(&place) {
                outcome.referenced.insert(written.origin.clone());
            } else if !winning.contains(&place) {
                outcome.overridden.insert(written.origin.clone());
            } else if state.asked_for.contains(&*written.origin.name) && !state.evaluated.contains_key(&place) {
                outcome.misplaced.insert(written.origin.clone());
            }
            outcome.inputs.push(state.evaluated.remove(&place).unwrap_or_else(|| written.clone()));
        }
        Ok(outcome)
    }

    pub(super) fn refuse(&self, origin: &Origin, excess: &str) {
        self.state().refusal.get_or_insert_with(|| Refusal::past_limit(&origin.at(), format!("{origin} {excess}")));
    }

    /// False once a limit is passed, after which nothing is evaluated.
    pub(super) fn spend(&self, work: usize, origin: &Origin) -> bool {
        self.state().work += work;
        if self.state().work > MAX_WORK {
            self.refuse(origin, "takes too much work to evaluate");
        }
        self.state().refusal.is_none()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it holds the lock")
    }
}

impl Scope {
    /// A variable that has a value.
    pub fn get(&self, name: &str) -> Option<Data> {
        self.resolver.state().asked_for.insert(name.into());
        let (place, data) = self.evaluate(name)?;
        self.resolver.state().evaluated.entry(place).or_insert_with(|| data.clone());
        Some(data).filter(|data| !data.is_empty())
    }

    /// The first of these that has a value.
    pub fn first(&self, names: &[&str]) -> Option<Data> {
        names.iter().find_map(|name| self.get(name))
    }

    pub(super) fn referenced(&self, name: &str) -> Option<Data> {
        let (place, data) = self.evaluate(name)?;
        self.resolver.state().referenced.insert(place);
        Some(data)
    }

    fn evaluate(&self, name: &str) -> Option<(usize, Data)> {
        let resolver = &self.resolver;
        let place = *resolver.inventory.layers(&self.member).find_map(|variables| variables.get(name))?;
        let written = &resolver.inventory.definitions[place];
        let step = (self.member.host.clone(), place);
        if resolver.state().in_progress.len() > MAX_REFERENCE_DEPTH {
            resolver.refuse(&written.origin, &format!("is more than {MAX_REFERENCE_DEPTH} references away"));
        }
        let unknown = |cause: Unknown| Some((place, Data::new(Kind::Unknown(cause), &written.origin)));
        if resolver.aliases_of_secrets.contains(name) {
            return unknown(Unknown::Secret);
        } else if !resolver.spend(written.weight(), &written.origin) || resolver.state().in_progress.contains(&step) {
            return unknown(Unknown::Unevaluable("it refers to itself".into()));
        }
        resolver.state().in_progress.push(step);
        let data = self.under_key(name, &written.clone().structured());
        resolver.state().in_progress.pop();
        Some((place, data))
    }

    fn under_key(&self, key: &str, data: &Data) -> Data {
        if is_secret_name(key) && !data.is_empty() && data.is_on().is_none() {
            return Data::new(Kind::Unknown(Unknown::Secret), &data.origin);
        }
        self.expand(data)
    }

    fn expand(&self, data: &Data) -> Data {
        let kind = match &data.kind {
            Kind::List(items) => Kind::List(items.iter().map(|item| self.expand(item)).collect()),
            Kind::Map(entries) => {
                Kind::Map(entries.iter().map(|(key, it)| (key.clone(), self.under_key(key, it))).collect())
            }
            Kind::Text(text) if pattern!(r"\{[{%#]").is_match(text) => return jinja::render(self, text, &data.origin),
            Kind::Text(text) if pattern!(r"<[A-Za-z][^<>]*>|\$\{\w").is_match(text) => Kind::Unknown(Unknown::Unfilled),
            Kind::Verbatim(text) => Kind::Text(text.clone()),
            other => other.clone(),
        };
        Data::new(kind, &data.origin)
    }
}

/// With `password: "{{ pw1 }}"`, `pw1` is a secret too.
fn aliases_of_secrets(definitions: &[Data]) -> BTreeSet<String> {
    let mut aliases: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let mut waiting: Vec<&Data> = definitions.iter().collect();
    while let Some(data) = waiting.pop() {
        waiting.extend(data.children());
        if let Kind::Text(text) = &data.kind
            && let Some(found) = pattern!(r"^\{\{\s*(\w+)\s*(?:\|[^{}]*)?\}\}$").captures(text)
        {
            aliases.entry(&data.origin.name).or_default().push(found.extract::<1>().1[0]);
        }
    }
    let mut names: Vec<&str> = aliases.keys().copied().filter(|name| is_secret_name(name)).collect();
    let mut secret = BTreeSet::new();
    while let Some(name) = names.pop() {
        for alias in aliases.remove(name).unwrap_or_default() {
            secret.insert(alias.to_owned());
            names.push(alias);
        }
    }
    secret
}
