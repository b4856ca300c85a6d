//! Karpenter, and the groups whose instances it starts.

use super::report::Report;
use crate::spec::{ClusterSpec, GroupSpec};

pub fn resolve(_cluster: &mut ClusterSpec, _report: &mut Report<'_>) {}

pub fn resolve_group(_group: &mut GroupSpec, _cluster: &ClusterSpec, _report: &mut Report<'_>) {}
