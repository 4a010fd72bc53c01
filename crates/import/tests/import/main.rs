mod accounting;
mod clouds;
mod inventories;
mod magnum;
mod node_groups;
mod refusals;
mod secrets;
#[path = "../support/mod.rs"]
mod support;
