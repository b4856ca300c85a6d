//! What a kind of Google Cloud implements, in terms of its own struct.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::client::{Api, Gce};
use super::fault::Absent;
use super::json::Read;
use super::marks;
use crate::resource::{Fault, Fields, Found, Mark, Marking, Outcome, Ownership, Phase, Query, Schema, Status, Write};
use crate::value::{Map, Value, field};

/// The names that every kind's file uses.
pub mod prelude {
    pub use async_trait::async_trait;
    pub use serde_json::{Value as Json, json};

    pub use super::{Job, Kind, Seen, seen};
    pub use crate::cloud::gce::client::{Api, Gce};
    pub use crate::cloud::gce::fault::Absent;
    pub use crate::cloud::gce::json::{Read, given, project_of};
    pub(in crate::cloud::gce) use crate::cloud::gce::marks;
    pub(crate) use crate::resource::fields;
    pub use crate::resource::{Addition, Fault, Outcome, Ownership, Phase, Query, Role, Schema, Tags};
}

/// A resource that a list returned.
pub type Seen<K> = (Ownership, K);

pub fn seen<K>(listed: &[Json], query: &Query, read: impl Fn(&Json) -> K) -> Vec<Seen<K>> {
    let own_kind = listed.iter().filter(|resource| !marks::is_for_service(resource));
    own_kind.map(|resource| (marks::ownership(resource, &query.cluster), read(resource))).collect()
}

pub struct Job<'a> {
    pub mark: &'a Mark,
    /// The mark must be written again.
    pub remark: bool,
}

impl Job<'_> {
    pub fn description(&self) -> String {
        marks::description(self.mark)
    }
}

#[async_trait]
pub trait Kind: Fields + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: &'static str;

    fn schema() -> Schema;

    /// Names are unique and reads of them do not lag, so no create can make a twin.
    fn base(service: &'static str, phase: Phase) -> Schema {
        Schema { marking: Marking::Claim, ..Schema::new(Self::KIND, service, phase, Self::fields()) }
    }

    /// The tasks of this kind, with whatever is not known yet left empty.
    fn tasks(query: &Query) -> Vec<Self> {
        query.wanted(Self::KIND).iter().filter_map(|task| from_map(&task.values).ok()).collect()
    }

    /// Where Compute Engine has it.
    fn path(&self, _gce: &Gce) -> String {
        String::new()
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>>;

    /// It returns the resource as it then is, and `update` follows if that is not yet the whole spec.
    async fn create(&self, _gce: &Gce, _job: &Job<'_>) -> Outcome<Self> {
        Err(Fault::fatal(format!("prov cannot make a `{}`", Self::KIND)))
    }

    /// After `NotYet` it is called again with a newer `old`, so it may take several operations.
    async fn update(&self, _gce: &Gce, _old: &Self, _job: &Job<'_>) -> Outcome {
        Err(Fault::fatal(format!("Google Cloud cannot change this `{}` or its mark", Self::KIND)))
    }

    async fn delete(&self, gce: &Gce, _: &Ownership) -> Outcome {
        gce.remove(&self.path(gce)).await
    }

    /// Takes the mark off, for a kind whose schema says `can_release`.
    async fn release(&self, _gce: &Gce) -> Outcome {
        Err(Fault::fatal(format!("prov cannot take its mark off a `{}`", Self::KIND)))
    }
}

impl Gce {
    pub(super) fn regional(&self, collection: &str) -> String {
        format!("projects/{}/regions/{}/{collection}", self.project, self.region)
    }

    pub(super) async fn items(&self, collection: &str) -> Outcome<Vec<Json>> {
        self.pages(Api::Compute.get(collection), "items").await
    }

    /// Those of every zone.
    pub(super) async fn everywhere(&self, collection: &str) -> Outcome<Vec<Json>> {
        self.pages(Api::Compute.get(format!("projects/{}/aggregated/{collection}", self.project)), collection).await
    }

