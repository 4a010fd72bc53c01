//! `--help` lists the commands by job, which clap cannot.

use clap::Command;
use console::style;

const GROUPS: [(&str, &str); 7] = [
    ("Write a spec", "init import check render"),
    ("Change a cluster", "plan apply rollback pause continue"),
    ("Look at it", "status verify explain history doctor"),
    ("Look after it", "kubeconfig exec backup restore renew rotate reboot defragment fetch"),
    ("End it", "stop detach destroy"),
    ("On a node", "hold resume trust node"),
    ("For shells and editors", "schema completions manual"),
];

pub fn grouped(program: Command) -> Command {
    let mut text = String::new();
    for (heading, names) in GROUPS {
        text.push_str(&format!("\n{}\n", style(format!("{heading}:")).bold().underlined()));
        for command in names.split(' ').filter_map(|name| program.find_subcommand(name)) {
            text.push_str(&format!(
                "  {:<13}{}\n",
                command.get_name(),
                command.get_about().cloned().unwrap_or_default()
            ));
        }
    }
    let text = crate::output::fitted(&text);
    program
        .help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n{text}\nOptions:\n{{options}}{{after-help}}"))
}
