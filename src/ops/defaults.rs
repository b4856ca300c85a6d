//! kops's defaults that a stored cluster has yet to accept.

use crate::diag::Diagnostics;
use crate::spec::{self, Defaults, KopsDefault, Manifest};
use crate::store::ClusterRecord;

/// The defaults that would change the cluster, and that it has not accepted or was denied.
pub fn proposals(record: &ClusterRecord) -> Result<Defaults, Diagnostics> {
    let manifests: Vec<Manifest> = super::stored_manifests(record, &[])?;
    let (manifests, _) = super::imports::bind(record, &manifests)?;
    let effective =
        spec::resolve(&manifests, &record.allocations, false, &mut Diagnostics::default())?.cluster.defaults;
    Ok(&effective - &(&record.defaults - &record.denied_defaults))
}

pub fn accept_all(record: &mut ClusterRecord) {
    record.defaults = KopsDefault::all();
    record.denied_defaults.clear();
}
