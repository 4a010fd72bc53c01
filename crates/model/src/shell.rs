//! The simple commands in a `sh -c` line, as far as they can be known without running it.

use std::iter::Peekable;
use std::str::Chars;

use kubeplumb_syntax::pflag::Argument;

use crate::environment::Environment;
use crate::specifiers::UNKNOWN;

const MAX_CHARACTERS: usize = 2 << 20;

pub fn commands(script: &Argument, environment: &Environment) -> Vec<Vec<Argument>> {
    let mut shell = Shell { script, environment, commands: Vec::new(), words: Vec::new(), word: None, spent: 0 };
    let mut input = script.text.chars().peekable();
    let mut quote = None;
    while let Some(character) = input.next().filter(|_| shell.spent < MAX_CHARACTERS) {
        match (character, quote) {
            (c, Some(open)) if c == open => quote = None,
            (c, Some('\'')) => shell.push(c),
            ('\\', _) => input.next().filter(|&c| c != '\n').into_iter().for_each(|c| shell.push(c)),
            ('$', _) => shell.expand(&mut input, quote.is_some()),
            ('`', _) => {
                input.find(|&c| c == '`');
                shell.push(UNKNOWN);
            }
            (c, Some(_)) => shell.push(c),
            ('"' | '\'', _) => quote = Some(character),
            ('#', _) if shell.word.is_none() => while input.next_if(|&c| c != '\n').is_some() {},
            ('<' | '>', _) => {
                shell.word.take_if(|word| word.text.len() == 1);
                shell.end_command();
            }
            (';' | '&' | '|' | '\n', _) => shell.end_command(),
            (' ' | '\t', _) => shell.end_word(),
            (c, _) => shell.push(c),
        }
    }
    shell.end_command();
    shell.commands
}

struct Shell<'a> {
    script: &'a Argument,
    environment: &'a Environment,
    commands: Vec<Vec<Argument>>,
    words: Vec<Argument>,
    word: Option<Argument>,
    spent: usize,
}

impl Shell<'_> {
    fn push(&mut self, character: char) {
        self.word.get_or_insert_with(|| Argument::new("", self.script.at.clone())).text.push(character);
    }

    fn end_word(&mut self) {
        self.words.extend(self.word.take());
    }

    fn end_command(&mut self) {
        self.end_word();
        self.commands.push(std::mem::take(&mut self.words));
    }

    fn expand(&mut self, input: &mut Peekable<Chars>, quoted: bool) {
        let name: String = match input.next_if(|c| matches!(c, '{' | '(')) {
            Some('{') => input.take_while(|&c| c != '}').collect(),
            Some(_) => {
                let mut depth = 1;
                input.find(|&c| {
                    depth += i32::from(c == '(') - i32::from(c == ')');
                    depth == 0
                });
                String::new()
            }
            None => std::iter::from_fn(|| input.next_if(|&c| c.is_ascii_alphanumeric() || c == '_')).collect(),
        };
        // The script may have set it, or read it from a file.
        let Some(variable) = self.environment.get(&name) else { return self.push(UNKNOWN) };
        self.spent += variable.value.marks.len();
        for mark in &variable.value.marks {
            if mark.character.is_ascii_whitespace() && !quoted {
                self.end_word();
                continue;
            }
            let word = self.word.get_or_insert_with(|| Argument::new("", mark.at(&variable.at.file)));
            word.variable.get_or_insert_with(|| name.clone());
            word.text.push(mark.character);
        }
    }
}
