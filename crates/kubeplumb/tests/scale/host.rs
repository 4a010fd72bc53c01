//! A made-up machine for the real agent. It takes every bundle at once, and every setting holds.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kubeplumb_agent::{Goal, Host, Survey};
use kubeplumb_cluster::names::{BUNDLE_LABEL, DRIFT_CONDITION, GROUP_LABEL};
use kubeplumb_cluster::trial::{Stage, TrialAnswer, TrialRequest};
use kubeplumb_cluster::{Annotation, Challenge, Order, Report, State, Turn};
use kubeplumb_node::change::Failure;
use kubeplumb_node::live::{NodeFeed, api_client};
use kubeplumb_node::state::Applied;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Envelope, Identity, Observation, Setting, Signed, TrialOutcome, Trust, Verdict, random_hex};
use serde_json::{Value, json};
use tokio::runtime::Handle;

pub struct MadeUp {
    pub identity: Identity,
    pub applied: Applied,
    pub trust: Trust,
    /// With it, it asks for trial pods, which nothing runs.
    pub api: Option<(Handle, String, NodeFeed)>,
}

impl Host for MadeUp {
    const ROUND: Duration = Duration::from_secs(5);

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn applied(&self) -> &Applied {
        &self.applied
    }

    fn failure(&self) -> Option<&Failure> {
        None
    }

    fn survey(&mut self, challenge: Option<&Challenge>) -> Result<Survey> {
        if challenge.is_some_and(|challenge| challenge.trial) {
            self.ask_for_trial_pod()?;
        }
        let holds = |Setting { declared, .. }: &Setting| Observation {
            declared: declared.clone(),
            observed: declared.clone(),
            verdict: Verdict::Holds,
            evidence: "made up, and as long as the evidence from a kubelet".into(),
        };
        let settings = self.applied.bundle.settings.iter();
        Ok(Survey { observations: settings.map(|(name, it)| (name.clone(), holds(it))).collect(), ..Survey::default() })
    }

    fn describe(&self, report: &mut Report) -> Result<()> {
        report.trust.clone_from(&self.trust);
        report.trial = Some(TrialOutcome::Passed.because("made up"));
        Ok(())
    }

    fn accept(&mut self, signed: &Signed) -> Result<Result<Envelope, String>> {
        let (envelope, trust) = self.trust.accept(signed)?;
        self.trust = trust;
        Ok(Ok(envelope))
    }

    fn state(&self, goal: &Goal, _survey: &Survey) -> State {
        goal.owed.as_ref().map_or(State::Current, |owed| State::Waiting { drain: owed.intent.drain })
    }

    fn take(&mut self, turn: Turn, goal: Option<Goal>) -> Result<bool> {
        if let Some(owed) = goal.and_then(|goal| goal.owed) {
            (self.applied.release, self.applied.bundle) = (turn.release, owed.bundle);
            self.ask_for_trial_pod()?;
        }
        Ok(true)
    }
}

impl MadeUp {
    /// A control-plane node's would need a controller manager.
    fn ask_for_trial_pod(&mut self) -> Result<()> {
        let Some((runtime, kubeconfig, feed)) = self.api.as_mut().filter(|_| !self.applied.bundle.is_control_plane())
        else {
            return Ok(());
        };
        let (request, name) =
            (TrialRequest { nonce: random_hex(8)?, image: "pause".into(), lead: None }, &self.identity.name);
        runtime.block_on(async {
            let client = api_client(kubeconfig).await?;
            request.post(&client, name).await?;
            let answer = |node: &Option<Node>| TrialAnswer::on(node.as_ref()?).filter(|it| it.nonce == request.nonce);
            let stage = answer(&*feed.wait_for(|node| answer(node).is_some()).await?).unwrap().stage;
            assert!(matches!(stage, Stage::Made(_)), "{stage:?}");
            Ok(TrialRequest::remove(&client, name).await?)
        })
    }

    /// As it would be after joining a cluster of that size, and as large as a real one.
    pub fn node(&self, nodes: usize) -> Node {
        let (Identity { name, group, address, .. }, Applied { release, bundle, .. }) = (&self.identity, &self.applied);
        let report = Report {
            release: *release,
            bundle: bundle.reference().name(),
            proved: true,
            saw_ready: true,
            kubernetes: bundle.version().unwrap().into(),
            kubeplumb: kubeplumb_protocol::version::own().into(),
            trust: self.trust.clone(),
            enveloped: true,
            trial: Some(TrialOutcome::Passed.because("made up")),
            ..Report::default()
        };
        let order = Order { release: *release, nodes, ..Order::default() };
        let mut labels = json!({GROUP_LABEL: group, BUNDLE_LABEL: report.bundle, "kubernetes.io/hostname": name});
        json_patch::merge(&mut labels, &json!(bundle.labels));
        let condition = |kind, status, message| {
            let time = "2026-01-01T00:00:00Z";
            json!({"type": kind, "status": status, "message": message, "lastHeartbeatTime": time, "lastTransitionTime": time})
        };
        let mut conditions = vec![
            condition("Ready", "True", "kubelet is posting ready status"),
            condition(DRIFT_CONDITION, "False", "the node is as kubeplumb left it"),
        ];
        conditions.extend(
            ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| condition(kind, "False", "there is enough")),
        );
        let image = |n: u8| json!({"names": [format!("registry.invalid/app-{n}@sha256:{n:064}"), format!("registry.invalid/app-{n}:1")]});
        let resources = json!({"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"});
        let node = json!({
            "metadata": {
                "name": name,
                "labels": labels,
                "annotations": {Order::key(): order.encode(), Report::key(): report.encode()},
            },
            "status": {
                "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
                "capacity": resources,
                "allocatable": resources,
                "conditions": conditions,
                "images": (0..20).map(image).collect::<Value>(),
            },
        });
        serde_json::from_value(node).unwrap()
    }
}
