use crate::cloud::aws::ec2::filter;
use crate::cloud::aws::kind::prelude::*;

fields! {
    /// Something that a route or a rule names by id: a gateway, an instance, a peering or a prefix list.
    pub struct Reference {
        id: String => output,
    }
}

async fn exists(aws: &Aws, id: &str) -> Outcome<bool> {
    let ec2 = &aws.ec2;
    let found = match id.split('-').next().unwrap_or_default() {
        "tgw" => {
            let call = ec2
                .describe_transit_gateways()
                .transit_gateway_ids(id)
                .filters(filter("state", ["available", "pending", "modifying"]));
            call.send().await.or_absent()?.map(|answer| answer.transit_gateways().len())
        }
        "i" => {
            let call = ec2
                .describe_instances()
                .instance_ids(id)
                .filters(filter("instance-state-name", ["pending", "running", "stopped"]));
            call.send().await.or_absent()?.map(|answer| answer.reservations().len())
        }
        "pcx" => {
            let call = ec2.describe_vpc_peering_connections().vpc_peering_connection_ids(id);
            call.send().await.or_absent()?.map(|answer| answer.vpc_peering_connections().len())
        }
        "pl" => ec2
            .describe_managed_prefix_lists()
            .prefix_list_ids(id)
            .send()
            .await
            .or_absent()?
            .map(|answer| answer.prefix_lists().len()),
        "vgw" => ec2
            .describe_vpn_gateways()
            .vpn_gateway_ids(id)
            .send()
            .await
            .or_absent()?
            .map(|answer| answer.vpn_gateways().len()),
        "eni" => {
            let call = ec2.describe_network_interfaces().network_interface_ids(id);
            call.send().await.or_absent()?.map(|answer| answer.network_interfaces().len())
        }
        _ => return Err(Fault::fatal(format!("`{id}` is not a tgw-, i-, pcx-, pl-, vgw- or eni- id"))),
    };
    Ok(found.is_some_and(|count| count > 0))
}

#[async_trait]
impl Kind for Reference {
    type Cloud = Aws;

    const KIND: &'static str = "aws.reference";

    fn schema() -> Schema {
        Schema { role: KindRole::Lookup, ..Self::base("ec2", Phase::Network) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![
                action("ec2:DescribeTransitGateways"),
                action("ec2:DescribeInstances"),
                action("ec2:DescribeVpcPeeringConnections"),
                action("ec2:DescribeManagedPrefixLists"),
                action("ec2:DescribeVpnGateways"),
                action("ec2:DescribeNetworkInterfaces"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping::EMPTY)
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let read = async |id: String| match exists(aws, &id).await {
            Err(fault) if fault.code.contains("Malformed") => Ok(None),
            other => other.map(|exists| exists.then(|| Seen::new(Ownership::Unmarked, Self { id }))),
        };
        Ok(try_join_all(Self::wanted(query, "id").into_iter().map(read)).await?.into_iter().flatten().collect())
    }
}
