//! Changes and observes the node that it runs on.

pub mod adoption;
pub mod artifact_server;
pub mod balancer;
pub mod boot;
pub mod bootstrap;
pub mod certificates;
pub mod change;
pub mod disk;
pub mod etcd;
pub mod host;
pub mod image_archives;
pub mod images;
pub mod instance;
pub mod kubeadm;
pub mod live;
pub mod live_host;
pub mod login;
pub mod metadata_block;
mod prerequisites;
pub mod programs;
pub mod proof;
pub mod quota;
pub mod rehearsal;
pub mod renewal;
pub mod replacement;
pub mod state;
pub mod trial_check;
