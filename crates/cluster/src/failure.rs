//! Tells the failures of a request that may pass from those that last.

use kube::core::Status;
use kubeplumb_protocol::NO_SPACE;

/// The API's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
#[error("the API refused a request: {}", if is_full(.0) { NO_SPACE } else { .0.message.as_str() })]
pub struct Refusal(pub Box<Status>);

fn is_full(status: &Status) -> bool {
    status.message.contains("mvcc: database space exceeded")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    /// No API server answered, or one failed.
    Outage,
    /// A refusal, with its status code, that depends on what others do.
    Passing(u16),
    /// 401 or 403, which an API server also gives until it has read its roles and tokens.
    Denied,
    /// The request's own verdict on what it read, such as a namespace that is still being deleted.
    NotYet,
    Lasting,
}

impl Failure {
    /// `error` has been through `readable`.
    pub fn of(error: &anyhow::Error) -> Self {
        use kube::Error::{HyperError, ReadEvents, Service};

        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Refusal(status)), _) => Self::of_status(status),
            (_, Some(HyperError(_) | Service(_) | ReadEvents(_))) => Self::Outage,
            (_, Some(_)) => Self::Lasting,
            _ if error.is::<tokio::time::error::Elapsed>() => Self::Outage,
            _ => Self::NotYet,
        }
    }

    fn of_status(status: &Status) -> Self {
        let kind = status.details.as_ref().map_or("", |details| &details.kind);
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        match status.code {
            _ if is_full(status) => Self::Lasting,
            408 | 500.. => Self::Outage,
            409 | 429 => Self::Passing(status.code),
            // A kubelet may have yet to register its Node, or kubeadm to make its ConfigMaps.
            404 if matches!(kind, "nodes" | "configmaps") => Self::Passing(404),
            // A namespace can be made again once it has gone.
            403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => Self::Passing(403),
            401 | 403 => Self::Denied,
            _ => Self::Lasting,
        }
    }
}

pub fn is_outage(error: &anyhow::Error) -> bool {
    Failure::of(error) == Failure::Outage
}

/// kube prints a refusal as its whole Status object.
pub fn readable(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Refusal(status.clone()).into(),
        _ => error,
    }
}
