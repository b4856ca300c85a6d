use super::bucket::Bucket;
use super::files::Folder;
use super::listing;
use super::object::CLAIM;
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::tenants::Tenants;

fields! {
    /// Another owner's data, which keeps a bucket or a folder from being deleted.
    pub struct Tenant {
        id: String => output,
        what: String => output,
        holds: Vec<String> => output refers(&["gce.bucket", "gce.folder"]),
    }
}

/// Notes whose the listed objects are. A version that is no longer live is nobody's data.
pub(super) fn survey(objects: &[Json], tenants: &mut Tenants<'_>) {
    for object in objects.iter().filter(|object| object["timeDeleted"].is_null()) {
        let key = object["name"].text();
        if tenants.note_key(&key) {
            let claim = object["metadata"][CLAIM].as_str();
            tenants.note_ownership(&key, &Ownership::from_claim(claim, tenants.owner_name()));
        }
    }
}

#[async_trait]
impl Kind for Tenant {
    type Cloud = Gce;

    const KIND: &'static str = "gce.bucket_tenant";

    fn schema() -> Schema {
        Schema {
            role: Role::Holder,
            holds_data: true,
            read_actions: &["storage.objects.list"],
            ..Self::base("storage", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut all = Vec::new();
        for place in query.doomed.iter().filter(|found| [Bucket::KIND, Folder::KIND].contains(&found.schema.kind)) {
            let mut tenants = Tenants::of("gs", place, &query.doomed)?;
            let objects = gce.pages(listing(tenants.bucket, tenants.folder), "items").await.or_absent()?;
            survey(&objects.unwrap_or_default(), &mut tenants);
            for what in tenants.found {
                let tenant = Self { id: format!("{what} in {}", place.id()), what, holds: vec![place.id().to_owned()] };
                all.push(Seen::new(Ownership::OtherCluster, tenant));
            }
        }
        Ok(all)
    }
}
