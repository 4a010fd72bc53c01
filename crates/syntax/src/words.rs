//! How systemd splits a value into words.

use crate::Location;
use crate::traced::{Mark, Traced, is_blank};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `Environment=`: C escapes, and an unknown one ends the line.
    Assignments,
    /// `ExecStart=`: C escapes, and an unknown one is kept.
    Command,
    /// The value of a `$VARIABLE`: a backslash protects any character, and a quote need not close.
    Variable,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    pub text: Traced,
    /// Written with no quote or backslash.
    pub bare: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Broken {
    UnclosedQuote(Location),
    UnknownEscape(Location),
}

/// The words before the first error, and that error.
pub fn split(text: &Traced, dialect: Dialect) -> (Vec<Word>, Option<Broken>) {
    let mut words = Vec::new();
    let mut rest = &text.marks[..];
    while let Some(start) = rest.iter().position(|mark| !is_blank(mark.character)) {
        rest = &rest[start..];
        match next_word(&text.start.file, &mut rest, dialect) {
            Ok(word) => words.push(word),
            Err(broken) => return (words, Some(broken)),
        }
    }
    (words, None)
}

fn next_word(file: &str, rest: &mut &[Mark], dialect: Dialect) -> Result<Word, Broken> {
    let mut word = Word { text: Traced::empty(rest[0].at(file)), bare: true };
    let mut quote: Option<Mark> = None;
    while let Some(&mark) = rest.split_off_first() {
        match (mark.character, quote) {
            ('\\', _) if dialect == Dialect::Variable => word.text.marks.extend(rest.split_off_first()),
            ('\\', _) => match unescape(rest) {
                Some((character, length)) => {
                    word.text.marks.push(mark.becoming(character));
                    *rest = &rest[length..];
                }
                None if dialect == Dialect::Assignments => return Err(Broken::UnknownEscape(mark.at(file))),
                None => word.text.marks.extend([&mark].into_iter().chain(rest.split_off_first())),
            },
            (c, Some(open)) if c == open.character => quote = None,
            ('"' | '\'', None) => quote = Some(mark),
            (c, None) if is_blank(c) => break,
            _ => {
                word.text.marks.push(mark);
                continue;
            }
        }
        word.bare = false;
    }
    match quote {
        Some(open) if dialect != Dialect::Variable => Err(Broken::UnclosedQuote(open.at(file))),
        _ => Ok(word),
    }
}

/// The character that the text after a backslash stands for, and how much of the text it takes.
fn unescape(text: &[Mark]) -> Option<(char, usize)> {
    let number = |digits: std::ops::Range<usize>, radix, most| {
        let add = |sum: u32, mark: &Mark| Some(sum * radix + mark.character.to_digit(radix)?);
        let code = text.get(digits.clone())?.iter().try_fold(0, add).filter(|code| (1..=most).contains(code))?;
        Some((char::from_u32(code)?, digits.end))
    };
    match text.first()?.character {
        'x' => number(1..3, 16, 0xff),
        'u' => number(1..5, 16, 0xffff),
        'U' => number(1..9, 16, 0x10_ffff),
        '0'..='7' => number(0..3, 8, 0xff),
        letter => {
            let mut pairs = "abfnrtvs\\\"'".chars().zip("\x07\x08\x0c\n\r\t\x0b \\\"'".chars());
            pairs.find(|&(written, _)| written == letter).map(|(_, meant)| (meant, 1))
        }
    }
}
