use kubeplumb_model::Node;
use kubeplumb_model::systemd::Service;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{flags_in, list, name_in};

pub const RULE: Rule = Rule {
    name: "unit-continuation",
    summary: "A command over several lines is cut short, or runs on too far",
    explanation: "A line of a unit goes on only if its very last character is a backslash. Without one, the flags on \
        the next lines are taken for unknown directives and dropped. With one too many, the next directive \
        becomes an argument.",
    needs: Needs::File,
    check,
};

pub fn is_cut_off(line: &str) -> bool {
    line.trim_start_matches(['"', '\'']).starts_with(['-', '$'])
}

fn check(node: &Node, found: &mut Findings) {
    for service in &node.services {
        let of_directives =
            service.directives.iter().map(|line| (format!("{}={}", line.key, line.value), line.at.clone()));
        let of_ignored = service.ignored.iter().map(|ignored| (ignored.line.to_string(), ignored.line.at()));
        for (line, at) in of_directives.chain(of_ignored).filter(|(line, _)| is_cut_off(line)) {
            let variables = line.split_whitespace().filter(|word| word.starts_with('$')).map(name_in);
            let lost = Some(list(flags_in(&line).into_iter().chain(variables))).filter(|lost| !lost.is_empty());
            let message = format!(
                "this line is not joined to the ExecStart= or Environment= above it, so {} starts without {}",
                service.name,
                lost.unwrap_or_else(|| name_in(&line)),
            );
            found.error(
                &at,
                message,
                "end the line before with a backslash, with no blank, comment or empty line after it",
            );
        }
        check_words(service, found);
    }
}

fn check_words(service: &Service, found: &mut Findings) {
    for word in service.active_commands().flat_map(|command| command.words.iter().skip(1)) {
        let (text, at) = (word.to_string(), word.at());
        if is_directive(&text) && at.column == 1 {
            let message =
                format!("the line before ends in a backslash, so `{}` is an argument of ExecStart", name_in(&text));
            found.error(&at, message, "remove that backslash");
        } else if text.trim_end() == "\\" {
            let message =
                "this backslash is not the line's last character, so it joins nothing and becomes an argument";
            found.error(&at, message, "remove the blanks or the comment after it");
        } else if text.starts_with('#') {
            let message = "a `#` starts a comment only at the start of a line; here it and the rest are arguments";
            found.error(&at, message, "move the comment to a line of its own");
        }
    }
}

pub fn is_directive(word: &str) -> bool {
    let key = word.split_once('=').map_or("", |(key, _)| key);
    let is_mixed_case =
        key.starts_with(|c: char| c.is_ascii_uppercase()) && key.contains(|c: char| c.is_ascii_lowercase());
    is_mixed_case && key.chars().all(|c| c.is_ascii_alphabetic()) || word == "[Install]"
}
