use anyhow::Result;
use kubeplumb_infra::{Unreachable, each_in_parallel};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'a> {
    /// Of the cluster as a whole.
    Step(&'a str),
    /// As `Step`, but worth saying only if it takes long.
    Awaiting(&'a str),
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

/// As `each_in_parallel`, with only a warning for a machine that is out of reach.
pub fn on_reachable<T: Send>(
    items: impl IntoIterator<Item = T>,
    progress: Progress,
    task: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    each_in_parallel(items, |item| match task(item) {
        Err(error) if error.is::<Unreachable>() => {
            progress(Event::Step(&format!("warning: {error:#}")));
            Ok(())
        }
        done => done,
    })
}
