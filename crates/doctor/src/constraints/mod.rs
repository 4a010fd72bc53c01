//! What programs demand of their settings. The demands are data, in `constraints/`, where each line is:
//!
//! ```text
//! [CHECK] [~] [since N | until N] [if CONDITION, ... then] CONDITION [or CONDITION ...] [| OUTCOME [| FIX]]
//! ```
//!
//! `[SUBJECT]` starts the lines of a program, of a kind of file, or of a part that `rules/constraint.rs` picks out, and
//! `[KIND KEY ...]` those of each item below those keys. `~` marks what the program runs on without. `N` is a minor
//! version of Kubernetes. A condition is a name and a [`Test`](condition::Test). A name is a dotted field, a `--flag`,
//! or `gate.NAME`. Only a benchmark's lines have a `CHECK`, which is its number there.

mod condition;
mod formats;
mod subject;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kubeplumb_syntax::{Location, Severity};

use self::condition::Condition;
use self::subject::Lookup;
pub use self::subject::Subject;
use crate::Findings;
use crate::wording::list;

const TABLES: [&str; 9] = [
    include_str!("../../constraints/kubelet.txt"),
    include_str!("../../constraints/api-server.txt"),
    include_str!("../../constraints/controllers.txt"),
    include_str!("../../constraints/etcd.txt"),
    include_str!("../../constraints/runtimes.txt"),
    include_str!("../../constraints/admission.txt"),
    include_str!("../../constraints/scheduler-plugins.txt"),
    include_str!("../../constraints/kubeconfig.txt"),
    include_str!("../../constraints/kubeadm.txt"),
];

pub struct Section {
    pub subjects: Vec<&'static str>,
    /// The keys that lead to the items which it is about.
    pub below: Vec<&'static str>,
    pub constraints: Vec<Constraint>,
}

pub struct Constraint {
    pub check: Option<&'static str>,
    severity: Severity,
    minors: (u32, u32),
    given: Vec<Condition>,
    /// One of them must hold.
    demands: Vec<Condition>,
    outcome: Option<&'static str>,
    fix: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    DoesNotApply,
    Kept,
    Unknown,
    Broken,
}

static SECTIONS: LazyLock<Vec<Section>> = LazyLock::new(|| parse(&TABLES));
pub static CIS: LazyLock<Vec<Section>> = LazyLock::new(|| parse(&[include_str!("../../constraints/cis.txt")]));

fn parse(tables: &[&'static str]) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    for line in tables.iter().flat_map(|table| table.lines()).filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        match line.strip_prefix('[').and_then(|heading| heading.strip_suffix(']')) {
            Some(heading) => {
                let mut words = heading.split(' ');
                let subjects = words.next().unwrap_or_default().split(',').collect();
                sections.push(Section { subjects, below: words.collect(), constraints: Vec::new() });
            }
            None => {
                sections.last_mut().expect("a table starts with a heading").constraints.push(Constraint::parse(line))
            }
        }
    }
    sections
}

/// `name` is a heading's.
pub fn check(name: &str, subject: &Subject, found: &mut Findings) {
    for section in SECTIONS.iter().filter(|section| section.subjects.contains(&name)) {
        for item in subject.below(&section.below) {
            section.constraints.iter().for_each(|constraint| constraint.check(&item, found));
        }
    }
}

