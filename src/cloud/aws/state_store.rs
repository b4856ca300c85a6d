//! A state store in S3.

use async_trait::async_trait;
use aws_sdk_s3::Client;

use super::clients::store_client;
use super::fault::Absent;
use super::storage::encryption::Encryption;
use crate::names::MachineFolder;
use crate::resource::{Fault, FaultClass};
use crate::store::{Backend, StoreError, Version};

/// Its client keeps the SDK's retries: every write is conditional, so a repeat does no harm.
pub struct S3Store {
    client: Client,
    bucket: String,
    /// Empty, or ending in `/`.
    path: String,
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.message)
    }
}

impl S3Store {
    /// `location` is `BUCKET` or `BUCKET/PATH`.
    pub async fn open(location: &str, role: Option<&str>) -> Result<Self, StoreError> {
        let (bucket, path) = location.split_once('/').unwrap_or((location, ""));
        let path = path.split('/').filter(|step| !step.is_empty()).map(|step| format!("{step}/")).collect();
        let client = store_client(bucket, role).await.or_absent()?;
        let client = client.ok_or_else(|| StoreError::Failed(format!("there is no bucket `{bucket}`")))?;
        Ok(Self { client, bucket: bucket.to_owned(), path })
    }

    fn key(&self, key: &str) -> String {
        format!("{}{key}", self.path)
    }
}

#[async_trait]
impl Backend for S3Store {
    async fn get(&self, key: &str) -> Result<Option<(Vec<u8>, Version)>, StoreError> {
        let Some(object) = self.client.get_object().bucket(&self.bucket).key(self.key(key)).send().await.or_absent()?
        else {
            return Ok(None);
        };
        let content = object.body.collect().await.map_err(|error| StoreError::Failed(error.to_string()))?;
        Ok(Some((content.to_vec(), Version(object.e_tag.unwrap_or_default()))))
    }

    async fn put(
        &self,
        key: &str,
        content: &[u8],
        expected: Option<&Version>,
        kms_key: &str,
    ) -> Result<Version, StoreError> {
        let put = || {
            let call = super::storage::put(&self.client, &self.bucket, &self.key(key), content);
            match expected {
                Some(Version(tag)) => call.if_match(tag),
                None => call.if_none_match("*"),
            }
        };
        // A request to restore etcd is read by machines, whose role may not cover the bucket's default key.
        let is_for_machines = MachineFolder::around(&self.path).is_some();
        let without_key = if is_for_machines { Encryption::SseS3IfAllowed } else { Encryption::BucketDefault };
        let fault = match Encryption::of(kms_key, without_key).send(put).await {
            Ok(written) => return Ok(Version(written.e_tag.unwrap_or_default())),
            Err(fault) => fault,
        };
        if fault.class != FaultClass::Unseen
            && !["PreconditionFailed", "ConditionalRequestConflict"].contains(&&*fault.code)
        {
            return Err(fault.into());
        }
        // The other writer may be this one: a try whose answer was lost.
        self.get(key)
            .await?
            .filter(|(stored, _)| stored == content)
            .map(|(_, version)| version)
            .ok_or(StoreError::Conflict)
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        Ok(self.client.delete_object().bucket(&self.bucket).key(self.key(key)).send().await.or_gone()?)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, StoreError> {
        let keys = super::storage::listing(&self.client, &self.bucket, &self.key(prefix)).await?;
        Ok(keys.iter().filter_map(|(key, _)| key.strip_prefix(&self.path)).map(str::to_owned).collect())
    }
}
