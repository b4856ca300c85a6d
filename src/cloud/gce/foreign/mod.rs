//! What others have put on the cluster's network, service accounts and bucket.

pub mod bindings;
pub mod network;

use serde::{Deserialize, Serialize};

use super::kind::prelude::*;
use super::network::vpc::Network;
use super::storage::bucket::Bucket;
use crate::resource::{FaultClass, Found, unchecked};

const LIST_ROUTES: &str = "compute.routes.list";
const READ_BUCKET_POLICY: &str = "storage.buckets.getIamPolicy";

/// How an addition is removed.
#[derive(Serialize, Deserialize)]
enum Handle {
    /// By its path.
    Route(String),
    Grant(bindings::Grant),
}

/// The schema with the permissions that [`inspect`] and [`remove`] need for its kind.
pub fn with_permissions(schema: Schema) -> Schema {
    if schema.kind == Network::KIND {
        return schema.also_needing(&[LIST_ROUTES], &["compute.routes.delete", "compute.networks.updatePolicy"]);
    }
    if schema.kind == Bucket::KIND {
        return schema.also_needing(&[READ_BUCKET_POLICY], &["storage.buckets.setIamPolicy"]);
    }
    schema
}

/// Reads the additions that the resource's own list does not show.
pub async fn inspect(gce: &Gce, query: &Query, found: &mut Found) -> Outcome {
    if !found.ownership.concerns_cluster() {
        return Ok(());
    }
    let (additions, permission, subject) = if found.schema.kind == Network::KIND {
        (network::routes(gce, found.id()).await, LIST_ROUTES, "the network's routes")
    } else if found.schema.kind == Bucket::KIND {
        (bindings::of_bucket(gce, query, found).await, READ_BUCKET_POLICY, "the bucket's role bindings")
    } else {
        return Ok(());
    };
    match additions {
        Ok(additions) => found.set_additions(&additions),
        Err(fault) if fault.class == FaultClass::Denied => found.set_unchecked(unchecked(permission, subject)),
        Err(fault) => return Err(fault),
    }
    Ok(())
}

pub async fn remove(gce: &Gce, addition: &Addition) -> Outcome {
    match addition.handle.parse_into::<Handle>().map_err(Fault::fatal)? {
        Handle::Route(path) => gce.remove(&path).await,
        Handle::Grant(grant) => grant.revoke(gce).await,
    }
}
