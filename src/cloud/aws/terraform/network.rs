use std::collections::BTreeSet;

use super::{NAMED_ONLY, filter, find};
use crate::cloud::aws::network::rules::Rule;
use crate::cloud::aws::network::{routes, vpc_cidr};
use crate::names::short_hash;
use crate::terraform::{Block, Mapping, Subject};
use crate::value::{Value, field};

pub fn mapping(kind: &str) -> Option<Mapping> {
    Some(match kind {
        "aws.vpc" => Mapping {
            type_name: "aws_vpc",
            attributes: "id cidr_block=cidr",
            resources: |vpc| {
                let mut tags = vpc.tags();
                let claim = |(range, mark): (_, crate::resource::Mark)| {
                    (format!("{}{}", vpc_cidr::CLAIM, field(range, "cidr")), mark.claim())
                };
                tags.extend(vpc.parts("aws.vpc_cidr").into_iter().map(claim));
                let block = vpc.resource(
                    "cidr_block=cidr enable_dns_hostnames=dns_hostnames assign_generated_ipv6_cidr_block=ipv6",
                );
                vec![block.set("enable_dns_support", !vpc.get("dns_support").is_empty()).set("tags", tags)]
            },
            lookup: Some(|vpc, source| find(vpc, source, "id", "")),
        },
        "aws.vpc_cidr" => Mapping {
            type_name: "aws_vpc_ipv4_cidr_block_association",
            resources: |range| vec![range.resource("vpc_id=vpc cidr_block=cidr")],
            ..NAMED_ONLY
        },
        "aws.subnet" => Mapping {
            type_name: "aws_subnet",
            attributes: "id vpc_id=vpc cidr_block=cidr availability_zone=zone",
            resources: subnet,
            lookup: Some(|subnet, source| find(subnet, source, "id", "vpc_id=vpc cidr_block=cidr")),
        },
        "aws.subnet_tags" => Mapping { resources: subnet_tags, ..NAMED_ONLY },
        "aws.internet_gateway" => Mapping {
            type_name: "aws_internet_gateway",
            attributes: "id",
            resources: |gateway| vec![gateway.resource("vpc_id=vpc").set("tags", gateway.tags())],
            lookup: Some(|gateway, source| match gateway.get("id") {
                Value::Null => source.nest([filter("attachment.vpc-id", gateway.get("vpc"))]),
                id => source.set("internet_gateway_id", id),
            }),
        },
        "aws.egress_gateway" => Mapping {
            type_name: "aws_egress_only_internet_gateway",
            attributes: "id",
            resources: |gateway| vec![gateway.resource("vpc_id=vpc").set("tags", gateway.tags())],
            // The provider has no data source for it.
            lookup: None,
        },
        "aws.route_table" => Mapping {
            type_name: "aws_route_table",
            attributes: "id",
            resources: |table| {
                let mut tags = table.tags();
                tags.extend(table.parts("aws.routes").iter().map(|(_, mark)| (routes::CLAIM.to_owned(), mark.claim())));
                vec![table.resource("vpc_id=vpc").set("tags", tags)]
            },
            lookup: Some(|table, source| find(table, source, "route_table_id", "")),
        },
        "aws.routes" => Mapping { resources: routes, ..NAMED_ONLY },
        "aws.address" => Mapping {
            type_name: "aws_eip",
            attributes: "id public_ip",
            resources: |address| {
                let block = address.resource("address=public_ip network_interface=interface");
                vec![block.set("domain", "vpc").set("tags", address.tags())]
            },
            lookup: Some(|address, source| find(address, source, "id", "public_ip")),
        },
        "aws.nat_gateway" => Mapping {
            type_name: "aws_nat_gateway",
            attributes: "id",
            resources: |gateway| {
                vec![gateway.resource("subnet_id=subnet allocation_id=address").set("tags", gateway.tags())]
            },
            lookup: Some(|gateway, source| find(gateway, source, "id", "").set("state", "available")),
        },
        "aws.security_group" => Mapping {
            type_name: "aws_security_group",
            attributes: "id name",
            resources: |group| vec![group.resource("name description vpc_id=vpc").set("tags", group.tags())],
            lookup: Some(|group, source| find(group, source, "id", "vpc_id=vpc name")),
        },
        "aws.security_group_rules" => Mapping { resources: rules, ..NAMED_ONLY },
        "aws.reference" => NAMED_ONLY,
        _ => return None,
    })
}

