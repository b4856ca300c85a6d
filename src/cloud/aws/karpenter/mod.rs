//! What Karpenter is told to launch, and the instances that it has launched.

pub mod instance;
pub mod node_pool;
mod pools;

use aws_sdk_ec2::types::Instance;
pub use pools::pools;

use super::compute::fleet;
use super::ec2;
use super::kind::prelude::*;

/// Karpenter puts it on all that it launches, beside the cluster's ownership tag.
pub(super) const POOL_TAG: &str = "karpenter.sh/nodepool";
const GROUP_TAG: &str = "kops.k8s.io/instancegroup";
const INSTANCES_PER_CALL: usize = 1000;

/// The instance group that Karpenter launched the instance for, or else its NodePool, which is then the user's own.
pub(super) fn group_of(instance: &Instance) -> Option<String> {
    let mut tags = ec2::tags(instance.tags());
    let pool = tags.remove(POOL_TAG)?;
    // The instances of an Auto Scaling group can have any label as a tag.
    (!tags.contains_key(fleet::CLUSTER_ID_TAG)).then(|| tags.remove(GROUP_TAG).unwrap_or(pool))
}

/// Those that Karpenter has launched for a cluster of this name, until they are terminated.
async fn instances(aws: &Aws, cluster: &str) -> Outcome<Vec<Instance>> {
    let mut listed = fleet::instances(aws, [ec2::named_for(cluster), ec2::filter("tag-key", [POOL_TAG])]).await?;
    listed.retain(|instance| group_of(instance).is_some());
    Ok(listed)
}

fn security_groups(instance: &Instance) -> impl Iterator<Item = &str> {
    instance.security_groups().iter().filter_map(|group| group.group_id())
}

/// Succeeds only once there are none, since an instance holds its subnet and security groups until it is gone.
async fn terminate(aws: &Aws, instances: &[Instance]) -> Outcome {
    let running = instances.iter().filter(|instance| !fleet::is_ending(instance));
    let running: Vec<String> = running.map(|instance| text(instance.instance_id())).collect();
    for some in running.chunks(INSTANCES_PER_CALL) {
        aws.ec2.terminate_instances().set_instance_ids(Some(some.to_vec())).send().await.or_gone()?;
    }
    if instances.is_empty() {
        return Ok(());
    }
    Err(Fault::not_yet(format!("{} still to shut down", crate::names::count(instances.len(), "instance"))))
}
