//! Text for people. Results go to standard output, and everything else to standard error.

pub mod alike;
pub mod doctor;
mod fit;
pub mod plan;
pub mod progress;
pub mod verification;

use std::sync::atomic::{AtomicBool, Ordering};

use console::{Term, style};
use kubeplumb_plan::InvalidSpec;
use kubeplumb_syntax::Diagnostic;

pub use self::fit::table;

static IS_VERBOSE: AtomicBool = AtomicBool::new(false);

pub fn set_verbose(is_verbose: bool) {
    IS_VERBOSE.store(is_verbose, Ordering::Relaxed);
}

/// For a result.
pub fn print(text: &str) {
    anstream::print!("{}", fitted(text));
}

pub fn fitted(text: &str) -> String {
    fit::wrap(text, fit::width_of(&Term::stdout()))
}

/// For all else.
pub fn say(line: &str) {
    anstream::eprintln!("{}", fit::wrap(line, fit::width_of(&Term::stderr())));
}

pub fn error(error: &anyhow::Error) {
    if let Some(InvalidSpec(findings)) = error.downcast_ref() {
        findings_to_stderr(findings);
    }
    // Some errors already quote their cause.
    let mut message = String::new();
    for cause in error.chain().map(ToString::to_string) {
        if !message.contains(&cause) {
            message = if message.is_empty() { cause } else { format!("{message}: {cause}") };
        }
    }
    error_line(&message);
}

pub fn error_line(message: &str) {
    let is_whole = IS_VERBOSE.load(Ordering::Relaxed) || !Term::stderr().is_term();
    let message = if is_whole { message.into() } else { fit::abridge(message) };
    say(&format!("{} {message}", style("error:").for_stderr().red().bold()));
}

pub fn findings_to_stderr(findings: &[Diagnostic]) {
    findings.iter().for_each(|finding| say(&format!("{}\n", finding.render(true))));
}

pub fn describe_findings(findings: &[Diagnostic]) -> String {
    let rendered: String = findings.iter().map(|finding| format!("{}\n\n", finding.render(true))).collect();
    format!(
        "{rendered}{}.\n",
        if findings.is_empty() { "No findings".into() } else { count(findings.len(), "finding") }
    )
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
