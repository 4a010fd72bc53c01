use std::time::Duration;

use crate::findings::{Findings, Problem};
use crate::formats::{Format, credentials, is_dns_label, is_dns_name, is_host, seconds};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{MaxUnavailable, Rollout};

const BUDGET: Format =
    Format::new("a count of at least 1, or a percentage from 1% to 100%", "25%", |text| budget(text).is_some());
const TIMEOUT: Format = Format::new("a duration from 1s to 24h, with its unit", "5m", |text| timeout(text).is_some());
const SOAK: Format = Format::new("a duration from 0s to 24h, with its unit", "2m", |text| soak(text).is_some());
const WORKLOAD: Format = Format::new(
    "NAMESPACE/KIND/NAME, where the kind is Deployment, StatefulSet or DaemonSet",
    "shop/deployment/web",
    |text| workload(text).is_some(),
);
const URL: Format = Format::new("an http or https URL", "http://web.shop:8080/healthz", is_url).vetted(credentials);
const MOST_CHECKS: usize = 20;

pub fn shape() -> Record {
    let check = Record::new("a key of a check")
        .described("workload", Shape::Text(&WORKLOAD), "It must be as available after a node's turn as before it.")
        .described("http", Shape::Text(&URL), "It must answer 2xx when asked from the node's pod network.")
        .exclusive(&["workload", "http"]);
    Record::new("a key of `rollout`")
        .described("maxUnavailable", Shape::Text(&BUDGET), "How many of a group's nodes change at once. 1 by default.")
        .described("timeout", Shape::Text(&TIMEOUT), "How long one node may take, besides its soak. 5m by default.")
        .described("soak", Shape::Text(&SOAK), "How long a group's first changed node must stay well. 0s by default.")
        .described("checks", Shape::list(check.into()), "What must hold after each node's turn, or it is rolled back.")
}

pub fn read(rollout: Option<&Item>, findings: &mut Findings) -> Rollout {
    let text = |key| rollout.and_then(|rollout| rollout.text_of(key));
    let checks = rollout.map_or(&[][..], |rollout| rollout.items_of("checks"));
    for empty in checks.iter().filter(|check| check.is_map() && check.entries().next().is_none()) {
        findings.refuse(
            "rollout.checks",
            &empty.at,
            Problem::invalid("has an empty check", "give it `workload` or `http`"),
        );
    }
    if let Some(extra) = checks.get(MOST_CHECKS) {
        let problem = Problem::invalid(format!("has more than {MOST_CHECKS} checks"), "keep those that matter most");
        findings.refuse("rollout.checks", &extra.at, problem);
    }
    let checked = |key| checks.iter().filter_map(move |check| check.text_of(key));
    Rollout {
        max_unavailable: text("maxUnavailable").and_then(budget).unwrap_or(MaxUnavailable::Count(1)),
        timeout: text("timeout").and_then(timeout).unwrap_or(Duration::from_mins(5)),
        soak: text("soak").and_then(soak).unwrap_or_default(),
        workloads: checked("workload").filter_map(workload).collect(),
        urls: checked("http").map(String::from).collect(),
    }
}

fn workload(text: &str) -> Option<String> {
    let [namespace, kind, name] = text.split('/').collect::<Vec<_>>().try_into().ok()?;
    let kind = kind.to_lowercase();
    let is_known = matches!(&*kind, "deployment" | "statefulset" | "daemonset");
    (is_known && is_dns_label(namespace) && is_dns_name(name)).then(|| format!("{namespace}/{kind}/{name}"))
}

fn is_url(text: &str) -> bool {
    let Some(rest) = text.strip_prefix("http://").or(text.strip_prefix("https://")) else { return false };
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    let (host, port) = authority.split_once(':').unwrap_or((authority, "80"));
    let is_allowed = |c: char| c.is_ascii_graphic() && !"\"<>\\`#".contains(c);
    is_host(host)
        && port.parse::<u16>().is_ok_and(|port| port > 0)
        && text.len() <= 2000
        && text.chars().all(is_allowed)
}

fn soak(text: &str) -> Option<Duration> {
    seconds(text)
        .filter(|seconds| (0.0..=86_400.0).contains(seconds))
        .map(|seconds| Duration::from_secs_f64(seconds.ceil()))
}

fn budget(text: &str) -> Option<MaxUnavailable> {
    match text.strip_suffix('%') {
        Some(percent) => {
            percent.parse().ok().filter(|percent| (1..=100).contains(percent)).map(MaxUnavailable::Percent)
        }
        None => text.parse().ok().filter(|count| *count > 0).map(MaxUnavailable::Count),
    }
}

fn timeout(text: &str) -> Option<Duration> {
    seconds(text).filter(|seconds| (1.0..=86_400.0).contains(seconds)).map(Duration::from_secs_f64)
}
