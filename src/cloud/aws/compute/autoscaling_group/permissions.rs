//! The IAM actions that an Auto Scaling group needs.

use super::AutoscalingGroup as Group;
use crate::cloud::aws::iam::instance_profile::passed_roles;
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::aws::rights::When;

/// The changes for which UpdateAutoScalingGroup is called. AWS then tries the template with the caller's permissions.
const SETTINGS: &[When] = &[
    Changed(Group::launch_template),
    Changed(Group::pinned_version),
    Changed(Group::subnets),
    Changed(Group::min_size),
    Changed(Group::max_size),
    Changed(Group::mix),
    Changed(Group::capacity_rebalance),
    Changed(Group::protect_from_scale_in),
    Changed(Group::max_instance_lifetime),
    Reset,
];

/// What a launch is checked against, apart from its template.
const LAUNCH_PARTS: [&str; 9] = [
    "image",
    "snapshot",
    "instance",
    "volume",
    "network-interface",
    "subnet",
    "security-group",
    "key-pair",
    "spot-instances-request",
];

pub fn all() -> Permissions {
    Permissions {
        reads: vec![
            action("autoscaling:DescribeAutoScalingGroups"),
            action("autoscaling:DescribeLifecycleHooks").only_with(&[Group::hooks]).dispensable(),
            action("autoscaling:DescribeWarmPool").only_with(&[Group::warm_pool]).dispensable(),
        ],
        writes: vec![
            action("autoscaling:CreateAutoScalingGroup").creates(),
            action("autoscaling:UpdateAutoScalingGroup").surely(SETTINGS),
            action("autoscaling:DeleteAutoScalingGroup"),
            action("autoscaling:AttachLoadBalancerTargetGroups").surely(&[Extended(Group::target_groups)]),
            action("autoscaling:DetachLoadBalancerTargetGroups").surely(&[Loses(Group::target_groups)]),
            action("autoscaling:AttachLoadBalancers").surely(&[Extended(Group::classic_load_balancers)]),
            action("autoscaling:DetachLoadBalancers").surely(&[Loses(Group::classic_load_balancers)]),
            action("autoscaling:SuspendProcesses").surely(&[Gains(Group::suspended_processes)]),
            action("autoscaling:ResumeProcesses").surely(&[Loses(Group::suspended_processes)]),
            // A cluster goes without the metrics and the hook that only a default asks for, if they are denied.
            action("autoscaling:EnableMetricsCollection").only_with(&[Group::metrics]).maybe(&[Gains(Group::metrics)]),
            action("autoscaling:DisableMetricsCollection")
                .only_with(&[Group::metrics])
                .surely(&[Loses(Group::metrics)]),
            action("autoscaling:PutLifecycleHook").only_with(&[Group::hooks]).maybe(&[Gains(Group::hooks)]),
            action("autoscaling:DeleteLifecycleHook").only_with(&[Group::hooks]).maybe(&[Loses(Group::hooks)]),
            action("autoscaling:PutWarmPool").only_with(&[Group::warm_pool]).surely(&[Gains(Group::warm_pool)]),
            action("autoscaling:DeleteWarmPool").only_with(&[Group::warm_pool]).surely(&[Loses(Group::warm_pool)]),
            action("autoscaling:CreateOrUpdateTags")
                .surely(&[Created, Retagged, Changed(Group::passes_notes_on)])
                .also_scoped(untagged_groups),
            action("autoscaling:DeleteTags").surely(&[Untagged]).maybe(&[Loses(Group::hooks)]),
            action("ec2:TerminateInstances").surely(&[Held(Group::instances)]).maybe(&[Deleted]),
            // Rolls use these, and a delete looks for the machines that one has detached.
            action("autoscaling:DetachInstances").maybe(&[]),
            action("autoscaling:TerminateInstanceInAutoScalingGroup").maybe(&[]),
            action("ec2:DescribeInstances").surely(&[Deleted]),
            // AWS tries the template with the caller's permissions.
            action("ec2:RunInstances").surely(SETTINGS).surely(&[Created]).scoped(launches),
            action("ec2:CreateTags").maybe(SETTINGS).maybe(&[Created]),
            action("iam:PassRole").surely(SETTINGS).surely(&[Created]).scoped(passed_roles),
            action("iam:CreateServiceLinkedRole").maybe(&[Created]),
        ],
        arn: Some(arn),
        ..Permissions::default()
    }
}

/// AWS tries a group's template with the caller's permissions, which thus launch from the cluster's templates only.
fn launches(needs: &Needs, duty: &Duty, _: &Action) -> Vec<Scope> {
    let parts = Scope::on(LAUNCH_PARTS.map(|sort| needs.anywhere(sort, "*")));
    let from_template = parts.map(|scope| scope.and("Null", "ec2:LaunchTemplate", "false"));
    [needs.of_phases(duty)].into_iter().chain(from_template).collect()
}

fn group_arn(needs: &Needs, id: &str, name: &str) -> String {
    needs.arn("autoscaling", &format!("autoScalingGroup:{id}:autoScalingGroupName/{name}"))
}

fn untagged_groups(needs: &Needs, _: &Duty, _: &Action) -> Vec<Scope> {
    needs.unless_of_another_cluster(group_arn(needs, "*", &format!("*.{}", needs.cluster)))
}

/// Auto Scaling's reads take no resource.
fn arn(needs: &Needs, action: &str, name: &str) -> Option<String> {
    let is_on_group = action.starts_with("autoscaling:") && !action.starts_with("autoscaling:Describe");
    is_on_group.then(|| group_arn(needs, "x", name))
}
