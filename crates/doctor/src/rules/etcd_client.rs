use kubeplumb_catalog::Component::{ApiServer, Etcd};
use kubeplumb_model::Node;

use super::{Needs, Rule};
use crate::Findings;
use crate::addresses::{host_of, is_loopback, is_wildcard, port_of};
use crate::certificates::Certificates;
use crate::constraints::Subject;
use crate::redact::mask;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "etcd-client",
    summary: "The API server cannot connect to the etcd on its own node",
    explanation: "An entry of `--etcd-servers` that leads to this node's etcd must have that listener's scheme, and a \
        host that etcd's certificate names. An etcd that has a CA wants a certificate from each client.",
    needs: Needs::Node,
    check: |node, found| _ = check(node, found),
};

fn check(node: &Node, found: &mut Findings) -> Option<()> {
    let [api, etcd] = [ApiServer, Etcd].map(|it| Subject { program: node.program(it), ..Subject::default() });
    let (servers, listeners) = (api.given("--etcd-servers")?, etcd.given("--listen-client-urls")?.value);
    let advertised = etcd.text("--advertise-client-urls").unwrap_or_default();
    let served = node.references().into_iter().find(|it| it.launch.component == Etcd && it.name == "--cert-file");
    let served = served.and_then(|it| Some((Certificates::read(node.contents(&it)?.as_bytes()), it.path)));
    let is_secure = |url: &str| url.starts_with("https://");
    for server in servers.value.split(',').filter(|url| url.starts_with("http")) {
        let host = host_of(server);
        let is_own = is_loopback(host) || advertised.split(',').any(|url| host_of(url) == host);
        let reaches = |own: &str| own == host || is_own && is_wildcard(own) || is_loopback(own) && is_loopback(host);
        let reached: Vec<_> =
            listeners.split(',').filter(|url| port_of(url) == port_of(server) && reaches(host_of(url))).collect();
        let Some(listener) = reached.first() else { continue };
        let wants_certificate = etcd.given("--trusted-ca-file").is_some_and(|it| !it.value.is_empty());
        let (fault, help) = if reached.iter().all(|url| is_secure(url) != is_secure(server)) {
            (format!("etcd listens at {}", short(listener)), "give both the same scheme")
        } else if !is_secure(server) {
            continue;
        } else if wants_certificate && api.text("--etcd-certfile").is_some_and(|path| path.is_empty()) {
            ("--etcd-certfile is not set, which etcd wants".into(), "set --etcd-certfile and --etcd-keyfile")
        } else if let Some((_, path)) = served.as_ref().filter(|(it, _)| it.covers(host) == Some(false)) {
            (format!("{} is not valid for that host", short(path)), "use a name that it has, or issue it again")
        } else {
            continue;
        };
        let (server, outcome) = (short(&mask(server)), "so the API server cannot connect");
        found.warning(&servers.at, format!("--etcd-servers has {server} and {fault}, {outcome}"), help);
    }
    Some(())
}
