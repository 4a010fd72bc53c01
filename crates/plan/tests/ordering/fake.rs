//! A cluster in memory. Each step panics where the real one would fail or do harm.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use k8s_openapi::api::core::v1::ConfigMap;
use kubeplumb_clouds::{InfraStatus, Inspection, Instance};
use kubeplumb_cluster::names::{CONTROL_PLANE, HEAD};
use kubeplumb_cluster::rollout::{Halt, Rollout};
use kubeplumb_cluster::{NodeInfo, Proof, ReleaseHistory, Report, store};
use kubeplumb_infra::{Layout, Listed, Machine};
use kubeplumb_plan::{Cloud, Desired, Machines, Observed, Plan, Snapshot, Step, StepOutcome, VERSION};
use kubeplumb_protocol::version::{is_newer, own};
use kubeplumb_protocol::{Program, Release, ReleaseFormat, Signed, SigningKey, Trust};
use kubeplumb_render::Facts;
use kubeplumb_spec::{Provider, Spec};

static KEY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::generate().unwrap());

/// A spec, rendered once.
pub struct Goal(Spec, Desired);

impl Goal {
    pub fn at_stage(&self, rotation: Option<&kubeplumb_protocol::rotation::Rotation>) -> Self {
        Self(self.0.clone(), self.1.clone().at_stage(rotation))
    }

    pub fn with_add_ons(mut self, names: &[&str]) -> Self {
        for &name in names {
            let (bundle, secrets) = kubeplumb_protocol::add_on::AddOn::default().pack(name, "salt").unwrap();
            self.1.add_ons.insert(name.into(), kubeplumb_render::Rendered { bundle, secrets });
        }
        self
    }

    /// As a new cluster is by default.
    pub fn encrypted(mut self) -> Self {
        let settings = &mut self.1.groups.get_mut(CONTROL_PLANE).unwrap().bundle.settings;
        let setting = kubeplumb_protocol::Setting { declared: true.into(), ..settings[VERSION].clone() };
        settings.insert(kubeplumb_protocol::encryption::SETTING.into(), setting);
        self
    }

    pub fn new(version: &str, rest: &str) -> Self {
        let text = format!("{{apiVersion: kubeplumb/v1, kind: Cluster, name: c, kubernetes: {version}, {rest}}}");
        let checked = kubeplumb_spec::parse("", &text, ".".as_ref());
        let spec = checked.spec.unwrap_or_else(|| panic!("{:?}", checked.findings));
        let Layout { node_network, image_repository, etcd_tag, containerd_base, controller_manager_flags, .. } =
            Layout::of(&spec, version);
        let facts = Facts {
            version: version.into(),
            endpoint: "api:6443".into(),
            node_network,
            image_repository,
            etcd_tag,
            containerd_base,
            controller_manager_flags,
            images: BTreeMap::new(),
            cloud: None,
            salt: "salt",
            read_secret: &|_| unreachable!(),
        };
        let groups = kubeplumb_render::render(&spec, &facts).unwrap();
        Self(
            spec,
            Desired {
                groups,
                fixed: [(VERSION.into(), version.into()), (kubeplumb_plan::ENDPOINT.into(), facts.endpoint)].into(),
                ..Desired::default()
            },
        )
    }
}

#[derive(Clone, Default)]
pub struct Fake {
    /// Each with its group, the oldest first.
    pub machines: Vec<(String, String)>,
    pub nodes: BTreeMap<String, NodeInfo>,
    pub etcd: BTreeSet<String>,
    /// The next rollout halts before it changes a node.
    pub halts: bool,
    /// Releases are published as 0.2.0 did.
    pub is_old: bool,
    pub recorded: Option<BTreeMap<String, String>>,
    /// The machines that run an earlier image.
    pub outdated: BTreeSet<String>,
    /// Those that had joined before their Nodes were deleted.
    pub once_joined: BTreeSet<String>,
    /// No other machine is ever proved.
    pub has_bad_image: bool,
    bundles: Vec<ConfigMap>,
    releases: Vec<Signed>,
    rollout: Rollout,
    rehearsed: BTreeSet<String>,
    backup_of: Option<String>,
    made: u32,
}

