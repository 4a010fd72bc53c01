//! Every place on a node that sets one setting, and which of them wins.

use kubeplumb_catalog::{Component, overlay};
use kubeplumb_model::config::Config;
use kubeplumb_model::document::{Document, descend, entry_in_any_case, leaves};
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::launch::{Launch, nearest_catalog};
use kubeplumb_model::shape::Shape;
use kubeplumb_model::sources::{Discarded, flag_sources};
use kubeplumb_model::{Extent, Files, Node, Source, SourceKind};
use kubeplumb_syntax::Location;
use kubeplumb_syntax::suggest::closest;
use serde::Serialize;
use serde_json::Value;

use crate::redact::{MASK, is_secret, mask};
use crate::values::same;
use crate::watched::Watched;
use crate::wording::{did_you_mean, list, short};

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub setting: String,
    /// What the program starts with next. `None` leaves it to the default.
    pub value: Option<Value>,
    /// The strongest first.
    pub sources: Vec<Source>,
    pub built_in_default: Option<Value>,
    pub running: Option<Running>,
    /// Files that could not be read.
    pub unread: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub process: u32,
    /// The flag on its command line.
    pub value: Option<Value>,
    pub agrees: bool,
}

const FORMS: &str = "name a setting as kubelet.FIELD, kubeletFlags.FLAG, COMPONENT.flags.FLAG (apiServer, \
    controllerManager, scheduler, etcd or kubeProxy), kubeProxy.FIELD, containerd.config.KEY or cloudConfig.SECTION.KEY";

/// Fails with a message if the name is not a setting, or the node does not run its reader.
pub fn explain(files: &dyn Files, extent: Extent, setting: &str) -> Result<Explanation, String> {
    let files = Watched::new(files);
    let node = Node::read(&files, extent, None);
    let explained = of_node(&node, setting);
    let mut unread: Vec<String> = files.failures().into_iter().map(|(path, ..)| path).collect();
    unread.extend(node.past_limits().map(|(path, _)| path.to_owned()));
    match explained {
        Err(why) if !unread.is_empty() => Err(format!("{why} ({} could not be read)", list(unread))),
        explained => explained.map(|explanation| Explanation { unread, ..explanation }),
    }
}

fn of_node(node: &Node, setting: &str) -> Result<Explanation, String> {
    let (head, rest) = setting.split_once('.').ok_or(FORMS)?;
    let mut components = Component::CONTROL_PLANE.into_iter().chain([Component::KubeProxy]);
    let mut explanation = match (head, rest.split_once('.')) {
        ("kubelet", _) => kubelet_field(node, rest),
        ("kubeletFlags", _) => kubelet(node).and_then(|it| flag(node, &it.launch, &it.discarded, rest)),
        (_, Some(("flags", name))) => {
            let component = components.find(|known| known.key() == head).ok_or(FORMS)?;
            let program = node.program(component).ok_or_else(|| absent(component.program()))?;
            flag(node, &program.launch, &program.discarded, name)
        }
        ("kubeProxy", _) => kube_proxy_field(node, rest),
        ("containerd", Some(("config", path))) => containerd(node, path),
        ("cloudConfig", _) => cloud(node, rest),
        _ => Err(FORMS.to_owned()),
    }?;
    setting.clone_into(&mut explanation.setting);
    let secret = setting.split('.').skip(1).any(|name| is_secret(name) && name != "authorization");
    let running = explanation.running.iter_mut().flat_map(|running| &mut running.value);
    let sources = explanation.sources.iter_mut().map(|source| &mut source.value);
    sources.chain(running).chain(&mut explanation.value).for_each(|value| hide(value, secret));
    Ok(explanation)
}

fn hide(value: &mut Value, secret: bool) {
    match value {
        Value::Null | Value::Bool(_) => {}
        _ if secret => *value = MASK.into(),
        Value::String(text) => *text = mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| hide(item, false)),
        Value::Object(entries) => entries.iter_mut().for_each(|(key, value)| hide(value, is_secret(key))),
        Value::Number(_) => {}
    }
}

