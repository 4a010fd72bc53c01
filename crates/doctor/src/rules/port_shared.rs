use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::program::{Origin, Program};
use kubeplumb_syntax::Location;

use super::{Needs, Rule};
use crate::Findings;
use crate::addresses::{host_of, is_wildcard, port_of};
use crate::constraints::Subject;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "port-shared",
    summary: "Two listeners are given the same port",
    explanation: "The second to start cannot bind it. A listener on 0.0.0.0 takes the port on every address. Static \
        pods count where they use the host's network.",
    needs: Needs::File,
    check,
};

const KUBELET: [(&str, &str); 3] =
    [("port", "address"), ("readOnlyPort", "address"), ("healthzPort", "healthzBindAddress")];
/// The field, the flag and the default.
const KUBE_PROXY: [(&str, &str, &str); 2] = [
    ("metricsBindAddress", "--metrics-bind-address", "127.0.0.1:10249"),
    ("healthzBindAddress", "--healthz-bind-address", "0.0.0.0:10256"),
];
const ETCD: [&str; 3] = ["--listen-client-urls", "--listen-peer-urls", "--listen-metrics-urls"];
const MAX_LISTENERS: usize = 50;

struct Listener {
    program: &'static str,
    setting: &'static str,
    host: String,
    port: i64,
    /// `None` for a default.
    at: Option<Location>,
}

fn check(node: &Node, found: &mut Findings) {
    // Two of one component have a rule of their own.
    let is_first = |it: &&Program| node.program(it.launch.component).is_some_and(|first| std::ptr::eq(first, *it));
    let programs = node.programs.iter().filter(is_first).filter(|it| is_on_host(node, it));
    let all: Vec<_> =
        programs.flat_map(|it| listeners(node, it)).filter(|it| it.port > 0).take(MAX_LISTENERS).collect();
    for (index, one) in all.iter().enumerate() {
        for other in all[..index].iter().filter(|other| clash(one, other)) {
            let Some(at) = one.at.as_ref().or(other.at.as_ref()) else { continue };
            let [first, second] =
                [other, one].map(|it| format!("{}'s {} on `{}`", it.program, it.setting, short(&it.host)));
            let message = format!("{first} and {second} both take port {}, so one cannot listen", one.port);
            found.error(at, message, "give one of them another port or address");
        }
    }
}

/// etcd serves the URLs of one flag that have the same address on one socket.
fn clash(one: &Listener, other: &Listener) -> bool {
    let is_one_setting = (one.program, one.setting) == (other.program, other.setting);
    let overlap =
        if one.host == other.host { !is_one_setting } else { is_wildcard(&one.host) || is_wildcard(&other.host) };
    one.port == other.port && overlap
}

fn is_on_host(node: &Node, program: &Program) -> bool {
    let Origin::Pod(file) = &program.origin else { return true };
    let mut manifests = node.manifests.iter().filter(|manifest| manifest.file == *file);
    manifests.any(|it| it.document.get(&["spec", "hostNetwork"]).and_then(|it| it.as_bool()) == Some(true))
}

fn listeners(node: &Node, program: &Program) -> Vec<Listener> {
    let kubelet = node.kubelets.first().filter(|_| program.launch.component == Component::Kubelet);
    let document = program.config.as_ref().and_then(|config| config.root.as_ref());
    let settings = Subject { program: Some(program), kubelet, document, zero_is_default: true, ..Subject::default() };
    let listener = |setting: &'static str, host: &str, port| {
        let at = settings.given(setting).map(|given| given.at);
        Some(Listener { program: program.launch.program(), setting, host: host.into(), port, at })
    };
    let of_pair = |(port, host)| listener(port, &settings.text(host)?, settings.text(port)?.parse().ok()?);
    let of_url = |setting, url: &str| listener(setting, host_of(url), port_of(url)?);
    let shares = ["--permit-port-sharing", "--socket-reuse-port"].iter().any(|flag| settings.given(flag).is_some());
    match program.launch.component {
        _ if shares => Vec::new(),
        Component::Kubelet => KUBELET.into_iter().filter_map(of_pair).collect(),
        Component::KubeProxy => {
            let of_setting = |(field, flag, default)| {
                let setting = if program.launch.line.given("config").is_some() { field } else { flag };
                let address = settings.text(setting)?;
                of_url(setting, if address.is_empty() && setting == field { default } else { &address })
            };
            KUBE_PROXY.into_iter().filter_map(of_setting).collect()
        }
        Component::Etcd => {
            let of_flag = |flag| {
                let urls = settings.text(flag).unwrap_or_default();
                urls.split(',')
                    .filter(|url| url.starts_with("http"))
                    .filter_map(|url| of_url(flag, url))
                    .collect::<Vec<_>>()
            };
            ETCD.into_iter().flat_map(of_flag).collect()
        }
        _ => Vec::from_iter(of_pair(("--secure-port", "--bind-address"))),
    }
}
