use ipnet::Ipv4Net;

use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;
use crate::spec::GCE_FLOW_LOG_INTERVALS;
use crate::spec::ranges::overlap;
use crate::value::{Map, field};

fields! {
    pub struct Subnet {
        id: String => output,
        project: String => required key locator replace,
        region: String => required key replace,
        name: String => required key replace,
        network: String => required replace refers(&["gce.network"]),
        cidr: String => required fixed,
        /// Machines with no public address reach Cloud Storage without a NAT.
        private_google_access: bool,
        /// Whether a sample of its connections goes to Cloud Logging.
        flow_logs: Option<bool> => remembered,
        /// The seconds over which a connection is summed up: 5, 30, 60, 300, 600 or 900.
        flow_log_interval: Option<i32> => optional,
    }
}

/// Compute Engine's name for an interval of the flow logs.
fn interval_name(seconds: i32) -> String {
    if seconds < 60 { format!("INTERVAL_{seconds}_SEC") } else { format!("INTERVAL_{}_MIN", seconds / 60) }
}

fn check(spec: &Map) -> Result<(), String> {
    let interval: Option<i32> = Subnet::flow_log_interval.of(spec).parse_into()?;
    if interval.is_some() && Subnet::flow_logs.of(spec).is_empty() {
        return Err("`flow_log_interval` needs `flow_logs: true`".into());
    }
    if interval.is_some_and(|seconds| !GCE_FLOW_LOG_INTERVALS.contains(&seconds)) {
        return Err(format!("`flow_log_interval` must be one of {GCE_FLOW_LOG_INTERVALS:?}"));
    }
    check_name(spec)
}

impl Subnet {
    fn has_flow_logs(&self) -> bool {
        self.flow_logs == Some(true)
    }

    /// Compute Engine refuses the settings of flow logs that are off.
    fn log_config(&self) -> Json {
        let mut config = json!({"enable": self.has_flow_logs()});
        if let Some(seconds) = self.flow_log_interval {
            config["aggregationInterval"] = interval_name(seconds).into();
        }
        config
    }

    /// Flow logs that no task has or had are someone else's, such as those that an organization's policy demands.
    fn without_foreign_logs(self, tasks: &[Self]) -> Self {
        let is_its = |task: &&Self| task.id == self.id || (task.name == self.name && task.region == self.region);
        let is_managed = tasks.iter().filter(is_its).any(|task| task.flow_logs.is_some());
        if is_managed { self } else { Self { flow_logs: None, flow_log_interval: None, ..self } }
    }
}

fn read(subnet: &Json) -> Subnet {
    let id = subnet["selfLink"].path();
    let logs = &subnet["logConfig"];
    let is_interval = |seconds: &i32| logs["aggregationInterval"] == interval_name(*seconds);
    Subnet {
        project: project_of(&id),
        region: subnet["region"].name(),
        name: subnet["name"].text(),
        network: subnet["network"].path(),
        cidr: subnet["ipCidrRange"].text(),
        private_google_access: subnet["privateIpGoogleAccess"] == true,
        flow_logs: Some(logs["enable"] == true),
        flow_log_interval: GCE_FLOW_LOG_INTERVALS.into_iter().find(is_interval),
        id,
    }
}

fn overlaps(one: &Map, other: &Map) -> bool {
    let range = |subnet: &Map| field(subnet, "cidr").as_str()?.parse::<Ipv4Net>().ok();
    field(one, "network") == field(other, "network")
        && range(one).zip(range(other)).is_some_and(|(one, other)| overlap(&one, &other))
}

#[async_trait]
impl Kind for Subnet {
    type Cloud = Gce;

    const KIND: &'static str = "gce.subnet";

    fn schema() -> Schema {
        Schema {
            exclusive: true,
            keeps_first_mark: true,
            overlaps: Some(overlaps),
            check,
            kops_types: &["Subnet"],
            read_actions: &["compute.subnetworks.list", "compute.subnetworks.get"],
            write_actions: &[
                "compute.subnetworks.create",
                "compute.subnetworks.setPrivateIpGoogleAccess",
                "compute.subnetworks.update",
                "compute.subnetworks.delete",
                "compute.networks.updatePolicy",
                "compute.regionOperations.get",
            ],
            ..Self::base("compute", Phase::Network)
        }
    }

    fn permissions() -> Permissions {
        Permissions { only_with: &[("compute.subnetworks.update", Self::flow_logs)], ..Permissions::default() }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_subnetwork",
            attributes: &[("id", Self::id)],
            resources: |subnet| {
                let interval = subnet.get(Self::flow_log_interval).parse_into().unwrap_or(GCE_FLOW_LOG_INTERVALS[0]);
                let logs = Block::new("log_config").set("aggregation_interval", interval_name(interval));
                // The provider would add all metadata, which Compute Engine leaves out unless it is asked.
                let logs = subnet.has(Self::flow_logs).then(|| logs.set("metadata", "EXCLUDE_ALL_METADATA"));
                let block = terraform::described(
                    subnet,
                    &[
                        ("project", Self::project),
                        ("region", Self::region),
                        ("name", Self::name),
                        ("network", Self::network),
                        ("ip_cidr_range", Self::cidr),
                        ("private_ip_google_access", Self::private_google_access),
                    ],
                );
                vec![block.nest(logs)]
            },
            lookup: Some(|subnet, source| {
                terraform::find(
                    subnet,
                    source,
                    &[("project", Self::project), ("region", Self::region), ("name", Self::name)],
                )
            }),
            ..Mapping::EMPTY
        })
    }

    fn path(&self, _: &Gce) -> String {
        format!("projects/{}/regions/{}/subnetworks/{}", self.project, self.region, self.name)
    }

    /// A range must be free in every region.
    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let tasks = Self::tasks(query);
        let listed = gce.in_projects(query, Self::KIND, "aggregated/subnetworks").await?;
        Ok(seen(&listed, query, |subnet| read(subnet).without_foreign_logs(&tasks)))
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let mut body = json!({
            "description": job.description(),
            "network": self.network,
            "ipCidrRange": self.cidr,
            "privateIpGoogleAccess": self.private_google_access,
        });
        if self.has_flow_logs() {
            body["logConfig"] = self.log_config();
        }
        Ok(read(&gce.insert(&self.path(gce), body).await?).without_foreign_logs(std::slice::from_ref(self)))
    }

    async fn update(&self, gce: &Gce, old: &Self, _: &Job<'_>) -> Outcome {
        if self.private_google_access != old.private_google_access {
            let body = json!({"privateIpGoogleAccess": self.private_google_access});
            gce.invoke(&old.id, "setPrivateIpGoogleAccess", body).await?;
        }
        let changes_interval = self.flow_log_interval.is_some() && self.flow_log_interval != old.flow_log_interval;
        if self.has_flow_logs() != old.has_flow_logs() || changes_interval {
            let current = gce.fetch(&old.id).await?;
            let body = json!({"logConfig": self.log_config(), "fingerprint": current["fingerprint"]});
            gce.operate(&old.id, Api::Compute.patch(&old.id, body)).await?;
        }
        Ok(())
    }
}
