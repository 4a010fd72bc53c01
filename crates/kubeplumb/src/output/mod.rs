//! Text for people. Results go to standard output, and everything else to standard error.

pub mod alike;
pub mod doctor;
pub mod plan;
pub mod progress;
pub mod verification;

use console::{Alignment, measure_text_width, pad_str, style};
use kubeplumb_plan::InvalidSpec;
use kubeplumb_syntax::Diagnostic;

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
    anstream::eprintln!("{} {message}", style("error:").for_stderr().red().bold());
}

pub fn findings_to_stderr(findings: &[Diagnostic]) {
    findings.iter().for_each(|finding| anstream::eprintln!("{}\n", finding.render(true)));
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

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let header = header.map(|title| style(title).dim().to_string());
    let rows: Vec<[String; N]> = [header].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|n| rows.iter().map(|row| measure_text_width(&row[n])).fold(0, Ord::max));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
