//! All that the commands need of a cloud.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::kops::KopsCloud;
use super::needs::Needs;
use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::Runner;
use crate::plan::{Plan, Step};
use crate::resource::{Catalog, Cloud, Fault, Found, Outcome, Owner, Phase};
use crate::roll::Fleet;
use crate::store::{Backend, StoreError};
use crate::terraform;
use crate::value::{Map, Value};

/// Where a cluster or a stack is, as its manifest says.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub cloud: String,
    pub region: String,
    /// For a cloud whose credentials do not decide the account.
    pub project: Option<String>,
}

#[async_trait]
pub trait Platform: Sync {
    /// As `cloudProvider` gives it. Its kinds and its folder of models have this name too.
    fn name(&self) -> &'static str;

    fn catalog(&self) -> Catalog;

    /// What models read as `account`. With no id, it holds a stand-in that is as long as a real one.
    fn account_input(&self, site: &Site, id: Option<&str>) -> Value;

    /// It makes no call. With a role, the usual credentials serve only to take that on.
    async fn connect(&self, site: &Site, role: Option<&str>) -> Result<Arc<dyn Connection>, Diagnostic>;

    /// That of its buckets' addresses, such as `s3`.
    fn scheme(&self) -> &'static str;

    /// `path` is a bucket, and perhaps a folder in it.
    async fn open_bucket(&self, path: &str, role: Option<&str>) -> Result<Box<dyn Backend>, StoreError>;

    fn terraform(&self) -> &'static terraform::Provider;

    /// If the resource launches instances from an image: the outputs that the image's task had.
    fn image_of(&self, found: &Found) -> Option<Map>;

    /// The document that grants these needs, and warnings about it.
    fn policy(&self, needs: &Needs) -> Result<(String, Vec<String>), Diagnostic>;
}

/// A cloud, with someone's rights.
#[async_trait(?Send)]
pub trait Connection: Cloud {
    /// What a cluster is pinned to.
    async fn account(&self) -> Outcome<String>;

    fn fleet(&self, owner: Owner) -> Box<dyn Fleet + '_>;

    /// Only a cloud on which prov takes over kops's clusters has it.
    fn kops(&self) -> Option<&dyn KopsCloud> {
        None
    }

    /// The text of a file in a bucket, if it is there.
    async fn read_file(&self, bucket: &str, key: &str) -> Outcome<Option<String>>;

    /// Those of these instance types that the zone offers.
    async fn offered_types(&self, zone: &str, wanted: &[&str]) -> Outcome<BTreeSet<String>>;

    /// The instance types that the zone lists.
    async fn all_types(&self, zone: &str) -> Outcome<BTreeSet<String>>;

    /// Errors for the rights and quotas that would stop the apply, and warnings for what could not be checked.
    async fn preflight(&self, inspection: &Inspection<'_>) -> Diagnostics;
}

/// One phase of a plan, for `--preflight`.
pub struct Inspection<'a> {
    pub plan: &'a Plan,
    /// The ids of the steps that the apply leaves out if they are denied, since only a default asks for them.
    pub optional: &'a BTreeSet<&'a str>,
    pub phase: Phase,
    pub owner: &'a Owner,
    pub needs: &'a Needs,
    /// The role that will apply it, which may be another than a preview's.
    pub role: Option<&'a str>,
    /// The run is a preview, and the manifest names a role for previews. So its own permissions say nothing of the apply.
    pub has_preview_role: bool,
    pub runner: &'a Runner,
}

impl Inspection<'_> {
    /// Fails if nothing tells whose permissions the apply will have.
    pub fn require_role(&self) -> Outcome {
        if self.role.is_none() && self.has_preview_role {
            return Err(Fault::fatal("`spec.prov.roles` names a role for previews, and none that applies this phase"));
        }
        Ok(())
    }

    pub fn is_optional(&self, step: &Step) -> bool {
        self.optional.contains(step.id.as_str())
    }

    /// What is known of the step's resource.
    pub fn values_of<'s>(&'s self, step: &'s Step) -> Option<&'s Map> {
        self.plan.outputs.get(&step.id).or(step.found.as_ref().map(|found| &found.values))
    }

    /// What to report when the credentials lack a right that the step surely needs.
    pub fn denial(&self, step: &Step, message: String) -> Diagnostic {
        if self.is_optional(step) {
            Diagnostic::warning(format!("{message}; only a default asks for it, so the cluster will go without"))
        } else {
            Diagnostic::error(message)
        }
    }
}
