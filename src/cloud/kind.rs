//! What a kind implements, in terms of its own struct. `registry.rs` turns that into the engine's maps.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::registry::Registry;
use crate::resource::{
    Addition, Fault, Fields, Found, Mark, Marking, Outcome, Ownership, Phase, Query, Schema, Status,
};
use crate::terraform::Mapping;
use crate::value::{Map, Value};

/// The names that every kind's file uses, on any cloud.
pub mod prelude {
    pub use async_trait::async_trait;

    pub use super::{Job, Kind, Seen};
    pub use crate::resource::compare::Change;
    pub(crate) use crate::resource::fields;
    pub use crate::resource::{Addition, Danger, Fault, Fields, Outcome, Ownership, Phase, Query, Risk, Schema, Tags};
    pub use crate::terraform::{Block, Mapping, Subject};
    pub use crate::value::{Map, Value, field};
}

/// A cloud's API client, with what all of that cloud's kinds have in common.
#[async_trait]
pub trait Client: Sized + Send + Sync + 'static {
    const NAME: &'static str;
    /// Where its kinds keep their ownership, unless they say otherwise.
    const MARKING: Marking;

    /// What a kind says about its permissions, on a cloud whose policies need more than a list of names.
    type Permissions: Default + Send + Sync;

    fn kinds() -> &'static Registry<Self>;

    /// The schema with the names of these permissions in it.
    fn declare(schema: Schema, _permissions: &Self::Permissions) -> Schema {
        schema
    }

    /// Fails with `NotYet` while an operation on the resource at this [`Kind::path`] is under way.
    async fn await_operation(&self, _path: &str) -> Outcome {
        Ok(())
    }

    /// Deletes the resource at this [`Kind::path`], on a cloud that deletes most kinds in the same way.
    async fn delete_at(&self, kind: &str, _path: &str) -> Outcome {
        Err(unchangeable(kind))
    }
}

/// A resource that a list returned.
pub struct Seen<K> {
    pub resource: K,
    pub ownership: Ownership,
    pub status: Status,
}

impl<K> Seen<K> {
    pub fn new(ownership: Ownership, resource: K) -> Self {
        Self { resource, ownership, status: Status::Ready }
    }

    pub fn map<T>(self, convert: impl FnOnce(K) -> T) -> Seen<T> {
        Seen { resource: convert(self.resource), ownership: self.ownership, status: self.status }
    }

    pub fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }
}

pub struct Job<'a> {
    pub mark: &'a Mark,
    /// The same for each try of one create.
    pub token: &'a str,
    /// The ownership tags must be written again.
    pub remark: bool,
    /// The resource goes back to whoever had it, so the ownership tags are taken off instead.
    pub hands_back: bool,
}

#[async_trait]
pub trait Kind: Fields + Serialize + DeserializeOwned + Send + Sync + 'static {
    type Cloud: Client;

    const KIND: &'static str;

    fn schema() -> Schema;

    fn permissions() -> <Self::Cloud as Client>::Permissions {
        Default::default()
    }

    /// With none, its tasks stay with prov when Terraform makes the rest.
    fn terraform() -> Option<Mapping>;

    /// A schema with the kind's name and fields, and defaults for the rest.
    fn base(service: &'static str, phase: Phase) -> Schema {
        Schema { marking: Self::Cloud::MARKING, ..Schema::new(Self::KIND, service, phase, Self::fields()) }
    }

    /// The known values of one field over the tasks of this kind.
    fn wanted(query: &Query, field: &str) -> BTreeSet<String> {
        query.texts(Self::KIND, field)
    }

    /// The tasks of this kind, with whatever is not known yet left empty.
    fn tasks(query: &Query) -> Vec<Self> {
        query.wanted(Self::KIND).iter().filter_map(|task| from_map(&task.values).ok()).collect()
    }

    /// Where the resource is, in an API that names resources by path.
    fn path(&self, _cloud: &Self::Cloud) -> String {
        String::new()
    }

    async fn list(cloud: &Self::Cloud, query: &Query) -> Outcome<Vec<Seen<Self>>>;

    /// Notes what others have added to a resource, where finding that out is no part of its list.
    async fn inspect(_cloud: &Self::Cloud, _query: &Query, _found: &mut Found) -> Outcome {
        Ok(())
    }

    /// One call. It returns the resource as it then is, and `update` follows if that is not yet the whole spec.
    async fn create(&self, _cloud: &Self::Cloud, _job: &Job<'_>) -> Outcome<Self> {
        Err(Fault::fatal(format!("prov cannot make a `{}`", Self::KIND)))
    }

    /// `self` is the spec, so the id is in `old`. After `NotYet` it is called again with a newer `old`.
    async fn update(&self, _cloud: &Self::Cloud, _old: &Self, _job: &Job<'_>) -> Outcome {
        Err(Fault::fatal(format!("{} cannot change this `{}` or its ownership tags", Self::Cloud::NAME, Self::KIND)))
    }

    async fn delete(&self, cloud: &Self::Cloud, _seen: &Ownership) -> Outcome {
        cloud.delete_at(Self::KIND, &self.path(cloud)).await
    }

    /// Removes one of the additions that its list or `inspect` has found, and succeeds if that is gone already.
    async fn remove_foreign(&self, _cloud: &Self::Cloud, _addition: &Addition) -> Outcome {
        Err(unchangeable(Self::KIND))
    }

    /// Puts an adopted resource back as `self` says that it was. A kind whose ownership is not in tags needs its own.
    async fn restore(&self, cloud: &Self::Cloud, old: &Self, job: &Job<'_>) -> Outcome {
        self.update(cloud, old, job).await
    }

    /// Takes the cluster's ownership tags off, for a kind whose schema says `can_release`.
    async fn release(&self, _cloud: &Self::Cloud, _cluster: &str) -> Outcome {
        Err(unchangeable(Self::KIND))
    }
}

fn unchangeable(kind: &str) -> Fault {
    Fault::fatal(format!("prov cannot make this change to a `{kind}`"))
}

pub fn from_map<K: Kind>(values: &Map) -> Outcome<K> {
    let mut present = values.clone();
    present.retain(|_, value| *value != Value::Null);
    Value::from(present).parse_into().map_err(|error| Fault::fatal(format!("not a valid {}: {error}", K::KIND)))
}

pub fn to_map(resource: &impl Serialize) -> Map {
    Value::of(resource).as_map().cloned().unwrap_or_default()
}
