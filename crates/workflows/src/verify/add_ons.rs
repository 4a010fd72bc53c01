//! A row for each of the spec's add-ons.

use anyhow::Result;
use kubeplumb_plan::Desired;
use kubeplumb_protocol::{Observation, Verdict};
use kubeplumb_render::Rendered;

use super::Row;
use crate::add_ons::survey::{Standing, standings};
use crate::api::Api;

pub fn rows(desired: &Desired, api: &Api) -> Result<Vec<Row>> {
    if desired.add_ons.is_empty() {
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
        Row {
            node: "(cluster)".into(),
            group: String::new(),
            setting: format!("addons.{name}"),
            seen,
            is_excused: false,
        }
    };
    Ok(desired.add_ons.iter().map(row).collect())
}
