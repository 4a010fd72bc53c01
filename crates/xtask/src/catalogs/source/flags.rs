//! Finds calls such as `fs.BoolVar(&target, "name", true, "usage")`.

use kubeplumb_catalog::{Component, Flag, FlagType};

use crate::catalogs::version::Flags;

/// Where, outside its own folder, a program's flags are registered.
pub fn libraries(program: Component) -> &'static [&'static str] {
    match program {
        Component::ApiServer => &[
            "pkg/controlplane/apiserver/options",
            "pkg/kubeapiserver/options",
            "k8s.io/apiserver/pkg/server/options",
            "k8s.io/component-base/compatibility",
            "k8s.io/component-base/metrics/options.go",
        ],
        Component::ControllerManager => &[
            "cmd/controller-manager",
            "k8s.io/apiserver/pkg/server/options/authentication.go",
            "k8s.io/apiserver/pkg/server/options/authorization.go",
            "k8s.io/apiserver/pkg/server/options/serving.go",
            "k8s.io/cloud-provider/options/cloudprovider.go",
            "k8s.io/cloud-provider/options/kubecloudshared.go",
            "k8s.io/cloud-provider/options/servicecontroller.go",
            "k8s.io/component-base/compatibility",
            "k8s.io/component-base/config/options",
            "k8s.io/component-base/metrics/options.go",
            "k8s.io/controller-manager/options",
            "k8s.io/controller-manager/pkg/leadermigration/options",
        ],
        Component::Scheduler => &[
            "k8s.io/apiserver/pkg/server/options/authentication.go",
            "k8s.io/apiserver/pkg/server/options/authorization.go",
            "k8s.io/apiserver/pkg/server/options/serving.go",
            "k8s.io/component-base/compatibility",
            "k8s.io/component-base/config/options",
            "k8s.io/component-base/metrics/options.go",
        ],
        Component::Kubelet => &["pkg/kubelet/config/flags.go"],
        Component::KubeProxy | Component::Etcd => &[],
    }
}

pub fn registered(code: &str) -> Flags {
    let mut flags = Flags::new();
    for call in pattern!(r"\b(?:fs|\w*[fF]lags|flagSet)\.(\w*?)(Var)?\(").captures_iter(code) {
        let arguments = arguments(&code[call.get_match().end()..]);
        let (target, rest) = arguments.split_at(usize::from(call.get(2).is_some()).min(arguments.len()));
        let [name, values @ .., usage] = rest else { continue };
        let Some(name) = pattern!(r#"^"([a-z][\w-]*)"$"#).captures(name) else { continue };
        let Some(kind) = type_registered(&call[1], target.first().unwrap_or(&"")) else { continue };
        let default = values.first().filter(|value| pattern!(r#"^(true|false|-?[\d.]+|"[^"]+")$"#).is_match(value));
        let default = default.map(|value| value.trim_matches('"').into());
        let deprecated = pattern!(r"\bDEPRECATED\b|\bDeprecated\b").is_match(usage);
        flags.insert(name[1].into(), Flag { kind, default, deprecated });
    }
    for call in pattern!(r#"MarkDeprecated\("([\w-]+)""#).captures_iter(code) {
        flags.entry(call[1].into()).and_modify(|flag| flag.deprecated = true);
    }
    flags
}

fn type_registered(method: &str, target: &str) -> Option<FlagType> {
    Some(match method {
        "Bool" => FlagType::Bool,
        "Int" | "Int32" | "Int64" | "Uint" | "Uint32" | "Uint64" => FlagType::Int,
        "Float32" | "Float64" => FlagType::Float,
        "Duration" => FlagType::Duration,
        "StringSlice" | "IntSlice" | "Int32Slice" => FlagType::List,
        "StringArray" => FlagType::Repeated,
        "StringToString" => FlagType::Map,
        "" if target.contains("MapString") => FlagType::Map,
        "" if target.contains("Uint32Value") => FlagType::Int,
        "" | "String" | "IP" | "IPNet" => FlagType::String,
        _ => return None,
    })
}

/// Splits the arguments of the call whose opening parenthesis came just before `code`.
fn arguments(code: &str) -> Vec<&str> {
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0);
    for token in pattern!(r#""(?:[^"\\]|\\.)*"|`[^`]*`|[,(){}\[\]]"#).find_iter(code) {
        match token.as_str() {
            "," | ")" if depth == 0 => {
                arguments.push(code[start..token.start()].trim());
                start = token.end();
                if token.as_str() == ")" {
                    break;
                }
            }
            "(" | "{" | "[" => depth += 1,
            ")" | "}" | "]" => depth -= 1,
            _ => {}
        }
    }
    arguments.retain(|argument| !argument.is_empty());
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_form_of_registration() {
        let flags = registered(
            r#"
            fs.BoolVar(&o.Warm, "warm", true, "Heat it (a, b), \"gently\".")
            fs.Var(
                cliflag.NewMapStringString(pick(1, 2)),
                "spices",
                "DEPRECATED",
            )
            fs.Int32("cups", o.Cups, `how many)`)
            fs.MarkDeprecated("cups", "use mugs")
            fs.Set("other", "x")
            "#,
        );
        let found: Vec<_> =
            flags.iter().map(|(name, flag)| (&**name, flag.kind, flag.default.as_deref(), flag.deprecated)).collect();
        let expected = [
            ("cups", FlagType::Int, None, true),
            ("spices", FlagType::Map, None, true),
            ("warm", FlagType::Bool, Some("true"), false),
        ];
        assert_eq!(found, expected);
    }
}
