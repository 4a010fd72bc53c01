//! Python's literals, as `ast.literal_eval` reads them.

use crate::data::{Data, Kind, Origin};

pub const MAX_DEPTH: usize = 64;

pub struct TooDeep;

/// `None` if the text is no literal.
pub fn python(text: &str, origin: &Origin) -> Result<Option<Data>, TooDeep> {
    let mut reader = Reader { rest: text, takes_json: false, depth: 0 };
    let whole = reader.whole(origin);
    if reader.depth > MAX_DEPTH { Err(TooDeep) } else { Ok(whole) }
}

/// Also takes `true`, `false` and `null`.
pub fn python_or_json(text: &str, origin: &Origin) -> Option<Data> {
    Reader { rest: text, takes_json: true, depth: 0 }.whole(origin)
}

struct Reader<'a> {
    rest: &'a str,
    takes_json: bool,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn whole(&mut self, origin: &Origin) -> Option<Data> {
        let start = self.rest;
        let mut whole = self.value(origin)?;
        // A tuple needs no brackets.
        if self.eat(",") {
            self.rest = start;
            whole = Data::new(Kind::List(self.items("", origin)?), origin);
        }
        self.eat("").then_some(whole)
    }

    /// An empty `token` stands for the end.
    fn eat(&mut self, token: &str) -> bool {
        self.take(pattern!(r"^(?:[ \t\r\n]|#.*)+"));
        let rest = self.rest.strip_prefix(token).filter(|rest| !token.is_empty() || rest.is_empty());
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, pattern: &regex::Regex) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at(pattern.find(self.rest)?.end());
        self.rest = rest;
        Some(taken)
    }

    fn value(&mut self, origin: &Origin) -> Option<Data> {
        self.depth += 1;
        let kind = if self.depth > MAX_DEPTH {
            return None;
        } else if self.eat("[") {
            Kind::List(self.items("]", origin)?)
        } else if self.eat("(") {
            self.bracketed(origin)?
        } else if self.eat("{") {
            self.map(origin)?
        } else {
            self.scalar()?
        };
        self.depth -= 1;
        Some(Data::new(kind, origin))
    }

    fn items(&mut self, end: &str, origin: &Origin) -> Option<Vec<Data>> {
        self.more_items(Vec::new(), end, origin)
    }

    fn more_items(&mut self, mut items: Vec<Data>, end: &str, origin: &Origin) -> Option<Vec<Data>> {
        while !self.eat(end) {
            items.push(self.value(&origin.item(items.len()))?);
            if !self.eat(",") {
                return self.eat(end).then_some(items);
            }
        }
        Some(items)
    }

    fn bracketed(&mut self, origin: &Origin) -> Option<Kind> {
        if self.eat(")") {
            return Some(Kind::List(Vec::new()));
        }
        let first = self.value(&origin.item(0))?;
        if self.eat(",") {
            return self.more_items(vec![first], ")", origin).map(Kind::List);
        }
        self.eat(")").then_some(first.kind)
    }

    fn map(&mut self, origin: &Origin) -> Option<Kind> {
        let mut entries = Vec::new();
        while !self.eat("}") {
            let key = self.value(origin)?.text()?;
            self.eat(":").then_some(())?;
            let value = self.value(&origin.key(&key))?;
            entries.push((key, value));
            if !self.eat(",") {
                return self.eat("}").then(|| Kind::map(entries));
            }
        }
        Some(Kind::map(entries))
    }

    fn scalar(&mut self) -> Option<Kind> {
        let mut text = None::<String>;
        // Strings that follow each other are one.
        while let Some(opening) = self.take(pattern!(r#"^[ \t]*(?i:u|b?r?|rb)(?:'''|"""|'|")"#)) {
            let quote = opening.trim_start_matches(|c| c != '"' && c != '\'');
            self.string(quote, opening.contains(['r', 'R']), text.get_or_insert_default())?;
        }
        if let Some(text) = text {
            return Some(Kind::Text(text));
        }
        Some(match self.take(pattern!(r"^[-+]?[ \t]*[0-9A-Za-z_.]+(?:[-+][0-9]+)?"))? {
            "True" => Kind::Bool(true),
            "False" => Kind::Bool(false),
            "None" => Kind::Null,
            word @ ("true" | "false") if self.takes_json => Kind::Bool(word == "true"),
            "null" if self.takes_json => Kind::Null,
            word => number(&word.replace([' ', '\t'], ""))?,
        })
    }

    fn string(&mut self, quote: &str, is_raw: bool, text: &mut String) -> Option<()> {
        while !self.rest.starts_with(quote) {
            match self.next()? {
                '\\' if is_raw => text.extend(['\\', self.next()?]),
                '\\' => self.escape(text)?,
                other => text.push(other),
            }
        }
        self.rest = &self.rest[quote.len()..];
        Some(())
    }

    fn escape(&mut self, text: &mut String) -> Option<()> {
        let code = |digits, radix| char::from_u32(u32::from_str_radix(digits, radix).ok()?);
        if let Some(digits) = self.take(pattern!("^[0-7]{1,3}")) {
            text.push(code(digits, 8)?);
        } else if let Some(hex) = self.take(pattern!("^(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8})")) {
            text.push(code(&hex[1..], 16)?);
        } else {
            match self.next()? {
                'x' | 'u' | 'U' => return None,
                '/' if self.takes_json => text.push('/'),
                letter => match "\\'\"abfnrtv".find(letter) {
                    Some(place) => text.push(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[place].into()),
                    None => text.extend(['\\', letter]),
                },
            }
        }
        Some(())
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }
}

fn number(word: &str) -> Option<Kind> {
    let whole = pattern!(r"(?i)^[-+]?(0(_?0)*|[1-9](_?[0-9])*|0x(_?[0-9a-f])+|0o(_?[0-7])+|0b(_?[01])+)$");
    let fraction = pattern!(r"(?i)^[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|[0-9]+e[-+]?[0-9]+)$");
    if whole.is_match(word) {
        return kubeplumb_syntax::yaml::integer(word).map(Kind::Int);
    }
    word.parse().ok().filter(|number: &f64| fraction.is_match(word) && number.is_finite()).map(Kind::Float)
}
