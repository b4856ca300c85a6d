use super::scheme;
use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault};

fields! {
    pub struct ForwardingRule {
        id: String => output,
        name: String => required key replace,
        ip: String => required replace,
        port: i32 => required replace,
        backend_service: String => required replace refers(&["gce.backend_service"]),
        /// With one it is internal, and can be reached from every region of the network.
        subnet: String => replace refers(&["gce.subnet"]),
        non_default_settings: NonDefault => watched,
        labels: Tags => merged,
    }
}

fn read(rule: &Json) -> ForwardingRule {
    // Google leaves the flag out when it is off.
    let is_regional = rule["loadBalancingScheme"] == scheme(true) && rule["allowGlobalAccess"] != true;
    ForwardingRule {
        id: rule["selfLink"].path(),
        name: rule["name"].text(),
        ip: rule["IPAddress"].text(),
        port: rule["ports"][0].number(),
        backend_service: rule["backendService"].path(),
        subnet: rule["subnetwork"].path(),
        non_default_settings: non_default::among([("allowGlobalAccess", (!is_regional).to_string(), "true")]),
        labels: rule["labels"].labels(),
    }
}

#[async_trait]
impl Kind for ForwardingRule {
    type Cloud = Gce;

    const KIND: &'static str = "gce.forwarding_rule";

    fn schema() -> Schema {
        Schema {
            check: check_name,
            kops_types: &["ForwardingRule"],
            read_actions: &["compute.forwardingRules.list", "compute.forwardingRules.get"],
            write_actions: &[
                "compute.forwardingRules.create",
                "compute.forwardingRules.setLabels",
                "compute.forwardingRules.update",
                "compute.forwardingRules.delete",
                "compute.addresses.use",
                "compute.addresses.useInternal",
                "compute.regionBackendServices.use",
                "compute.networks.use",
                "compute.subnetworks.use",
                "compute.regionOperations.get",
            ],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_forwarding_rule",
            attributes: &[("id", Self::id)],
            resources,
            ..Mapping::EMPTY
        })
    }

    fn path(&self, gce: &Gce) -> String {
        gce.regional(&format!("forwardingRules/{}", self.name))
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        Ok(seen(&gce.items(&gce.regional("forwardingRules")).await?, query, read))
    }

    /// It takes labels only once it exists.
    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let subnet = given(&self.subnet);
        let body = json!({
            "description": job.description(),
            "IPAddress": self.ip,
            "IPProtocol": "TCP",
            "ports": [self.port.to_string()],
            "backendService": self.backend_service,
            "loadBalancingScheme": scheme(subnet.is_some()),
            "subnetwork": subnet,
            "allowGlobalAccess": subnet.map(|_| true),
        });
        Ok(read(&gce.insert(&self.path(gce), body).await?))
    }

    async fn update(&self, gce: &Gce, old: &Self, job: &Job<'_>) -> Outcome {
        if !old.non_default_settings.is_empty() {
            let body = json!({"allowGlobalAccess": true, "fingerprint": gce.fetch(&old.id).await?["fingerprint"]});
            gce.operate(&old.id, Api::Compute.patch(&old.id, body)).await?;
        }
        gce.relabel(&old.id, &old.labels, &self.labels, job).await
    }
}

fn resources(rule: &Subject<'_>) -> Vec<Block> {
    let is_internal = rule.has(ForwardingRule::subnet);
    let block = rule
        .resource(&[
            ("name", ForwardingRule::name),
            ("ip_address", ForwardingRule::ip),
            ("backend_service", ForwardingRule::backend_service),
            ("subnetwork", ForwardingRule::subnet),
        ])
        .set("ip_protocol", "TCP")
        .set("ports", vec![Value::from(rule.get(ForwardingRule::port).to_string())])
        .set("load_balancing_scheme", scheme(is_internal))
        .set("allow_global_access", if is_internal { Value::Bool(true) } else { Value::Null });
    vec![terraform::labelled(rule, block)]
}
