//! Machines that already exist, reached with the operator's own ssh.

mod layout;

pub(crate) use self::layout::layout;
