//! The `*_options` labels, each a piece of a command line.

use kubeplumb_catalog::Component;

use crate::data::{Data, Kind};
use crate::draft::Draft;
use crate::{flags, words};

pub fn translate(draft: &mut Draft, group: &str, component: Component, line: &Data) {
    // One flag may hold a secret, so each is judged by itself.
    let Some(words) = line.text().and_then(|text| words::split(&text, false)) else {
        return draft.misshapen(line, "a command line whose quotes are closed");
    };
    // Quotes around the whole label were the shell's.
    let words = match &words[..] {
        [only] if only.contains(" --") => words::split(only, false).unwrap_or(words),
        _ => words,
    };
    let mut given: Vec<(&str, Vec<Data>)> = Vec::new();
    let mut words = words.iter().peekable();
    let is_flag = |word: &str| pattern!("^--?[A-Za-z][A-Za-z0-9_.-]*(=|$)").is_match(word);
    while let Some(word) = words.next() {
        if !is_flag(word) {
            draft.leave_out(&line.origin, "holds a word that belongs to no flag", "check its quotes and dashes");
            continue;
        }
        let (flag, value) = match word.split_once('=') {
            Some(pair) => pair,
            None => (&**word, words.next_if(|next| !is_flag(next)).map_or("true", |value| &**value)),
        };
        let value = Data::new(Kind::Text(value.into()), &line.origin);
        match given.iter_mut().find(|(earlier, _)| *earlier == flag) {
            Some((_, values)) => values.push(value),
            None => given.push((flag, vec![value])),
        }
    }
    given.iter().for_each(|(flag, values)| flags::translate(draft, group, component, flag, values));
}
