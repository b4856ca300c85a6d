//! What a service account other than the caller may do. Google answers that question only for the caller.

use std::collections::BTreeSet;

use crate::cloud::gce::iam::policy::{Holder, Policy, member};
use crate::cloud::gce::kind::prelude::*;

pub const ACTIONS: [&str; 2] = ["resourcemanager.projects.getIamPolicy", "iam.roles.get"];

/// The permissions of the roles that the cluster's project binds to the account. It may have more through a group, a
/// folder, the organization or a condition.
pub async fn permissions_of(gce: &Gce, account: &str) -> Outcome<BTreeSet<String>> {
    let policy = Policy::read(gce, Holder::Project).await?;
    let roles: BTreeSet<String> =
        policy.grants().filter(|(_, holder)| *holder == member(account)).map(|(role, _)| role).collect();
    let mut permissions = BTreeSet::new();
    for role in roles {
        let role = gce.send(Api::Iam.get(role)).await?;
        if role["deleted"] != true && role["stage"] != "DISABLED" {
            permissions.extend(role["includedPermissions"].texts());
        }
    }
    Ok(permissions)
}
