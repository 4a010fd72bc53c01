//! A row for each add-on, and for each of the spec's settings for CoreDNS.

use anyhow::Result;
use kubeplumb_plan::Desired;
use kubeplumb_plan::Snapshot;
use kubeplumb_protocol::{Observation, Verdict};
use kubeplumb_render::Rendered;
use serde_json::{Value, json};

use super::Row;
use crate::add_ons::readiness::shortfall;
use crate::add_ons::survey::{Standing, standings};
use crate::amendments::{self, Part};
use crate::api::Api;

pub fn rows(desired: &Desired, api: &Api) -> Result<Vec<Row>> {
    if desired.add_ons.is_empty() && desired.amendments.dns_settings().is_empty() {
        return Ok(Vec::new());
    }
    let (snapshot, declared) = (api.snapshot()?, "ready".into());
    let standings = standings(api, desired, &snapshot)?;
    let row = |(name, wanted): (&String, &Rendered)| {
        let is_current = snapshot.history.ready_add_on(name) == Some(&wanted.bundle.reference());
        let seen = match standings.get(name).filter(|_| is_current) {
            None if desired.lacks_secrets => Observation::unknown(&declared, "a viewer may not read its objects"),
            None => Observation::unknown(&declared, "this version of it has not become ready"),
            Some(Standing { objects, edits, unready }) => {
                let (observed, verdict, evidence) = match (&edits[..], &unready[..]) {
                    ([], []) => {
                        ("ready", Verdict::Holds, format!("reported by the Kubernetes API, for {objects} object(s)"))
                    }
                    ([], _) => ("not ready", Verdict::Differs, unready.join("; ")),
                    _ => ("edited", Verdict::Differs, edits.join("; ")),
                };
                Observation { declared: declared.clone(), observed: observed.into(), verdict, evidence }
            }
        };
        of_cluster(format!("addons.{name}"), seen)
    };
    Ok(desired.add_ons.iter().map(row).chain(dns_rows(desired, api, &snapshot)?).collect())
}

fn dns_rows(desired: &Desired, api: &Api, snapshot: &Snapshot) -> Result<Vec<Row>> {
    let compared =
        api.retry(async |client| amendments::compare(client, &desired.amendments, &snapshot.history).await)?;
    let Some(dns) = compared.iter().find(|it| it.part == Part::CoreDns) else { return Ok(Vec::new()) };
    let row = |(name, declared): (String, Value)| {
        let (holds, observed, evidence) = match name.ends_with("dns.replicas") {
            true => {
                (declared == json!(dns.present.replicas), json!(dns.present.replicas), "reported by the Kubernetes API")
            }
            false if dns.present.text != dns.wanted.text => (false, "other servers".into(), "in the ConfigMap coredns"),
            false => (true, declared.clone(), "loaded: in the Corefile that CoreDNS's pods run with"),
        };
        let seen = match holds && (dns.untried_since.is_some() || shortfall(&dns.workload, &Default::default()) > 0) {
            true => Observation::unknown(&declared, "not all of CoreDNS's pods are ready with it"),
            false => Observation {
                declared,
                observed,
                verdict: if holds { Verdict::Holds } else { Verdict::Differs },
                evidence: evidence.into(),
            },
        };
        Row { is_excused: holds && snapshot.nodes.iter().all(|node| !node.ready), ..of_cluster(name, seen) }
    };
    Ok(desired.amendments.dns_settings().into_iter().map(row).collect())
}

fn of_cluster(setting: String, seen: Observation) -> Row {
    Row { node: super::CLUSTER.into(), group: String::new(), setting, seen, is_excused: false }
}
