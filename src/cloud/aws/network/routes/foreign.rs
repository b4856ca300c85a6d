//! The routes of a table that neither Kubernetes nor AWS has put there.

use aws_sdk_ec2::types::{Route, RouteOrigin, RouteState, RouteTable};
use ipnet::IpNet;

use super::target;
use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;

/// The cloud controller routes each node's part of the pods' CIDR to its instance, and the agent that of a control-plane
/// node to its interface. Such a route leads nowhere from when the instance ends until the controller deletes it.
fn is_for_pods(route: &Route, table: &RouteTable, pod_cidr: Option<IpNet>) -> bool {
    let Ok(destination) = text(route.destination_cidr_block()).parse::<IpNet>() else { return false };
    let is_of_pods = match pod_cidr {
        Some(pods) => pods.contains(&destination),
        // A stack has no pods. The cloud controller writes only to a table that has its cluster's tag.
        None => {
            let is_tagged = ec2::tags(table.tags()).keys().any(|key| key.starts_with("kubernetes.io/cluster/"));
            is_tagged && destination.prefix_len() > 0
        }
    };
    let leads_to_instance = ["i-", "eni-"].iter().any(|prefix| target(route).starts_with(prefix));
    is_of_pods && (leads_to_instance || route.state() == Some(&RouteState::Blackhole))
}

/// Each that `DeleteRoute` can remove has its destination as its handle.
pub fn additions(table: &RouteTable, pod_cidr: Option<IpNet>) -> Vec<Addition> {
    let mut additions = Vec::new();
    for route in table.routes() {
        let target = target(route);
        let is_propagated = route.origin() == Some(&RouteOrigin::EnableVgwRoutePropagation);
        if target == "local" || is_propagated || is_for_pods(route, table, pod_cidr) {
            continue;
        }
        let destinations =
            [route.destination_cidr_block(), route.destination_ipv6_cidr_block(), route.destination_prefix_list_id()];
        let destination = text(destinations.into_iter().flatten().find(|destination| !destination.is_empty()));
        let what = format!("route to {destination} through {target}");
        // A gateway endpoint's route goes only with its association, and the VPC's own can only be pointed elsewhere.
        let is_of_endpoint = destination.starts_with("pl-") && target.starts_with("vpce-");
        let addition = if is_of_endpoint || route.origin() == Some(&RouteOrigin::CreateRouteTable) {
            Addition::unremovable(&what)
        } else {
            Addition::new(&what, destination.as_str())
        };
        let addition = if is_of_endpoint { addition.kept_by(target) } else { addition };
        additions.push(addition.in_field("routes", destination));
    }
    // The routes that a gateway propagates come and go, so they are reported as one.
    for gateway in table.propagating_vgws() {
        additions.push(Addition::unremovable(&format!("route propagation from {}", text(gateway.gateway_id()))));
    }
    additions
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::{PropagatingVgw, Tag};

    use super::*;

    fn lines(table: &RouteTable, pod_cidr: &str) -> Vec<(String, bool)> {
        additions(table, pod_cidr.parse().ok()).iter().map(|one| (one.what.clone(), one.is_removable())).collect()
    }

    #[test]
    fn what_only_another_resource_can_remove_is_reported_as_such() {
        let to = |cidr: &str| Route::builder().destination_cidr_block(cidr);
        let table = RouteTable::builder()
            .routes(to("10.0.0.0/16").network_interface_id("eni-1").origin(RouteOrigin::CreateRouteTable).build())
            .routes(to("10.9.0.0/16").gateway_id("vgw-1").origin(RouteOrigin::EnableVgwRoutePropagation).build())
            .routes(to("100.96.1.0/24").state(RouteState::Blackhole).build())
            .routes(Route::builder().destination_prefix_list_id("pl-1").gateway_id("vpce-1").build())
            .propagating_vgws(PropagatingVgw::builder().gateway_id("vgw-1").build());
        let expected =
            ["route to 10.0.0.0/16 through eni-1", "route to pl-1 through vpce-1", "route propagation from vgw-1"];
        assert_eq!(lines(&table.build(), "100.96.0.0/11"), expected.map(|what| (what.to_owned(), false)));
    }

    #[test]
    fn a_stack_has_pod_routes_only_in_a_table_with_a_cluster_tag() {
        let route = Route::builder().destination_cidr_block("100.96.1.0/24").instance_id("i-1");
        let table = RouteTable::builder().routes(route.build());
        assert_eq!(lines(&table.clone().build(), "").len(), 1);
        let tag = Tag::builder().key("kubernetes.io/cluster/a.io").value("shared").build();
        assert!(lines(&table.tags(tag).build(), "").is_empty());
    }
}
