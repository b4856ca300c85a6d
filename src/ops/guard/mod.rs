//! The rules that can stop a run, or warn of it, beyond those of the planner.
//!
//! A guard is a pure function of what is desired, what was observed and what is planned. Every plan of every workflow
//! passes through [`judge`], the controller's too, so a new guard needs one line in `verdict.rs` and no more.
//! The commands that make no plan call `versions`, `rotation`, `protection`, `sharing` and `takeover` themselves.

mod addons;
mod capacity;
mod case;
mod config_base;
mod drift_checks;
mod encryption;
pub mod isolation;
mod issuer;
mod karpenter;
mod other_phases;
mod pins;
pub mod protection;
mod resize;
pub mod rotation;
pub mod sharing;
pub mod takeover;
mod verdict;
pub mod versions;

pub use case::Case;
pub use verdict::{Verdict, judge};

#[cfg(all(test, feature = "gce"))]
mod tests;
