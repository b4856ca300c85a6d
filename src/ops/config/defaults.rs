//! kops's defaults that a stored cluster has yet to accept.

use super::draft::Draft;
use super::imports;
use crate::diag::Diagnostics;
use crate::record::Intent;
use crate::spec::{self, Defaults, KopsDefault};

/// The defaults that would change the cluster, and that it has not accepted or was denied.
pub fn proposals(draft: &Draft) -> Result<Defaults, Diagnostics> {
    let intent = &draft.intent;
    let (manifests, _) = imports::bind(draft.name(), intent, &draft.manifests()?)?;
    let effective =
        spec::resolve(&manifests, &intent.allocations, false, &mut Diagnostics::default())?.cluster.defaults;
    Ok(&effective - &(&intent.defaults - &intent.denied_defaults))
}

pub fn accept_all(intent: &mut Intent) {
    intent.defaults = KopsDefault::all();
    intent.denied_defaults.clear();
}
