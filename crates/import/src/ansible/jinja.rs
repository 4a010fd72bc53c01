//! Evaluates one template. It can read variables and nothing else: no file, program or environment.

use std::sync::{Arc, Mutex, OnceLock};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};

use super::{Scope, filters};
use crate::data::literal::MAX_DEPTH;
use crate::data::{Data, Kind, Origin, Unknown};

const MAX_TEMPLATE_BYTES: usize = 16 << 10;
/// Each step may also make 64 bytes.
const MAX_STEPS: u64 = 200_000;
const RESULT: &str = "kubeplumb_result";

pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the usual ones"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MAX_STEPS));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_formatter(
        |out, state, value| {
            if value.is_none() { Ok(()) } else { minijinja::escape_formatter(out, state, value) }
        },
    );
    filters::add_to(&mut environment);
    environment
}

/// What one evaluation ran into.
#[derive(Debug, Default)]
struct Trace {
    /// Once a template has read something unknown, its result is too, whatever it made of it.
    unknown: OnceLock<Unknown>,
    last_undefined: Mutex<Option<String>>,
}

pub fn render(scope: &Scope, text: &str, origin: &Origin) -> Data {
    let (resolver, trace) = (&scope.resolver, Arc::new(Trace::default()));
    let unknown = |cause| Data::new(Kind::Unknown(cause), origin);
    if text.len() > MAX_TEMPLATE_BYTES {
        resolver.refuse(origin, &format!("is a template of more than {} KiB", MAX_TEMPLATE_BYTES >> 10));
    }
    if !resolver.spend(text.len(), origin) {
        return unknown(Unknown::Unevaluable("a limit was passed".into()));
    }
    // Ansible takes a backslash in an expression literally.
    let source =
        pattern!(r"(?s)\{\{.*?\}\}").replace_all(text, |found: &regex::Captures| found[0].replace('\\', r"\\"));
    // A lone expression keeps its type.
    let lone = pattern!(r"(?s)^\{\{([^-+].*)\}\}$").captures(&source).filter(|found| !found[1].contains("{{"));
    let assignment = lone.map(|found| format!("{{% set {RESULT} = {} %}}", &found[1]));
    let template = assignment.as_ref().and_then(|source| resolver.templates.template_from_str(source).ok());
    let is_lone = template.is_some();
    let context = Value::from_object(Variables { scope: scope.clone(), trace: trace.clone() });
    let rendered = template.map_or_else(|| resolver.templates.template_from_str(&source), Ok);
    let rendered = rendered.and_then(|template| template.render_captured(context));

    let steps =
        rendered.as_ref().ok().and_then(|it| it.state().fuel_levels()).map_or(MAX_STEPS / 100, |(used, _)| used);
    resolver.spend(64 * steps as usize, origin);
    let result = match rendered {
        Ok(rendered) if is_lone => to_data(&rendered.state().lookup(RESULT).unwrap_or_default(), origin, scope, 0)
            .ok_or(ErrorKind::UndefinedError),
        Ok(rendered) => Ok(Data::of_text(rendered.output(), origin).structured()),
        Err(error) => Err(error.kind()),
    };
    let undefined = trace.last_undefined.lock().expect("nothing panics while it holds the lock").take();
    match (result, trace.unknown.get(), undefined) {
        (Err(ErrorKind::OutOfFuel), ..) => {
            resolver.refuse(origin, "takes too much work to evaluate");
            unknown(Unknown::Unevaluable("a limit was passed".into()))
        }
        (_, Some(cause), _) => unknown(cause.clone()),
        (Ok(data), ..) => data,
        (Err(ErrorKind::UndefinedError | ErrorKind::InvalidOperation), _, Some(name)) => {
            unknown(Unknown::Undefined(name))
        }
        // An error's details may quote the template.
        (Err(kind), ..) => unknown(Unknown::Unevaluable(kind.to_string())),
    }
}

