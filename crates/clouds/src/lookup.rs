//! From what a user calls a thing to its ID.

use std::fmt;
use std::marker::PhantomData;

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};

const MOST_LISTED: usize = 20;

/// A kind of resource, as a type that has no values.
pub trait Kind {
    const NOUN: &'static str;
}

/// Declares each, as in `kinds!(Vpc "VPC")`.
macro_rules! kinds {
    ($($kind:ident $noun:literal),*) => {$(
        pub enum $kind {}
        impl $crate::lookup::Kind for $kind {
            const NOUN: &'static str = $noun;
        }
    )*};
}
pub(crate) use kinds;

/// Only `one` and `only` make these, from what the cloud has listed, so a name cannot land where an ID belongs.
pub struct Id<K>(String, PhantomData<K>);

impl<K> Id<K> {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<K> Clone for Id<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<K> fmt::Display for Id<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<K> Serialize for Id<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

/// One entry of a cloud's list. `details` is whatever else the caller needs of it.
pub struct Candidate<T> {
    pub id: String,
    pub name: String,
    pub details: T,
}

/// The one candidate whose ID, or else whose name, is `written`. `key` is the spec's, such as `provider.aws.vpc`.
pub fn one<K: Kind, T>(key: &str, written: &str, candidates: Vec<Candidate<T>>) -> Result<(Id<K>, T)> {
    let is_id = candidates.iter().any(|it| it.id == written);
    let (matches, others): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|it| written == if is_id { &it.id } else { &it.name });
    match matches.len() {
        0 => bail!("`{key}`: no {} is called `{written}`; candidates: {}", K::NOUN, list(&others)),
        1 => only(key, matches),
        _ => bail!("`{key}`: more than one {} is called `{written}`; write one's ID: {}", K::NOUN, list(&matches)),
    }
}

/// For a `key` that the spec may leave out where there is no choice.
pub fn only<K: Kind, T>(key: &str, mut candidates: Vec<Candidate<T>>) -> Result<(Id<K>, T)> {
    if candidates.len() > 1 {
        bail!("there is more than one {}; set `{key}` to one of: {}", K::NOUN, list(&candidates));
    }
    let Some(found) = candidates.pop() else { bail!("`{key}`: there is no {}", K::NOUN) };
    Ok((Id(found.id, PhantomData), found.details))
}

fn list<T>(candidates: &[Candidate<T>]) -> String {
    let mut entries: Vec<_> =
        (candidates.iter())
            .map(|it| {
                if it.name.is_empty() || it.name == it.id { it.id.clone() } else { format!("{} ({})", it.name, it.id) }
            })
            .collect();
    entries.sort();
    match entries.len() {
        0 => "none".into(),
        1..=MOST_LISTED => entries.join(", "),
        all => format!("{} and {} more", entries[..MOST_LISTED].join(", "), all - MOST_LISTED),
    }
}

/// Gathers what is wrong, so that one run tells all of it.
#[derive(Default)]
pub struct Causes(Vec<String>);

impl Causes {
    pub fn add(&mut self, cause: String) {
        if !self.0.contains(&cause) {
            self.0.push(cause);
        }
    }

    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(format!("{error:#}"))).ok()
    }

    /// One line for each cause.
    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { bail!(self.0.join("\n")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    enum Subnet {}
    impl Kind for Subnet {
        const NOUN: &'static str = "subnet";
    }

    fn look_up(written: &str) -> String {
        let listed = [("1", "a"), ("2", "b"), ("3", "b"), ("4", "1")];
        let listed = listed.map(|(id, name)| Candidate { id: id.into(), name: name.into(), details: () });
        one::<Subnet, _>("subnet", written, listed.into()).map_or_else(|it| it.to_string(), |(id, ())| id.to_string())
    }

    #[test]
    fn an_id_wins_and_a_name_must_match_once() {
        assert_eq!(look_up("a"), "1");
        assert_eq!(look_up("1"), "1");
        assert_eq!(look_up("b"), "`subnet`: more than one subnet is called `b`; write one's ID: b (2), b (3)");
        assert_eq!(look_up("c"), "`subnet`: no subnet is called `c`; candidates: 1 (4), a (1), b (2), b (3)");
    }
}