fn ipv6_range(subnet: &Subject<'_>) -> Value {
    let number =
        i64::from_str_radix(subnet.text("ipv6_number"), 16).ok().filter(|_| subnet.get("ipv6_cidr").is_empty());
    let Some(number) = number else { return subnet.get("ipv6_cidr").clone() };
    let name = format!("ipv6_{}", short_hash(&subnet.label(subnet.get("vpc")), 8));
    let vpc = Block::labelled(["data", "aws_vpc", &name]).set("id", subnet.get("vpc"));
    let whole = format!("{}.ipv6_cidr_block", vpc.address());
    let bits = subnet.references().name(format!("64 - tonumber(split(\"/\", {whole})[1])"));
    subnet.references().call("cidrsubnet", [subnet.look_up(vpc, "ipv6_cidr_block"), bits, Value::Int(number)])
}

fn subnet(subnet: &Subject<'_>) -> Vec<Block> {
    let own =
        subnet.resource("vpc_id=vpc cidr_block=cidr availability_zone=zone map_public_ip_on_launch=assigns_public_ips");
    let own = own.set("ipv6_cidr_block", ipv6_range(subnet)).set("tags", subnet.tags());
    let link = subnet.companion("aws_route_table_association", "table").set("subnet_id", subnet.own("id"));
    let link = subnet.spec.get("route_table").map(|table| link.set("route_table_id", table));
    [own].into_iter().chain(link).collect()
}

fn subnet_tags(tags: &Subject<'_>) -> Vec<Block> {
    let tag = |(key, value): (String, String)| {
        let mut block = tags.companion("aws_ec2_tag", &key).copy(&tags.spec, "resource_id=subnet").set("key", key);
        // It is required, even when empty.
        block.attributes.push(("value".into(), value.into()));
        block
    };
    tags.texts("discovery").into_iter().map(tag).collect()
}

/// How the ids of a value start, as in `nat`.
fn sort_of(subject: &Subject<'_>, id: &Value) -> String {
    match subject.references().source(id).map(|(_, kind)| kind) {
        Some("aws.nat_gateway") => "nat".into(),
        Some("aws.egress_gateway") => "eigw".into(),
        Some("aws.security_group") => "sg".into(),
        Some("aws.network_interface") => "eni".into(),
        _ => id.to_string().split('-').next().unwrap_or_default().into(),
    }
}

fn routes(routes: &Subject<'_>) -> Vec<Block> {
    let route = |(range, target): (&String, &Value)| {
        let block = routes.companion("aws_route", range).copy(&routes.spec, "route_table_id=route_table");
        let destination = if range.contains(':') { "destination_ipv6_cidr_block" } else { "destination_cidr_block" };
        let block = block.set(destination, range.as_str());
        match sort_of(routes, target).as_str() {
            "nat" => block.set("nat_gateway_id", target),
            "eigw" => block.set("egress_only_gateway_id", target),
            "tgw" => block.set("transit_gateway_id", target),
            "pcx" => block.set("vpc_peering_connection_id", target),
            "eni" => block.set("network_interface_id", target),
            "i" => {
                let instance =
                    Block::labelled(["data", "aws_instance", &target.to_string()]).set("instance_id", target);
                block.set("network_interface_id", routes.look_up(instance, "network_interface_id"))
            }
            _ => block.set("gateway_id", target),
        }
    };
    routes.get("routes").as_map().into_iter().flatten().map(route).collect()
}

fn rules(rules: &Subject<'_>) -> Vec<Block> {
    let (all, mut seen) = (rules.get("rules").items().iter(), BTreeSet::new());
    let all = all.filter_map(|rule| rule.parse_into::<Rule>().ok());
    // A group that someone else made has this rule from AWS, and Terraform fails on a rule that is there.
    let is_default =
        |rule: &Rule| rule.egress && rule.protocol == "all" && ["0.0.0.0/0", "::/0"].contains(&&*rule.peer);
    let wanted = all.filter(|rule| !(is_default(rule) && rules.get("claims_entries").is_empty()));
    let block = |rule: Rule| {
        let (peer, (from, to)) = (Value::from(rule.peer.as_str()), rule.port_range());
        let direction = if rule.egress { "egress" } else { "ingress" };
        let label = rules.label(&peer).replace("security_group/", "");
        let key = [direction, &rule.protocol, &rule.ports, &label].into_iter().filter(|part| !part.is_empty());
        let block =
            rules.companion(&format!("aws_vpc_security_group_{direction}_rule"), &key.collect::<Vec<_>>().join("/"));
        let mut block = block.copy(&rules.spec, "security_group_id=group").set("ip_protocol", rule.ip_protocol());
        if rule.protocol != "all" {
            block = block.set("from_port", Value::Int(from.into())).set("to_port", Value::Int(to.into()));
        }
        let attribute = match sort_of(rules, &peer).as_str() {
            "sg" => "referenced_security_group_id",
            "pl" => "prefix_list_id",
            _ if rule.peer.contains(':') => "cidr_ipv6",
            _ => "cidr_ipv4",
        };
        block.set(attribute, peer).set("tags", rules.mark.owner_tags(&rules.texts("rule_tags")))
    };
    wanted.map(block).filter(|block| seen.insert(block.address())).collect()
}
