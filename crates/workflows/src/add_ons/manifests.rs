//! Reads Kubernetes objects from YAML or JSON, as `kubectl apply` would.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_plan::InvalidSpec;
use kubeplumb_protocol::add_on::{is_secret, title};
use kubeplumb_spec::read_named_file;
use kubeplumb_syntax::Sourced;
use kubeplumb_syntax::yaml::{self, Node};
use serde_json::Value;
use walkdir::WalkDir;

use super::refusal;

const HELP: &str = "name files or folders of manifests, starting at the spec's folder";

pub fn read(paths: &[Sourced<PathBuf>]) -> Result<Vec<Sourced<Value>>, InvalidSpec> {
    let mut objects = Vec::new();
    for Sourced { value: path, at } in paths {
        let (unreadable, before) = (|cause: String| refusal(at, cause, HELP), objects.len());
        let is_manifest = |file: &Path| {
            file == path || file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
        };
        for file in
            files_in(path).map_err(|error| unreadable(error.to_string()))?.into_iter().filter(|file| is_manifest(file))
        {
            let bytes = read_named_file(&file, yaml::MAX_BYTES >> 20).map_err(|error| unreadable(error.to_string()))?;
            let text =
                String::from_utf8(bytes).map_err(|_| unreadable(format!("{} is not UTF-8 text", file.display())))?;
            objects.extend(parse(&file.display().to_string(), &text)?);
        }
        if objects.len() == before {
            return Err(unreadable(format!("{} holds no object", path.display())));
        }
    }
    Ok(objects)
}

/// In order, and without the hidden ones.
pub fn files_in(path: &Path) -> walkdir::Result<Vec<PathBuf>> {
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."));
    let entries = entries.collect::<walkdir::Result<Vec<_>>>()?;
    Ok(entries.into_iter().filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect())
}

pub fn parse(file: &str, text: &str) -> Result<Vec<Sourced<Value>>, InvalidSpec> {
    let documents = yaml::parse(file, text).map_err(|error| InvalidSpec(vec![*error]))?;
    let is_list = |node: &Node| node.get("kind").and_then(Node::as_str).is_some_and(|kind| kind.ends_with("List"));
    let nodes = documents
        .iter()
        .flat_map(|it| it.get("items").filter(|_| is_list(it)).map_or(std::slice::from_ref(it), Node::items));
    nodes.filter(|node| !node.is_null()).map(object).collect()
}

fn object(node: &Node) -> Result<Sourced<Value>, InvalidSpec> {
    let mut value = node.to_json();
    if let Some(key) = ["apiVersion", "kind", "metadata/name"]
        .iter()
        .find(|key| !value.pointer(&format!("/{key}")).is_some_and(Value::is_string))
    {
        let message = format!("this object has no `{}`", key.replace('/', "."));
        return Err(refusal(&node.at, message, "add it, or keep files that are no manifests elsewhere"));
    }
    let mut take = |key| value.as_object_mut().and_then(|fields| fields.remove(key));
    let (_, texts) = (take("status"), take("stringData"));
    // What was exported from a cluster has these, and the API would refuse it or take it for a conflict.
    let is_kept = |key: &str, it: &Value| {
        !["uid", "resourceVersion", "managedFields", "creationTimestamp", "generation"].contains(&key)
            && !it.is_null()
            && *it != ""
    };
    value["metadata"].as_object_mut().into_iter().for_each(|metadata| metadata.retain(|key, it| is_kept(key, it)));
    let is_map = |key: &str| value.pointer(key).is_none_or(|it| it.is_object() || it.is_null());
    if !["/metadata/labels", "/metadata/annotations"]
        .into_iter()
        .chain(is_secret(&value).then_some("/data"))
        .all(is_map)
    {
        return Err(refusal(
            &node.at,
            format!("{} has labels, annotations or data that are no map", title(&value)),
            "write `key: value` lines",
        ));
    }
    match texts {
        // The API stores only `data`, which is what a hand edit shows in.
        Some(Value::Object(texts)) if is_secret(&value) => {
            for (key, text) in texts {
                let wrong = || refusal(&node.at, format!("`stringData.{key}` is no text"), "put it in quotes");
                value["data"][&key] = BASE64_STANDARD.encode(text.as_str().ok_or_else(wrong)?).into();
            }
        }
        Some(other) => value["stringData"] = other,
        None => {}
    }
    Ok(Sourced { value, at: node.at.clone() })
}

#[test]
fn a_file_gives_the_same_objects_however_it_was_saved() {
    let clean = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\ndata:\n  key: YQ==\n";
    let listed = r#"{"kind": "List", "items": [{"apiVersion": "v1", "kind": "Secret", "status": {},
        "metadata": {"name": "a", "uid": "1", "namespace": ""}, "stringData": {"key": "a"}}]}"#;
    let objects = |text: &str| Vec::from_iter(parse("a.yaml", text).unwrap().into_iter().map(|it| it.value));
    for text in
        [&format!("\u{feff}{}", clean.replace('\n', "\r\n")), &format!("---\n# none\n---\n{clean}---\n"), listed]
    {
        assert_eq!(objects(text), objects(clean), "{text}");
    }
    let InvalidSpec(errors) = parse("a.yaml", &format!("{clean}---\nkind: Pod\n")).unwrap_err();
    assert_eq!((errors[0].at.line, &*errors[0].message), (8, "this object has no `apiVersion`"));
}
