use kubeplumb_catalog::{Catalog, Component, Entry, FlagType};
use kubeplumb_model::launch::{Launch, map_entries, separator};
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::go;
use kubeplumb_syntax::pflag::{Flag, Form};
use kubeplumb_syntax::suggest::closest;

use super::flags_in_one_argument::holds_more;
use super::not_expanded::shell_syntax;
use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{did_you_mean, other_version, short, show, through, with_version};

pub const RULE: Rule = Rule {
    name: "flag-value",
    summary: "A flag's value is not one that the program accepts",
    explanation: "A component exits when a value has the wrong type or form. Quotes are a common cause: in a manifest, \
        and inside a value in an environment file, nothing removes them.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for launch in node.launches() {
        for flag in &launch.line.flags {
            let has_own_rule =
                holds_more(launch, flag) || shell_syntax(&flag.value).is_some() || flag.value.starts_with("--");
            // The variable may be set in a file that is not at hand.
            let is_unknown = node.extent == Extent::Partial && flag.word.variable.is_some() && flag.value.is_empty();
            if has_own_rule
                || is_unknown
                || flag.value.contains(UNKNOWN)
                || flag.form == Form::MissingValue
                || found.is_full()
            {
                continue;
            }
            let fault =
                quoted(launch, flag).or_else(|| wrong_type(launch, flag)).or_else(|| wrong_choice(launch, flag));
            if let Some((problem, help)) = fault {
                let (name, value) = (&flag.name, show(&flag.name, &flag.value));
                let message =
                    format!("{} gets {value} for --{name}{}, {problem}", with_version(launch), through(&flag.word));
                found.error(&flag.word.at, message, help);
            }
        }
    }
}

type Fault = (String, String);

fn quoted(launch: &Launch, flag: &Flag) -> Option<Fault> {
    let is_in = |open, close| flag.value.len() > 1 && flag.value.starts_with(open) && flag.value.ends_with(close);
    // A list is read as CSV, which has double quotes of its own.
    let is_csv = launch.flag_type(&flag.name) == Some(FlagType::List) && !flag.value.contains(',');
    if flag.value.contains("{{") && flag.value.contains("}}") {
        return Some(("which is a template that was not filled in".into(), "write the value itself".into()));
    }
    (is_in('"', '"') && !is_csv || is_in('\'', '\'') || is_in('“', '”'))
        .then(|| ("quotes and all".into(), "remove the quotes, or put them round the whole flag".into()))
}

fn wrong_type(launch: &Launch, flag: &Flag) -> Option<Fault> {
    let text = flag.value.as_str();
    let wanted = match launch.flag_type(&flag.name)? {
        FlagType::Bool if go::boolean(text).is_none() && flag.name != "version" => "true or false".into(),
        FlagType::Int if go::integer(text).is_none() => "a whole number".into(),
        FlagType::Float if text.parse::<f64>().is_err() => "a number".into(),
        FlagType::Duration if go::duration(text).is_none() => "a duration with a unit, such as 30s or 1h30m".into(),
        FlagType::Map
            if !matches!(&*flag.name, "runtime-config" | "node-labels")
                && map_entries(flag).any(|(_, value)| value.is_none()) =>
        {
            format!("a list of KEY{}VALUE with commas between", separator(&flag.name))
        }
        _ if flag.name == "register-with-taints" && !text.split(',').all(is_taint) => {
            "a list of KEY=VALUE:EFFECT, where the effect is NoSchedule, PreferNoSchedule or NoExecute".to_owned()
        }
        _ => return None,
    };
    Some(("and exits".into(), format!("it must be {wanted}")))
}

fn is_taint(text: &str) -> bool {
    text.is_empty() || matches!(text.rsplit_once(':'), Some((_, "NoSchedule" | "PreferNoSchedule" | "NoExecute")))
}

fn wrong_choice(launch: &Launch, flag: &Flag) -> Option<Fault> {
    let minor = launch.minor?;
    match (launch.component, flag.name.as_str()) {
        (Component::ApiServer, "enable-admission-plugins" | "disable-admission-plugins" | "admission-control") => {
            let known = Catalog::for_minor(minor)?.admission_plugins();
            let name = flag.value.split(',').find(|name| !name.is_empty() && !known.contains(*name))?;
            let meant = || did_you_mean(closest(name, known.iter().map(String::as_str)), "take it out");
            let help = other_version(Entry::AdmissionPlugin(name), minor).unwrap_or_else(meant);
            Some((format!("and exits because it has no plugin `{}`", short(name)), help))
        }
        // OpenShift's kubelet takes its role labels.
        (Component::Kubelet, "node-labels") if minor >= 16 && !flag.value.contains("node.openshift.io/") => {
            let (key, _) = map_entries(flag).find(|(key, _)| is_reserved_label(key))?;
            let help = "set it with `kubectl label`, or use a key outside kubernetes.io and k8s.io";
            Some((format!("and exits because a kubelet may not set the label `{}`", short(key)), help.into()))
        }
        (Component::Kubelet, "container-runtime") if minor >= 24 && flag.value != "remote" => Some((
            "and exits because its Docker support is gone".into(),
            "use a CRI runtime, and take the flag out".into(),
        )),
        _ => None,
    }
}

fn is_reserved_label(key: &str) -> bool {
    const ALLOWED: [&str; 6] = ["arch", "hostname", "instance-type", "os", "region", "zone"];
    let Some((domain, name)) = key.split_once('/') else { return false };
    let is_under = |parent: &str| domain == parent || domain.ends_with(&format!(".{parent}"));
    let is_open = is_under("node.kubernetes.io") || is_under("kubelet.kubernetes.io") || ALLOWED.contains(&name);
    (is_under("kubernetes.io") || is_under("k8s.io")) && !is_open
}
