use kubeplumb_model::Node;
use kubeplumb_model::config::Format;
use kubeplumb_model::document::{Document, descend, leaves};
use kubeplumb_model::node::distributions::{k0s_flag, microk8s_data};

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "distribution",
    summary: "k0s or MicroK8s does not use a setting where it is written",
    explanation: "A k0s worker takes only the profile that `--profile` names, or else the one called `default`. \
        MicroK8s writes `containerd.toml` anew from its template at each start.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    check_profiles(node, found);
    check_template(node, found);
}

fn check_profiles(node: &Node, found: &mut Findings) -> Option<()> {
    let unit = node.service("k0scontroller.service")?;
    let config = node.configs.iter().find(|config| config.format == Format::K0s)?;
    let profiles: Vec<_> =
        config.document.items(&["spec", "workerProfiles"]).iter().filter_map(|it| it.get("name")).collect();
    let names = || profiles.iter().filter_map(|name| name.as_str());
    let is_on = |flag| k0s_flag(unit, flag).is_some_and(|value| value != "false");
    match k0s_flag(unit, "profile").filter(|name| name != "default") {
        // The profiles are then in the API.
        _ if is_on("enable-dynamic-config") => {}
        Some(name) if (is_on("single") || is_on("enable-worker")) && names().all(|known| known != name) => {
            let (name, path) = (short(&name), &config.document.path);
            let message =
                format!("--profile names `{name}`, which {path} does not define, so the kubelet does not start");
            found.error(&unit.start(), message, "add it to workerProfiles, or fix the name");
        }
        // Other workers may use the profiles of a controller that is not alone.
        None if is_on("single") && names().all(|name| name != "default") => {
            let message = format!(
                "the only worker has no --profile in {}, so it ignores the profile {}",
                unit.start().file,
                short(&list(names()))
            );
            found.warning(&profiles.first()?.at, message, "add --profile to the unit, or call the profile `default`");
        }
        _ => {}
    }
    Some(())
}

fn check_template(node: &Node, found: &mut Findings) -> Option<()> {
    let folder = microk8s_data(node.files)?;
    let [generated, template] = ["containerd", "containerd-template"]
        .map(|name| Document::load_toml(node.files, &format!("{folder}/args/{name}.toml")));
    let (generated, template) = (generated?, template?);
    for (path, entry) in leaves(generated.root.as_ref()?) {
        let source = descend(template.root.as_ref()?, &path).map(|node| node.to_json());
        let has_variable = path
            .iter()
            .enumerate()
            .any(|(depth, _)| template.entries(&path[..depth]).iter().any(|it| it.key.contains('$')));
        if source.is_none_or(|source| source != entry.value.to_json() && !source.to_string().contains('$'))
            && !has_variable
        {
            let message =
                format!("`{}` differs from the template, so the next start writes over it", short(&entry.key));
            found.warning(&entry.key_at, message, format!("make the change in {}", template.path));
        }
    }
    Some(())
}
