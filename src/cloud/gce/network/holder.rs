use crate::cloud::gce::kind::prelude::*;

fields! {
    /// A machine that is not the cluster's, or a peering, which keeps a resource from being deleted.
    pub struct Holder {
        id: String => output,
        what: String => output,
        holds: Vec<String> => output refers(&["gce.network", "gce.subnet", "gce.disk"]),
    }
}

fn machine(instance: &Json) -> Holder {
    let places = instance["networkInterfaces"].list().iter().flat_map(|nic| [&nic["network"], &nic["subnetwork"]]);
    let disks = instance["disks"].list().iter().map(|disk| &disk["source"]);
    let id = instance["selfLink"].path();
    Holder { what: format!("the machine {id}"), holds: places.chain(disks).map(Read::path).collect(), id }
}

#[async_trait]
impl Kind for Holder {
    type Cloud = Gce;

    const KIND: &'static str = "gce.holder";

    fn schema() -> Schema {
        Schema {
            role: Role::Holder,
            read_actions: &["compute.instances.list", "compute.networks.get"],
            ..Self::base("compute", Phase::Network)
        }
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        // The cluster's own machines are held by their groups.
        let mut marks = query.doomed.iter().filter_map(|found| found.ownership.mark());
        let cluster_id = marks.next().map(|mark| &*mark.cluster_id);
        let is_foreign =
            |instance: &&Json| cluster_id.is_none() || instance["labels"][marks::LAUNCHED_LABEL].as_str() != cluster_id;
        let mut holders: Vec<Self> =
            gce.everywhere("instances").await?.iter().filter(is_foreign).map(machine).collect();
        for id in query.doomed.iter().filter(|found| found.schema.kind == "gce.network").map(|found| found.id()) {
            let network = gce.fetch(id).await.or_absent()?.unwrap_or_default();
            holders.extend(network["peerings"].list().iter().map(|peering| peering["name"].text()).map(|name| Self {
                id: format!("{id}/{name}"),
                what: format!("the peering {name}"),
                holds: vec![id.to_owned()],
            }));
        }
        Ok(holders.into_iter().map(|holder| Seen::new(Ownership::Unmarked, holder)).collect())
    }
}