fn absent(program: &str) -> String {
    format!("nothing here configures {program}; on another machine, name a spec with -f")
}

/// A map's key may hold dots, so the shape decides where the name splits.
fn keys<'a>(shape: &Shape, dotted: &'a str) -> Result<Vec<&'a str>, String> {
    if matches!(shape, Shape::Map(_)) {
        return Ok(vec![dotted]);
    }
    let (key, rest) = dotted.split_once('.').map_or((dotted, None), |(key, rest)| (key, Some(rest)));
    let unknown =
        || format!("there is no field `{key}`: {}", did_you_mean(closest(key, shape.names()), "check its name"));
    let inner = shape.field(key, false).ok_or_else(unknown)?;
    Ok([vec![key], rest.map_or(Ok(Vec::new()), |rest| keys(inner, rest))?].concat())
}

/// A script may add flags that no file shows, so those come from the process.
fn kubelet(node: &Node) -> Result<Kubelet, String> {
    let visible = node.kubelets.iter().find(|kubelet| kubelet.launch.is_visible());
    let declared = visible.or(node.kubelets.first()).ok_or_else(|| absent("a kubelet"))?;
    let own = node.running(&declared.launch).find(|(process, _)| !process.is_nested(node.files));
    match own {
        Some((_, mut live)) if !declared.launch.complete => {
            let line = &declared.launch.line;
            live.line.flags.retain(|flag| line.last(&flag.name).is_none());
            live.line.flags.extend(line.flags.iter().cloned());
            Ok(Kubelet { discarded: declared.discarded.clone(), ..Kubelet::of_launch(node.files, live) })
        }
        None if visible.is_none() && node.rancher.is_none() => {
            Err(format!("the kubelet's flags cannot be told from {}, and it is not running", declared.launch.at))
        }
        _ => Ok(declared.clone()),
    }
}

fn kubelet_field(node: &Node, dotted: &str) -> Result<Explanation, String> {
    let path = keys(&Shape::of_catalog(nearest_catalog(node.minor).kubelet_fields(), false), dotted)?;
    let kubelet = kubelet(node)?;
    let flag = (1..=path.len()).find_map(|length| overlay::kubelet_flag_for_field(&path[..length].join(".")));
    let running = flag.and_then(|flag| running(node, &kubelet.launch, flag));
    let value = kubelet.field(&path).map(|field| field.value);
    // Setting any threshold drops the defaults of the others.
    let keeps_default = path[0] != "evictionHard" || kubelet.keeps_default_thresholds();
    Ok(Explanation {
        value,
        sources: kubelet.field_sources(&path),
        built_in_default: kubelet.default(&path).filter(|_| keeps_default),
        running: running.filter(|running| running.value.is_some() || !running.agrees),
        ..Explanation::default()
    })
}

fn flag(node: &Node, launch: &Launch, discarded: &[Discarded], name: &str) -> Result<Explanation, String> {
    let sources = flag_sources(launch, discarded, name);
    let known = launch.known_flags();
    if let Some(known) = known.filter(|known| sources.is_empty() && !known.contains_key(name)) {
        let meant = closest(name, known.keys().map(String::as_str));
        return Err(format!("{} has no flag --{name}: {}", launch.program(), did_you_mean(meant, "check its name")));
    }
    let built_in_default = known.and_then(|known| known.get(name)?.default.clone()).map(Value::from);
    let running = running(node, launch, name);
    Ok(Explanation { value: launch.value(name), sources, built_in_default, running, ..Explanation::default() })
}

fn running(node: &Node, launch: &Launch, name: &str) -> Option<Running> {
    let (process, live) = node.running(launch).next()?;
    let value = live.value(name);
    let agrees = match (&value, launch.value(name)) {
        (Some(live), Some(declared)) => same(live, &declared),
        (live, declared) => declared.is_none() && (live.is_none() || !launch.complete),
    };
    Some(Running { process: process.id, value, agrees })
}

