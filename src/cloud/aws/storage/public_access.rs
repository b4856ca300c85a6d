//! Whether anyone may read a file in S3, which its ACL, its bucket's policy and Block Public Access decide together.

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{Grant, Permission, PublicAccessBlockConfiguration};
use tokio::sync::OnceCell;

use crate::cloud::aws::kind::prelude::*;

pub const ACTIONS: [&str; 3] = ["s3:GetObjectAcl", "s3:GetBucketPublicAccessBlock", "s3:GetBucketPolicyStatus"];
const EVERYONE: &str = "http://acs.amazonaws.com/groups/global/AllUsers";

/// Why a file is not public.
pub enum Obstacle {
    /// Neither its ACL nor its bucket's policy lets everyone in.
    PrivateAcl,
    /// The bucket's Block Public Access overrules what would.
    Blocked,
}

/// The settings of one bucket. Each is read once, however many files ask.
#[derive(Default)]
pub struct BucketAccess {
    block: OnceCell<Option<PublicAccessBlockConfiguration>>,
    has_public_policy: OnceCell<bool>,
}

pub async fn has_public_policy(client: &Client, bucket: &str) -> Outcome<bool> {
    let status = client.get_bucket_policy_status().bucket(bucket).send().await.or_absent()?;
    Ok(status.and_then(|answer| answer.policy_status?.is_public) == Some(true))
}

async fn block(client: &Client, bucket: &str) -> Outcome<Option<PublicAccessBlockConfiguration>> {
    let answer = client.get_public_access_block().bucket(bucket).send().await.or_absent()?;
    Ok(answer.and_then(|answer| answer.public_access_block_configuration))
}

fn lets_everyone_read(grant: &Grant) -> bool {
    grant.grantee().and_then(|grantee| grantee.uri()) == Some(EVERYONE)
        && matches!(grant.permission(), Some(Permission::Read | Permission::FullControl))
}

impl BucketAccess {
    /// None, if the file is public.
    pub async fn obstacle(&self, client: &Client, bucket: &str, key: &str) -> Outcome<Option<Obstacle>> {
        let acl = client.get_object_acl().bucket(bucket).key(key).send().await?;
        let has_public_acl = acl.grants().iter().any(lets_everyone_read);
        let block = self.block.get_or_try_init(|| block(client, bucket)).await?;
        let ignores_acls = block.as_ref().is_some_and(|block| block.ignore_public_acls == Some(true));
        if has_public_acl && !ignores_acls {
            return Ok(None);
        }
        let has_public_policy = *self.has_public_policy.get_or_try_init(|| has_public_policy(client, bucket)).await?;
        let ignores_policy = block.as_ref().is_some_and(|block| block.restrict_public_buckets == Some(true));
        if has_public_policy && !ignores_policy {
            return Ok(None);
        }
        Ok(Some(if ignores_acls || has_public_policy { Obstacle::Blocked } else { Obstacle::PrivateAcl }))
    }
}
