use kubeplumb_model::Node;
use kubeplumb_model::systemd::Rejected;
use kubeplumb_syntax::Location;
use kubeplumb_syntax::env_file::{Assignment, EnvFile, is_valid_name};
use kubeplumb_syntax::words::Broken;

use super::{Needs, Rule};
use crate::Findings;
use crate::redact::is_secret;
use crate::wording::{flags_in, list, name_in};

pub const RULE: Rule = Rule {
    name: "environment-syntax",
    summary: "systemd drops or misreads an assignment",
    explanation: "`Environment=` splits at blanks, so an assignment with blanks needs plain quotes round the whole of \
        it. An environment file is not a shell script: `export` does not work, a `#` after a value is part \
        of the value, and an unclosed quote takes the rest of the file.",
    needs: Needs::File,
    check,
};

const TYPOGRAPHIC_QUOTES: [char; 4] = ['“', '”', '‘', '’'];

fn check(node: &Node, found: &mut Findings) {
    for service in &node.services {
        service.environment.rejected.iter().for_each(|rejected| check_rejected(node, rejected, found));
        // A script that also sources the file understands more than systemd does.
        let script = service.script(node.files).unwrap_or_default();
        let files = service.environment.files.iter().filter(|file| !script.contains(&file.path));
        files.filter_map(|file| file.contents.as_ref()).for_each(|file| check_file(file, found));
        for variable in service.environment.effective() {
            let value = variable.value.to_string();
            let assigned = value.split([' ', ',']).skip(1).filter_map(|word| Some(word.split_once('=')?.0));
            let held = list(
                assigned.filter(|name| is_valid_name(name) && name.contains('_') && **name == name.to_uppercase()),
            );
            if !held.is_empty() && !variable.holds_flags() && !is_secret(&variable.name) && !value.starts_with('-') {
                let message = format!("systemd takes {held} for part of the value of {}", variable.name);
                found.warning(&variable.at, message, "give each variable its own line, and its own quotes");
            } else if value.starts_with(TYPOGRAPHIC_QUOTES) {
                let message =
                    format!("the typographic quotes round the value of {} are part of the value", variable.name);
                found.warning(&variable.at, message, "type plain quotes (\") in their place");
            }
        }
    }
}

fn check_rejected(node: &Node, rejected: &Rejected, found: &mut Findings) {
    let variable_at = |at: &Location| {
        let text = node.files.read(&at.file).unwrap_or_default();
        let line = text.lines().nth(at.line - 1).unwrap_or_default();
        name_in(
            line.trim_start_matches("Environment=")
                .trim_start_matches(['"', '\''])
                .trim_start_matches(TYPOGRAPHIC_QUOTES),
        )
    };
    match rejected {
        Rejected::Syntax(Broken::UnclosedQuote(at)) => found.warning(
            at,
            format!("this quote is not closed on its line, so systemd does not set {}", variable_at(at)),
            "close it, or end the line with a backslash if the value goes on",
        ),
        Rejected::Syntax(Broken::UnknownEscape(at)) => found.warning(
            at,
            format!("systemd does not know this escape, and drops the rest of the line that sets {}", variable_at(at)),
            "write a backslash as `\\\\`",
        ),
        Rejected::UnknownSpecifier(word) => found.warning(
            &word.at(),
            format!(
                "systemd takes the `%` in the value for a specifier, and does not set {}",
                name_in(&word.to_string())
            ),
            "write a percent sign as `%%`",
        ),
        Rejected::RelativePath(path) => found.warning(
            &path.at(),
            format!("systemd ignores EnvironmentFile={path}, because that does not start with `/`"),
            "give the absolute path, with no quotes",
        ),
        Rejected::NotAnAssignment { word, after: Some(name) } if !word.to_string().starts_with('#') => {
            let flags = list(flags_in(&word.to_string()).into_iter().filter(|_| !is_secret(name)));
            let lost = if flags.is_empty() { "what follows" } else { &flags };
            let message = format!("Environment= ends the value of {name} at the first blank, and drops {lost}");
            found.warning(&word.at(), message, format!("quote the whole assignment: `Environment=\"{name}=...\"`"));
        }
        Rejected::NotAnAssignment { word, after: None } => {
            let text = word.to_string();
            let help = match text.starts_with(TYPOGRAPHIC_QUOTES) {
                true => "type plain quotes (\") in place of the typographic ones",
                false => "write `Environment=\"NAME=value\"`, with no blank round the `=`",
            };
            let message = format!(
                "systemd drops this word of the Environment= line for {}, since it is not NAME=value",
                variable_at(&word.at())
            );
            found.warning(&word.at(), message, help);
        }
        Rejected::NotAnAssignment { .. } => {}
    }
}

fn check_file(file: &EnvFile, found: &mut Findings) {
    for line in &file.swallowed {
        let message = format!(
            "the comment above ends in a backslash, so before systemd 254 this line with {} is part of it",
            name_in(&line.to_string())
        );
        if !line.to_string().starts_with('-') {
            found.warning(&line.at(), message, "remove that backslash");
        }
    }
    let of_assignments = file.assignments.iter().map(|line| (format!("{}={}", line.name, line.value), line.at.clone()));
    let lines = of_assignments.chain(file.strays.iter().map(|line| (line.to_string(), line.at())));
    for (line, at) in lines.filter(|(line, _)| line.trim_start_matches(['"', '\'']).starts_with("--")).take(100) {
        let before = file.assignments.iter().rfind(|other| other.at.line < at.line && is_valid_name(&other.name));
        let variable = before.map_or("any variable", |before| &before.name);
        let message = format!("this line is not part of {variable}, so systemd drops {}", list(flags_in(&line)));
        found.warning(&at, message, "put the flags inside the quotes of a variable that the command uses");
    }
    file.assignments.iter().for_each(|assignment| check_assignment(assignment, found));
}

fn check_assignment(Assignment { name, at, value, unclosed_quote, unquoted_from }: &Assignment, found: &mut Findings) {
    let unquoted: String =
        unquoted_from.iter().flat_map(|&from| &value.marks[from..]).map(|mark| mark.character).collect();
    if let Some(name) = name.strip_prefix("export ") {
        let message = format!("systemd does not understand `export`, and does not set {}", name_in(name));
        found.warning(at, message, "remove the word `export`");
    } else if let Some(name) = name.strip_prefix('\u{feff}').filter(|name| is_valid_name(name)) {
        let message = format!("the file starts with a byte order mark, so systemd does not set {name}");
        found.warning(at, message, "save the file as UTF-8 without one");
    } else if name == "Environment" {
        let variable = name_in(&value.to_string());
        let message = format!("this is an environment file, not a unit, so this line does not set {variable}");
        found.warning(at, message, format!("write `{variable}=...` alone"));
    } else if !is_valid_name(name) {
        if is_valid_name(&name.replace(['-', '.'], "_")) && name.starts_with(|c: char| c.is_ascii_uppercase()) {
            let message = format!("{} is not a valid name, so systemd does not set it", name_in(name));
            found.warning(at, message, "use only letters, digits and `_`");
        }
    } else if *unclosed_quote && value.to_string().trim_end().contains('\n') {
        found.warning(
            at,
            format!("the quote is not closed, so the value of {name} takes the rest of the file"),
            "close it",
        );
    } else if unquoted.contains(" #") || unquoted.starts_with('#') && *unquoted_from != Some(0) {
        let message = format!("systemd takes the comment on this line for part of the value of {name}");
        found.warning(at, message, "move the comment to a line of its own");
    }
}
