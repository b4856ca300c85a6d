use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;

fields! {
    /// A reserved address: an internal one in a subnet, or else a public one.
    pub struct Address {
        id: String => output,
        name: String => required key replace,
        subnet: String => replace refers(&["gce.subnet"]),
        labels: Tags => merged,
        ip: String => output,
    }
}

fn read(address: &Json) -> Address {
    Address {
        id: address["selfLink"].path(),
        name: address["name"].text(),
        subnet: address["subnetwork"].path(),
        labels: address["labels"].labels(),
        ip: address["address"].text(),
    }
}

#[async_trait]
impl Kind for Address {
    type Cloud = Gce;

    const KIND: &'static str = "gce.address";

    fn schema() -> Schema {
        Schema {
            exclusive: true,
            check: check_name,
            kops_types: &["Address"],
            read_actions: &["compute.addresses.list", "compute.addresses.get"],
            write_actions: &[
                "compute.addresses.create",
                "compute.addresses.createInternal",
                "compute.addresses.setLabels",
                "compute.addresses.delete",
                "compute.addresses.deleteInternal",
                "compute.subnetworks.use",
                "compute.regionOperations.get",
            ],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_address",
            attributes: &[("id", Self::id), ("address", Self::ip)],
            resources: |address| {
                let sort = if address.get(Self::subnet).is_empty() { "EXTERNAL" } else { "INTERNAL" };
                vec![terraform::labelled(
                    address,
                    address.resource(&[("name", Self::name), ("subnetwork", Self::subnet)]).set("address_type", sort),
                )]
            },
            lookup: Some(|address, source| terraform::find(address, source, &[("name", Self::name)])),
            ..Mapping::EMPTY
        })
    }

    fn path(&self, gce: &Gce) -> String {
        gce.regional(&format!("addresses/{}", self.name))
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        Ok(seen(&gce.items(&gce.regional("addresses")).await?, query, read))
    }

    /// It takes labels only once it exists.
    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let body = json!({
            "description": job.description(),
            "addressType": if self.subnet.is_empty() { "EXTERNAL" } else { "INTERNAL" },
            "subnetwork": given(&self.subnet),
        });
        Ok(read(&gce.insert(&self.path(gce), body).await?))
    }

    async fn update(&self, gce: &Gce, old: &Self, job: &Job<'_>) -> Outcome {
        gce.relabel(&old.id, &old.labels, &self.labels, job).await
    }
}
