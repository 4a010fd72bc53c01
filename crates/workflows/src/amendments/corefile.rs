//! Edits a Corefile's forwarders, and leaves all else in it as it is.

use anyhow::{Result, ensure};
use kubeplumb_protocol::Amendments;

const RESOLVERS: &str = "/etc/resolv.conf";
const ADDED: &str = " # added by kubeplumb";

/// What only `earlier` releases have set is taken back.
pub fn amend(text: &str, wanted: &Amendments, earlier: &[&Amendments]) -> Result<String> {
    let (mut amended, mut zones, mut has_root) = (String::new(), wanted.dns_zones.clone(), false);
    for block in blocks(text) {
        let header = block.lines().map(str::trim).find(|line| line.contains('{') && !line.starts_with('#'));
        let zone =
            header.unwrap_or_default().trim_start_matches("dns://").split([':', ' ', '{']).next().unwrap_or_default();
        let was_made =
            |it: &&Amendments| it.dns_zones.get(zone).is_some_and(|servers| block_for(zone, servers) == block);
        if zone == "." {
            has_root = true;
            amended += &with_upstreams(block, wanted, earlier);
        } else if let Some(servers) = zones.remove(zone) {
            amended += &forwarding(block, &servers.join(" "));
        } else if !earlier.iter().any(was_made) {
            amended += block;
        }
    }
    ensure!(
        has_root || wanted.dns_upstreams.is_empty(),
        "`network.dns.upstreams` needs a block for `.` in CoreDNS's Corefile"
    );
    for (zone, servers) in zones {
        amended += if amended.ends_with('\n') { "" } else { "\n" };
        amended += &block_for(&zone, &servers);
    }
    Ok(amended)
}

fn block_for(zone: &str, servers: &[String]) -> String {
    format!("{zone}:53 {{\n    errors\n    forward . {}\n}}\n", servers.join(" "))
}

fn with_upstreams(block: &str, wanted: &Amendments, earlier: &[&Amendments]) -> String {
    let is_in_force =
        |it: &&Amendments| !it.dns_upstreams.is_empty() && forwarding(block, &it.dns_upstreams.join(" ")) == block;
    match &wanted.dns_upstreams[..] {
        [] if !earlier.iter().any(is_in_force) => block.into(),
        [] if block.contains(ADDED) => block.split_inclusive('\n').filter(|line| !line.contains(ADDED)).collect(),
        [] => forwarding(block, RESOLVERS),
        servers => forwarding(block, &servers.join(" ")),
    }
}

fn forwarding(block: &str, servers: &str) -> String {
    const START: &str = "forward . ";
    let Some(line) = block.lines().find(|line| line.trim_start().starts_with(START)) else {
        let (start, end) = block.split_at(block.rfind('}').unwrap_or(block.len()));
        return format!("{start}    {START}{servers}{ADDED}\n{end}");
    };
    let present = line.trim_start().split(['{', '#']).next().unwrap_or_default().trim_end();
    block.replacen(line, &line.replacen(present, &format!("{START}{servers}"), 1), 1)
}

/// Each server block, with what comes before it.
fn blocks(text: &str) -> Vec<&str> {
    let (mut blocks, mut start, mut end, mut depth) = (Vec::new(), 0, 0, 0);
    for line in text.split_inclusive('\n') {
        let code = line.split('#').next().unwrap_or_default();
        (end, depth) =
            (end + line.len(), (depth + code.matches('{').count()).saturating_sub(code.matches('}').count()));
        if depth == 0 && code.contains('}') || end == text.len() {
            blocks.push(&text[std::mem::replace(&mut start, end)..end]);
        }
    }
    blocks
}

#[test]
fn forwarders_come_and_go_and_the_rest_stays() {
    let wanted = Amendments {
        dns_upstreams: vec!["192.0.2.1".into(), "192.0.2.2:54".into()],
        dns_zones: [("corp.example".into(), vec!["192.0.2.3".into()])].into(),
        ..Amendments::default()
    };
    let kubeadms = ".:53 {\n    forward . /etc/resolv.conf {\n       max_concurrent 1000\n    }\n}\n# mine\nown:53 {\n    whoami\n}\n";
    let amend = |text: &str, wanted, earlier: &[_]| amend(text, wanted, earlier).unwrap();
    let none = &Amendments::default();
    assert!(
        amend(".:53 {\n}\ncorp.example {\n    cache\n    forward . 192.0.2.3\n}\n", none, &[&wanted]).contains("cache")
    );
    for text in [kubeadms, ".:53 {\n    errors\n}\n"] {
        let amended = amend(text, &wanted, &[]);
        assert!(amended.contains("    forward . 192.0.2.1 192.0.2.2:54 ") && !amended.contains(RESOLVERS), "{amended}");
        assert!(amended.ends_with("}\ncorp.example:53 {\n    errors\n    forward . 192.0.2.3\n}\n"), "{amended}");
        assert_eq!(amend(&amended, &wanted, &[&wanted]), amended);
        assert_eq!(amend(&amended, none, &[]), amended);
        assert_eq!(amend(&amended, none, &[&wanted]), text);
    }
}
