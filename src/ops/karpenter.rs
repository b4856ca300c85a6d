//! The instances that Karpenter has launched. Commands show and validate them, and leave replacing them to Karpenter.

use std::collections::{BTreeMap, BTreeSet};

use super::Run;
use crate::cloud::Connection;
use crate::diag::Diagnostic;
use crate::exec::{Runner, Stop};
use crate::roll::{Pool, Target};
use crate::spec::{GroupManager, GroupRole, GroupSpec, Spec};
use crate::store::ClusterRecord;

/// Among a cluster's outputs while Karpenter manages any of its groups.
const NODE_POOLS: &str = "nodePools";

/// Refuses to turn Karpenter off while a group of its own would stay, since nothing would look after its instances.
pub(super) fn check_removal(run: &Run<'_>) -> Result<(), Diagnostic> {
    let is_off = run.configuration.spec.as_ref().is_some_and(|spec| !spec.cluster.karpenter.enabled);
    // The iam phase reads no NodePool, but it would take Karpenter's permissions away.
    let has_groups = run.record.outputs.contains_key(NODE_POOLS)
        || run.plan.steps.iter().any(|step| step.is_spared && step.schema.kind == "aws.node_pool");
    if !is_off || !has_groups || run.options.consent.prune {
        return Ok(());
    }
    let error = Diagnostic::error("this turns Karpenter off, and would leave its groups' instances with no controller")
        .help("first remove those groups and update with --prune, which terminates their instances");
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
