use reqwest::Method;

use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault, presence};

fields! {
    /// A machine is healthy while it takes TCP connections.
    pub struct HealthCheck {
        id: String => output,
        name: String => required key replace,
        port: i32 => required,
        /// In seconds. It is the timeout too.
        interval: i32 => required,
        non_default_settings: NonDefault => watched,
    }
}

fn read(check: &Json) -> HealthCheck {
    let tcp = &check["tcpHealthCheck"];
    let interval = check["checkIntervalSec"].scalar();
    HealthCheck {
        id: check["selfLink"].path(),
        name: check["name"].text(),
        port: tcp["port"].number(),
        interval: check["checkIntervalSec"].number(),
        non_default_settings: non_default::among([
            ("type", check["type"].text(), "TCP"),
            ("timeoutSec", check["timeoutSec"].scalar(), interval.as_str()),
            ("healthyThreshold", check["healthyThreshold"].scalar(), "2"),
            ("unhealthyThreshold", check["unhealthyThreshold"].scalar(), "2"),
            ("tcpHealthCheck.proxyHeader", tcp["proxyHeader"].text(), "NONE"),
            ("tcpHealthCheck.request", presence(!tcp["request"].text().is_empty()), ""),
            ("tcpHealthCheck.response", presence(!tcp["response"].text().is_empty()), ""),
        ]),
    }
}

impl HealthCheck {
    fn body(&self, job: &Job<'_>) -> Json {
        json!({
            "name": self.name,
            "description": job.description(),
            "type": "TCP",
            "tcpHealthCheck": {"port": self.port},
            "checkIntervalSec": self.interval,
            "timeoutSec": self.interval,
        })
    }
}

#[async_trait]
impl Kind for HealthCheck {
    type Cloud = Gce;

    const KIND: &'static str = "gce.health_check";

    fn schema() -> Schema {
        Schema {
            exclusive: true,
            check: check_name,
            kops_types: &["HealthCheck"],
            read_actions: &["compute.regionHealthChecks.list", "compute.regionHealthChecks.get"],
            write_actions: &[
                "compute.regionHealthChecks.create",
                "compute.regionHealthChecks.update",
                "compute.regionHealthChecks.delete",
                "compute.regionOperations.get",
            ],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_region_health_check",
            attributes: &[("id", Self::id)],
            resources: |check| {
                let port = Block::new("tcp_health_check").copy(&check.spec, &[("port", Self::port)]);
                vec![
                    terraform::described(
                        check,
                        &[
                            ("name", Self::name),
                            ("check_interval_sec", Self::interval),
                            ("timeout_sec", Self::interval),
                        ],
                    )
                    .nest([port]),
                ]
            },
            ..Mapping::EMPTY
        })
    }

    fn path(&self, gce: &Gce) -> String {
        gce.regional(&format!("healthChecks/{}", self.name))
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        Ok(seen(&gce.items(&gce.regional("healthChecks")).await?, query, read))
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        Ok(read(&gce.insert(&self.path(gce), self.body(job)).await?))
    }

    /// Unlike a patch, this puts all that the body leaves out back to its default.
    async fn update(&self, gce: &Gce, old: &Self, job: &Job<'_>) -> Outcome {
        gce.operate(&old.id, Api::Compute.call(Method::PUT, &old.id).json(self.body(job))).await
    }
}
