//! A host's own firewall judges the packets of pods too, so open ports are not enough.

use ipnet::IpNet;

use crate::ssh::survey::Survey;

/// One for each running firewall that does not trust all of `ranges`.
pub fn problems(survey: &Survey, ranges: &[IpNet]) -> Vec<Option<String>> {
    let problem = |(name, commands): (&str, Vec<String>)| {
        (!commands.is_empty()).then(|| {
            format!(
                "{name} would drop the traffic of pods and Services: run `{}`, and keep the nodes' ports open",
                commands.join(" && ")
            )
        })
    };
    [("firewalld", firewalld(survey, ranges)), ("ufw", ufw(survey, ranges))].map(problem).into()
}

/// The commands that are still to be run.
fn firewalld(survey: &Survey, ranges: &[IpNet]) -> Vec<String> {
    let lines = survey.all("firewalld");
    let (mut zone, mut accepts, mut trusted) = ("", false, Vec::new());
    for line in lines {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, ..] if !line.starts_with(char::is_whitespace) => zone = name,
            // The pod network's links are in the default zone.
            ["target:", "ACCEPT"] if zone == survey.one("firewalld-default") => return Vec::new(),
            ["target:", target] => accepts = target == "ACCEPT",
            ["sources:", ref sources @ ..] if accepts => trusted.extend_from_slice(sources),
            _ => {}
        }
    }
    let untrusted = ranges.iter().filter(|range| !lines.is_empty() && !covers(&trusted, range));
    let mut commands: Vec<_> =
        untrusted.map(|range| format!("firewall-cmd --permanent --zone=trusted --add-source={range}")).collect();
    if !commands.is_empty() {
        commands.push("firewall-cmd --reload".into());
    }
    commands
}

fn ufw(survey: &Survey, ranges: &[IpNet]) -> Vec<String> {
    let lines = survey.all("ufw");
    let defaults = lines.iter().find(|line| line.starts_with("Default:")).map_or("", String::as_str);
    let mut commands = Vec::new();
    for (policies, direction, command) in [
        (&["deny (incoming)", "reject (incoming)"][..], "IN", "ufw allow from"),
        (&["deny (outgoing)", "reject (outgoing)"], "OUT", "ufw allow out to"),
        // A pod network's own forwarding rules come before ufw's `deny`, but after its `reject`.
        (&["reject (routed)"], "FWD", "ufw route allow from"),
    ] {
        if policies.iter().any(|policy| defaults.contains(policy)) {
            let allowed: Vec<_> = lines.iter().filter_map(|line| allowed_by_ufw(line, direction)).collect();
            let denied = ranges.iter().filter(|range| !covers(&allowed, range));
            commands.extend(denied.map(|range| format!("{command} {range}")));
        }
    }
    commands
}

/// The range that a line of `ufw status verbose` allows on every port.
fn allowed_by_ufw<'a>(line: &'a str, direction: &str) -> Option<&'a str> {
    let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with(['#', '('])).collect();
    match words[..] {
        [range, "ALLOW", "OUT", "Anywhere"] if direction == "OUT" => Some(range),
        ["Anywhere", "ALLOW", way, range] if way == direction && way != "OUT" => Some(range),
        _ => None,
    }
}

fn covers(allowed: &[&str], range: &IpNet) -> bool {
    allowed.iter().any(|text| *text == "Anywhere" || text.parse::<IpNet>().is_ok_and(|wide| wide.contains(range)))
}
