//! The rules of a security group that neither prov, Kubernetes nor AWS has put there.

use aws_sdk_ec2::types::{SecurityGroup, SecurityGroupRule, Vpc};

use super::super::rule_claims::Claims;
use super::Rule;
use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;
use crate::value::Value;

/// What is in the description of the cloud controller's rules for a Network Load Balancer, and in that of all the AWS
/// Load Balancer Controller's rules.
const CONTROLLERS_LABELS: [&str; 2] = ["kubernetes.io/rule/nlb/", "elbv2.k8s.aws/targetGroupBinding="];

/// What tells whose the rules in the cluster's VPCs are.
pub struct Surroundings<'a> {
    pub cluster: &'a str,
    pub groups: &'a [SecurityGroup],
    pub vpcs: &'a [Vpc],
}

/// Whether a controller has made the group for a load balancer. It may be another cluster's, if ours is a stack's.
fn is_for_load_balancer(group: &SecurityGroup) -> bool {
    let names_cluster = |key: &String| {
        key.starts_with("kubernetes.io/cluster/") || key == "KubernetesCluster" || key == "elbv2.k8s.aws/cluster"
    };
    text(group.group_name()).starts_with("k8s-") && ec2::tags(group.tags()).keys().any(names_cluster)
}

fn describe(rule: &Rule) -> String {
    let traffic = match (rule.protocol.as_str(), rule.ports.as_str()) {
        ("all", _) => "all traffic".to_owned(),
        (number, _) if number.parse::<u8>().is_ok() => format!("protocol {number}"),
        (protocol, "") => protocol.to_owned(),
        (protocol, ports) => format!("{protocol} {ports}"),
    };
    if rule.egress {
        format!("egress {traffic} to {}", rule.peer)
    } else {
        format!("ingress {traffic} from {}", rule.peer)
    }
}

impl Surroundings<'_> {
    /// The rule that lets a Classic Load Balancer in has no description, and is known by the group that it names.
    fn is_from_kubernetes(&self, rule: &Rule, listed: &SecurityGroupRule) -> bool {
        let description = text(listed.description());
        let peer = self.groups.iter().find(|group| group.group_id() == Some(rule.peer.as_str()));
        let is_labelled = CONTROLLERS_LABELS.iter().any(|label| description.contains(label));
        !rule.egress && (is_labelled || peer.is_some_and(is_for_load_balancer))
    }

    /// AWS lets all traffic out of a new group, and over IPv6 too if the VPC has it.
    fn is_default(&self, rule: &Rule, group: &SecurityGroup) -> bool {
        let vpc = self.vpcs.iter().find(|vpc| vpc.vpc_id() == group.vpc_id());
        let has_ipv6 = vpc.is_some_and(|vpc| !vpc.ipv6_cidr_block_association_set().is_empty());
        rule.egress && rule.protocol == "all" && (rule.peer == "0.0.0.0/0" || (rule.peer == "::/0" && has_ipv6))
    }

    /// Each has its rule's id as its handle.
    pub fn additions(&self, group: &SecurityGroup, listed: &[SecurityGroupRule]) -> Vec<Addition> {
        let mut additions = Vec::new();
        for listed in listed.iter().filter(|rule| rule.group_id() == group.group_id()) {
            let rule = Rule::from_listed(listed);
            let claims = Claims::of(listed, self.cluster);
            let is_from_prov = claims.mark().is_some() || claims.is_needed_by_others();
            if !is_from_prov && !self.is_from_kubernetes(&rule, listed) && !self.is_default(&rule, group) {
                let addition = Addition::new(&describe(&rule), text(listed.security_group_rule_id()));
                additions.push(addition.in_field("rules", Value::of(&rule)));
            }
        }
        additions
    }
}