    /// For a kind that may be in a shared network's project. A shared one is read by itself, since its owner may
    /// allow no more. `collection` is what follows the project in the list's path.
    pub(super) async fn in_projects(&self, query: &Query, kind: &str, collection: &str) -> Outcome<Vec<Json>> {
        let texts = |name: &str, shared: bool| -> BTreeSet<&str> {
            let tasks = query.wanted(kind).iter().filter(|task| task.shared == shared);
            tasks.filter_map(|task| field(&task.values, name).as_str()).collect()
        };
        let mut projects = texts("project", false);
        projects.extend(query.wanted(kind).is_empty().then_some(&*self.project));
        let key = collection.strip_prefix("aggregated/").unwrap_or("items");
        let list = |project| self.pages(Api::Compute.get(format!("projects/{project}/{collection}")), key);
        let mut all = try_join_all(projects.into_iter().map(list)).await?.concat();
        for id in texts("id", true) {
            if all.iter().all(|listed| listed["selfLink"].path() != id) {
                all.extend(self.fetch(id).await.or_absent()?);
            }
        }
        Ok(all)
    }
}

pub fn from_map<K: Kind>(values: &Map) -> Outcome<K> {
    let mut present = values.clone();
    present.retain(|_, value| *value != Value::Null);
    Value::from(present).parse_into().map_err(|error| Fault::fatal(format!("not a valid {}: {error}", K::KIND)))
}

pub fn to_map(resource: &impl Serialize) -> Map {
    Value::of(resource).as_map().cloned().unwrap_or_default()
}

/// For the `check` of a kind with a `name`.
pub fn check_name(spec: &Map) -> Result<(), String> {
    match field(spec, "name").as_str() {
        Some(name) if !crate::names::is_gce_name(name) => {
            Err(format!("`{name}` must be up to 63 lowercase letters, digits and `-`, and start with a letter"))
        }
        _ => Ok(()),
    }
}

/// A [`Kind`] in terms of maps.
#[async_trait]
pub trait Operations: Send + Sync {
    async fn list(&self, gce: &Gce, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>>;
    async fn create(&self, gce: &Gce, write: &Write<'_>) -> Outcome<Map>;
    async fn update(&self, gce: &Gce, write: &Write<'_>, old: &Map, remark: bool) -> Outcome;
    async fn delete(&self, gce: &Gce, found: &Found) -> Outcome;
    async fn release(&self, gce: &Gce, values: &Map) -> Outcome;
}

pub type Registered = (Arc<Schema>, Box<dyn Operations>);

pub fn register<K: Kind>() -> Registered {
    (Arc::new(super::foreign::with_permissions(K::schema())), Box::new(PhantomData::<K>))
}

#[async_trait]
impl<K: Kind> Operations for PhantomData<K> {
    async fn list(&self, gce: &Gce, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>> {
        // A change shows before its operation ends, and that may still fail.
        for task in K::tasks(query) {
            gce.settle(&task.path(gce)).await?;
        }
        let found = |(ownership, resource)| Found {
            schema: schema.clone(),
            values: to_map(&resource),
            ownership,
            status: Status::Ready,
        };
        Ok(K::list(gce, query).await?.into_iter().map(found).collect())
    }

    async fn create(&self, gce: &Gce, write: &Write<'_>) -> Outcome<Map> {
        Ok(to_map(&from_map::<K>(write.spec)?.create(gce, &Job { mark: write.mark, remark: false }).await?))
    }

    async fn update(&self, gce: &Gce, write: &Write<'_>, old: &Map, remark: bool) -> Outcome {
        from_map::<K>(write.spec)?.update(gce, &from_map(old)?, &Job { mark: write.mark, remark }).await
    }

    async fn delete(&self, gce: &Gce, found: &Found) -> Outcome {
        from_map::<K>(&found.values)?.delete(gce, &found.ownership).await
    }

    async fn release(&self, gce: &Gce, values: &Map) -> Outcome {
        from_map::<K>(values)?.release(gce).await
    }
}
