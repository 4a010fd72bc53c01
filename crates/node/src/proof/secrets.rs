//! Whether every Secret in etcd is encrypted, or every one plain.

use anyhow::{Result, ensure};
use kubeplumb_protocol::{Component, Reader};

use super::Seen;
use crate::etcd::{SecretCount, count_secrets};
use crate::live::Live;

pub fn stored_as(live: &mut Live, is_encrypted: bool) -> Result<Seen> {
    let pid = live.process(&Reader::StaticPod(Component::ApiServer))?.pid;
    if let Some((.., evidence)) = live.secrets_proof.clone().filter(|it| (it.0, it.1) == (pid, is_encrypted)) {
        return Ok(Seen { observed: is_encrypted.into(), holds: true, evidence });
    }
    let SecretCount { encrypted, plain, .. } = live.block_on(count_secrets())?;
    ensure!(encrypted + plain > 0, "etcd holds no Secret yet");
    let holds = if is_encrypted { plain == 0 } else { encrypted == 0 };
    let evidence = format!("enforced: read from etcd, which held {encrypted} encrypted and {plain} plain Secrets");
    live.secrets_proof = holds.then(|| (pid, is_encrypted, evidence.clone()));
    Ok(Seen { observed: (is_encrypted == holds).into(), holds, evidence })
}
