//! A plan in a file. `apply` plans again, and goes on only if that gives the same steps.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_clouds::USER_DATA;
use kubeplumb_plan::Plan;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Content, sha256, version};
use kubeplumb_spec::read_named_file;
use kubeplumb_syntax::yaml;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedPlan {
    kubeplumb: String,
    /// `None` for one that is yet to be made.
    cluster: Option<String>,
    /// A digest of its values, so that comments and line ends do not count.
    spec: String,
    /// By group. They tell when a file beside the spec, or a secret, has changed.
    bundles: BTreeMap<String, String>,
    /// As `plan -o json` prints it.
    plan: Value,
}

impl Document for SavedPlan {
    const NAME: &'static str = "saved plan";
    const FORMAT: u32 = 1;
}

impl SavedPlan {
    pub fn of(plan: &Plan, spec: &Path) -> Result<Self> {
        ensure!(
            !plan.desired.lacks_secrets,
            "a viewer's plan cannot be saved, since it has not compared the secret files"
        );
        let text = String::from_utf8(read_named_file(spec, 16)?)?;
        let values: Value = yaml::parse("", &text).iter().flatten().map(yaml::Node::to_json).collect();
        let cluster = (!plan.observed.is_new).then(|| plan.observed.snapshot.history.trust.cluster.clone());
        let mut shown = serde_json::to_value(plan)?;
        shown["warnings"] = Value::Null;
        for (change, shown) in plan.changes.iter().zip(shown["changes"].as_array_mut().into_iter().flatten()) {
            let bundle = plan.desired.groups.get(&change.group).map(|group| &group.bundle);
            let file = bundle.and_then(|it| it.files.get(it.settings.get(&change.setting)?.file.as_ref()?));
            // A new group's token and a new cluster's salt are drawn afresh for each plan.
            if change.setting == USER_DATA
                || cluster.is_none() && file.is_some_and(|it| matches!(it.content, Content::Secret(_)))
            {
                shown["to"] = "(secret)".into();
            }
            // The name of the cloud config's Secret follows from the salt too.
            if let Some((object, _)) = change.setting.split_once("/cloud-config-").filter(|_| cluster.is_none()) {
                shown["setting"] = object.into();
            }
        }
        // A chart's diff may hold what it draws at random. `bundles` stands for it.
        let shown_changes = shown["changes"].as_array_mut().into_iter().flatten();
        shown_changes
            .filter(|it| it["setting"].as_str().is_some_and(|it| it.starts_with("addons.")))
            .for_each(|it| drop(it["diff"].take()));
        let mut bundles = BTreeMap::new();
        for (group, rendered) in plan.desired.groups.iter().filter(|_| cluster.is_some()) {
            bundles.insert(group.clone(), rendered.bundle.reference().digest);
        }
        // A chart may draw its Secrets at random, so its inputs stand for it.
        for rendered in plan.desired.add_ons.values().filter(|_| cluster.is_some()) {
            let inputs = crate::add_ons::survey::unpack(rendered)?.inputs;
            bundles.insert(rendered.bundle.group.clone(), inputs.unwrap_or_else(|| rendered.bundle.reference().digest));
        }
        Ok(Self { kubeplumb: version::own().into(), spec: sha256(values.to_string()), bundles, plan: shown, cluster })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = String::from_utf8_lossy(&read_named_file(path, 64)?).into_owned();
        Self::decode(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not from `kubeplumb plan --out`", path.display()))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(fs_err::write(path, self.encode())?)
    }

    /// `now` is what planning again has given.
    pub fn ensure_same(&self, now: &Self) -> Result<()> {
        let cause = match () {
            () if self == now => return Ok(()),
            () if self.kubeplumb != now.kubeplumb => format!("kubeplumb {} made it", self.kubeplumb),
            () if self.spec != now.spec => "the spec has changed".into(),
            () if self.cluster != now.cluster => "it is for another cluster".into(),
            () if self.plan["release"] != now.plan["release"] => {
                format!("the cluster has moved to release {}", now.plan["release"])
            }
            () if self.bundles != now.bundles => "a file or a secret that the spec names has changed".into(),
            () => "the cluster's nodes or machines have changed".into(),
        };
        bail!("the saved plan is stale, since {cause}; nothing was changed, so plan again")
    }
}
