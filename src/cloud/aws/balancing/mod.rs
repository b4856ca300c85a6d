//! Load balancers. Their lists take no filter, so everything is listed and tags are read for what may matter.

pub mod classic;
pub mod listener;
pub mod load_balancer;
mod placement;
pub mod target_group;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use aws_sdk_elasticloadbalancingv2::types::{self, Tag};

use super::kind::prelude::*;

const TAGS_PER_CALL: usize = 20;

type Attributes = BTreeMap<String, String>;

async fn balancers(aws: &Aws, query: &Query) -> Outcome<Arc<Vec<types::LoadBalancer>>> {
    let read = async { Ok(aws.elb.describe_load_balancers().into_paginator().items().send().try_collect().await?) };
    query.once("load balancers", read).await
}

/// Tags by ARN. A resource that was deleted since it was listed fails the call, and the list is tried again.
async fn tags(aws: &Aws, arns: Vec<String>) -> Outcome<HashMap<String, Tags>> {
    let calls =
        arns.chunks(TAGS_PER_CALL).map(|arns| aws.elb.describe_tags().set_resource_arns(Some(arns.to_vec())).send());
    let described =
        try_join_all(calls).await?.into_iter().flat_map(|answer| answer.tag_descriptions.unwrap_or_default());
    Ok(described
        .map(|one| {
            (text(one.resource_arn()), one.tags().iter().map(|tag| (text(tag.key()), text(tag.value()))).collect())
        })
        .collect())
}

fn tag_list(tags: Tags) -> Option<Vec<Tag>> {
    Some(tags.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect())
}

async fn retag(aws: &Aws, arn: &str, old: &Tags, new: &Tags, job: &Job<'_>) -> Outcome {
    let Some((removed, tags)) = job.retag(old, new) else { return Ok(()) };
    if !removed.is_empty() {
        aws.elb.remove_tags().resource_arns(arn).set_tag_keys(Some(removed)).send().await?;
    }
    // A listener that goes back to kops has none.
    if !tags.is_empty() {
        aws.elb.add_tags().resource_arns(arn).set_tags(tag_list(tags)).send().await?;
    }
    Ok(())
}
