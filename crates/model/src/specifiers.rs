//! The `%n` forms that systemd replaces when it loads a unit.

use kubeplumb_syntax::traced::Traced;

use crate::Files;

/// Stands for text that the files do not tell, such as the boot ID or a command's output.
pub const UNKNOWN: char = '\u{fffd}';

pub struct Specifiers<'a> {
    pub files: &'a dyn Files,
    pub unit: &'a str,
}

impl Specifiers<'_> {
    /// Fails with a letter or digit that systemd does not know.
    pub fn expand(&self, text: &Traced) -> Result<Traced, char> {
        let mut expanded = Traced::empty(text.start.clone());
        let mut rest = text.marks.iter().peekable();
        while let Some(&mark) = rest.next() {
            let is_specifier = |c: char| mark.character == '%' && (c == '%' || c.is_ascii_alphanumeric());
            match rest.next_if(|next| is_specifier(next.character)) {
                Some(letter) => {
                    let value = self.value(letter.character).ok_or(letter.character)?;
                    expanded.marks.extend(value.chars().map(|character| mark.becoming(character)));
                }
                None => expanded.marks.push(mark),
            }
        }
        Ok(expanded)
    }

    fn value(&self, letter: char) -> Option<String> {
        let stem = self.unit.strip_suffix(".service").unwrap_or(self.unit);
        let fixed = match letter {
            '%' => "%",
            'n' => self.unit,
            'N' | 'p' => stem,
            'j' => stem.rsplit('-').next()?,
            'i' | 'I' => "",
            'C' => "/var/cache",
            'E' => "/etc",
            'L' => "/var/log",
            'S' => "/var/lib",
            't' => "/run",
            'T' => "/tmp",
            'V' => "/var/tmp",
            'h' => "/root",
            'u' | 'g' => "root",
            'U' | 'G' => "0",
            'H' => return Some(self.host_name()),
            'l' => return self.host_name().split('.').next().map(str::to_owned),
            _ => return "aAbBcdDfJmMoPqrRsvwWyY".contains(letter).then(|| UNKNOWN.into()),
        };
        Some(fixed.to_owned())
    }

    fn host_name(&self) -> String {
        let name = self.files.read("/proc/sys/kernel/hostname");
        name.map_or_else(|_| UNKNOWN.into(), |name| name.trim().to_owned())
    }
}
