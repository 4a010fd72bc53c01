//! The filters that Ansible adds to Jinja and inventories use. Any other makes its value unknown.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

type Result<T> = std::result::Result<T, Error>;

pub fn add_to(environment: &mut Environment) {
    environment.remove_global("debug");
    environment.add_filter("bool", |text: String| ["true", "yes", "on", "1"].contains(&&*text.to_lowercase()));
    environment.add_filter("ternary", |test: Value, yes: Value, no: Value| {
        defined(test).map(|test| if test.is_true() { yes } else { no })
    });
    environment.add_filter("mandatory", defined);
    environment.add_filter("basename", |path: String| path.rsplit('/').next().unwrap_or_default().to_owned());
    environment
        .add_filter("union", |state: &mut State, a: Vec<Value>, b: Vec<Value>| unique(state, [a, b].concat(), &[]));
    environment.add_filter("difference", |state: &mut State, a: Vec<Value>, b: Vec<Value>| unique(state, a, &b));
    environment.add_filter("combine", |first: Value, more: Rest<ValueOrKwargs>| {
        let (options, maps): (Vec<_>, Vec<_>) = more.0.into_iter().map(Value::from).partition(Value::is_kwargs);
        let options = options.into_iter().next().map(Kwargs::try_from).transpose()?;
        let recursive = options.as_ref().map(|it| it.get::<Option<bool>>("recursive")).transpose()?.flatten();
        options.iter().try_for_each(Kwargs::assert_all_used)?;
        maps.iter().try_fold(first, |merged, map| combine(&merged, map, recursive == Some(true)))
    });
    environment.add_filter("extract", |key: Value, container: Value, inner: Option<Value>| {
        inner.iter().try_fold(container.get_item(&key)?, |value, key| value.get_item(key))
    });
    environment.add_filter("regex_replace", regex_replace);
}

fn defined(value: Value) -> Result<Value> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

fn unique(state: &State, items: Vec<Value>, without: &[Value]) -> Result<Vec<Value>> {
    state.consume_fuel((items.len() * (items.len() + without.len()) / 16) as u64)?;
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) && !without.contains(&item) {
            kept.push(item);
        }
    }
    Ok(kept)
}

fn combine(base: &Value, over: &Value, is_recursive: bool) -> Result<Value> {
    let is_map = |value: &Value| value.kind() == ValueKind::Map;
    if !is_map(base) || !is_map(over) {
        return Err(ErrorKind::InvalidOperation.into());
    }
    let pair = |key: Value| {
        let value = match (base.get_item(&key)?, over.get_item(&key)?) {
            (old, new) if is_recursive && is_map(&old) && is_map(&new) => combine(&old, &new, true)?,
            (old, new) if new.is_undefined() => old,
            (_, new) => new,
        };
        Ok((key, value))
    };
    Ok(Value::from_pairs(base.try_iter()?.chain(over.try_iter()?).map(pair).collect::<Result<Vec<_>>>()?))
}

fn regex_replace(state: &mut State, text: String, pattern: String, replacement: Option<String>) -> Result<String> {
    let replacement = replacement.unwrap_or_default().replace('$', "$$");
    state.consume_fuel((500 + (text.len() + 1) * (replacement.len() + 1) / 64) as u64)?;
    let compiled = regex::RegexBuilder::new(&pattern).size_limit(1 << 20).build();
    let compiled = compiled.map_err(|_| Error::from(ErrorKind::InvalidOperation))?;
    let replacement = pattern!(r"\\(?:([0-9]+)|g<(\w+)>)").replace_all(&replacement, "$${$1$2}");
    Ok(compiled.replace_all(&text, &*replacement).into_owned())
}
