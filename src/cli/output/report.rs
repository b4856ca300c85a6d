//! What the documents about a run are made from.

use super::entries::Detail;
use crate::diag::Diagnostics;
use crate::ops::preview::Preview;

/// Scripts written for kops match this line.
pub const NO_CHANGES: &str = "No changes need to be applied";

/// How a run has gone.
pub struct Report<'a> {
    pub cluster: &'a str,
    pub preview: &'a Preview,
    pub detail: Detail,
    pub applied: bool,
    /// The planner or a guard would stop its apply.
    pub is_blocked: bool,
    pub warnings: &'a Diagnostics,
    pub errors: &'a Diagnostics,
    pub handover: &'a [String],
    /// Only a reconcile has one.
    pub rollout: Option<&'a crate::ops::rollout::Rollout>,
    /// Only a migration has one.
    pub migration: Option<&'a crate::ops::takeover::Outline>,
}
