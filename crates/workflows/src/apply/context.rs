use kubeplumb_plan::Plan;

use crate::api::Api;
use crate::{ClusterHandle, Progress};

/// What the steps on a running cluster work with.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    pub plan: &'a Plan,
    pub cluster: &'a ClusterHandle,
    pub api: &'a Api,
    pub progress: Progress<'a>,
}
