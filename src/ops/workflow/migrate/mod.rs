//! Takes a running cluster over from kops, goes back to kops, or clears away what is left of it.
//!
//! Each step is an ordinary update, delete or roll. The record notes how far they have come, and the cloud says the rest,
//! so the same command goes on after a crash.

mod abort;
mod assessment;
mod control_plane;
mod finish;
mod forward;
mod migration;

pub use assessment::draft_for_policy;
pub use migration::{Migrated, Migration};
