//! The seam between the engine and a cloud.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{Addition, Fault, Mark, Outcome, Ownership, Phase, Schema};
use crate::value::{Map, field};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Ready,
    Pending(String),
    Failed(String),
    /// It failed, holds nothing, and stays listed until the cloud removes it by itself. No plan sees it.
    Discarded(String),
    Deleting,
}

/// A resource as the cloud has it.
#[derive(Debug, Clone)]
pub struct Found {
    pub schema: Arc<Schema>,
    pub values: Map,
    pub ownership: Ownership,
    pub status: Status,
}

impl Found {
    /// Unique within its kind.
    pub fn id(&self) -> &str {
        field(&self.values, "id").as_str().unwrap_or_default()
    }

    /// Neither failed nor on its way out.
    pub fn is_alive(&self) -> bool {
        matches!(self.status, Status::Ready | Status::Pending(_))
    }

    /// Its kind and id.
    pub fn label(&self) -> String {
        format!("{} {}", self.schema.kind, self.id())
    }

    /// The resources that it refers to, as (kind, id).
    pub fn uses(&self) -> Vec<(&'static str, &str)> {
        let mut used = Vec::new();
        for declared in self.schema.fields.iter().filter(|declared| !declared.refers.is_empty()) {
            field(&self.values, declared.name).visit_leaves(&mut |leaf| {
                used.extend(declared.refers.iter().filter_map(|kind| Some((*kind, leaf.as_str()?))));
            });
        }
        used
    }
}

/// What is known of a task before the cloud is read.
#[derive(Debug, Clone)]
pub struct Wanted {
    pub shared: bool,
    pub values: Map,
}

/// Where a task's resource was put, for kinds that no tag search finds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Locator {
    pub kind: String,
    pub phase: Phase,
    pub values: Map,
}

type Answer = Arc<OnceCell<Arc<dyn Any + Send + Sync>>>;

/// What one round of reading is looking for.
#[derive(Default)]
pub struct Query {
    pub cluster: String,
    pub wanted: BTreeMap<&'static str, Vec<Wanted>>,
    /// What the plan means to delete.
    pub doomed: Vec<Found>,
    /// The receipts of earlier runs, by resource id.
    pub receipts: BTreeMap<String, String>,
    /// Whether to read what others have added, where that takes calls of its own.
    pub seeks_foreign: bool,
    /// Whether a create was sent twice, so that a kind must look further than the names that it is given.
    pub seeks_duplicates: bool,
    /// Kubernetes manages the routes to the pods in it. A stack has none.
    pub pod_cidr: Option<ipnet::IpNet>,
    answers: Mutex<HashMap<&'static str, Answer>>,
}

impl Query {
    pub fn new(cluster: &str, wanted: BTreeMap<&'static str, Vec<Wanted>>) -> Self {
        Self { cluster: cluster.to_owned(), wanted, ..Self::default() }
    }

    pub fn wanted(&self, kind: &str) -> &[Wanted] {
        self.wanted.get(kind).map_or(&[], Vec::as_slice)
    }

    /// The known values of one field over the tasks of a kind.
    pub fn texts(&self, kind: &str, name: &str) -> BTreeSet<String> {
        self.wanted(kind).iter().filter_map(|task| field(&task.values, name).as_str()).map(str::to_owned).collect()
    }

    /// For when an answer has turned out to be behind.
    pub fn forget_answers(&self) {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// Runs a read that several kinds need once for the whole round.
    pub async fn once<T: Send + Sync + 'static>(
        &self,
        name: &'static str,
        read: impl Future<Output = Outcome<T>>,
    ) -> Outcome<Arc<T>> {
        let cell = self.answers.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_default().clone();
        let answer = cell.get_or_try_init(|| async { Ok::<Arc<dyn Any + Send + Sync>, Fault>(Arc::new(read.await?)) });
        answer.await?.clone().downcast().map_err(|_| Fault::fatal(format!("two reads share the name `{name}`")))
    }
}

/// A resource to bring about.
pub struct Write<'a> {
    pub schema: &'a Arc<Schema>,
    pub spec: &'a Map,
    pub mark: &'a Mark,
    /// The same on every try, so that the cloud can tell a repeat.
    pub token: &'a str,
    /// If set, an update removes this from the resource, and changes nothing else.
    pub unwanted: Option<&'a Addition>,
}

/// No method retries, sleeps or knows of lifecycles.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// Every resource of the kind that carries the cluster's name, that a task names, or that one could collide with.
    async fn list(&self, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>>;

    /// Makes the resource in one call and returns it as it then is. An update follows for whatever that left out.
    async fn create(&self, write: &Write<'_>) -> Outcome<Map>;

    /// `old` holds only the merged entries that prov manages. `remark` says that the mark must be written again.
    async fn update(&self, write: &Write<'_>, old: &Map, remark: bool) -> Outcome;

    /// Succeeds once the resource is gone.
    async fn delete(&self, found: &Found) -> Outcome;
}