fn kube_proxy_field(node: &Node, dotted: &str) -> Result<Explanation, String> {
    let program = node.program(Component::KubeProxy).ok_or_else(|| absent("kube-proxy"))?;
    let nothing = Document::new("", Ok(Vec::new()));
    let config = Config::of_component(Component::KubeProxy, program.config.clone().unwrap_or(nothing), node.minor);
    let path = keys(&config.shape, dotted)?;
    let in_file = config.document.root.as_ref().and_then(|root| descend(root, &path));
    let mut sources: Vec<Source> =
        in_file.map(|node| file_source(node.to_json(), &node.at, true)).into_iter().collect();
    let mut flags = program.launch.line.flags.iter().map(|flag| &flag.name);
    if let Some(name) = flags.find(|name| overlay::kube_proxy_field_for_flag(name) == Some(dotted)) {
        let counts = program.launch.line.given("config").is_none();
        let of_flag = flag_sources(&program.launch, &program.discarded, name).into_iter();
        sources.extend(of_flag.map(|source| Source { in_effect: source.in_effect && counts, ..source }));
    }
    Ok(of_sources(sources))
}

fn containerd(node: &Node, dotted: &str) -> Result<Explanation, String> {
    let containerd = node.containerd.as_ref().ok_or_else(|| absent("containerd"))?;
    let dotted = dotted.replace(['"', '\''], "");
    let mut sources = Vec::new();
    for root in containerd.documents.iter().rev().filter_map(|document| document.root.as_ref()) {
        let leaves = leaves(root);
        let Some((path, _)) = leaves.iter().find(|(path, _)| path.join(".").eq_ignore_ascii_case(&dotted)) else {
            continue;
        };
        let Some(entry) = entry_in_any_case(root, path) else { continue };
        let counts = match &path[..] {
            ["plugins", table, rest @ ..] if table.contains("cri") && !rest.is_empty() => {
                containerd.cri(rest) == Some(entry)
            }
            _ => sources.is_empty(),
        };
        sources.push(file_source(entry.value.to_json(), &entry.key_at, counts));
    }
    Ok(of_sources(sources))
}

fn cloud(node: &Node, dotted: &str) -> Result<Explanation, String> {
    // Only a subsection's name may hold dots.
    let (header, key) = dotted.rsplit_once('.').ok_or(FORMS)?;
    let (section, subsection) =
        header.split_once([' ', '.']).map_or((header, None), |(name, rest)| (name, Some(rest.trim_matches('"'))));
    let cloud = node.clouds.first().ok_or_else(|| absent("a cloud provider"))?;
    let (mut sources, mut elsewhere) = (Vec::new(), None);
    for (holder, variable) in cloud.variables().rev() {
        if !holder.name.eq_ignore_ascii_case(section) || !variable.name.eq_ignore_ascii_case(key) {
            continue;
        }
        if holder.subsection.as_deref() != subsection {
            elsewhere = holder.subsection.as_deref().or(elsewhere);
            continue;
        }
        let shape = cloud.section_shape(holder).filter(|_| cloud.reads(holder)).and_then(|it| it.field(key, true));
        let counts = shape.is_some_and(|shape| sources.is_empty() || matches!(shape, Shape::List(_)));
        sources.push(file_source(variable.value.as_deref().unwrap_or("true").into(), &variable.at, counts));
    }
    let lacks_name = subsection.is_none() && matches!(cloud.shape.field(section, true), Some(Shape::Map(_)));
    match elsewhere.filter(|_| lacks_name && sources.is_empty()) {
        Some(name) => {
            Err(format!("name a subsection of [{section}], as in cloudConfig.{section}.{}.{key}", short(name)))
        }
        None => Ok(of_sources(sources)),
    }
}

fn file_source(value: Value, at: &Location, in_effect: bool) -> Source {
    Source { value, at: at.clone(), kind: SourceKind::ConfigFile, in_effect }
}

fn of_sources(sources: Vec<Source>) -> Explanation {
    let mut counted: Vec<Value> =
        sources.iter().rev().filter(|source| source.in_effect).map(|source| source.value.clone()).collect();
    let value = if counted.len() > 1 { Some(counted.into()) } else { counted.pop() };
    Explanation { value, sources, ..Explanation::default() }
}
