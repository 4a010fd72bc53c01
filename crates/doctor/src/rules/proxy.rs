use std::net::IpAddr;

use ipnet::IpNet;
use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::document::{Document, descend};
use kubeplumb_model::node::Runtime;
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_syntax::Sourced;

use super::{Needs, Rule};
use crate::Findings;
use crate::addresses::host_of;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "proxy",
    summary: "Traffic within the cluster is sent to the HTTP proxy",
    explanation: "A program with `HTTPS_PROXY` sends everything there that `NO_PROXY` does not name. The API server \
        calls webhooks by names that end in `.svc`, which no address range covers. Network plugins inherit \
        the container runtime's variables.",
    needs: Needs::Node,
    check,
};

type Variables = [(String, Sourced<String>)];

fn check(node: &Node, found: &mut Findings) {
    let mut judge = |variables: &Variables, host: &str, entry: &str, traffic: String| {
        let get = |name: &str| {
            let names = [name.to_uppercase(), name.into()];
            names.iter().find_map(|name| variables.iter().rfind(|(known, it)| known == name && !it.value.is_empty()))
        };
        if let Some((_, proxy)) = get("https_proxy")
            && !is_exempt(host, get("no_proxy").map_or("", |(_, it)| &it.value))
        {
            let at = get("no_proxy").map_or(&proxy.at, |(_, it)| &it.at);
            found.warning(
                at,
                format!("no_proxy lacks {}, so {traffic} go to the proxy", short(entry)),
                "add it to NO_PROXY",
            );
        }
    };
    // An API server under a name, or at a public address, may well lie beyond the proxy.
    let private_server = |kubeconfig: &str| {
        let document = Document::load(node.files, kubeconfig)?;
        let server = host_of(descend(document.items(&["clusters"]).first()?, &["cluster", "server"])?.as_str()?);
        server.parse::<std::net::Ipv4Addr>().ok().filter(|it| it.is_private()).map(|it| it.to_string())
    };
    for program in &node.programs {
        let (launch, name) = (&program.launch, program.launch.program());
        let kubeconfig = launch.line.given("kubeconfig").and_then(|flag| launch.view.host_path(&flag.value));
        if launch.component == Component::ApiServer {
            judge(&program.environment, "hook.default.svc", ".svc", "the API server's calls to webhooks".into());
        } else if let Some(server) =
            kubeconfig.filter(|_| !program.environment.is_empty()).and_then(|it| private_server(&it))
        {
            judge(&program.environment, &server, &server, format!("the calls of {name} to the API"));
        }
    }
    let Some(network) = &node.network else { return };
    let unit = node.service(if network.runtime == Runtime::CriO { "crio.service" } else { "containerd.service" });
    let variables = unit.iter().flat_map(|unit| unit.environment.effective());
    let variables: Vec<_> = variables.map(|variable| (variable.name.clone(), variable.sourced())).collect();
    for plugin in network.plugins() {
        let kubeconfig = descend(plugin, &["kubernetes", "kubeconfig"]).or(plugin.get("kubeconfig"));
        if let Some(server) = kubeconfig.and_then(|path| private_server(path.as_str()?)) {
            judge(&variables, &server, &server, "the network plugin's calls to the API".into());
        }
    }
}

/// As Go's `httpproxy` decides.
fn is_exempt(host: &str, no_proxy: &str) -> bool {
    no_proxy.contains([UNKNOWN, '$'])
        || no_proxy.split(',').map(str::trim).any(|entry| match (entry.parse::<IpNet>(), host.parse::<IpAddr>()) {
            (Ok(range), Ok(address)) => range.contains(&address),
            _ => {
                let name = host_of(entry).trim_start_matches(['*', '.']);
                entry == "*"
                    || host == name
                    || !name.is_empty() && host.ends_with(&format!(".{name}"))
                    || name.ends_with(".svc") && host.ends_with(".svc")
            }
        })
}
