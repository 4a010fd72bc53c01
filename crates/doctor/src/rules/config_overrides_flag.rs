use kubeplumb_catalog::{Component, overlay};
use kubeplumb_model::Node;
use kubeplumb_model::program::Program;

use super::{Needs, Rule};
use crate::Findings;
use crate::values::same;
use crate::wording::{list, show_json};

pub const RULE: Rule = Rule {
    name: "config-overrides-flag",
    summary: "A flag is ignored because a config file is given",
    explanation: "Given `--config`, kube-proxy and the scheduler ignore each flag that has a field in the file, \
        whether or not the file sets that field. Given `--config-file`, etcd ignores all its other flags and \
        its `ETCD_` variables.",
    needs: Needs::File,
    check,
};

const SCHEDULER_FIELDS: [(&str, &str); 6] = [
    ("contention-profiling", "enableContentionProfiling"),
    ("kube-api-burst", "clientConnection.burst"),
    ("kube-api-content-type", "clientConnection.contentType"),
    ("kube-api-qps", "clientConnection.qps"),
    ("kubeconfig", "clientConnection.kubeconfig"),
    ("profiling", "enableProfiling"),
];

fn check(node: &Node, found: &mut Findings) {
    for program in &node.programs {
        match program.launch.component {
            Component::Etcd => check_etcd(program, found),
            _ => check_fields(program, found),
        }
    }
}

fn check_fields(Program { launch, config, .. }: &Program, found: &mut Findings) {
    let Some(config) = config.as_ref().filter(|config| config.error.is_none()) else { return };
    for flag in &launch.line.flags {
        let field = match launch.component {
            Component::KubeProxy => overlay::kube_proxy_field_for_flag(&flag.name),
            _ => SCHEDULER_FIELDS.into_iter().find(|(name, _)| *name == flag.name).map(|(_, field)| field),
        };
        let Some(field) = field.filter(|field| *field != "hostnameOverride" && !field.starts_with("logging.")) else {
            continue;
        };
        let in_file = config.get(&field.split('.').collect::<Vec<_>>()).map(|node| node.to_json());
        if in_file.as_ref().is_some_and(|value| same(value, &launch.value_of(flag))) {
            continue;
        }
        let used = in_file.map_or("the default".into(), |value| show_json(field, &value));
        let message = format!(
            "{} ignores --{} because it is given --config, and uses {used} for {field}",
            launch.program(),
            flag.name
        );
        found.warning(&flag.word.at, message, format!("set {field} in {} instead", config.path));
    }
}

fn check_etcd(Program { launch, environment, .. }: &Program, found: &mut Findings) {
    let variable = environment.iter().find(|(name, _)| name == "ETCD_CONFIG_FILE").map(|(_, file)| &file.value);
    let Some(file) =
        launch.line.given("config-file").map(|flag| &flag.value).or(variable).filter(|file| !file.is_empty())
    else {
        return;
    };
    let flags = launch.line.flags.iter().map(|flag| (format!("--{}", flag.name), &flag.word.at));
    let variables = environment.iter().filter(|(name, _)| {
        super::etcd_environment::flag_for(name).is_some_and(|flag| launch.flag_type(&flag).is_some())
    });
    let all = flags.chain(variables.map(|(name, value)| (name.clone(), &value.at)));
    let ignored: Vec<_> = all.filter(|(name, _)| name != "--config-file" && name != "ETCD_CONFIG_FILE").collect();
    if let Some((_, at)) = ignored.first() {
        let message =
            format!("etcd ignores {} because it is given --config-file", list(ignored.iter().map(|(name, _)| name)));
        found.warning(at, message, format!("move the settings into {file}"));
    }
}
