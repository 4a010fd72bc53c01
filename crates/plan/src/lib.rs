//! Decides all that `apply` will do, from what is desired and what was observed. It has no I/O, clock or randomness.

pub mod add_ons;
mod agents;
mod changes;
pub mod cloud;
mod desired;
pub mod diagnosis;
pub mod encryption;
pub mod etcd;
mod feasible;
pub mod first_settings;
mod join;
pub mod machines;
mod observed;
mod plan;
mod planner;
mod release;
mod replacement;
pub mod rotation;
mod runtime;
mod safeguards;
mod settings;
mod step;
mod steps;
mod upgrade;
mod upkeep;
pub mod version;

pub use changes::Change;
pub use desired::{Desired, ENDPOINT, InvalidSpec, PROVIDER, VERSION};
pub use machines::{Action, MachineChange, Replacement, Successor};
pub use observed::{Cloud, Machines, Observed, Snapshot};
pub use plan::{NodeRepair, Plan};
pub use planner::plan;
pub use step::{RotationStep, Step, StepOutcome, run};
