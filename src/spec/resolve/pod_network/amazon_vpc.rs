//! The AWS VPC CNI.

use super::{NO_EFFECT, Report, check_image};
use crate::resource::{Tags, is_reserved_tag};
use crate::spec::{AmazonVpcVariable, ClusterSpec};

const PATH: &str = "networking.amazonvpc";
const TAGS_VARIABLE: &str = "ADDITIONAL_ENI_TAGS";

pub fn resolve(cluster: &mut ClusterSpec, report: &mut Report<'_>) {
    let Some(cni) = &mut cluster.networking.amazonvpc else { return };
    let mut uses_pinned_image = false;
    for (name, image) in [
        ("imageName", &mut cni.image_name),
        ("initImageName", &mut cni.init_image_name),
        ("networkPolicyAgentImage", &mut cni.network_policy_agent_image),
    ] {
        check_image(&format!("{PATH}.{name}"), image, report);
        uses_pinned_image |= image.is_none();
    }
    if uses_pinned_image && !cluster.iam.allow_container_registry && cluster.assets.container_proxy.is_none() {
        let message = "the CNI's images are in ECR, and no node will be ready unless it can pull them";
        report.warning(PATH, message, "set `iam.allowContainerRegistry: true`");
    }

    for (position, variable) in std::mem::take(&mut cni.env).into_iter().enumerate() {
        let path = format!("{PATH}.env.{position}");
        if let Some((message, advice)) = objection(&variable, &cluster.name) {
            report.unsupported(&path, message, advice, NO_EFFECT);
        } else if variable.name == TAGS_VARIABLE {
            match serde_json::from_str::<Tags>(&variable.value) {
                Ok(tags) => cni.interface_tags = tags,
                Err(_) => {
                    let message = format!("`{TAGS_VARIABLE}` is not a JSON object of texts");
                    report.unsupported(&path, message, r#"write it like '{"team": "web"}'"#, NO_EFFECT);
                }
            }
            if let Some(key) = cni.interface_tags.keys().find(|key| is_foreign_ownership(key, &cluster.name)) {
                report.unsupported(&path, format!("`{key}` is an ownership tag"), "remove it", NO_EFFECT);
                cni.interface_tags.clear();
            }
        } else {
            cni.env.push(variable);
        }
    }
}

/// The cluster's own two tags are harmless: the models set them anyway.
fn is_foreign_ownership(key: &str, cluster_name: &str) -> bool {
    is_reserved_tag(key) && key != "KubernetesCluster" && key != format!("kubernetes.io/cluster/{cluster_name}")
}

/// Why a variable cannot be set, and what to do.
fn objection(variable: &AmazonVpcVariable, cluster_name: &str) -> Option<(String, &'static str)> {
    let name = variable.name.as_str();
    match (name, variable.value.as_str()) {
        _ if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
            Some((format!("`{name}` cannot name a variable"), "give a `name` of letters, digits and `_`"))
        }
        ("ENABLE_IPv6", "true") | ("ENABLE_IPv4", "false") => {
            Some(("prov does not give pods IPv6 addresses".to_owned(), "remove this variable"))
        }
        ("CLUSTER_NAME", value) if value == cluster_name => None,
        ("CLUSTER_NAME" | "MY_NODE_NAME" | "MY_POD_NAME", _) => {
            Some((format!("prov sets `{name}` itself"), "remove this variable"))
        }
        _ => None,
    }
}