/// `None` if a part is undefined.
fn to_data(value: &Value, origin: &Origin, scope: &Scope, depth: usize) -> Option<Data> {
    if depth > MAX_DEPTH {
        scope.resolver.refuse(origin, &format!("is nested more than {MAX_DEPTH} deep"));
    }
    // A list or map that is passed on whole keeps the lines of its parts, and may have unknown ones.
    let passed_on = value.downcast_object_ref::<Collection>().map(|collection| &collection.data);
    let weight = passed_on.map_or(size_of::<Data>() + value.as_str().map_or(0, str::len), Data::weight);
    scope.resolver.spend(weight + origin.name.len(), origin).then_some(())?;
    let inner = |value: &Value, origin| to_data(value, &origin, scope, depth + 1);
    let kind = match value.kind() {
        _ if passed_on.is_some() => return passed_on.cloned(),
        ValueKind::None => Kind::Null,
        ValueKind::Bool => Kind::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => Kind::Int(value.as_i64()?),
        ValueKind::Number => Kind::Float(value.clone().try_into().ok()?),
        ValueKind::String => Kind::Text(value.to_string()),
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter().ok()?.zip(0..);
            Kind::List(items.map(|(item, index)| inner(&item, origin.item(index))).collect::<Option<_>>()?)
        }
        ValueKind::Map => {
            let entry =
                |key: Value| Some((key.to_string(), inner(&value.get_item(&key).ok()?, origin.key(&key.to_string()))?));
            Kind::Map(value.try_iter().ok()?.map(entry).collect::<Option<_>>()?)
        }
        _ => return None,
    };
    Some(Data::new(kind, origin))
}

impl Trace {
    fn value(self: &Arc<Self>, data: &Data) -> Value {
        match &data.kind {
            Kind::Null => ().into(),
            Kind::Bool(on) => (*on).into(),
            Kind::Int(number) => (*number).into(),
            Kind::Float(number) => (*number).into(),
            Kind::Text(text) | Kind::Verbatim(text) => text.into(),
            Kind::List(_) | Kind::Map(_) => Value::from_object(Collection { data: data.clone(), trace: self.clone() }),
            Kind::Unknown(cause) => self.meet(cause.clone()),
        }
    }

    fn meet(&self, cause: Unknown) -> Value {
        self.unknown.get_or_init(|| cause);
        Value::UNDEFINED
    }
}

#[derive(Debug)]
struct Variables {
    scope: Scope,
    trace: Arc<Trace>,
}

impl Object for Variables {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (name, Self { scope, trace }) = (key.as_str()?, &**self);
        if let Some(data) = scope.referenced(name) {
            return Some(trace.value(&data));
        }
        let (inventory, host) = (&scope.resolver.inventory, scope.member.host.as_deref());
        let of_host = |text: Option<&str>| text.map_or_else(|| trace.meet(Unknown::Fact(name.into())), Value::from);
        Some(match name {
            "inventory_hostname" | "ansible_host" => of_host(host),
            "inventory_hostname_short" => of_host(host.and_then(|host| host.split('.').next())),
            "group_names" => {
                let sorted: std::collections::BTreeSet<_> = scope.member.groups.iter().collect();
                sorted.into_iter().filter(|name| *name != "all").collect()
            }
            "groups" => Value::make_object_map(
                inventory.clone(),
                |it| Box::new(it.groups.keys().map(Value::from)),
                |it, name| Some(it.hosts_of(it.groups.get_key_value(name.as_str()?)?.0).into_iter().collect()),
            ),
            "hostvars" => Value::make_object_map(
                self.clone(),
                |it| Box::new(it.scope.resolver.inventory.hosts.keys().map(Value::from)),
                |it, host| {
                    let host = host.as_str().filter(|host| it.scope.resolver.inventory.hosts.contains_key(*host))?;
                    Some(Value::from_object(Self { scope: it.scope.resolver.host(host), trace: it.trace.clone() }))
                },
            ),
            "vars" => Value::from_dyn_object(self.clone()),
            "lookup" | "query" | "q" => trace.meet(Unknown::Lookup),
            _ if is_fact(name) => trace.meet(Unknown::Fact(name.into())),
            _ => {
                *trace.last_undefined.lock().ok()? = Some(name.into());
                return None;
            }
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::NonEnumerable
    }
}

/// These are defined once a playbook runs, so `default` must not stand in for them.
fn is_fact(name: &str) -> bool {
    let is_of_connection = pattern!("^ansible_(user|port|connection|ssh_(user|port|host)$|become)").is_match(name);
    name == "openshift" || (name.starts_with("ansible_") && !is_of_connection)
}

/// A list or map whose unknown parts matter only once they are read.
#[derive(Debug)]
struct Collection {
    data: Data,
    trace: Arc<Trace>,
}

impl Object for Collection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.data.is_map() { ObjectRepr::Map } else { ObjectRepr::Seq }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let part = match &self.data.kind {
            Kind::List(items) => items.get(key.as_usize()?),
            _ => self.data.entries().iter().find(|(name, _)| Some(&**name) == key.as_str()).map(|(_, part)| part),
        };
        Some(self.trace.value(part?))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &self.data.kind {
            Kind::List(items) => Enumerator::Seq(items.len()),
            _ => Enumerator::Values(self.data.entries().iter().map(|(key, _)| key.into()).collect()),
        }
    }
}
