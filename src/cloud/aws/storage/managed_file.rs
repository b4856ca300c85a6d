use super::object::{Need, Object, read_folders};
use crate::cloud::aws::karpenter::node_pool;
use crate::cloud::aws::kind::prelude::*;

fields! {
    /// A file in S3 that is changed in place, and whose changes previews show line by line.
    pub struct ManagedFile {
        id: String => output,
        bucket: String => required key locator replace refers(&["aws.bucket"]),
        /// Ends in `/`, and holds managed files only.
        folder: String => required key locator replace,
        path: String => required key replace,
        text: String => required,
        kms_key: String => refers(&["aws.kms_key"]),
        /// Without a `kms_key`, it is written with SSE-S3 and not with the bucket's default, which may be a KMS key.
        sse_s3: bool => unread,
        receipt: String => output receipt,
    }
}

impl ManagedFile {
    fn of(Object { id, bucket, folder, path, content, kms_key, sse_s3, receipt }: Object) -> Self {
        Self { id, bucket, folder, path, text: content, kms_key, sse_s3, receipt }
    }

    fn object(&self) -> Object {
        let Self { id, bucket, folder, path, text, kms_key, sse_s3, receipt } = self.clone();
        Object { id, bucket, folder, path, content: text, kms_key, sse_s3, receipt }
    }
}

#[async_trait]
impl Kind for ManagedFile {
    type Cloud = Aws;

    const KIND: &'static str = "aws.managed_file";

    fn schema() -> Schema {
        let Schema { kind, phase, fields, .. } = Self::base("s3", Phase::Addons);
        Schema { kind, phase, fields, lingers: false, kops_types: &["ManagedFile"], ..Object::schema() }
    }

    fn permissions() -> Permissions {
        Object::permissions()
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_s3_object",
            resources: |file| super::object::resources(file, file.text(Self::path), Self::text),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let need = Need::text(Self::tasks(query).into_iter().map(|task| task.text));
        let mut files = read_folders(aws, query, Self::KIND, "", &need).await?;
        // The files of node pools are in the same folder, and are a kind of their own.
        let wanted = Self::wanted(query, "path");
        files.retain(|file| node_pool::name_in(&file.resource.path).is_none() || wanted.contains(&file.resource.path));
        Ok(files.into_iter().map(|seen| seen.map(Self::of)).collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        self.object().put(aws, job).await.map(Self::of)
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        self.object().update(aws, &old.object(), job).await
    }

    async fn delete(&self, aws: &Aws, ownership: &Ownership) -> Outcome {
        self.object().delete(aws, ownership).await
    }
}
