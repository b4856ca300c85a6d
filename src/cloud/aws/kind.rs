//! What an AWS kind implements, in terms of its own struct.

mod bucket_policy;
mod foreign;

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Aws, Registered};
use crate::resource::{
    Addition, Fault, Fields, Found, Mark, Outcome, Ownership, Phase, Query, Schema, Status, Tags, Write,
    is_ownership_tag,
};
use crate::value::{Map, Value};

/// The names that every kind's file uses.
pub mod prelude {
    pub use async_trait::async_trait;
    pub use futures::future::try_join_all;
    pub use futures::try_join;

    pub use super::{Job, Kind, Seen, changes, given, ownership_keys, text};
    pub use crate::cloud::aws::Aws;
    pub use crate::cloud::aws::fault::Absent;
    pub(in crate::cloud::aws) use crate::cloud::aws::risks;
    pub(crate) use crate::resource::fields;
    pub use crate::resource::{
        Addition, Fault, Marking, Outcome, Ownership, Phase, Query, Role as KindRole, Schema, Status, Tags,
    };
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
    pub token: &'a str,
    /// The mark must be written again.
    pub remark: bool,
    /// The resource goes back to whoever had it, so the mark is taken off instead.
    pub hands_back: bool,
}

impl Job<'_> {
    /// The keys to remove and the tags to set, unless the tags are right. Tags hold the record of what prov added,
    /// so an update writes them last.
    pub fn retag(&self, old: &Tags, new: &Tags) -> Option<(Vec<String>, Tags)> {
        if self.hands_back {
            // AWS's own tags cannot be written.
            let stays = |key: &String| new.contains_key(key) && !key.starts_with("prov/");
            let kept = new.clone().into_iter().filter(|(key, _)| stays(key) && !key.starts_with("aws:"));
            return Some((old.keys().filter(|key| !stays(key)).cloned().collect(), kept.collect()));
        }
        let removed = || old.keys().filter(|key| !new.contains_key(*key)).cloned().collect();
        (self.remark || old != new).then(|| (removed(), self.mark.tags(new)))
    }
}

#[async_trait]
pub trait Kind: Fields + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: &'static str;

    fn schema() -> Schema;

    /// A schema with the kind's name and fields, and defaults for the rest.
    fn base(service: &'static str, phase: Phase) -> Schema {
        Schema::new(Self::KIND, service, phase, Self::fields())
    }

    /// The known values of one field over the tasks of this kind.
    fn wanted(query: &Query, field: &str) -> BTreeSet<String> {
        query.texts(Self::KIND, field)
    }

    /// The tasks of this kind, with whatever is not known yet left empty.
    fn tasks(query: &Query) -> Vec<Self> {
        query.wanted(Self::KIND).iter().filter_map(|task| from_map(&task.values).ok()).collect()
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>>;

    /// One call. It returns the resource as it then is, and `update` follows if that is not yet the whole spec.
    async fn create(&self, _aws: &Aws, _job: &Job<'_>) -> Outcome<Self> {
        Err(read_only::<Self>())
    }

    /// `self` is the spec, so the id is in `old`.
    async fn update(&self, _aws: &Aws, _old: &Self, _job: &Job<'_>) -> Outcome {
        Err(read_only::<Self>())
    }

    async fn delete(&self, _aws: &Aws, _seen: &Ownership) -> Outcome {
        Err(read_only::<Self>())
    }

    /// Removes one of the additions that its list has returned in `foreign`, and succeeds if that is gone already.
    async fn remove_foreign(&self, _aws: &Aws, _addition: &Addition) -> Outcome {
        Err(read_only::<Self>())
    }

    /// Puts an adopted resource back as `self` says that it was. A kind whose mark is not in its tags needs its own.
    async fn restore(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        self.update(aws, old, job).await
    }

    /// Takes the cluster's ownership tags off, for a kind whose schema says `can_release`.
    async fn release(&self, _aws: &Aws, _cluster: &str) -> Outcome {
        Err(read_only::<Self>())
    }
}

fn read_only<K: Kind>() -> Fault {
    Fault::fatal(format!("prov cannot make this change to a `{}`", K::KIND))
}

