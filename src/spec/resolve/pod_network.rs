//! The choice of a pod network, and what conflicts with it.

use super::report::Report;
use crate::spec::{ClusterSpec, Enabled, GroupSpec};

pub fn resolve(cluster: &mut ClusterSpec, report: &mut Report<'_>) {
    let has_route_tables = !cluster.is_on_gce();
    let networking = &mut cluster.networking;
    match [&networking.cni, &networking.kubenet, &networking.flannel, &networking.calico].into_iter().flatten().count()
    {
        // One that prov lacks was asked for, so none is installed in its place.
        0 if report.has("networking") => networking.cni = Some(Enabled {}),
        0 => networking.flannel = Some(Enabled {}),
        1 => {}
        _ => report.error("networking", "a cluster has one pod network", "keep one of them"),
    }
    if networking.kubenet.is_some()
        && has_route_tables
        && cluster.subnets.iter().any(|subnet| !subnet.is_public() || subnet.id.is_some() || subnet.egress.is_some())
    {
        let message = "kubenet keeps its routes in one table, so all subnets must be public and routed by prov";
        report.unsupported("networking.kubenet", message, "use `flannel: {}`", "it is Flannel");
        (networking.kubenet, networking.flannel) = (None, Some(Enabled {}));
    }
}

pub fn resolve_group(_group: &mut GroupSpec, _cluster: &ClusterSpec, _report: &mut Report<'_>) {}
