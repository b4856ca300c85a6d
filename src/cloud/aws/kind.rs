//! What the AWS kinds have in common, beyond [`crate::cloud::kind`].

use crate::cloud::kind::Job;
use crate::resource::{Tags, is_ownership_tag};

/// The names that every kind's file uses.
pub mod prelude {
    pub use futures::future::try_join_all;
    pub use futures::try_join;

    pub use super::{changes, given, ownership_keys, text};
    pub use crate::cloud::aws::Aws;
    pub use crate::cloud::aws::fault::Absent;
    pub use crate::cloud::aws::rights::When::*;
    pub use crate::cloud::aws::rights::{Action, Duty, Needs, Permissions, Scope, action, places};
    pub(in crate::cloud::aws) use crate::cloud::aws::{risks, terraform};
    pub use crate::cloud::kind::prelude::*;
    pub use crate::resource::{Marking, Role as KindRole, Status};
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
