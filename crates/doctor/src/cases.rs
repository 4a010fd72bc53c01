//! The files in `cases/`, which are both a rule's tests and its page's examples.
//!
//! A case starts with `=== title`. `kubernetes 1.N` may follow, and `empty` to leave out the kubeadm node in
//! `cases/base.txt`. `@ PATH` replaces a file and `@@ PATH` adds to it. The lines below that are a diff from the
//! broken node to its healthy twin; a file with no lines on one side does not exist there. `␀` stands for NUL.

use std::collections::BTreeMap;

use kubeplumb_model::{Extent, Overlay, version};

use crate::Report;

const BASE: &str = include_str!("../cases/base.txt");

#[derive(Debug, Clone)]
pub struct Case<'a> {
    pub title: &'a str,
    pub minor: Option<u32>,
    empty: bool,
    pub files: Vec<Diff<'a>>,
}

#[derive(Debug, Clone)]
pub struct Diff<'a> {
    pub path: &'a str,
    appends: bool,
    pub lines: Vec<&'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Broken,
    Healthy,
}

pub fn parse(text: &str) -> Vec<Case<'_>> {
    text.split("=== ").skip(1).map(Case::parse).collect()
}

impl<'a> Case<'a> {
    fn parse(text: &'a str) -> Self {
        let mut lines = text.trim_end().lines();
        let mut case =
            Self { title: lines.next().unwrap_or_default(), minor: Some(33), empty: false, files: Vec::new() };
        for line in lines {
            match (line.split_once(' ').unwrap_or((line, "")), case.files.last_mut()) {
                ((mark @ ("@" | "@@"), path), _) => {
                    case.files.push(Diff { path, appends: mark == "@@", lines: Vec::new() })
                }
                (_, Some(file)) => file.lines.push(line),
                (("kubernetes", stated), None) => case.minor = version::minor(stated, 1),
                (_, None) => case.empty |= line == "empty",
            }
        }
        case
    }

    pub fn texts(&self, side: Side) -> BTreeMap<String, String> {
        let mut texts = if self.empty { BTreeMap::new() } else { parse(BASE)[0].texts(side) };
        let other = if side == Side::Broken { '+' } else { '-' };
        for file in &self.files {
            let kept = file.lines.iter().filter(|line| !line.starts_with(other));
            let text: String = kept.map(|line| format!("{}\n", line.get(1..).unwrap_or_default())).collect();
            let before = texts.remove(file.path).filter(|_| file.appends).unwrap_or_default();
            let text = before + &text.replace("␀\n", "\0").replace('␀', "\0");
            texts.extend((!text.is_empty()).then(|| (file.path.to_owned(), text)));
        }
        texts
    }

    pub fn examine(&self, side: Side) -> Report {
        let mut files = Overlay::default();
        self.texts(side).into_iter().for_each(|(path, text)| files.write(&path, text));
        crate::examine(&files, Extent::Copy, self.minor)
    }
}
