//! The kinds that a cluster can hold.

use std::sync::Arc;

use crate::cloud::Platform;
use crate::keys;
use crate::resource::Catalog;

/// The kinds that a cluster on one of these clouds can hold.
pub fn catalog(platforms: &[&dyn Platform]) -> Catalog {
    let mut catalog = Catalog::default();
    for own in platforms.iter().map(|platform| platform.catalog()) {
        catalog.schemas.extend(own.schemas);
        catalog.unused_kops_types = own.unused_kops_types;
    }
    catalog.schemas.extend(keys::schemas().map(Arc::new));
    catalog
}
