use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::document::{descend, items};
use kubeplumb_model::launch::Launch;
use kubeplumb_syntax::{Location, yaml};

use super::{Needs, Rule};
use crate::Findings;
use crate::addresses::{host_of, port_of};
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "probe",
    summary: "A static pod's probe cannot succeed",
    explanation: "A probe keeps its address when a flag moves the port that it asks, and it carries no credentials. \
        The kubelet then kills a healthy process again and again, or never calls it ready.",
    needs: Needs::File,
    check,
};

const OUTCOME: &str = "so the kubelet takes it for broken";

struct Probe<'a> {
    name: &'a str,
    request: &'a yaml::Node,
    host: Option<&'a str>,
    port: Option<i64>,
}

fn check(node: &Node, found: &mut Findings) {
    for manifest in &node.manifests {
        // A sidecar may answer the probes.
        let [written] = manifest.document.items(&["spec", "containers"]) else { continue };
        for container in manifest.pod.iter().flat_map(|pod| &pod.containers) {
            let Some(launch) = container.launch.as_ref().filter(|launch| launch.complete) else { continue };
            for name in ["livenessProbe", "startupProbe", "readinessProbe"] {
                let Some(request) = descend(written, &[name, "httpGet"]) else { continue };
                let port = request.get("port").and_then(|port| {
                    let named = items(written, &["ports"])
                        .iter()
                        .find(|it| it.get("name").and_then(yaml::Node::as_str) == port.as_str());
                    port.as_i64().or_else(|| named?.get("containerPort")?.as_i64())
                });
                let probe = Probe { name, request, host: request.get("host").and_then(yaml::Node::as_str), port };
                if let Some((at, message, help)) = misses(&probe, launch).or_else(|| is_refused(&probe, launch, node)) {
                    found.error(&at, message, help);
                    break;
                }
            }
        }
    }
}

type Fault = (Location, String, &'static str);

fn misses(Probe { name, host, port, .. }: &Probe, launch: &Launch) -> Option<Fault> {
    let port = (*port)?;
    let takes = |bound: &str| {
        let is_local = |it: &str| it == "localhost" || it == "127.0.0.1";
        let is_plain = |it: &str| is_local(it) || it.parse::<std::net::Ipv4Addr>().is_ok();
        host.is_none_or(|host| {
            bound == "0.0.0.0"
                || !is_plain(bound)
                || !is_plain(host)
                || bound == host
                || is_local(bound) && is_local(host)
        })
    };
    let flag = match launch.component {
        Component::Etcd => {
            let flags: Vec<_> = ["listen-metrics-urls", "listen-client-http-urls", "listen-client-urls"]
                .iter()
                .filter_map(|it| launch.line.given(it))
                .collect();
            let mut urls = flags.iter().flat_map(|flag| flag.value.split(','));
            let serves = |url: &str| port_of(url).is_none_or(|it| it == port) && takes(host_of(url));
            *flags.first().filter(|_| launch.line.given("listen-client-urls").is_some() && !urls.any(serves))?
        }
        // The older, plain port had other flags.
        _ if launch.minor.is_some_and(|minor| minor < 24) => return None,
        _ => {
            let moved =
                launch.line.given("secure-port").filter(|flag| flag.value.parse().is_ok_and(|it: i64| it != port));
            moved.or(launch.line.given("bind-address").filter(|flag| !takes(&flag.value)))?
        }
    };
    let (program, value, host) = (launch.program(), short(&flag.value), short(host.unwrap_or_default()));
    let message = format!("{program} has --{} {value} and its {name} asks {host}:{port}, {OUTCOME}", flag.name);
    Some((flag.word.at.clone(), message, "listen there too, or change the probes"))
}

fn is_refused(Probe { name, request, .. }: &Probe, launch: &Launch, node: &Node) -> Option<Fault> {
    let is_secure = request.get("scheme").and_then(yaml::Node::as_str) == Some("HTTPS");
    if launch.component != Component::ApiServer || !is_secure || request.get("httpHeaders").is_some() {
        return None;
    }
    let path = request.get("path")?.as_str()?.split('?').next()?;
    let by_file = || {
        let config = node.configs.iter().find(|config| config.format.is("AuthenticationConfiguration"))?;
        let anonymous = config.document.get(&["anonymous"])?;
        let paths = items(anonymous, &["conditions"]);
        let is_open = anonymous.get("enabled").and_then(yaml::Node::as_bool) == Some(true)
            && (paths.is_empty() || paths.iter().any(|it| it.get("path").and_then(yaml::Node::as_str) == Some(path)));
        (!is_open).then(|| (anonymous.at.clone(), "`anonymous`"))
    };
    let flag = launch.line.given("anonymous-auth").filter(|flag| launch.value_of(flag) == false);
    let (at, cause) = flag.map(|flag| (flag.word.at.clone(), "--anonymous-auth=false")).or_else(by_file)?;
    let message = format!("{cause} makes the API server answer 401 to its {name} at {}, {OUTCOME}", short(path));
    Some((
        at,
        message,
        "allow anonymous requests for /livez, /readyz and /healthz, under `anonymous.conditions` in an authentication configuration",
    ))
}
