//! Where `controlPlane.virtualIP` leads.

use std::process::Command;

use anyhow::Result;
use kubeplumb_protocol::endpoint::API_PORT;
use kubeplumb_protocol::paths::PKI;

use super::command;

/// Fails unless a ready API server answers there, with a certificate from this cluster's CA.
pub fn leads_to_the_api(address: &str) -> Result<()> {
    let mut curl = Command::new("curl");
    curl.args(["-q", "-fsS", "--noproxy", "*", "--max-time", "3", "--cacert", &format!("{PKI}/ca.crt")]);
    // Its holder may not have the address in its certificate yet.
    curl.args(["--resolve", &format!("kubernetes:{API_PORT}:{address}")]);
    command::output(curl.arg(format!("https://kubernetes:{API_PORT}/readyz"))).map(drop)
}
