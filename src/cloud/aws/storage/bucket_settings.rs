//! A bucket's versioning and default encryption.

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{
    BucketVersioningStatus, ServerSideEncryption, ServerSideEncryptionByDefault, ServerSideEncryptionConfiguration,
    ServerSideEncryptionRule, VersioningConfiguration,
};

use crate::cloud::aws::kind::prelude::*;

/// The key that S3 uses when a rule asks for KMS and names none.
const KEY_OF_S3: &str = "alias/aws/s3";

pub async fn has_versioning(client: &Client, bucket: &str) -> Outcome<bool> {
    let answer = client.get_bucket_versioning().bucket(bucket).send().await.or_absent()?;
    Ok(answer.and_then(|answer| answer.status) == Some(BucketVersioningStatus::Enabled))
}

/// S3 cannot turn versioning off again. Suspended, it keeps the versions that it has and adds none.
pub async fn set_versioning(client: &Client, bucket: &str, is_on: bool) -> Outcome {
    let status = if is_on { BucketVersioningStatus::Enabled } else { BucketVersioningStatus::Suspended };
    let configuration = VersioningConfiguration::builder().status(status).build();
    client.put_bucket_versioning().bucket(bucket).versioning_configuration(configuration).send().await?;
    Ok(())
}

/// Empty, if the default is SSE-S3.
pub async fn default_key(client: &Client, bucket: &str) -> Outcome<String> {
    let answer = client.get_bucket_encryption().bucket(bucket).send().await.or_absent()?;
    let rules = answer.and_then(|answer| answer.server_side_encryption_configuration).map(|all| all.rules);
    let default = rules.into_iter().flatten().find_map(|rule| rule.apply_server_side_encryption_by_default);
    let with_kms = default.filter(|default| default.sse_algorithm != ServerSideEncryption::Aes256);
    Ok(with_kms.map(|default| default.kms_master_key_id.unwrap_or(KEY_OF_S3.into())).unwrap_or_default())
}

/// An empty key goes back to SSE-S3. With a Bucket Key, S3 does not call KMS for each object.
pub async fn set_default_key(client: &Client, bucket: &str, key: &str) -> Outcome {
    if key.is_empty() {
        client.delete_bucket_encryption().bucket(bucket).send().await?;
        return Ok(());
    }
    let default = ServerSideEncryptionByDefault::builder().sse_algorithm(ServerSideEncryption::AwsKms);
    let rule = ServerSideEncryptionRule::builder()
        .apply_server_side_encryption_by_default(default.kms_master_key_id(key).build()?)
        .bucket_key_enabled(true);
    let configuration = ServerSideEncryptionConfiguration::builder().rules(rule.build()).build()?;
    client.put_bucket_encryption().bucket(bucket).server_side_encryption_configuration(configuration).send().await?;
    Ok(())
}
