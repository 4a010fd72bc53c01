use std::collections::BTreeSet;

use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_syntax::Sourced;

use super::{Needs, Rule};
use crate::Findings;
use crate::constraints::Subject;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "etcd-member",
    summary: "etcd's account of itself does not add up",
    explanation: "A new member exits unless `--initial-cluster` lists it, by its name and with the peer URLs that it \
        advertises. Any member exits when it is to serve https with no certificate, or when its election \
        timeout is under five heartbeats.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for program in node.programs.iter().filter(|program| program.launch.component == Component::Etcd) {
        let etcd = Subject { program: Some(program), ..Subject::default() };
        let data = etcd.text("--data-dir").and_then(|folder| program.launch.view.host_path(&folder));
        if !data.is_some_and(|folder| node.files.exists(&format!("{folder}/member"))) {
            check_listed(&etcd, found);
        }
        for (urls, prefix) in [("--listen-client-urls", "--"), ("--listen-peer-urls", "--peer-")] {
            let lacks = |name| etcd.text(&format!("{prefix}{name}")).is_some_and(|it| it.is_empty() || it == "false");
            if let Some(Sourced { at, .. }) = etcd.given(urls).filter(|urls| urls.value.contains("https://"))
                && lacks("cert-file")
                && lacks("auto-tls")
            {
                let message = format!("{urls} has an https URL and {prefix}cert-file is not set, so etcd exits");
                found.error(&at, message, format!("set {prefix}cert-file and {prefix}key-file"));
            }
        }
        let names = ["--heartbeat-interval", "--election-timeout"];
        let milliseconds = |n: usize| etcd.text(names[n])?.parse::<u64>().ok().or(Some([100, 1000][n]));
        if let [Some(beat), Some(election)] = [0, 1].map(milliseconds)
            && let Some(Sourced { at, .. }) = names.iter().find_map(|name| etcd.given(name))
            && election / 5 < beat
        {
            let message = format!("--heartbeat-interval is {beat} and --election-timeout is {election}, so etcd exits");
            found.error(&at, message, "make the timeout at least five times the interval");
        }
    }
}

fn check_listed(etcd: &Subject, found: &mut Findings) -> Option<()> {
    let (Sourced { value: members, at }, name) = (etcd.given("--initial-cluster")?, etcd.text("--name")?);
    let name = if name.is_empty() { "default".into() } else { name };
    let members: Vec<_> = members.split(',').map(|member| member.trim().split_once('=')).collect::<Option<_>>()?;
    let listed: BTreeSet<&str> = members.iter().filter(|(member, _)| *member == name).map(|(_, url)| *url).collect();
    if listed.is_empty() {
        let others = list(members.iter().map(|(member, _)| short(member)));
        let message = format!("--name is `{}` and --initial-cluster lists {others}, so a new etcd exits", short(&name));
        found.error(&at, message, "list this member under its own name");
        return None;
    }
    // etcd resolves names before it compares.
    let advertised = etcd.given("--initial-advertise-peer-urls")?.value;
    let is_numeric = |url: &str| crate::addresses::host_of(url).parse::<std::net::IpAddr>().is_ok();
    let own: BTreeSet<&str> = advertised.split(',').map(str::trim).collect();
    if own != listed && own.iter().chain(&listed).all(|url| is_numeric(url)) {
        let (own, listed) = (short(&list(own)), short(&list(listed)));
        let message = format!(
            "--initial-advertise-peer-urls is {own} and --initial-cluster has {listed} for this member, so a new etcd exits"
        );
        found.error(&at, message, "give both the same URLs");
    }
    Some(())
}
