//! The additions of others that are found apart from a kind's own list: on buckets and on load balancers.

use super::bucket_policy;
use super::prelude::*;
use crate::cloud::aws::balancing::listener::Listener;
use crate::cloud::aws::storage::bucket::Bucket;
use crate::resource::Found;
use crate::value::field;

/// The schema with the permissions that finding and removing them needs.
pub fn with_permissions(schema: Schema) -> Schema {
    if schema.kind == Bucket::KIND {
        return schema.also_needing(&[bucket_policy::READ], &bucket_policy::WRITES);
    }
    schema
}

pub async fn inspect(aws: &Aws, found: &mut Found) -> Outcome {
    if found.schema.kind == Bucket::KIND && found.ownership.concerns_cluster() {
        bucket_policy::inspect(aws, found).await?;
    }
    if found.schema.kind == Listener::KIND {
        let mut what = format!("listener on port {}", field(&found.values, "port"));
        // A target group's ARN ends in its name and its id.
        if let Some(name) = field(&found.values, "target_group").as_str().and_then(|arn| arn.rsplit('/').nth(1)) {
            what.push_str(&format!(" to target group {name}"));
        }
        found.set_additions(&[Addition::whole(&what)]);
    }
    Ok(())
}

pub async fn remove<K: Kind>(aws: &Aws, resource: &crate::value::Map, addition: &Addition) -> Outcome {
    if K::KIND == Bucket::KIND {
        return bucket_policy::remove(aws, &field(resource, "name").to_string(), addition).await;
    }
    super::from_map::<K>(resource)?.remove_foreign(aws, addition).await
}
