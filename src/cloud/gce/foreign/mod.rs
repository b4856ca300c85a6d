//! What others have put on the cluster's network, service accounts and bucket.

pub mod bindings;
pub mod network;

use serde::{Deserialize, Serialize};

use super::kind::prelude::*;
use crate::resource::{FaultClass, Found, unchecked};

/// How an addition is removed.
#[derive(Serialize, Deserialize)]
enum Handle {
    /// By its path.
    Route(String),
    Grant(bindings::Grant),
}

/// Notes the additions that a read has found. If the read was denied, the run goes on and says what it could not check.
pub fn note(found: &mut Found, additions: Outcome<Vec<Addition>>, permission: &str, subject: &str) -> Outcome {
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
