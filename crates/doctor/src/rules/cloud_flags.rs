use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::cloud::PROVIDERS;
use kubeplumb_model::program::Program;
use kubeplumb_syntax::Severity;
use kubeplumb_syntax::pflag::Flag;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{short, with_version};

pub const RULE: Rule = Rule {
    name: "cloud-flags",
    summary: "The components disagree about the cloud provider",
    explanation: "A built-in provider must be given to the kubelet and the control plane alike, with its config file. \
        With an external one, the kubelet needs `--cloud-provider=external`. The built-in providers were \
        removed between 1.26 and 1.31, and their names now stop the component.",
    needs: Needs::File,
    check,
};

fn provider(program: &Program) -> Option<&Flag> {
    program.launch.line.given("cloud-provider").filter(|flag| flag.value.chars().all(char::is_alphanumeric))
}

fn check(node: &Node, found: &mut Findings) {
    let takes_provider = |program: &&Program| match program.launch.component {
        Component::ApiServer => program.launch.minor.is_none_or(|minor| minor < 33),
        component => matches!(component, Component::Kubelet | Component::ControllerManager),
    };
    let programs: Vec<&Program> = node.programs.iter().filter(takes_provider).take(100).collect();
    check_controller_pod(node, &programs, found);
    for program in &programs {
        match provider(program) {
            Some(flag) if flag.value != "external" => check_built_in(program, flag, &programs, found),
            _ if !program.has_all_its_flags() => {}
            own => check_against_others(program, own.is_some(), &programs, found),
        }
    }
}

fn check_built_in(program: &Program, flag: &Flag, all: &[&Program], found: &mut Findings) {
    let (launch, name) = (&program.launch, short(&flag.value));
    let removed = PROVIDERS.into_iter().find(|(known, _)| *known == name).map_or(31, |(_, removed)| removed);
    let is_gone = launch.minor.is_some_and(|minor| minor >= removed);
    let with_config = all.iter().find(|other| other.launch.line.given("cloud-config").is_some());
    let needs_config = match launch.component {
        Component::Kubelet => matches!(name.as_str(), "openstack" | "azure"),
        Component::ControllerManager if with_config.is_some() => true,
        _ => matches!(name.as_str(), "openstack" | "azure" | "vsphere"),
    };
    if is_gone {
        let message =
            format!("{} has no built-in provider for --cloud-provider={name}, and exits", with_version(launch));
        found.error(
            &flag.word.at,
            message,
            "write `--cloud-provider=external`, and run the cloud's own controller manager",
        );
    } else if needs_config && program.has_all_its_flags() && launch.line.given("cloud-config").is_none() {
        let other = with_config
            .map(|other| format!(", which {} gets at {}", other.launch.program(), other.launch.at))
            .unwrap_or_default();
        let message = format!("{} has --cloud-provider={name} and no --cloud-config{other}", launch.program());
        found.error(&flag.word.at, message, "give it the same config file as the other components");
    }
}

fn check_against_others(program: &Program, is_external: bool, all: &[&Program], found: &mut Findings) {
    let launch = &program.launch;
    let given = || all.iter().filter_map(|other| Some((other.launch.program(), provider(other)?)));
    let built_in = given().find(|(_, flag)| flag.value != "external");
    let external = given().next().filter(|_| launch.component == Component::Kubelet && !is_external);
    if let Some((other, flag)) = built_in.or(external) {
        // The API server used it only to label volumes, and a migration mixes the two kinds for a while.
        let is_harmless =
            is_external || launch.component == Component::ApiServer && launch.minor.is_none_or(|minor| minor >= 23);
        let own = if is_external { "--cloud-provider=external" } else { "no --cloud-provider" };
        let message = format!(
            "{} has {own}, and {other} has --cloud-provider={} at {}",
            launch.program(),
            flag.value,
            flag.word.at
        );
        let severity = if is_harmless { Severity::Note } else { Severity::Warning };
        found.add(severity, &launch.at, message, "give each the same --cloud-provider and --cloud-config");
    } else if let Some(flag) =
        launch.line.given("cloud-config").filter(|_| !is_external && launch.flag_type("cloud-config").is_some())
    {
        let message = format!("{} ignores --cloud-config, because it has no --cloud-provider", launch.program());
        found.warning(&flag.word.at, message, "add --cloud-provider, or take this flag out");
    }
}

fn check_controller_pod(node: &Node, all: &[&Program], found: &mut Findings) {
    let mut pods = node.manifests.iter().flat_map(|manifest| &manifest.pod);
    let Some(pod) = pods.find(|pod| pod.name.contains("cloud-controller-manager")) else { return };
    let kubelets = all.iter().filter(|program| program.launch.component == Component::Kubelet);
    for Program { launch, .. } in kubelets.filter(|program| program.launch.complete && provider(program).is_none()) {
        let message = format!(
            "kubelet has no --cloud-provider=external, so the controller in {} never sets up its Node",
            pod.at.file
        );
        found.warning(&launch.at, message, "add the flag, and register the Node again");
    }
}
