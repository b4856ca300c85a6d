use crate::cloud::gce::foreign;
use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;
use crate::resource::Found;

const LIST_ROUTES: &str = "compute.routes.list";

fields! {
    /// A network in which only prov makes subnets.
    pub struct Network {
        id: String => output,
        project: String => required key locator replace,
        name: String => required key replace,
    }
}

fn read(network: &Json) -> Network {
    let id = network["selfLink"].path();
    Network { project: project_of(&id), name: network["name"].text(), id }
}

#[async_trait]
impl Kind for Network {
    type Cloud = Gce;

    const KIND: &'static str = "gce.network";

    fn schema() -> Schema {
        Schema {
            exclusive: true,
            keeps_first_mark: true,
            check: check_name,
            kops_types: &["Network"],
            read_actions: &["compute.networks.list", "compute.networks.get", LIST_ROUTES],
            write_actions: &[
                "compute.networks.create",
                "compute.networks.delete",
                "compute.globalOperations.get",
                "compute.routes.delete",
                "compute.networks.updatePolicy",
            ],
            ..Self::base("compute", Phase::Network)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_network",
            attributes: &[("id", Self::id)],
            resources: |network| {
                vec![
                    terraform::described(network, &[("project", Self::project), ("name", Self::name)])
                        .set("auto_create_subnetworks", false),
                ]
            },
            lookup: Some(|network, source| {
                terraform::find(network, source, &[("project", Self::project), ("name", Self::name)])
            }),
            ..Mapping::EMPTY
        })
    }

    fn path(&self, _: &Gce) -> String {
        format!("projects/{}/global/networks/{}", self.project, self.name)
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        Ok(seen(&gce.in_projects(query, Self::KIND, "global/networks").await?, query, read))
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let body = json!({"description": job.description(), "autoCreateSubnetworks": false});
        Ok(read(&gce.insert(&self.path(gce), body).await?))
    }

    async fn inspect(gce: &Gce, _: &Query, found: &mut Found) -> Outcome {
        if !found.ownership.concerns_cluster() {
            return Ok(());
        }
        let routes = foreign::network::routes(gce, found.id()).await;
        foreign::note(found, routes, LIST_ROUTES, "the network's routes")
    }

    async fn remove_foreign(&self, gce: &Gce, addition: &Addition) -> Outcome {
        foreign::remove(gce, addition).await
    }
}
