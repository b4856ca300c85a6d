use ipnet::Ipv4Net;

use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;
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
    }
}

fn read(subnet: &Json) -> Subnet {
    let id = subnet["selfLink"].path();
    Subnet {
        project: project_of(&id),
        region: subnet["region"].name(),
        name: subnet["name"].text(),
        network: subnet["network"].path(),
        cidr: subnet["ipCidrRange"].text(),
        private_google_access: subnet["privateIpGoogleAccess"] == true,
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
            check: check_name,
            kops_types: &["Subnet"],
            read_actions: &["compute.subnetworks.list", "compute.subnetworks.get"],
            write_actions: &[
                "compute.subnetworks.create",
                "compute.subnetworks.setPrivateIpGoogleAccess",
                "compute.subnetworks.delete",
                "compute.networks.updatePolicy",
                "compute.regionOperations.get",
            ],
            ..Self::base("compute", Phase::Network)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_subnetwork",
            attributes: &[("id", Self::id)],
            resources: |subnet| {
                vec![terraform::described(
                    subnet,
                    &[
                        ("project", Self::project),
                        ("region", Self::region),
                        ("name", Self::name),
                        ("network", Self::network),
                        ("ip_cidr_range", Self::cidr),
                        ("private_ip_google_access", Self::private_google_access),
                    ],
                )]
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
        Ok(seen(&gce.in_projects(query, Self::KIND, "aggregated/subnetworks").await?, query, read))
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let body = json!({
            "description": job.description(),
            "network": self.network,
            "ipCidrRange": self.cidr,
            "privateIpGoogleAccess": self.private_google_access,
        });
        Ok(read(&gce.insert(&self.path(gce), body).await?))
    }

    async fn update(&self, gce: &Gce, old: &Self, _: &Job<'_>) -> Outcome {
        let body = json!({"privateIpGoogleAccess": self.private_google_access});
        gce.invoke(&old.id, "setPrivateIpGoogleAccess", body).await
    }
}
