//! Signed releases, and their rollout through the Kubernetes API.

pub mod access;
pub mod add_ons;
pub mod admission;
pub mod challenge;
pub mod controller;
pub mod crowd;
pub mod drain;
pub mod enrol;
mod envelope;
pub mod event;
pub mod health;
pub mod join_token;
mod ledger;
mod marks;
mod member;
mod messages;
pub mod names;
mod release;
pub mod rollout;
mod signing;
mod slim;
pub mod store;
pub mod trial;
mod trust;
mod view;

pub use envelope::{Envelope, Signed};
pub use ledger::{Entry, Ledger, NeedsNewer, Overtaken};
pub use member::{Member, is_ready, members};
pub use messages::{Annotation, Challenge, Order, Proof, Report, State, Turn};
pub use release::{Budget, Pace, Program, Release, ReleaseFormat, SignerChange};
pub use signing::{Signer, SigningKey, random_hex};
pub use trust::{Refusal, Trust};
pub use view::View;
