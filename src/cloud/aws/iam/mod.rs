//! IAM cannot list by tag, so its resources are read by the names that tasks and the state store give.

pub mod instance_profile;
pub mod oidc_provider;
pub mod policy;
pub mod resource_policy;
pub mod role;
pub mod statements;

use aws_sdk_iam::types::Tag;

use super::kind::prelude::*;

fn tags(tags: &[Tag]) -> Tags {
    tags.iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect()
}

fn tag_list(tags: Tags) -> Outcome<Option<Vec<Tag>>> {
    let built = tags.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
    Ok(Some(built.collect::<Result<_, _>>()?))
}
