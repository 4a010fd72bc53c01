//! What kubeplumb does on a node: the agent, the controller, a cloud worker's join, and the command line's requests.

mod agent;
mod backups;
mod bootstrap;
mod certificates;
mod controller;
mod etcd_watch;
pub mod feed;
mod fetch;
mod goal;
mod host;
pub mod join;
mod membership;
pub mod operator;
mod reporter;
pub mod requests;
mod rescue;
mod runtime;
mod this_node;
mod trial;

pub use agent::Agent;
pub use controller::run as run_controller;
pub use goal::Goal;
pub use host::{Host, Survey};
pub use this_node::run_agent;
pub use trial::check_in_pod;
