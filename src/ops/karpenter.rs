//! The instances that Karpenter has launched. Commands show and validate them, and leave replacing them to Karpenter.

use std::collections::{BTreeMap, BTreeSet};

use super::Run;
use crate::cloud::Connection;
use crate::diag::Diagnostic;
use crate::exec::{Runner, Stop};
use crate::plan::{Goal, Plan};
use crate::roll::{Pool, Target};
use crate::spec::{GroupManager, GroupRole, GroupSpec, Spec};
use crate::store::ClusterRecord;

/// Among a cluster's outputs while any of its groups has a NodePool.
const NODE_POOLS: &str = "nodePools";
const NODE_POOL_KIND: &str = "aws.node_pool";

fn spares_node_pool(plan: &Plan) -> bool {
    plan.steps.iter().any(|step| step.is_spared && step.schema.kind == NODE_POOL_KIND)
}

/// The models leave out a NodePool that waits to be pruned, but the runs that read none must still learn of it.
pub(super) fn note_spared(record: &mut ClusterRecord, plan: &Plan) {
    if spares_node_pool(plan) {
        record.outputs.entry(NODE_POOLS.into()).or_insert_with(|| "{}".into());
    }
}

/// Refuses to turn Karpenter off while a group of its own would stay, since nothing would look after its instances.
pub(super) fn check_removal(run: &Run<'_>) -> Result<(), Diagnostic> {
    if run.configuration.spec.as_ref().is_none_or(|spec| spec.cluster.karpenter.enabled) {
        return Ok(());
    }
    let (is_spared, is_recorded) = (spares_node_pool(&run.plan), run.record.outputs.contains_key(NODE_POOLS));
    // Most clusters never had a NodePool, and need no second walk over the graph.
    if !is_spared && !is_recorded {
        return Ok(());
    }
    // The iam and addons phases read no NodePool, but they would take Karpenter's permissions and controller away.
    let kinds = run.configuration.kinds_to_read(Goal::Converge, &run.policy);
    let has_read_them = kinds.iter().any(|schema| schema.kind == NODE_POOL_KIND);
    let would_stay = if has_read_them { is_spared } else { is_recorded };
    if !would_stay {
        return Ok(());
    }
    let error = Diagnostic::error("this turns Karpenter off, and would leave its groups' instances with no controller")
        .help("first remove those groups and update the cluster phase with --prune, which terminates their instances");
    Err(run.configuration.locate("karpenter.enabled").into_iter().fold(error, Diagnostic::at))
}

/// One for each group that Karpenter manages, even with no instance, and one for each other NodePool that has some.
pub(super) async fn targets(
    cloud: &dyn Connection,
    record: &ClusterRecord,
    spec: &Spec,
    runner: &Runner,
) -> Result<Vec<Target>, Stop> {
    if !spec.cluster.karpenter.enabled {
        return Ok(Vec::new());
    }
    let stamps = record.outputs.get(NODE_POOLS).and_then(|text| serde_json::from_str(text).ok());
    let stamps: BTreeMap<String, String> = stamps.unwrap_or_default();
    let fleet = cloud.fleet(record.owner());
    let mut pools = runner.retry_past_lag("machines", async || fleet.karpenter_pools(&stamps).await, drop).await?;

    let mut targets = Vec::new();
    for group in spec.groups.iter().filter(|group| group.is_managed_by_karpenter()) {
        let pool = pools.extract_if(.., |pool| pool.name == group.name).next();
        let pool = pool.unwrap_or_else(|| Pool { name: group.name.clone(), ..Pool::default() });
        targets.push(Target::new(group.clone(), pool, &BTreeSet::new()));
    }
    for pool in pools {
        let group = GroupSpec {
            name: pool.name.clone(),
            role: Some(GroupRole::Node),
            manager: GroupManager::Karpenter,
            ..GroupSpec::default()
        };
        targets.push(Target::new(group, pool, &BTreeSet::new()));
    }
    Ok(targets)
}