impl Fake {
    /// Returns the steps that it took, or `None` if it was cut short after `most`.
    pub fn apply(&mut self, goal: &Goal, most: usize) -> Option<Vec<Step>> {
        let mut taken = Vec::new();
        let mut replaces = false;
        while replaces || taken.last().is_none_or(|step| *step == Step::PlanAgain) {
            let plan = self.plan(goal);
            let perform = |step: &Step| {
                taken.push(step.clone());
                if taken.len() > most { Err(()) } else { Ok(self.perform(step, &plan, &goal.0)) }
            };
            kubeplumb_plan::run(&plan.steps, perform).ok()?;
            replaces = plan.leaves_replacements() && !self.has_bad_image;
        }
        Some(taken)
    }

    pub fn plan(&self, Goal(spec, desired): &Goal) -> Plan {
        let is_cloud = matches!(spec.provider, Provider::Cloud(_));
        let machine = |(name, group)| Machine { name, group, address: [0; 4].into(), pod_cidr: None, running: true };
        let hosts = spec.groups.iter().flat_map(|group| group.hosts.iter().map(|it| (&it.address.host, &group.name)));
        let listed = hosts.map(|(name, group)| Listed { name: name.clone(), group: group.clone(), is_bare: false });
        let machines = Machines {
            present: self.machines.iter().cloned().map(machine).collect(),
            listed: (!is_cloud).then(|| listed.collect()),
            in_cloud: is_cloud.then(|| self.status()),
            in_etcd: self.etcd.clone(),
            outdated: (self.machines.iter().filter(|(name, _)| self.outdated.contains(name)).cloned())
                .map(|(name, group)| Inspection { name, group, ..Inspection::default() })
                .collect(),
            once_joined: self.once_joined.clone(),
            unreachable: BTreeSet::new(),
        };
        let up = self.nodes.values().filter(|node| !node.is_down());
        let observed = Observed {
            snapshot: self.snapshot(),
            proofs: up.map(|node| (node.name.clone(), Proof::default())).collect(),
            recorded: self.recorded.clone(),
            machines: Some(machines),
            cloud: is_cloud.then(Cloud::default),
            is_new: self.releases.is_empty(),
            ..Observed::default()
        };
        kubeplumb_plan::plan(Some(spec), desired.clone(), observed).unwrap()
    }

    fn status(&self) -> InfraStatus {
        let instance = |(name, group)| Instance { name, group, id: String::new(), private: None, public: None };
        let mut status =
            InfraStatus { instances: self.machines.iter().cloned().map(instance).collect(), ..Default::default() };
        for (_, group) in self.machines.iter().filter(|(_, group)| group != CONTROL_PLANE) {
            *status.sizes.entry(group.clone()).or_default() += 1;
        }
        status
    }

    pub fn snapshot(&self) -> Snapshot {
        let archived = self.releases.iter().enumerate().map(|(age, it)| store::release_map(&age.to_string(), it));
        let head = self.releases.last().map(|signed| store::release_map(HEAD, signed));
        let maps = archived.chain(head).chain(self.bundles.clone()).chain([self.rollout.to_map()]);
        let history = ReleaseHistory::of(maps.collect(), &Trust::initial("id", [KEY.signer()].into())).unwrap();
        Snapshot { nodes: self.nodes.values().cloned().collect(), history }
    }

