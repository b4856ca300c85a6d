//! Refuses to turn Karpenter off while a group of its own would stay, since nothing would look after its instances.

use super::case::Case;
use crate::diag::{Diagnostic, Diagnostics};
use crate::record::{NODE_POOL_KIND, NODE_POOLS, spares_node_pool};

pub(super) fn check(case: &Case<'_>) -> Diagnostics {
    if case.spec().is_none_or(|spec| spec.cluster.karpenter.enabled) || !would_stay(case) {
        return Diagnostics::default();
    }
    let error = Diagnostic::error("this turns Karpenter off, and would leave its groups' instances with no controller")
        .help("first remove those groups and update the cluster phase with --prune, which terminates their instances");
    case.configuration().point_at("karpenter.enabled", error).into()
}

fn would_stay(case: &Case<'_>) -> bool {
    let is_spared = spares_node_pool(case.plan);
    let is_recorded = case.record().progress().outputs.contains_key(NODE_POOLS);
    // Most clusters never had a NodePool, and need no second walk over the graph.
    if !is_spared && !is_recorded {
        return false;
    }
    // The iam and addons phases read no NodePool, but they would take Karpenter's permissions and controller away.
    let kinds = case.configuration().kinds_to_read(case.options.goal, &case.desired.policy);
    if kinds.iter().any(|schema| schema.kind == NODE_POOL_KIND) { is_spared } else { is_recorded }
}
