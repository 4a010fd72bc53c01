use anyhow::Result;
use kubeplumb_workflows::defragment::Defragmentation;

use super::{Consent, Exit};
use crate::context::Context;
use crate::output::progress::{Display, waiting};

pub fn run(consent: &Consent, context: &Context) -> Result<Exit> {
    let (_, cluster) = context.spec_and_cluster()?;
    cluster.must_be_here()?;
    let work = waiting("asking etcd's members", || Defragmentation::new(&cluster))?;
    consent.ask("Defragment each member of etcd in turn? One answers nothing meanwhile.")?;
    let _guard = cluster.guard_machines()?;
    let display = Display::new();
    let done = work.run(&|event| display.show(event));
    drop(display);
    Ok(Exit::of(done.and_then(|members| context.print(&members, |_| "etcd is defragmented.\n".into()))))
}