    fn perform(&mut self, step: &Step, plan: &Plan, spec: &Spec) -> StepOutcome {
        let names = || plan.names_to_join().into_iter().map(String::from);
        match step {
            Step::EnsureInfra => names().for_each(|name| self.add_machine(&name, CONTROL_PLANE)),
            Step::Init => {
                plan.to_join().for_each(|machine| self.add_machine(&machine.name, &machine.group));
                self.publish_spec(plan);
                self.recorded = Some(plan.desired.fixed.clone());
                self.join(&names().next().unwrap(), CONTROL_PLANE, &self.newest());
            }
            Step::UpgradeAgents(_) => {
                let agent = Program { version: own().into(), digests: [].into() };
                self.publish(plan.agents_release(agent, Default::default()));
                return if self.roll_out() { StepOutcome::Done } else { StepOutcome::Abandoned };
            }
            Step::ReplaceAgents(names) => names.iter().for_each(|name| self.report(name).kubeplumb = own().into()),
            Step::RehearseUpgrade(names) => self.rehearsed.extend(names.clone()),
            Step::Backup => {
                assert_ne!(
                    self.api_versions().max().unwrap(),
                    plan.desired.version(),
                    "the earlier backup is replaced"
                );
                self.backup_of = self.api_versions().max();
            }
            Step::Publish(sequence) => {
                for node in self.nodes.values().filter(|it| plan.keeps(&it.name) && !it.runs(plan.desired.version())) {
                    assert!(
                        self.rehearsed.contains(&node.name) && self.backup_of.is_some(),
                        "{} is unprepared",
                        node.name
                    );
                }
                self.publish_spec(plan);
                assert_eq!(self.newest().sequence, *sequence);
            }
            Step::AwaitRollout(_) if !self.roll_out() => return StepOutcome::Halted,
            Step::RecordVersion => {
                assert!(self.api_versions().all(|version| version == plan.desired.version()));
                self.recorded = Some(plan.desired.fixed.clone());
            }
            Step::Retire { node, .. } => self.retire(node),
            Step::DeleteMachine { node, .. } => {
                assert!(!self.nodes.contains_key(node) && !self.etcd.contains(node), "{node} is still in the cluster");
                self.machines.retain(|(name, _)| name != node);
                self.outdated.remove(node);
            }
            Step::CreateMachines(names) => names.iter().for_each(|name| self.add_machine(name, CONTROL_PLANE)),
            Step::Join(_) => {
                let (now, mut outcome) = (self.snapshot(), StepOutcome::Done);
                for machine in plan.to_join() {
                    let release = plan.fallback_release(&machine.group, &now).cloned().unwrap_or(self.newest());
                    if plan.may_join_at(release.kubernetes(), &now) {
                        self.add_machine(&machine.name, &machine.group);
                        self.join(&machine.name, &machine.group, &release);
                    } else {
                        outcome = StepOutcome::Halted;
                    }
                }
                return outcome;
            }
            Step::EnsureGroups => {
                for group in &spec.groups[1..] {
                    for _ in self.status().sizes.get(&group.name).copied().unwrap_or(0)..group.count {
                        self.made += 1;
                        self.add_machine(&format!("c-{}-{}", group.name, self.made), &group.name);
                    }
                }
            }
            Step::AddSuccessor(group) => {
                let successor = plan.successor.as_ref().unwrap();
                self.nodes.get_mut(&successor.predecessor).unwrap().succeeded_at = Some(successor.size);
                self.made += 1;
                self.add_machine(&format!("c-{group}-{}", self.made), group);
            }
            Step::ProveSuccessors if self.has_bad_image => {
                let is_bad = |name: &&String| plan.keeps(name) && !self.outdated.contains(*name);
                return self.nodes.keys().find(is_bad).map_or(StepOutcome::Done, |_| StepOutcome::Halted);
            }
            Step::AwaitWorkers => {
                for (name, group) in self.machines.clone().into_iter().filter(|(name, _)| plan.keeps(name)) {
                    if !self.nodes.contains_key(&name) {
                        self.join(&name, &group, &self.newest());
                    }
                }
            }
            _ => {}
        }
        StepOutcome::Done
    }

