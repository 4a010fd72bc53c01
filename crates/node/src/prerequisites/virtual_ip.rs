//! A host gets keepalived, and must not take an address that another machine has.

use std::net::TcpStream;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::endpoint::API_PORT;

use crate::live::{addresses, command, virtual_ip};
use crate::packages;

/// Each takes about 2 s. A host of this cluster gives the address up within a few seconds of its API server's end.
const TRIES: u32 = 6;

pub fn prepare(old: &Bundle, new: &Bundle) -> Result<()> {
    let Some(text) = new.virtual_ip().filter(|address| old.virtual_ip() != Some(address)) else { return Ok(()) };
    let address = text.parse()?;
    ensure!(addresses::link_with(address)?.is_none(), "the virtualIP {address} is this host's own address");
    packages::install_programs(&["keepalived", "curl"], new)?;
    let neighbours = |words: &[&str]| command::output(Command::new("ip").arg("neighbour").args(words));
    for _ in 0..TRIES {
        // A machine that drops connections must still answer the kernel's question for its link address.
        neighbours(&["flush", "to", text])?;
        let _ = TcpStream::connect_timeout(&(address, API_PORT).into(), Duration::from_secs(1));
        if !neighbours(&["show", "to", text])?.contains("lladdr") || virtual_ip::leads_to_the_api(text).is_ok() {
            return Ok(());
        }
        sleep(Duration::from_secs(2));
    }
    bail!("the virtualIP {address} is in use by a machine that does not serve this cluster's API: choose a free one")
}
