//! The rights that only some clusters need. Their kinds make no such call for the others.

use super::Duty;
use crate::value::field;

/// Kinds that are read only when a task or the state store names one.
const KINDS: [&str; 6] =
    ["aws.egress_gateway", "aws.event_rule", "aws.node_pool", "aws.oidc_provider", "aws.published_file", "aws.queue"];

/// A kind, what ends the names of some of its actions, and the fields of which one must be set for those to be used.
const ACTIONS: [(&str, &str, &[&str]); 9] = [
    ("aws.autoscaling_group", "MetricsCollection", &["metrics"]),
    ("aws.autoscaling_group", "LifecycleHook", &["hooks"]),
    ("aws.autoscaling_group", "LifecycleHooks", &["hooks"]),
    ("aws.autoscaling_group", "WarmPool", &["warm_pool"]),
    ("aws.published_file", "GetObjectAcl", &["public"]),
    ("aws.published_file", "GetBucketPolicyStatus", &["public"]),
    ("aws.published_file", "GetBucketPublicAccessBlock", &["public"]),
    ("aws.subnet", "CidrBlock", &["ipv6_number", "ipv6_cidr"]),
    ("aws.vpc", "CidrBlock", &["ipv6"]),
];

impl Duty {
    pub(super) fn may_call(&self, action: &str) -> bool {
        if KINDS.contains(&self.schema.kind) && self.own().chain(&self.shared).next().is_none() {
            return false;
        }
        let rule = ACTIONS.iter().find(|(kind, ending, _)| *kind == self.schema.kind && action.ends_with(ending));
        rule.is_none_or(|(.., names)| self.own().any(|spec| names.iter().any(|name| !field(spec, name).is_empty())))
    }
}