impl Constraint {
    fn parse(line: &'static str) -> Self {
        let mut parts = line.split(" | ");
        let rule = parts.next().unwrap_or_default();
        let numbered = rule.split_once(' ').filter(|_| rule.starts_with(|c: char| c.is_ascii_digit()));
        let (check, rule) = numbered.map_or((None, rule), |(check, rule)| (Some(check), rule));
        let (severity, rule) = rule.strip_prefix("~ ").map_or((Severity::Error, rule), |it| (Severity::Warning, it));
        let (minors, rule) = match rule.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["since", minor, rest] => ((minor.parse().expect(line), u32::MAX), rest),
            ["until", minor, rest] => ((0, minor.parse().expect(line)), rest),
            _ => ((0, u32::MAX), rule),
        };
        let (given, demands) = rule.strip_prefix("if ").and_then(|it| it.split_once(" then ")).unwrap_or(("", rule));
        let conditions =
            |text: &'static str, separator| text.split_terminator(separator).map(Condition::parse).collect();
        Self {
            check,
            severity,
            minors,
            given: conditions(given, ", "),
            demands: conditions(demands, " or "),
            outcome: parts.next(),
            fix: parts.next(),
        }
    }

    /// What cannot be told raises no alarm.
    fn check(&self, subject: &Subject, found: &mut Findings) {
        if self.verdict(subject) == Verdict::Broken
            && let Some(at) = self.place(subject)
        {
            let (message, help) = self.explain(subject);
            found.add(self.severity, &at, message, help);
        }
    }

    pub fn verdict(&self, subject: &Subject) -> Verdict {
        let any = |conditions: &[Condition], outcome| conditions.iter().any(|it| it.holds(subject) == outcome);
        let is_for_version = (self.minors.0..=self.minors.1).contains(&subject.minor.unwrap_or(u32::MAX));
        match () {
            () if !is_for_version || any(&self.given, Some(false)) => Verdict::DoesNotApply,
            () if any(&self.demands, Some(true)) => Verdict::Kept,
            () if any(&self.given, None) || any(&self.demands, None) => Verdict::Unknown,
            () => Verdict::Broken,
        }
    }

    /// The first of its settings that is written somewhere.
    pub fn place(&self, subject: &Subject) -> Option<Location> {
        let mut names = self.demands.iter().chain(&self.given).flat_map(Condition::names);
        let written = names.find_map(|name| match subject.get(name) {
            Lookup::Given(it) => Some(it.at),
            _ => None,
        });
        written.or(subject.start())
    }

    /// How it is broken, and the fix.
    pub fn explain(&self, subject: &Subject) -> (String, String) {
        let mut said = BTreeSet::new();
        let facts = self.given.iter().chain(&self.demands).flat_map(|condition| condition.facts(subject));
        let facts = list(facts.filter(|fact| said.insert(fact.clone())));
        let outcome = self.outcome.map_or_else(|| format!("{} exits", subject.reader), str::to_owned);
        let fixes: Vec<String> = self.demands.iter().map(|condition| condition.fix(subject)).collect();
        let help = self.fix.map_or_else(|| fixes.join(", or "), str::to_owned);
        (format!("{facts}, so {outcome}"), help)
    }
}

#[cfg(test)]
mod tests {
    use kubeplumb_catalog::{Catalog, Component};
    use kubeplumb_model::config::named::KINDS;
    use kubeplumb_model::invocation::component_named;
    use kubeplumb_model::launch::flags_of;
    use kubeplumb_model::shape::{Family, Shape};

    use super::*;

    fn has_key(shape: &Shape, path: &[&str]) -> bool {
        match (shape, path) {
            (_, []) => true,
            (Shape::List(item), _) => has_key(item, path),
            (_, [key, rest @ ..]) => shape.field(key, false).is_some_and(|field| has_key(field, rest)),
        }
    }

    /// A misspelt name would be taken for a setting that nobody has set.
    #[test]
    fn every_name_is_one_that_its_program_has() {
        let catalogs = || Catalog::minors().filter_map(Catalog::for_minor);
        for Section { subjects, below, constraints } in SECTIONS.iter().chain(CIS.iter()) {
            let names = constraints.iter().flat_map(|it| it.given.iter().chain(&it.demands)).flat_map(Condition::names);
            for (name, subject) in names.flat_map(|name| subjects.iter().map(move |subject| (name, *subject))) {
                let kind = KINDS.iter().find(|kind| kind.name == subject);
                let component = component_named(subject, false).or(kind.map(|kind| kind.reader));
                let path: Vec<&str> = below.iter().copied().chain(name.split('.')).collect();
                let is_known = match (name.strip_prefix("--"), name.strip_prefix("gate."), subject) {
                    (Some(flag), ..) => (0..50)
                        .filter_map(|minor| flags_of(component.unwrap_or(Component::Scheduler), minor))
                        .any(|flags| flags.contains_key(flag)),
                    (_, Some(gate), _) => catalogs().any(|catalog| catalog.gates().contains_key(gate)),
                    (.., "kubelet" | "KubeletConfiguration") => {
                        catalogs().any(|it| has_key(&Shape::of_catalog(it.kubelet_fields(), false), &path))
                    }
                    (.., "KubeProxyConfiguration") => {
                        catalogs().any(|it| has_key(&Shape::of_catalog(it.kube_proxy_fields(), false), &path))
                    }
                    (.., "ClusterConfiguration" | "InitConfiguration" | "JoinConfiguration") => {
                        has_key(&Shape::named(Family::Kubeadm, &format!("v1beta4/{subject}")), &path)
                    }
                    // These have no shape.
                    _ if subject == "CRI-O" || subject.starts_with(char::is_lowercase) => true,
                    _ => has_key(&Shape::named(Family::Kubernetes, subject), &path),
                };
                assert!(is_known, "{subject} has no {name}");
            }
        }
    }
}
