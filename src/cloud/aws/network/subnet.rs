use aws_sdk_ec2::types::{self, AttributeBooleanValue, ResourceType};
use ipnet::Ipv4Net;

use super::ipv6;
use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault};
use crate::names::short_hash;

fields! {
    pub struct Subnet {
        id: String => output,
        vpc: String => required key fixed refers(&["aws.vpc"]),
        cidr: String => required key replace,
        zone: String => required replace,
        route_table: String => optional refers(&["aws.route_table"]),
        /// Which /64 of the VPC's IPv6 range it has, in hex.
        ipv6_number: String => optional,
        /// The same as a range, for a VPC whose own is known. It wins over the number.
        ipv6_cidr: String => optional,
        /// Whether an instance gets a public IPv4 address unless its launch says otherwise.
        assigns_public_ips: Option<bool> => optional,
        non_default_settings: NonDefault => watched,
        tags: Tags => merged,
        ipv6_association: String => output,
        association: String => output,
        /// The range of the VPC that holds it.
        vpc_range: String => output refers(&["aws.vpc_cidr"]),
    }
}

fn vpc_range(vpcs: &[types::Vpc], subnet: &types::Subnet) -> Option<String> {
    let (vpc, range) =
        (vpcs.iter().find(|vpc| vpc.vpc_id == subnet.vpc_id)?, subnet.cidr_block()?.parse::<Ipv4Net>().ok()?);
    let mut blocks =
        vpc.cidr_block_association_set().iter().filter_map(|block| block.cidr_block()?.parse::<Ipv4Net>().ok());
    Some(format!("{}/{}", vpc.vpc_id()?, blocks.find(|block| block.contains(&range))?))
}

impl Subnet {
    /// EC2 takes one attribute in each call.
    async fn update_attributes(&self, aws: &Aws, old: &Self) -> Outcome {
        let modify = || aws.ec2.modify_subnet_attribute().subnet_id(&old.id);
        let flag = |on| AttributeBooleanValue::builder().value(on).build();
        if let Some(on) = self.assigns_public_ips.filter(|on| Some(*on) != old.assigns_public_ips) {
            modify().map_public_ip_on_launch(flag(on)).send().await?;
        }
        if !old.non_default_settings.is_empty() {
            modify().enable_dns64(flag(false)).send().await?;
        }
        Ok(())
    }

    async fn update_ipv6(&self, aws: &Aws, old: &Self) -> Outcome {
        let range = match (given(&self.ipv6_cidr), given(&self.ipv6_number)) {
            (Some(range), _) if range != old.ipv6_cidr => range,
            (None, Some(number)) if number != old.ipv6_number => ipv6::range_in(aws, &self.vpc, &number).await?,
            _ => return Ok(()),
        };
        if let Some(link) = given(&old.ipv6_association) {
            aws.ec2.disassociate_subnet_cidr_block().association_id(link).send().await.or_gone()?;
        }
        aws.ec2.associate_subnet_cidr_block().subnet_id(&old.id).ipv6_cidr_block(range).send().await?;
        Ok(())
    }
}

#[async_trait]
impl Kind for Subnet {
    type Cloud = Aws;

    const KIND: &'static str = "aws.subnet";

