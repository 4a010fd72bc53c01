//! Fits text to a terminal. What goes to a pipe or a file stays whole.

use console::{Alignment, Term, measure_text_width, pad_str, style};
use textwrap::{Options, WordSplitter};

/// No column of a table is squeezed below this.
const NARROWEST: usize = 8;

pub fn width_of(stream: &Term) -> usize {
    stream.size_checked().map_or(usize::MAX, |(_, columns)| columns.into())
}

/// Breaks long lines between words. The rest of a line is indented further than its start.
pub fn wrap(text: &str, width: usize) -> String {
    let wrap = |line: &str| {
        let indent = " ".repeat((line.len() - line.trim_start_matches(' ').len() + 2).min(width / 2));
        let options = Options::new(width).subsequent_indent(&indent).word_splitter(WordSplitter::NoHyphenation);
        if measure_text_width(line) <= width { line.into() } else { textwrap::fill(line, options) }
    };
    Vec::from_iter(text.split('\n').map(wrap)).join("\n")
}

/// A line of an error begins with what failed, and ends with the cause and the next step. Between are quoted details.
pub fn abridge(text: &str) -> String {
    const KEPT: usize = 300;
    let abridge = |line: &str| match line.len() > 3 * KEPT {
        true => {
            let (head, tail) = (line.floor_char_boundary(KEPT), line.floor_char_boundary(line.len() - KEPT));
            format!("{} [... --verbose shows the rest ...] {}", &line[..head], &line[tail..])
        }
        false => line.into(),
    };
    Vec::from_iter(text.split('\n').map(abridge)).join("\n")
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_within(width_of(&Term::stdout()), header, rows)
}

/// The widest columns give way, and their cells take several lines.
fn table_within<const N: usize>(room: usize, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let header = header.map(|title| style(title).dim().to_string());
    let rows: Vec<[String; N]> = [header].into_iter().chain(rows).collect();
    let needed: [usize; N] =
        std::array::from_fn(|n| rows.iter().map(|row| measure_text_width(&row[n])).fold(0, Ord::max));
    let fits = |most: &usize| needed.iter().map(|width| width.min(most) + 2).sum::<usize>() - 2 <= room;
    let most = (NARROWEST..=needed.into_iter().fold(NARROWEST, Ord::max)).rfind(fits).unwrap_or(NARROWEST);
    let mut text = String::new();
    for row in &rows {
        let cells = row.each_ref().map(|cell| match measure_text_width(cell) <= most {
            true => vec![cell.into()],
            false => textwrap::wrap(cell, most),
        });
        for number in 0..cells.iter().map(Vec::len).fold(0, Ord::max) {
            let parts = cells.iter().map(|lines| lines.get(number).map_or("", AsRef::as_ref));
            let padded = parts.zip(needed).map(|(part, width)| pad_str(part, width.min(most), Alignment::Left, None));
            text.push_str(Vec::from_iter(padded).join("  ").trim_end());
            text.push('\n');
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_fits_and_loses_no_word() {
        let evidence = "reported by the kubelet's /configz, which the agent has read just now";
        let table = |room| {
            let text = table_within(room, ["NODE", "EVIDENCE"], [["compute-1".into(), evidence.into()]]);
            console::strip_ansi_codes(&text).into_owned()
        };
        assert_eq!(table(usize::MAX), format!("NODE       EVIDENCE\ncompute-1  {evidence}\n"));
        assert!(table(40).lines().all(|line| line.len() <= 40), "{}", table(40));
        assert!(table(40).split_whitespace().eq(table(usize::MAX).split_whitespace()));
    }

    #[test]
    fn a_very_long_error_keeps_its_start_and_its_advice() {
        let short = abridge(&format!("halted at w1: {}; mend the spec\n  w2: it is held", "é[+]ping ok ".repeat(400)));
        assert!(short.starts_with("halted at w1: ") && short.ends_with("; mend the spec\n  w2: it is held"));
        assert!(short.len() < 700 && short.contains("--verbose"));
    }

    #[test]
    fn only_lines_that_are_too_long_change() {
        assert_eq!(wrap("short  \n  one two max-pods four\n", 16), "short  \n  one two\n    max-pods\n    four\n");
    }
}
