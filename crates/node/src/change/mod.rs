//! Takes a node from one bundle to another: intent, then plan, then transaction.

mod diagnosis;
mod encryption;
mod intent;
mod journal;
mod plan;
mod transaction;

pub use intent::Intent;
pub use journal::{Failure, is_open, last_failure};
pub use plan::{Plan, SysctlChange, Target, Work};
pub use transaction::{Host, Transaction, execute, interrupted};
