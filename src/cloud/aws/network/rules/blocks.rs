//! Each rule as a Terraform resource of its own.

use std::collections::BTreeSet;

use super::{Rule, Rules};
use crate::cloud::aws::kind::prelude::*;

pub fn resources(rules: &Subject<'_>) -> Vec<Block> {
    let (all, mut seen) = (rules.get(Rules::rules).items().iter(), BTreeSet::new());
    let all = all.filter_map(|rule| rule.parse_into::<Rule>().ok());
    // A group that someone else made has this rule from AWS, and Terraform fails on a rule that is there.
    let is_default =
        |rule: &Rule| rule.egress && rule.protocol == "all" && ["0.0.0.0/0", "::/0"].contains(&&*rule.peer);
    let wanted = all.filter(|rule| !(is_default(rule) && rules.get(Rules::claims_entries).is_empty()));
    let block = |rule: Rule| {
        let (peer, (from, to)) = (Value::from(rule.peer.as_str()), rule.port_range());
        let direction = if rule.egress { "egress" } else { "ingress" };
        let label = rules.label(&peer).replace("security_group/", "");
        let key = [direction, &rule.protocol, &rule.ports, &label].into_iter().filter(|part| !part.is_empty());
        let block =
            rules.companion(&format!("aws_vpc_security_group_{direction}_rule"), &key.collect::<Vec<_>>().join("/"));
        let mut block =
            block.copy(&rules.spec, &[("security_group_id", Rules::group)]).set("ip_protocol", rule.ip_protocol());
        if rule.protocol != "all" {
            block = block.set("from_port", Value::Int(from.into())).set("to_port", Value::Int(to.into()));
        }
        let attribute = match terraform::id_prefix(rules, &peer).as_str() {
            "sg" => "referenced_security_group_id",
            "pl" => "prefix_list_id",
            _ if rule.peer.contains(':') => "cidr_ipv6",
            _ => "cidr_ipv4",
        };
        block.set(attribute, peer).set("tags", rules.mark.owner_tags(&rules.texts(Rules::rule_tags)))
    };
    wanted.map(block).filter(|block| seen.insert(block.address())).collect()
}
