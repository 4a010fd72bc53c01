use std::collections::BTreeSet;

use anyhow::Result;
use kubeplumb_protocol::Reader;
use kubeplumb_protocol::rotation::{Keys, Stage};
use kubeplumb_workflows::rotation::{Affected, Rotated, Turn};

use super::{Consent, Exit};
use crate::context::Context;
use crate::output;
use crate::output::progress::{Display, waiting};

#[derive(clap::Args)]
pub struct Args {
    /// What to replace
    key: Key,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Key {
    /// The key that encrypts Secrets in etcd
    #[value(name = "encryption-key")]
    Encryption,
    /// The key that signs service accounts' tokens
    #[value(name = "service-account-key")]
    ServiceAccount,
    /// The three certificate authorities and both other keys, which locks out a former operator
    Ca,
}

pub fn run(Args { key, consent }: &Args, context: &Context) -> Result<Exit> {
    let keys = match key {
        Key::Encryption => Keys::EncryptionKey,
        Key::ServiceAccount => Keys::ServiceAccountKey,
        Key::Ca => Keys::Ca,
    };
    let spec = context.spec()?;
    let cluster = context.cluster_by_machines(&spec)?;
    let turn = waiting("planning, which asks each agent", || Turn::next(&spec, &cluster, keys))?;
    let next = turn.proposal.plan.desired.rotation().map(|rotation| rotation.stage);
    output::say(&describe_plan(keys, next, &turn.affected(keys)?));
    consent.ask("Go ahead?")?;
    let rotate = turn.approve((&spec, &cluster), keys)?;
    let display = Display::new();
    let rotated = rotate(&|event| display.show(event));
    drop(display);

    let has_ended = match rotated {
        Ok(rotated) => {
            context.print(&rotated, describe_outcome)?;
            output::verification::errors_of(&rotated.outcome).for_each(|line| output::error_line(&line));
            rotated.outcome.is_success()
        }
        Err(error) => matches!(Exit::of(Err(error)), Exit::Well),
    };
    if !has_ended {
        output::error_line(&format!("the rotation has not ended: mend that, and run `kubeplumb rotate {keys}` again"));
    }
    Ok(Exit::well_if(has_ended))
}

fn describe_plan(keys: Keys, next: Option<Stage>, affected: &Affected) -> String {
    let mut lines = vec![format!("rotate {keys}, in a release for each stage")];
    for &stage in keys.stages().iter().filter(|stage| next.is_some_and(|next| **stage >= next)) {
        let work = match (stage, keys) {
            (Stage::Add, _) => "the new keys are accepted too",
            (Stage::Switch, _) => "the control plane uses the new keys",
            (Stage::Refresh, Keys::Ca) => "kubelets get new certificates, and pods new tokens",
            (Stage::Refresh, _) => "pods get new tokens",
            (Stage::Remove, Keys::ServiceAccountKey) => "the old key is refused",
            (Stage::Remove, _) => "every Secret is written again, and the old keys are refused",
        };
        let restarts = Vec::from_iter(keys.readers(stage, true).iter().map(Reader::to_string)).join(", ");
        lines.push(format!("  {stage}: {work}; restarts {restarts}"));
    }
    lines.push("  end: restarts nothing\nIt drains no node, and restarts no other pod.".into());
    if keys != Keys::EncryptionKey {
        lines.push("A Service whose pods are all on one node can lapse while that kubelet restarts.".into());
    }
    let mut list = |names: &BTreeSet<String>, heading: &str| {
        lines.extend((!names.is_empty()).then(|| heading.to_owned()));
        lines.extend(names.iter().map(|name| format!("  {name}")));
    };
    list(&affected.token_secrets, "These get a new token. A copy of the old one stops working:");
    list(&affected.keep_a_token, "These must restart after `refresh`, since their environment has such a token:");
    list(&affected.keep_the_ca, "These go on working. Restart them afterwards, or they may still trust the old CA:");
    if keys == Keys::Ca {
        lines.push("Every kubeconfig and join token from before stops working.".into());
    }
    lines.join("\n") + "\n"
}

fn describe_outcome(Rotated { outcome, refusals, backup }: &Rotated) -> String {
    let refusals = refusals.iter().map(|it| format!("{}: {}\n", it.node, it.evidence));
    let backup = backup.iter().map(|it| format!("Earlier backups have the old keys. A new one is {}\n", it.display()));
    refusals.chain(backup).chain([output::verification::describe_outcome(outcome)]).collect()
}
