//! Generated units, each of which records its arguments and variables.

use kubeplumb_model::Overlay;
use kubeplumb_model::systemd::Service;
use proptest::strategy::{Strategy, ValueTree};
use proptest::string::string_regex;
use proptest::test_runner::TestRunner;

use crate::support::Cluster;
use crate::write_and_run;

const UNITS: usize = 300;
const VARIABLES: [&str; 2] = ["A", "B"];
const RECORDER: &str = "printf '%s\\0' \"${A-unset}\" \"${B-unset}\" \"$@\" >/run/model/$UNIT.out\n";

const TEXT: &str = r#"[xy=#é-]|x;|[xy ]|"[xy' #]{0,3}"|'[xy" ]{0,3}'|\\[\\"'nsq;]|\\x41|%[%nN,]|\\\n(#x\n)? ?"#;
const EXPANSION: &str = r" \$[ABC] | \$[ABC] |\$\{[ABC]\}|\$A|\$\$|\$\{A:-x\}|\$\{";
const IN_FILE: &str = r#"[xy=#;é$ ]|"[xy' \n]{0,3}"|'[xy"\\ ]{0,3}'|"\\["$x\n]"|\\[\\" x\n]|["'\r]"#;

fn generate(runner: &mut TestRunner, index: usize) -> Vec<(String, String)> {
    let mut text = |pattern: &str| string_regex(pattern).unwrap().new_tree(runner).unwrap().current();
    let name = format!("model-{index}.service");
    let line = format!(
        "(Environment=( ?(\"[AB]=[xy' ]{{0,4}}\"|[AB]=({TEXT}){{0,3}})){{0,2}}|EnvironmentFile=(-/run/model/{index}\\.[ab])?|UnsetEnvironment=B|;x|x)"
    );
    let command = format!("ExecStart=/bin/sh /run/model/record ({TEXT}|{EXPANSION}){{0,6}}\n\n");
    let start = format!("(\\[Service\\]\r?\n|\\[Service\\]\n|\\[Service\\]\n|\\[Unit\\]\n)({line}\r?\n){{0,3}}");
    let main = text(&format!("\\[Service\\]\nEnvironmentFile=/run/model/{index}\\.a\n({line}\n){{0,3}}{command}"));
    let mut files = vec![(format!("/run/systemd/system/{name}"), main)];
    for _ in 0..2 {
        let path =
            text(&format!("/(etc|run)/systemd/system/model-{index}\\.service\\.d/(9|10|\\.a)\\.(conf|conf|txt)"));
        files.push((path, text(&format!("{start}(\n\\[Service\\]\nExecStart=\n{command})?"))));
    }
    for end in ["a", "b"] {
        files.push((
            format!("/run/model/{index}.{end}"),
            text(&format!("(( ?[AB] ?=|export A=|#|x)({IN_FILE}){{0,4}}\n){{0,3}}")),
        ));
    }
    let last = format!("[Service]\nType=oneshot\nEnvironment=UNIT={index}\n");
    files.push((format!("/run/systemd/system/{name}.d/z.conf"), last));
    files
}

fn modelled(files: &[(String, String)], index: usize) -> Vec<String> {
    let mut node = Overlay::default();
    files.iter().for_each(|(path, text)| node.write(path, text.as_str()));
    let service = Service::load(&node, &format!("model-{index}.service")).unwrap();
    let variables =
        VARIABLES.map(|name| service.environment.get(name).map_or("unset".into(), |set| set.value.to_string()));
    variables.into_iter().chain(service.arguments().into_iter().skip(2).map(|word| word.text)).collect()
}

pub fn commands_and_variables_are_those_of_systemd(cluster: &mut Cluster) {
    let mut runner = TestRunner::deterministic();
    let units: Vec<_> = (0..UNITS).map(|index| generate(&mut runner, index)).collect();
    let script = format!(
        "systemctl daemon-reload
         for n in $(seq 0 {}); do systemctl start model-$n </dev/null || true; cat /run/model/$n.out || true; printf '\\1'; done
         rm -rf /run/model /etc/systemd/system/model-* /run/systemd/system/model-*
         systemctl daemon-reload; systemctl reset-failed",
        UNITS - 1
    );
    let recorder = ("/run/model/record".to_owned(), RECORDER.to_owned());
    let output = write_and_run(cluster, units.iter().flatten().chain([&recorder]), &script);
    let recorded: Vec<Vec<&str>> =
        output.split_terminator('\u{1}').map(|unit| unit.split_terminator('\0').collect()).collect();
    assert_eq!(recorded.len(), UNITS);

    let ran = recorded.iter().enumerate();
    let differing: Vec<_> = ran
        .map(|(index, words)| (words, modelled(&units[index], index), &units[index]))
        .filter(|(real, model, _)| *real != model)
        .collect();
    assert!(
        differing.is_empty(),
        "{} differ; systemd, the model and the files:\n{:#?}",
        differing.len(),
        &differing[..differing.len().min(4)]
    );
}
