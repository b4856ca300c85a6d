//! The transit gateways that the VPC is attached to.

use std::collections::BTreeSet;

use super::Report;
use crate::spec::ClusterSpec;

pub fn resolve(cluster: &mut ClusterSpec, report: &mut Report<'_>) {
    let mut ids = BTreeSet::new();
    for (position, gateway) in cluster.prov.transit_gateways.iter_mut().enumerate() {
        let path = format!("prov.transitGateways.{position}");
        let (id, id_path) = (&gateway.id, format!("{path}.id"));
        if id.is_empty() {
            report.missing(&id_path, "tgw-0123456789abcdef0");
        } else if id.starts_with("tgw-attach-") || id.starts_with("tgw-rtb-") {
            report.error(&id_path, format!("`{id}` is not a transit gateway"), "give the id of the gateway itself");
        } else if !ids.insert(id.clone()) {
            report.error(&id_path, format!("{id} is given twice"), "a VPC has one attachment to each gateway");
        } else {
            report.id(&id_path, id, &["tgw-"]);
        }
        gateway.dns_support.get_or_insert(true);
        super::resolve_one_per_zone(&mut gateway.subnets, &cluster.subnets, &format!("{path}.subnets"), report);
    }
}