    fn schema() -> Schema {
        Schema {
            can_release: true,
            exclusive: true,
            overlaps: Some(super::ranges_overlap),
            kops_types: &["Subnet", "RouteTableAssociation"],
            ..Self::base("ec2", Phase::Network)
        }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeVpcs"), action("ec2:DescribeSubnets"), action("ec2:DescribeRouteTables")],
            writes: vec![
                action("ec2:CreateSubnet").creates().within(&[places::VPC]),
                action("ec2:DeleteSubnet"),
                action("ec2:ModifySubnetAttribute").surely(&[
                    Gains(Self::assigns_public_ips),
                    Changed(Self::assigns_public_ips),
                    Reset,
                ]),
                action("ec2:AssociateSubnetCidrBlock")
                    .only_with(&[Self::ipv6_number, Self::ipv6_cidr])
                    .surely(&[Gains(Self::ipv6_number), Gains(Self::ipv6_cidr)]),
                action("ec2:DisassociateSubnetCidrBlock")
                    .only_with(&[Self::ipv6_number, Self::ipv6_cidr])
                    .maybe(&[Changed(Self::ipv6_number), Changed(Self::ipv6_cidr)]),
                action("ec2:AssociateRouteTable").surely(&[Filled(Self::route_table)]),
                action("ec2:ReplaceRouteTableAssociation").surely(&[Replaced(Self::route_table)]),
                action("ec2:CreateTags"),
                action("ec2:DeleteTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_subnet",
            attributes: &[
                ("id", Self::id),
                ("vpc_id", Self::vpc),
                ("cidr_block", Self::cidr),
                ("availability_zone", Self::zone),
            ],
            resources,
            lookup: Some(|subnet, source| {
                terraform::find(subnet, source, "id", &[("vpc_id", Self::vpc), ("cidr_block", Self::cidr)])
            }),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let (vpcs, subnets, tables) =
            try_join!(super::vpcs(aws, query), super::subnets(aws, query), super::route_tables(aws, query))?;
        let seen = subnets.iter().map(|subnet| {
            let link =
                tables.iter().flat_map(|table| table.associations()).find(|link| link.subnet_id == subnet.subnet_id);
            let whole = vpcs.iter().find(|vpc| vpc.vpc_id == subnet.vpc_id).and_then(|vpc| ipv6::of_vpc(vpc)?.1);
            let (ipv6_association, part) = ipv6::of_subnet(subnet).unzip();
            // With DNS64, names resolve to IPv6 addresses that no route of the cluster leads to.
            let has_dns64 = subnet.enable_dns64 == Some(true);
            ec2::seen(subnet.tags(), query, |tags| Self {
                ipv6_number: text(whole.zip(part).and_then(|(whole, part)| ipv6::number(whole, part))),
                ipv6_cidr: text(part.map(|range| range.to_string())),
                ipv6_association: text(ipv6_association),
                id: text(subnet.subnet_id()),
                vpc: text(subnet.vpc_id()),
                cidr: text(subnet.cidr_block()),
                zone: text(subnet.availability_zone()),
                route_table: text(link.and_then(|link| link.route_table_id())),
                assigns_public_ips: Some(subnet.map_public_ip_on_launch == Some(true)),
                non_default_settings: non_default::among([("EnableDns64", has_dns64.to_string(), "false")]),
                tags,
                association: text(link.and_then(|link| link.route_table_association_id())),
                vpc_range: text(vpc_range(&vpcs, subnet)),
            })
        });
        Ok(seen.collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let call = aws.ec2.create_subnet().vpc_id(&self.vpc).cidr_block(&self.cidr).availability_zone(&self.zone);
        let made = call.tag_specifications(ec2::tagged(ResourceType::Subnet, job.mark.tags(&self.tags))).send().await?;
        Ok(Self {
            id: ec2::new_id(made.subnet().and_then(|subnet| subnet.subnet_id()))?,
            route_table: String::new(),
            ipv6_number: String::new(),
            ipv6_cidr: String::new(),
            assigns_public_ips: Some(false),
            ..self.clone()
        })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        match (given(&self.route_table).filter(|table| *table != old.route_table), given(&old.association)) {
            (None, _) => {}
            (Some(table), None) => {
                _ = aws.ec2.associate_route_table().subnet_id(&old.id).route_table_id(table).send().await?
            }
            (Some(table), Some(link)) => {
                _ = aws.ec2.replace_route_table_association().association_id(link).route_table_id(table).send().await?
            }
        }
        self.update_attributes(aws, old).await?;
        self.update_ipv6(aws, old).await?;
        ec2::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        aws.ec2.delete_subnet().subnet_id(&self.id).send().await.or_gone()
    }

    async fn release(&self, aws: &Aws, cluster: &str) -> Outcome {
        ec2::release(aws, &self.id, &self.tags, cluster).await
    }
}

fn resources(subnet: &Subject<'_>) -> Vec<Block> {
    let own = subnet.resource(&[
        ("vpc_id", Subnet::vpc),
        ("cidr_block", Subnet::cidr),
        ("availability_zone", Subnet::zone),
        ("map_public_ip_on_launch", Subnet::assigns_public_ips),
    ]);
    let own = own.set("ipv6_cidr_block", ipv6_expression(subnet)).set("tags", subnet.tags());
    let link = subnet.companion("aws_route_table_association", "table").set("subnet_id", subnet.own("id"));
    let link = subnet.given(Subnet::route_table).map(|table| link.set("route_table_id", table));
    [own].into_iter().chain(link).collect()
}

fn ipv6_expression(subnet: &Subject<'_>) -> Value {
    let number = i64::from_str_radix(subnet.text(Subnet::ipv6_number), 16)
        .ok()
        .filter(|_| subnet.get(Subnet::ipv6_cidr).is_empty());
    let Some(number) = number else { return subnet.get(Subnet::ipv6_cidr).clone() };
    let name = format!("ipv6_{}", short_hash(&subnet.label(subnet.get(Subnet::vpc)), 8));
    let vpc = Block::labelled(["data", "aws_vpc", &name]).set("id", subnet.get(Subnet::vpc));
    let whole = format!("{}.ipv6_cidr_block", vpc.address());
    let bits = subnet.references().name(format!("64 - tonumber(split(\"/\", {whole})[1])"));
    subnet.references().call("cidrsubnet", [subnet.look_up(vpc, "ipv6_cidr_block"), bits, Value::Int(number)])
}
