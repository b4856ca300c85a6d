//! What the cloud controller makes. It marks none of it, so it is known by the machines that it is for.

use std::collections::BTreeSet;

use super::compute::group::Group;
use super::compute::template::Template;
use super::kind::prelude::*;
use super::network::firewall::Firewall;

fields! {
    /// All that stands for one Service of the type LoadBalancer, known by a firewall rule that leads to the cluster.
    pub struct ServiceBalancer {
        id: String => output,
        /// What its other parts are called. It is empty for a rule that only lets one Service's health checks in.
        name: String => output,
        /// The instance groups that all internal balancers share.
        groups: Vec<String> => output,
        network: String => output refers(&["gce.network"]),
    }
}

/// Whether it is a rule of the cloud controller's, for this cluster's machines alone. The owner's own rules do not tell
/// that: a stack's may lead to any cluster.
pub fn is_of_cluster(rule: &Json, query: &Query) -> bool {
    let (name, description) = (rule["name"].text(), rule["description"].text());
    // The rules for an internal balancer's health checks have no description. A balancer's name is `a` and a Service's id.
    let is_balancer = |name: &str| name.len() == 32 && name.chars().all(|c| c.is_ascii_hexdigit());
    let is_for_checks = internal_id(&name).is_some() || name.strip_suffix("-hc").is_some_and(is_balancer);
    let is_controllers = description.starts_with("{\"kubernetes.io/") || (description.is_empty() && is_for_checks);
    let (targets, templates) = (rule["targetTags"].texts(), Template::tasks(query));
    let is_own = |tag: &String| templates.iter().any(|own| own.network_tags.contains(tag));
    is_controllers && !targets.is_empty() && targets.iter().all(is_own)
}

/// The controller's id for the cluster, from the name of the rule that its internal balancers share.
fn internal_id(rule: &str) -> Option<&str> {
    rule.strip_prefix("k8s-")?.strip_suffix("-node-hc")
}

fn read(rule: &Json, gce: &Gce, query: &Query) -> ServiceBalancer {
    let name = rule["name"].text();
    let shared_check =
        name.strip_suffix("-http-hc").or(name.strip_suffix("-hc")).filter(|start| start.ends_with("-node"));
    let zones: BTreeSet<String> = Group::tasks(query).into_iter().map(|group| group.zone).collect();
    let group =
        |zone| Some(format!("projects/{}/zones/{zone}/instanceGroups/k8s-ig--{}", gce.project, internal_id(&name)?));
    ServiceBalancer {
        id: rule["selfLink"].path(),
        name: name.strip_prefix("k8s-fw-").or(shared_check).unwrap_or_default().to_owned(),
        groups: zones.iter().filter_map(group).collect(),
        network: rule["network"].path(),
    }
}

#[async_trait]
impl Kind for ServiceBalancer {
    type Cloud = Gce;

    const KIND: &'static str = "gce.service_balancer";

    fn schema() -> Schema {
        Schema {
            role: Role::Workload,
            read_actions: &["compute.firewalls.list"],
            write_actions: &[
                "compute.forwardingRules.delete",
                "compute.targetPools.delete",
                "compute.regionBackendServices.delete",
                "compute.addresses.delete",
                "compute.addresses.deleteInternal",
                "compute.httpHealthChecks.delete",
                "compute.healthChecks.delete",
                "compute.instanceGroups.delete",
                "compute.firewalls.delete",
                "compute.networks.updatePolicy",
                "compute.globalOperations.get",
                "compute.regionOperations.get",
                "compute.zoneOperations.get",
            ],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let rules = gce.in_projects(query, Firewall::KIND, "global/firewalls").await?;
        Ok(rules
            .iter()
            .filter(|rule| is_of_cluster(rule, query))
            .map(|rule| Seen::new(Ownership::Workload, read(rule, gce, query)))
            .collect())
    }

    /// The rule goes last, so that a delete that is cut short is found again.
    async fn delete(&self, gce: &Gce, _: &Ownership) -> Outcome {
        let regional =
            ["forwardingRules", "targetPools", "backendServices", "addresses"].map(|sort| gce.regional(sort));
        let global = ["httpHealthChecks", "healthChecks"].map(|sort| format!("projects/{}/global/{sort}", gce.project));
        for collection in regional.iter().chain(&global).filter(|_| !self.name.is_empty()) {
            gce.remove(&format!("{collection}/{}", self.name)).await?;
        }
        for group in &self.groups {
            gce.remove(group).await?;
        }
        gce.remove(&self.id).await
    }
}

fields! {
    /// A route that is not one of a network's own. With kubenet, the cloud controller makes one for each node.
    pub struct Route {
        id: String => output,
        network: String => output refers(&["gce.network"]),
    }
}

#[async_trait]
impl Kind for Route {
    type Cloud = Gce;

    const KIND: &'static str = "gce.route";

    fn schema() -> Schema {
        Schema {
            role: Role::Workload,
            read_actions: &["compute.routes.list"],
            write_actions: &["compute.routes.delete", "compute.networks.updatePolicy", "compute.globalOperations.get"],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    fn path(&self, _: &Gce) -> String {
        self.id.clone()
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let (mut routes, groups) =
            (gce.in_projects(query, Firewall::KIND, "global/routes").await?, Group::tasks(query));
        routes.retain(|route| !route["name"].text().starts_with("default-route-") && route["nextHopPeering"].is_null());
        let see = |route: &Json| {
            let machine = route["nextHopInstance"].name();
            let is_ours = route["description"] == "k8s-node-route" && groups.iter().any(|group| group.makes(&machine));
            let ownership = if is_ours { Ownership::Workload } else { Ownership::Unmarked };
            Seen::new(ownership, Self { id: route["selfLink"].path(), network: route["network"].path() })
        };
        Ok(routes.iter().map(see).collect())
    }
}
