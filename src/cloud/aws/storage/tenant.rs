use futures::{StreamExt, TryStreamExt};

use super::bucket::Bucket;
use super::folder::Folder;
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::tenants::Tenants;
use crate::resource::FaultClass;

/// A policy may lack it, and objects are then judged by their keys alone.
pub const READ_TAGS: &str = "s3:GetObjectTagging";
/// Each object's tags take a call, and a stack's bucket may hold millions of objects.
const MOST_TAG_READS: usize = 1000;
const READS_AT_ONCE: usize = 32;

fields! {
    /// Another owner's data, which keeps a bucket or a folder from being deleted.
    pub struct Tenant {
        id: String => output,
        what: String => output,
        holds: Vec<String> => output refers(&["aws.bucket", "aws.folder"]),
    }
}

async fn read_tags(client: &aws_sdk_s3::Client, bucket: &str, key: &str) -> Outcome<Tags> {
    let answer = match client.get_object_tagging().bucket(bucket).key(key).send().await.or_absent() {
        Err(fault) if fault.class == FaultClass::Denied => None,
        other => other?,
    };
    Ok(answer.into_iter().flat_map(|answer| answer.tag_set).map(|tag| (tag.key, tag.value)).collect())
}

/// Notes whose the objects with these keys are.
pub(super) async fn survey(client: &aws_sdk_s3::Client, keys: &[String], tenants: &mut Tenants<'_>) -> Outcome {
    let mut unclear: Vec<&String> = keys.iter().filter(|key| tenants.note_key(key)).collect();
    // These are what a cluster's files are known by, so they come within the limit.
    unclear.sort_by_key(|key| !key.ends_with("/folder.json") && !key.ends_with("/openid-configuration"));
    unclear.truncate(MOST_TAG_READS);
    let reads: Vec<_> = unclear.iter().map(|key| read_tags(client, tenants.bucket, key)).collect();
    let all_tags: Vec<Tags> = futures::stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
    for (key, tags) in unclear.into_iter().zip(all_tags) {
        tenants.note_ownership(key, &Ownership::from_tags(&tags, tenants.owner_name()));
    }
    Ok(())
}

/// The keys of the objects in a folder, or with an empty one in the whole bucket.
pub(super) async fn keys(client: &aws_sdk_s3::Client, bucket: &str, folder: &str) -> Outcome<Vec<String>> {
    let listed = super::listing(client, bucket, folder).await.or_absent()?;
    Ok(listed.into_iter().flatten().map(|(key, _)| key).collect())
}

#[async_trait]
impl Kind for Tenant {
    type Cloud = Aws;

    const KIND: &'static str = "aws.bucket_tenant";

    fn schema() -> Schema {
        Schema { role: KindRole::Holder, holds_data: true, ..Self::base("s3", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        let permissions = Permissions {
            reads: vec![action("s3:ListBucket"), action(READ_TAGS).dispensable()],
            ..Permissions::default()
        };
        // The kinds of buckets and folders are granted these for whatever it looks into.
        permissions.scoped_in("s3", |_, _, _| Vec::new())
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut all = Vec::new();
        for place in query.doomed.iter().filter(|found| [Bucket::KIND, Folder::KIND].contains(&found.schema.kind)) {
            let mut tenants = Tenants::of("s3", place, &query.doomed)?;
            let Some(client) = aws.s3_if_exists(tenants.bucket).await? else { continue };
            survey(&client, &keys(&client, tenants.bucket, tenants.folder).await?, &mut tenants).await?;
            for what in tenants.found {
                let tenant = Self { id: format!("{what} in {}", place.id()), what, holds: vec![place.id().to_owned()] };
                all.push(Seen::new(Ownership::OtherCluster, tenant));
            }
        }
        Ok(all)
    }
}
