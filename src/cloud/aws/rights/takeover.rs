//! What a takeover from kops needs beyond an update, a roll and a delete.
//!
//! Most of kops's resources have the cluster's tag, and so are covered already.

use super::{Grant, Needs, Scope};

/// Of a load balancer's 32 characters, kops fills the last seven with a hash.
const NAME_BEFORE_HASH: usize = 25;

impl Needs {
    pub(super) fn takeover_grants(&self) -> Vec<Grant> {
        let Some(takeover) = &self.takeover else { return Vec::new() };
        let mut grants = self.grants_in(takeover.kops_store.as_ref());
        // The census of instances, which a preview takes too.
        if self.duty("aws.autoscaling_group").is_some_and(|groups| groups.own().next().is_some()) {
            grants.push(("ec2:DescribeInstances", Scope::default()));
        }
        if self.duty("aws.autoscaling_group").is_some_and(|groups| !groups.made.is_empty()) {
            grants.push(("autoscaling:SetDesiredCapacity", self.of_cluster()));
        }
        // kops puts no tags on its listeners, so they go by the names of their load balancers.
        if self.duty("aws.listener").is_some_and(|listeners| !listeners.made.is_empty()) {
            let arn = |role: &str| {
                let name = format!("{role}-{}", self.cluster.replace('.', "-"));
                let start = &name[..name.floor_char_boundary(NAME_BEFORE_HASH)];
                self.arn("elasticloadbalancing", &format!("listener/*/{start}-*/*/*"))
            };
            let scope = Scope::on(["api", "bastion"].map(arn)).unwrap_or_default();
            let actions = [
                "elasticloadbalancing:AddTags",
                "elasticloadbalancing:DeleteListener",
                "elasticloadbalancing:ModifyListener",
            ];
            grants.extend(actions.map(|action| (action, scope.clone())));
        }
        grants
    }
}
