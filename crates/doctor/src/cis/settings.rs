//! The benchmark's checks of flags and fields, which are in `constraints/cis.txt`.

use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::config::named;

use super::effective::Effective;
use super::{Outcome, Results};
use crate::constraints::{CIS, Constraint, Subject, Verdict};
use crate::wording::list;

pub fn judge(node: &Node, effective: &Effective, results: &mut Results) {
    let Effective { program, kubelet, configz, evidence, doubt } = effective;
    let (launch, name) = (&program.launch, program.launch.program());
    let live = Subject {
        reader: name,
        minor: launch.minor.or(node.minor),
        program: Some(program),
        kubelet: kubelet.as_ref(),
        document: configz.and_then(|it| it.root.as_ref()),
        ..Subject::default()
    };
    // A finding points to where the fix goes.
    let declared = node.program(launch.component).unwrap_or(program);
    let on_disk =
        Subject { program: Some(declared), kubelet: kubelet.as_ref().and(node.kubelets.first()), ..Subject::default() };

    let configs = named::of_launch(node.files, launch);
    let authorization = configs.iter().find(|it| it.format.is("AuthorizationConfiguration")).map(|it| &it.document);
    let file = match launch.component {
        Component::ApiServer => Some(("authorization-config", "AuthorizationConfiguration", authorization)),
        Component::Scheduler => Some(("config", "KubeSchedulerConfiguration", program.config.as_ref())),
        Component::KubeProxy => Some(("config", "KubeProxyConfiguration", program.config.as_ref())),
        _ => None,
    };
    let of_file = file.filter(|(flag, ..)| launch.line.given(flag).is_some()).map(|(_, kind, document)| {
        let root = document.and_then(|it| it.root.as_ref());
        (kind, root.map(|root| Subject { document: Some(root), ..live.clone() }))
    });

    let mut unknown = Vec::new();
    for (heading, subject) in [(name, Some(live.clone()))].into_iter().chain(of_file) {
        for (id, constraint) in constraints_of(heading) {
            let subject = subject.as_ref().filter(|_| doubt.is_none());
            match subject.map(|subject| (constraint.verdict(subject), subject)) {
                Some((Verdict::DoesNotApply, _)) => {}
                Some((Verdict::Kept, _)) => results.record(id, Outcome::Pass, evidence),
                Some((Verdict::Broken, subject)) => {
                    results.record(id, Outcome::Fail, evidence);
                    let (message, help) = constraint.explain(subject);
                    let at = constraint.place(if heading == name { &on_disk } else { subject });
                    let message = format!("CIS {id}: {message} (from {evidence})");
                    results.warn(at.as_ref().unwrap_or(&declared.launch.at), message, help);
                }
                Some((Verdict::Unknown, _)) | None => unknown.push(id),
            }
        }
    }
    if !unknown.is_empty() {
        let cause = doubt.clone().unwrap_or_else(|| format!("{name}'s settings cannot all be read"));
        unknown.iter().for_each(|id| results.record(id, Outcome::Unknown, &cause));
        let help = "run this as root on the node, while the program runs with its present files";
        results.warn(&declared.launch.at, format!("CIS {} could not be judged: {cause}", list(unknown)), help);
    }
}

fn constraints_of(heading: &str) -> impl Iterator<Item = (&'static str, &'static Constraint)> {
    let sections = CIS.iter().filter(move |section| section.subjects.contains(&heading));
    sections.flat_map(|section| &section.constraints).filter_map(|constraint| Some((constraint.check?, constraint)))
}