/// Absent is empty, both in the SDK's answers and in what is sent to it.
pub fn text(value: Option<impl AsRef<str>>) -> String {
    value.map(|value| value.as_ref().to_owned()).unwrap_or_default()
}

pub fn given(value: &str) -> Option<String> {
    (!value.is_empty()).then(|| value.to_owned())
}

/// The keys of those among these tags by which the cluster owns a resource.
pub fn ownership_keys(tags: &Tags, cluster: &str) -> Vec<String> {
    tags.keys().filter(|key| is_ownership_tag(key, cluster)).cloned().collect()
}

/// The items to remove and to add.
pub fn changes<T: PartialEq + Clone>(old: &[T], new: &[T]) -> (Vec<T>, Vec<T>) {
    let only_in = |these: &[T], others: &[T]| {
        let is_first = |(position, item): &(usize, &T)| !others.contains(item) && !these[..*position].contains(item);
        these.iter().enumerate().filter(is_first).map(|(_, item)| item.clone()).collect()
    };
    (only_in(old, new), only_in(new, old))
}

pub fn from_map<K: Kind>(values: &Map) -> Outcome<K> {
    let present: Map =
        values.iter().filter(|(_, value)| **value != Value::Null).map(|(k, v)| (k.clone(), v.clone())).collect();
    Value::from(present).parse_into().map_err(|error| Fault::fatal(format!("not a valid {}: {error}", K::KIND)))
}

fn to_map(resource: &impl Serialize) -> Map {
    Value::of(resource).as_map().cloned().unwrap_or_default()
}

/// A [`Kind`] in terms of maps.
#[async_trait]
pub trait Operations: Send + Sync {
    async fn list(&self, aws: &Aws, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>>;
    async fn create(&self, aws: &Aws, write: &Write<'_>) -> Outcome<Map>;
    async fn update(&self, aws: &Aws, write: &Write<'_>, old: &Map, remark: bool) -> Outcome;
    async fn delete(&self, aws: &Aws, found: &Found) -> Outcome;
    async fn release(&self, aws: &Aws, values: &Map, cluster: &str) -> Outcome;
    async fn restore(&self, aws: &Aws, spec: &Map, old: &Map, mark: &Mark) -> Outcome;
}

pub fn register<K: Kind>() -> Registered {
    (Arc::new(foreign::with_permissions(K::schema())), Box::new(PhantomData::<K>))
}

#[async_trait]
impl<K: Kind> Operations for PhantomData<K> {
    async fn list(&self, aws: &Aws, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>> {
        let found = |Seen { resource, ownership, status }| Found {
            schema: schema.clone(),
            values: to_map(&resource),
            ownership,
            status,
        };
        let mut listed: Vec<Found> = K::list(aws, query).await?.into_iter().map(found).collect();
        if query.seeks_foreign {
            for found in &mut listed {
                foreign::inspect(aws, found).await?;
            }
        }
        Ok(listed)
    }

    async fn create(&self, aws: &Aws, write: &Write<'_>) -> Outcome<Map> {
        let job = Job { mark: write.mark, token: write.token, remark: false, hands_back: false };
        Ok(to_map(&from_map::<K>(write.spec)?.create(aws, &job).await?))
    }

    async fn update(&self, aws: &Aws, write: &Write<'_>, old: &Map, remark: bool) -> Outcome {
        if let Some(addition) = write.unwanted {
            return foreign::remove::<K>(aws, old, addition).await;
        }
        let job = Job { mark: write.mark, token: write.token, remark, hands_back: false };
        from_map::<K>(write.spec)?.update(aws, &from_map(old)?, &job).await
    }

    async fn delete(&self, aws: &Aws, found: &Found) -> Outcome {
        from_map::<K>(&found.values)?.delete(aws, &found.ownership).await
    }

    async fn release(&self, aws: &Aws, values: &Map, cluster: &str) -> Outcome {
        from_map::<K>(values)?.release(aws, cluster).await
    }

    async fn restore(&self, aws: &Aws, spec: &Map, old: &Map, mark: &Mark) -> Outcome {
        let job = Job { mark, token: "", remark: false, hands_back: true };
        from_map::<K>(spec)?.restore(aws, &from_map(old)?, &job).await
    }
}
