//! What a run needs to know of a cluster or a stack, besides its tasks.

use crate::cloud::{self, Site};
use crate::spec::{Autonomy, ClusterSpec, DriftException, Roles, StackSpec, TerraformTarget};

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub site: Site,
    pub roles: Roles,
    pub is_protected: bool,
    pub strict_drift: bool,
    pub drift_exceptions: Vec<DriftException>,
    pub revisions_to_keep: Option<i32>,
    pub autonomy: Autonomy,
    pub terraform: TerraformTarget,
}

impl From<&ClusterSpec> for Settings {
    fn from(cluster: &ClusterSpec) -> Self {
        let cloud = cluster.cloud_provider.clone().unwrap_or(cloud::DEFAULT.into());
        Self {
            site: Site { cloud, region: cluster.region.clone(), project: cluster.project.clone() },
            roles: cluster.prov.roles.clone(),
            is_protected: cluster.prov.deletion_protection,
            strict_drift: cluster.prov.strict_drift,
            drift_exceptions: cluster.prov.drift_exceptions.clone(),
            revisions_to_keep: cluster.prov.revisions_to_keep,
            terraform: cluster.target.terraform.clone(),
            autonomy: cluster.prov.controller.clone(),
        }
    }
}

impl From<&StackSpec> for Settings {
    fn from(stack: &StackSpec) -> Self {
        let cloud = stack.cloud_provider.clone().unwrap_or(cloud::DEFAULT.into());
        Self {
            site: Site { cloud, region: stack.region.clone(), project: stack.project.clone() },
            roles: stack.roles.clone(),
            is_protected: stack.deletion_protection,
            strict_drift: stack.strict_drift,
            drift_exceptions: stack.drift_exceptions.clone(),
            revisions_to_keep: None,
            autonomy: stack.controller.clone(),
            terraform: TerraformTarget::default(),
        }
    }
}
