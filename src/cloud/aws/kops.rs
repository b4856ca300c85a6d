//! The calls of a takeover that no plan or roll makes.

use std::collections::HashMap;

use aws_sdk_autoscaling::types as scaling;
use aws_sdk_ec2::types::Instance;

use super::compute::fleet::{self, DETACHED_TAG};
use super::compute::{autoscaling_group, launch_template, stamp};
use super::kind::prelude::*;
use super::{KINDS, ec2};
use crate::cloud::kops::{Census, ClusterInstance, KopsCloud};
use crate::resource::{Found, Mark};
use crate::value::Map;

const DETACHED_BY_KOPS_TAG: &str = "kops.k8s.io/detached-from-asg";
const TEMPLATE_VERSION_TAG: &str = "aws:ec2launchtemplate:version";
const INSTANCES_PER_CALL: usize = 1000;

/// An instance's place in its group.
struct Membership {
    group: String,
    stage: String,
    /// The version of the launch template that the group launches now, if that is known.
    version: Option<i64>,
}

async fn memberships(
    aws: &Aws,
    groups: &[scaling::AutoScalingGroup],
    cluster: &str,
) -> Outcome<HashMap<String, Membership>> {
    let read: Vec<_> = groups.iter().map(|group| autoscaling_group::read(group, cluster).resource).collect();
    let template_ids: Vec<String> = read.iter().map(|group| group.launch_template.clone()).collect();
    let first_page = launch_template::latest(aws).send().await?;
    let templates = launch_template::latest_versions(aws, first_page, &template_ids).await?;
    let mut memberships = HashMap::new();
    for (listed, group) in groups.iter().zip(&read) {
        let version = match group.pinned_version.as_str() {
            "" => templates.get(&group.launch_template).and_then(|template| template.version_number),
            pinned => pinned.parse().ok(),
        };
        for member in listed.instances() {
            let membership = Membership { group: group.name.clone(), stage: text(member.lifecycle_state()), version };
            memberships.insert(text(member.instance_id()), membership);
        }
    }
    Ok(memberships)
}

fn roll_sign(tags: &Tags, membership: Option<&Membership>) -> Option<String> {
    if tags.contains_key(DETACHED_BY_KOPS_TAG) {
        return Some("a rolling update has detached it".into());
    }
    let wanted = membership?.version?;
    let own: i64 = tags.get(TEMPLATE_VERSION_TAG)?.parse().ok()?;
    (own != wanted).then(|| format!("it runs version {own} of its launch template, and its group launches {wanted}"))
}

fn read(instance: &Instance, memberships: &HashMap<String, Membership>) -> ClusterInstance {
    let id = text(instance.instance_id());
    let tags = ec2::tags(instance.tags());
    let membership = memberships.get(&id);
    let is_let_go = membership.is_some_and(|membership| membership.stage.starts_with("Terminating"));
    ClusterInstance {
        group: text(membership.map(|membership| &membership.group)),
        is_from_prov: tags.contains_key(stamp::TAG),
        is_leaving: is_let_go || fleet::is_ending(instance),
        is_detached: tags.contains_key(DETACHED_TAG),
        roll_sign: roll_sign(&tags, membership),
        id,
    }
}

#[async_trait]
impl KopsCloud for Aws {
    async fn census(&self, cluster: &str) -> Outcome<Census> {
        let (groups, instances) =
            try_join!(autoscaling_group::of_cluster(self, cluster), fleet::instances(self, [ec2::named_for(cluster)]))?;
        let memberships = memberships(self, &groups, cluster).await?;
        let size =
            |group: &scaling::AutoScalingGroup| group.desired_capacity.unwrap_or_default().unsigned_abs() as usize;
        Ok(Census {
            instances: instances.iter().map(|instance| read(instance, &memberships)).collect(),
            sizes: groups.iter().map(|group| (text(group.auto_scaling_group_name()), size(group))).collect(),
        })
    }

    async fn set_size(&self, group: &str, size: i32) -> Outcome {
        self.autoscaling.set_desired_capacity().auto_scaling_group_name(group).desired_capacity(size).send().await?;
        Ok(())
    }

    async fn power_off(&self, instances: &[String]) -> Outcome {
        for some in instances.chunks(INSTANCES_PER_CALL) {
            self.ec2.terminate_instances().set_instance_ids(Some(some.to_vec())).send().await.or_gone()?;
        }
        Ok(())
    }

    async fn restore(&self, now: &Found, spec: &Map, mark: &Mark) -> Outcome {
        KINDS.operations(now.schema.kind)?.restore(self, spec, &now.values, mark).await
    }

    async fn dhcp_options(&self, cluster: &str) -> Outcome<Vec<String>> {
        let listed = self.ec2.describe_vpcs().filters(ec2::named_for(cluster)).send().await?;
        let ids = listed.vpcs().iter().map(|vpc| text(vpc.dhcp_options_id()));
        Ok(ids.filter(|id| id.starts_with("dopt-")).collect())
    }
}
