//! kindnet. It has no tunnel: it routes to the nodes in its own subnet, and leaves the others to the cloud's routes.

use ipnet::IpNet;

use super::{NO_EFFECT, Report, can_use_cloud_routes, check_image};
use crate::spec::{ClusterSpec, GroupRole, GroupSpec, Subnet, SubnetType};

const PATH: &str = "networking.kindnet";

pub fn resolve(cluster: &mut ClusterSpec, report: &mut Report<'_>) {
    let can_route = can_use_cloud_routes(cluster);
    let is_on_gce = cluster.is_on_gce();
    let has_one_subnet = node_subnets(cluster).count() == 1;
    let Some(kindnet) = &mut cluster.networking.kindnet else { return };

    check_image(&format!("{PATH}.version"), &mut kindnet.version, report);
    for (name, is_on) in [
        ("adminNetworkPolicies", kindnet.admin_network_policies),
        ("baselineAdminNetworkPolicies", kindnet.baseline_admin_network_policies),
    ] {
        if is_on {
            let message = "kindnet has not enforced these policies since v1.0.0";
            report.unsupported(&format!("{PATH}.{name}"), message, "remove it", "they are not enforced");
        }
    }
    let cidrs = &mut kindnet.masquerade.non_masquerade_cidrs;
    for (position, text) in cidrs.iter().enumerate() {
        if text.parse::<IpNet>().is_err() && !text.is_empty() {
            let path = format!("{PATH}.masquerade.nonMasqueradeCIDRs.{position}");
            report.unsupported(&path, format!("`{text}` is not a CIDR"), "write it like 10.0.0.0/8", NO_EFFECT);
        }
    }
    cidrs.retain(|text| text.parse::<IpNet>().is_ok());

    // On GCE, no two instances are on one link. On AWS, one subnet needs no routes, and so escapes their quota.
    cluster.networking.uses_cloud_routes = can_route && (is_on_gce || !has_one_subnet);
    if is_on_gce && !can_route {
        let message = "kindnet needs routes in the host project, where prov gives the control plane no permissions";
        report.unsupported(PATH, message, "use Cilium, Calico or Flannel", "pods reach only those on their own node");
    }
}

fn node_subnets(cluster: &ClusterSpec) -> impl Iterator<Item = &Subnet> {
    cluster.subnets.iter().filter(|subnet| subnet.kind != Some(SubnetType::Utility))
}

pub fn check_group(group: &GroupSpec, cluster: &ClusterSpec, report: &mut Report<'_>) {
    let networking = &cluster.networking;
    if networking.kindnet.is_none() || networking.uses_cloud_routes || cluster.is_on_gce() {
        return;
    }
    let Some(home) = node_subnets(cluster).next() else { return };
    if group.is(GroupRole::Bastion) {
        return;
    }
    if let Some(position) = group.subnets.iter().position(|name| *name != home.name) {
        let message = "kindnet spans subnets only if they are all public and routed by prov";
        let advice = format!("keep every group in `{}`, or use Cilium, Calico or Flannel", home.name);
        let instead = "pods in different subnets cannot reach each other";
        report.unsupported(&format!("subnets.{position}"), message, &advice, instead);
    }
}
