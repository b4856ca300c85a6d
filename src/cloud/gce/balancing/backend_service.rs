use super::scheme;
use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault};

/// A backend is the plain group that a managed group keeps under its own name.
pub const MANAGED: &str = "/instanceGroupManagers/";
pub const PLAIN: &str = "/instanceGroups/";

fields! {
    pub struct BackendService {
        id: String => output,
        name: String => required key replace,
        internal: bool => replace,
        health_check: String => required refers(&["gce.health_check"]),
        groups: Vec<String> => set refers(&["gce.group"]),
        non_default_settings: NonDefault => watched,
    }
}

fn read(service: &Json) -> BackendService {
    // Such a backend gets no traffic while another is healthy.
    let has_failover = service["backends"].list().iter().any(|backend| backend["failover"] == true);
    BackendService {
        id: service["selfLink"].path(),
        name: service["name"].text(),
        internal: service["loadBalancingScheme"] == scheme(true),
        health_check: service["healthChecks"][0].path(),
        groups: service["backends"]
            .list()
            .iter()
            .map(|backend| backend["group"].path().replace(PLAIN, MANAGED))
            .collect(),
        non_default_settings: non_default::among([
            ("protocol", service["protocol"].text(), "TCP"),
            ("backends.failover", has_failover.to_string(), "false"),
        ]),
    }
}

impl BackendService {
    fn body(&self, job: &Job<'_>) -> Json {
        // Google takes only a whole link for a group.
        let link = |id: &String| format!("https://www.googleapis.com/compute/v1/{}", id.replace(MANAGED, PLAIN));
        let backends = self.groups.iter().map(|id| json!({"group": link(id), "balancingMode": "CONNECTION"}));
        json!({
            "description": job.description(),
            "protocol": "TCP",
            "loadBalancingScheme": scheme(self.internal),
            "healthChecks": [self.health_check],
            "backends": backends.collect::<Json>(),
        })
    }
}

#[async_trait]
impl Kind for BackendService {
    type Cloud = Gce;

    const KIND: &'static str = "gce.backend_service";

    fn schema() -> Schema {
        Schema {
            exclusive: true,
            check: check_name,
            kops_types: &["BackendService"],
            read_actions: &["compute.regionBackendServices.list", "compute.regionBackendServices.get"],
            write_actions: &[
                "compute.regionBackendServices.create",
                "compute.regionBackendServices.update",
                "compute.regionBackendServices.delete",
                "compute.regionHealthChecks.useReadOnly",
                "compute.instanceGroups.use",
                "compute.regionOperations.get",
            ],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_region_backend_service",
            attributes: &[("id", Self::id)],
            resources,
            ..Mapping::EMPTY
        })
    }

    fn path(&self, gce: &Gce) -> String {
        gce.regional(&format!("backendServices/{}", self.name))
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        Ok(seen(&gce.items(&gce.regional("backendServices")).await?, query, read))
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        Ok(read(&gce.insert(&self.path(gce), self.body(job)).await?))
    }

    async fn update(&self, gce: &Gce, old: &Self, job: &Job<'_>) -> Outcome {
        let mut body = self.body(job);
        body["fingerprint"] = gce.fetch(&old.id).await?["fingerprint"].take();
        gce.operate(&old.id, Api::Compute.patch(&old.id, body)).await
    }
}

fn resources(service: &Subject<'_>) -> Vec<Block> {
    let references = service.references();
    let backend = |id: &Value| {
        let group = references.call("join", [PLAIN.into(), references.call("split", [MANAGED.into(), id.clone()])]);
        let link = format!("https://www.googleapis.com/compute/v1/{group}");
        Block::new("backend").set("group", link).set("balancing_mode", "CONNECTION")
    };
    let block = terraform::described(service, &[("name", BackendService::name)])
        .set("protocol", "TCP")
        .set("load_balancing_scheme", scheme(service.has(BackendService::internal)))
        .set("health_checks", vec![service.get(BackendService::health_check).clone()]);
    vec![block.nest(service.get(BackendService::groups).items().iter().map(backend))]
}
