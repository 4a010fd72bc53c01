#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'a> {
    /// Of the cluster as a whole.
    Step(&'a str),
    /// What a node is busy with. The same may be said again.
    Node {
        name: &'a str,
        doing: &'a str,
    },
    NodeDone {
        name: &'a str,
        outcome: &'a str,
    },
}

pub type Progress<'a> = &'a (dyn Fn(Event) + Sync);
