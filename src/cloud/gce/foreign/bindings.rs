//! The role bindings that others have given the cluster's service accounts, or put on them and on its bucket.

use serde::{Deserialize, Serialize};

use super::Handle;
use crate::cloud::gce::iam::account::USER_ROLE;
use crate::cloud::gce::iam::policy::{Holder, Policy};
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::gce::storage::access::{ACL_WRITER, Access};
use crate::names::short_hash;
use crate::resource::Found;
use crate::value::{Value, field};

/// Whose policy holds a binding.
#[derive(Clone, Serialize, Deserialize)]
enum Place {
    Project,
    /// By its path.
    Account(String),
    Bucket(String),
}

/// One member of one binding.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    place: Place,
    role: String,
    member: String,
    condition: Json,
}

/// A member that was deleted stays in the policy, and has no access.
fn grants(policy: &Policy, place: &Place) -> Vec<Grant> {
    let mut grants = Vec::new();
    for binding in policy.bindings() {
        for member in binding["members"].texts().into_iter().filter(|member| !member.starts_with("deleted:")) {
            let condition = binding["condition"].clone();
            grants.push(Grant { place: place.clone(), role: binding["role"].text(), member, condition });
        }
    }
    grants
}

impl Grant {
    fn addition(&self) -> Addition {
        let mut what = match self.place {
            Place::Project => format!("role {} in the project", self.role),
            _ => format!("binding of {} to {}", self.role, self.member),
        };
        if !self.condition.is_null() {
            let hash = short_hash(&self.condition["expression"].text(), 16);
            what.push_str(&format!(" under the condition `{}` (sha256 {hash})", self.condition["title"].text()));
        }
        Addition::new(&what, Value::of(&Handle::Grant(self.clone())))
    }

    pub(super) async fn revoke(&self, gce: &Gce) -> Outcome {
        let holder = match &self.place {
            Place::Project => Holder::Project,
            Place::Account(path) => Holder::Account(path),
            Place::Bucket(name) => Holder::Bucket(name),
        };
        Policy::edit(gce, holder, |policy| policy.revoke(&self.role, &self.member, &self.condition)).await.or_gone()
    }
}

/// The account's roles in the project, and all who have a role on the account. `path` and `member` both name it.
pub fn of_account(project: &Policy, own: &Policy, path: &str, member: &str) -> Vec<Addition> {
    let mut additions = Vec::new();
    for grant in grants(project, &Place::Project).iter().filter(|grant| grant.member == member) {
        let addition = grant.addition();
        additions.push(if grant.condition.is_null() { addition.in_field("roles", &*grant.role) } else { addition });
    }
    for grant in grants(own, &Place::Account(path.to_owned())) {
        let addition = grant.addition();
        let is_user = grant.role == USER_ROLE && grant.condition.is_null();
        additions.push(if is_user { addition.in_field("users", grant.member) } else { addition });
    }
    additions
}

pub async fn of_bucket(gce: &Gce, query: &Query, bucket: &Found) -> Outcome<Vec<Addition>> {
    let name = bucket.id();
    let Some(policy) = Policy::read(gce, Holder::Bucket(name)).await.or_absent()? else { return Ok(Vec::new()) };
    let holds_keys = query.texts(Access::KIND, "bucket").contains(name);
    let has_acls = field(&bucket.values, "uniform").is_empty();

    // Google opens a new bucket to the project's owners, editors and viewers. prov shuts the viewers out of one with keys.
    let is_default = |grant: &Grant| match grant.member.split_once(':') {
        _ if !grant.role.starts_with("roles/storage.legacy") => false,
        Some(("projectOwner" | "projectEditor", project)) => project == gce.project,
        Some(("projectViewer", project)) => project == gce.project && grant.role.ends_with("Reader") && !holds_keys,
        _ => false,
    };
    // The task that has made it may be another cluster's.
    let is_from_prov = |grant: &Grant| {
        let is_access = Access::is_title(&grant.condition["title"].text()) || (has_acls && grant.role == ACL_WRITER);
        is_access && grant.member.starts_with("serviceAccount:")
    };
    let all = grants(&policy, &Place::Bucket(name.to_owned()));
    Ok(all.iter().filter(|grant| !is_default(grant) && !is_from_prov(grant)).map(Grant::addition).collect())
}
