//! The instances that Karpenter has launched. Commands show and validate them, and leave replacing them to Karpenter.

use std::collections::{BTreeMap, BTreeSet};

use crate::cloud::Connection;
use crate::exec::{Runner, Stop};
use crate::record::{ClusterRecord, NODE_POOLS};
use crate::roll::{Pool, Target};
use crate::spec::{GroupManager, GroupRole, GroupSpec, Spec};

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
    let stamps = record.progress().outputs.get(NODE_POOLS).and_then(|text| serde_json::from_str(text).ok());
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
