use aws_sdk_s3::types::ObjectCannedAcl;

use super::encryption::Encryption;
use super::object::{CLAIM, tagging};
use super::public_access::{self, BucketAccess};
use crate::cloud::aws::kind::prelude::*;
use crate::resource::FaultClass;

/// Metadata that holds `public` as it was written. It stands where the permissions to read the ACL are lacking.
const PUBLIC: &str = "prov-public";

fields! {
    /// A JSON document in S3 for readers outside the cluster.
    pub struct PublishedFile {
        id: String => output,
        bucket: String => required key locator replace refers(&["aws.bucket"]),
        path: String => required key locator replace,
        text: String => required,
        /// Anyone may read it: by its ACL or, where the bucket takes no public ACL, by the bucket's policy.
        public: bool,
        /// Where its readers expect the bucket to be. A bucket elsewhere stops the run.
        region: String => unread,
        warning: String => output warning,
    }
}

async fn read(
    aws: &Aws,
    task: PublishedFile,
    access: &BucketAccess,
    cluster: &str,
) -> Outcome<Option<Seen<PublishedFile>>> {
    let PublishedFile { bucket, path, region, public, .. } = task;
    let Some(client) = aws.s3_if_exists(&bucket).await? else { return Ok(None) };
    let actual = text(client.config().region());
    if !region.is_empty() && region != actual {
        let address = if bucket.contains('.') {
            format!("https://s3.{actual}.amazonaws.com/{bucket}")
        } else {
            format!("https://{bucket}.s3.{actual}.amazonaws.com")
        };
        let advice = format!("set `kubeAPIServer.serviceAccountIssuer` to the store's address at {address}");
        return Err(Fault::fatal(format!("the bucket {bucket} is in {actual}, not {region}; {advice}")));
    }
    let Some(answer) = client.get_object().bucket(&bucket).key(&path).send().await.or_absent()? else {
        return Ok(None);
    };
    let metadata = answer.metadata.unwrap_or_default();
    let broken = |error| Fault::new(FaultClass::Transient, format!("s3:GetObject: {error}"));
    let mut file = PublishedFile {
        id: format!("s3://{bucket}/{path}"),
        text: String::from_utf8_lossy(&answer.body.collect().await.map_err(broken)?.to_vec()).into_owned(),
        public: metadata.get(PUBLIC).is_some_and(|value| value == "true"),
        bucket,
        path,
        region,
        warning: String::new(),
    };
    if public && file.public {
        file.verify_public(&client, access).await?;
    }
    Ok(Some(Seen::new(Ownership::from_claim(metadata.get(CLAIM).map(String::as_str), cluster), file)))
}

impl PublishedFile {
    /// Finds out whether a file that was written as public still is.
    async fn verify_public(&mut self, client: &aws_sdk_s3::Client, access: &BucketAccess) -> Outcome {
        let bucket = &self.bucket;
        match access.obstacle(client, bucket, &self.path).await {
            Ok(None) => {}
            Ok(Some(public_access::Obstacle::PrivateAcl)) => self.public = false,
            Ok(Some(public_access::Obstacle::Blocked)) => {
                self.public = false;
                self.warning = format!(
                    "Block Public Access on s3://{bucket} hides the files that must be public; its owner must lift that"
                );
            }
            Err(fault) if fault.class == FaultClass::Denied => {
                self.warning = format!(
                    "it was not checked whether the files in s3://{bucket} are still public: that needs {}",
                    public_access::ACTIONS.join(", ")
                );
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    async fn put(&self, client: &aws_sdk_s3::Client, job: &Job<'_>, acl: ObjectCannedAcl) -> Outcome {
        let put = || {
            super::put(client, &self.bucket, &self.path, self.text.as_bytes())
                .content_type("application/json")
                .metadata(CLAIM, job.mark.claim())
                .metadata(PUBLIC, self.public.to_string())
                .acl(acl.clone())
                .tagging(tagging(job.mark))
        };
        // What a KMS key encrypts cannot be read anonymously, and the bucket's default may be one.
        let encryption = if self.public { Encryption::SseS3 } else { Encryption::SseS3IfAllowed };
        encryption.send(put).await.map(drop)
    }
}

#[async_trait]
impl Kind for PublishedFile {
    type Cloud = Aws;

    const KIND: &'static str = "aws.published_file";

    fn schema() -> Schema {
        Schema { marking: Marking::Claim, ..Self::base("s3", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        let permissions = Permissions {
            reads: vec![
                action("s3:ListBucket"),
                action("s3:GetObject"),
                action("s3:GetObjectAcl").only_with(&[Self::public]).dispensable(),
                action("s3:GetBucketPublicAccessBlock").only_with(&[Self::public]).dispensable(),
                action("s3:GetBucketPolicyStatus").only_with(&[Self::public]).dispensable(),
            ],
            writes: vec![
                action("s3:PutObject").surely(&[Written]),
                action("s3:PutObjectAcl").surely(&[Written]),
                action("s3:PutObjectTagging").surely(&[Written]),
                action("s3:DeleteObject"),
            ],
            on_request: true,
            ..Permissions::default()
        };
        permissions.scoped_in("s3", on_files)
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut tasks = Self::tasks(query);
        tasks.retain(|task| !task.bucket.is_empty() && !task.path.is_empty());
        // The state store names the same files again, after the tasks.
        tasks.sort_by(|a, b| (&a.bucket, &a.path).cmp(&(&b.bucket, &b.path)));
        tasks.dedup_by(|a, b| (&a.bucket, &a.path) == (&b.bucket, &b.path));
        let buckets: Vec<_> =
            tasks.chunk_by(|a, b| a.bucket == b.bucket).map(|files| (files, BucketAccess::default())).collect();
        let mut reads = Vec::new();
        for (files, access) in &buckets {
            reads.extend(files.iter().map(|task| read(aws, task.clone(), access, &query.cluster)));
        }
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        self.update(aws, self, job).await?;
        Ok(Self { id: format!("s3://{}/{}", self.bucket, self.path), ..self.clone() })
    }

    async fn update(&self, aws: &Aws, _: &Self, job: &Job<'_>) -> Outcome {
        let client = aws.s3(&self.bucket).await?;
        if self.public {
            let refusal = match self.put(&client, job, ObjectCannedAcl::PublicRead).await {
                Err(fault) if fault.class == FaultClass::Denied || fault.code == "AccessControlListNotSupported" => {
                    fault
                }
                other => return other,
            };
            if !public_access::has_public_policy(&client, &self.bucket).await? {
                let advice = "let the bucket take public ACLs, or give it a policy that lets anyone read the file";
                return Err(Fault { message: format!("{}; {advice}", refusal.message), ..refusal });
            }
        }
        self.put(&client, job, ObjectCannedAcl::BucketOwnerFullControl).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        let Some(client) = aws.s3_if_exists(&self.bucket).await? else { return Ok(()) };
        client.delete_object().bucket(&self.bucket).key(&self.path).send().await.or_gone()
    }
}

fn on_files(needs: &Needs, duty: &Duty, action: &Action) -> Vec<Scope> {
    let resource = |file: &Map| {
        let bucket = needs.arn("s3", PublishedFile::bucket.of(file).as_str()?);
        if action.name.contains("Bucket") {
            return Some(bucket);
        }
        Some(format!("{bucket}/{}", PublishedFile::path.of(file).as_str()?))
    };
    Vec::from_iter(Scope::on(duty.own().filter_map(resource)))
}
