//! The processors that nodes can have.

use std::fmt;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    /// This program's. Local nodes and a cloud's machines have it too.
    pub const OWN: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };
}

/// From what `uname -m` prints.
impl FromStr for Architecture {
    type Err = anyhow::Error;

    fn from_str(machine: &str) -> anyhow::Result<Self> {
        match machine {
            "x86_64" => Ok(Self::Amd64),
            "aarch64" => Ok(Self::Arm64),
            other => anyhow::bail!("its architecture is {other}, and nodes must be x86_64 or aarch64"),
        }
    }
}

/// As Kubernetes names it.
impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Amd64 { "amd64" } else { "arm64" })
    }
}
