use anyhow::{Result, ensure};
use kubeplumb_protocol::Reader;
use kubeplumb_protocol::paths::{KUBELET_ROOT, QUOTA_HOOKS};
use serde_json::Value;

use super::Seen;
use crate::live::Live;
use crate::quota::{self, Reading};

pub fn limit(live: &mut Live, declared: &Value, bytes: u64) -> Result<Seen> {
    let path = live.process(&Reader::Containerd)?.variable("PATH")?.unwrap_or_default();
    ensure!(path.split(':').next() == Some(QUOTA_HOOKS), "containerd runs without {QUOTA_HOOKS} first in its PATH");
    let evidence = format!("enforced: the kernel's project quotas on {KUBELET_ROOT}");
    Ok(match quota::read(bytes)? {
        Reading::Holds { groups } => {
            Seen::exactly(declared, declared.clone(), format!("{evidence}, for {groups} fsGroup(s) and any to come"))
        }
        Reading::Differs(observed) => Seen { observed: observed.into(), holds: false, evidence },
    })
}