    fn newest(&self) -> Release {
        self.releases.last().unwrap().open().unwrap()
    }

    pub fn report(&mut self, node: &str) -> &mut Report {
        self.nodes.get_mut(node).unwrap().report.as_mut().unwrap()
    }

    fn api_versions(&self) -> impl Iterator<Item = String> {
        self.nodes.values().filter(|it| it.is_control_plane()).flat_map(|it| &it.report).map(|it| it.kubernetes.clone())
    }

    fn add_machine(&mut self, name: &str, group: &str) {
        match self.machines.iter().find(|(other, _)| other == name) {
            Some((_, had)) => assert_eq!(had, group, "{name} is still in another group"),
            None => self.machines.push((name.into(), group.into())),
        }
    }

    fn publish_spec(&mut self, plan: &Plan) {
        self.bundles.extend(plan.desired.groups.values().map(|rendered| store::bundle_map(&rendered.bundle)));
        self.publish(plan.spec_release("c", &self.snapshot(), Default::default(), &KEY).unwrap());
    }

    fn publish(&mut self, mut release: Release) {
        release.earlier = self.releases.iter().rev().map(Signed::digest).collect();
        release.format = if self.is_old { ReleaseFormat::Plain } else { release.format };
        let mut agents = self.nodes.values().filter(|node| !node.is_down()).flat_map(|node| &node.report);
        assert!(
            release.format == ReleaseFormat::Plain || agents.all(|it| it.kubeplumb == own()),
            "an agent cannot read it"
        );
        self.releases.push(release.sign(&KEY).unwrap());
    }

    /// Returns whether it went round.
    fn roll_out(&mut self) -> bool {
        let release = self.newest();
        if self.rollout.release != release.sequence {
            let halt = std::mem::take(&mut self.halts).then(|| Halt { node: "any".into(), reason: String::new() });
            self.rollout = Rollout { release: release.sequence, halt, settled: true, ..self.rollout.clone() };
        }
        if self.rollout.halt.is_some() {
            return false;
        }
        self.rollout.last_good = release.sequence;
        for node in self.nodes.values_mut().filter(|node| !node.is_down()) {
            let report = node.report.as_mut().unwrap();
            release.programs.get(Release::AGENT).into_iter().for_each(|it| report.kubeplumb = it.version.clone());
            if let Some(bundle) = release.groups.get(&node.group) {
                (report.bundle, report.kubernetes) = (bundle.name(), release.kubernetes().into());
            }
        }
        true
    }

    fn is_up(&self, member: &String) -> bool {
        self.nodes.get(member).is_some_and(|node| !node.is_down())
    }

    fn join(&mut self, name: &str, group: &str, release: &Release) {
        assert!(
            self.api_versions().all(|it| !is_newer(release.kubernetes(), &it)),
            "{name} is newer than an API server"
        );
        if group == CONTROL_PLANE {
            assert!(self.etcd.iter().all(|member| self.is_up(member)), "etcd takes no member while one is down");
            self.etcd.insert(name.into());
        }
        let (bundle, kubernetes) = (release.groups[group].name(), release.kubernetes().into());
        let report = Some(Report { bundle, kubernetes, kubeplumb: own().into(), saw_ready: true, ..Report::default() });
        self.nodes.insert(
            name.into(),
            NodeInfo { name: name.into(), group: group.into(), ready: true, report, ..Default::default() },
        );
    }

    fn retire(&mut self, name: &String) {
        let had_pods = self.nodes.remove(name).is_some_and(|node| !node.is_control_plane());
        assert!(!had_pods || self.nodes.values().any(|it| !it.is_control_plane()), "{name}'s pods have nowhere to go");
        self.etcd.remove(name);
        assert!(self.etcd.iter().filter(|it| self.is_up(it)).count() * 2 > self.etcd.len(), "etcd has lost its quorum");
    }
}
