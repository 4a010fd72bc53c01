mod health;
mod members;
mod secrets;
mod snapshot;
mod tools;
mod version;

pub use health::{Examination, compact, defragment, disarm_quota_alarms, examine};
pub use members::{accepts, advance_to_snapshot, has_member_on_minor, is_voting, remove_member};
pub use secrets::{SecretCount, count_secrets};
pub use snapshot::{
    check_room_to_set_aside, discard_restored, restore_beside, save_snapshot, set_aside, snapshot, take_restored,
    try_restore,
};
pub use version::{log_stamp, raises_minor};

pub const DATA: &str = "/var/lib/etcd";
pub const MEMBER: &str = "/var/lib/etcd/member";
