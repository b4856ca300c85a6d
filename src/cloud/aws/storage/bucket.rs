use aws_sdk_s3::types::{
    CreateBucketConfiguration, Delete, ObjectIdentifier, PublicAccessBlockConfiguration, Tag, Tagging,
};

use super::tenant::{READ_TAGS, survey};
use super::{bucket_policy, bucket_settings};
use crate::cloud::aws::fault::classify;
use crate::cloud::aws::iam::{resource_policy, statements};
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::tenants::Tenants;
use crate::resource::compare::canonical_policy;
use crate::resource::{FieldName, Found};
use crate::spec::policy::is_public;

/// The most objects that one call deletes.
const BATCH: usize = 1000;

fields! {
    /// Deleting it deletes all that is in it, and is refused if some of that is another cluster's or stack's.
    pub struct Bucket {
        id: String => output,
        name: String => required key locator replace max(63),
        block_public_access: bool,
        versioning: Option<bool> => remembered,
        /// The default key of new objects.
        kms_key: String => remembered refers(&["aws.kms_key"]),
        /// Statements that others have added stay.
        policy: Value => policy remembered,
        tags: Tags => merged,
        region: String => output,
    }
}

fn tag_list(tags: Tags) -> Outcome<Option<Vec<Tag>>> {
    Ok(Some(
        tags.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect::<Result<_, _>>()?,
    ))
}

async fn tags(client: &aws_sdk_s3::Client, name: &str) -> Outcome<Tags> {
    let answer = client.get_bucket_tagging().bucket(name).send().await.or_absent()?;
    Ok(answer.into_iter().flat_map(|answer| answer.tag_set).map(|tag| (tag.key, tag.value)).collect())
}

/// Reads only the settings that a task has or had, so that no other needs a permission or is changed.
async fn read_settings(aws: &Aws, query: &Query, bucket: &mut Bucket) -> Outcome {
    let client = aws.s3(&bucket.name).await?;
    let mut tasks = Bucket::tasks(query);
    tasks.retain(|task| task.name == bucket.name);
    if tasks.iter().any(|task| task.versioning.is_some()) {
        bucket.versioning = Some(bucket_settings::has_versioning(&client, &bucket.name).await?);
    }
    if tasks.iter().any(|task| !task.kms_key.is_empty()) {
        bucket.kms_key = bucket_settings::default_key(&client, &bucket.name).await?;
    }
    let policies: Vec<&Value> = tasks.iter().map(|task| &task.policy).filter(|policy| !policy.is_empty()).collect();
    if !policies.is_empty() {
        bucket.policy = bucket_policy::own_part(aws, &bucket.name, &policies).await?;
    }
    Ok(())
}

/// Of a shared bucket, only the region and the settings that its task gives are read: its owner may allow no more.
async fn read(aws: &Aws, query: &Query, name: String) -> Outcome<Option<Seen<Bucket>>> {
    let Some(client) = aws.s3_if_exists(&name).await? else { return Ok(None) };
    let mut bucket = Bucket { id: name.clone(), name, region: text(client.config().region()), ..Bucket::default() };
    if query
        .wanted(Bucket::KIND)
        .iter()
        .any(|task| !task.shared && field(&task.values, "name").as_str() == Some(&bucket.name))
    {
        let block = async { client.get_public_access_block().bucket(&bucket.name).send().await.or_absent() };
        let (block, tags) = try_join!(block, tags(&client, &bucket.name))?;
        bucket.block_public_access =
            block.and_then(|answer| answer.public_access_block_configuration) == Some(block_setting(true));
        bucket.tags = tags;
    }
    read_settings(aws, query, &mut bucket).await?;
    Ok(Some(Seen::new(Ownership::from_tags(&bucket.tags, &query.cluster), bucket)))
}

fn block_setting(on: bool) -> PublicAccessBlockConfiguration {
    PublicAccessBlockConfiguration::builder()
        .block_public_acls(on)
        .ignore_public_acls(on)
        .block_public_policy(on)
        .restrict_public_buckets(on)
        .build()
}

fn check(spec: &Map) -> Result<(), String> {
    let policy = Bucket::policy.of(spec);
    resource_policy::check(policy)?;
    let opens = statements::of(policy).iter().filter_map(|one| one.parse_into().ok()).any(|one| is_public(&one));
    if opens && !Bucket::block_public_access.of(spec).is_empty() {
        return Err("`policy` opens the bucket to anyone, which S3 refuses with `block_public_access`".into());
    }
    Ok(())
}

fn bucket_risks(changes: &[Change], _: bool) -> Vec<Risk> {
    [resource_policy::risks(changes, "bucket"), crate::cloud::buckets::risks(changes)].concat()
}

/// All that a bucket holds.
#[derive(Default)]
struct Contents {
    /// The keys of the objects that have not been deleted.
    keys: Vec<String>,
    versions: Vec<ObjectIdentifier>,
    delete_markers: Vec<ObjectIdentifier>,
}

async fn contents(client: &aws_sdk_s3::Client, name: &str) -> Outcome<Contents> {
    let identify = |key: Option<&str>, version: Option<&str>| {
        ObjectIdentifier::builder().key(text(key)).set_version_id(version.map(str::to_owned)).build()
    };
    let mut contents = Contents::default();
    let mut call = client.list_object_versions().bucket(name);
    while let Some(page) = call.clone().send().await.or_absent()? {
        for version in page.versions() {
            contents.versions.push(identify(version.key(), version.version_id())?);
            if version.is_latest() != Some(false) {
                contents.keys.push(text(version.key()));
            }
        }
        for marker in page.delete_markers() {
            contents.delete_markers.push(identify(marker.key(), marker.version_id())?);
        }
        if page.is_truncated() != Some(true) {
            break;
        }
        call = call.set_key_marker(page.next_key_marker).set_version_id_marker(page.next_version_id_marker);
    }
    Ok(contents)
}

async fn delete_objects(client: &aws_sdk_s3::Client, name: &str, objects: &[ObjectIdentifier]) -> Outcome {
    for batch in objects.chunks(BATCH) {
        let batch = Delete::builder().set_objects(Some(batch.to_vec())).build()?;
        let answer = client.delete_objects().bucket(name).delete(batch).send().await?;
        if let Some(error) = answer.errors().first() {
            let cause = text(error.message());
            let class = classify(&text(error.code()), &cause, 400);
            return Err(Fault::new(class, format!("cannot delete {}: {cause}", text(error.key()))));
        }
    }
    Ok(())
}

#[async_trait]
impl Kind for Bucket {
    type Cloud = Aws;

    const KIND: &'static str = "aws.bucket";

    fn schema() -> Schema {
        Schema { holds_data: true, check, risks: bucket_risks, ..Self::base("s3", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        let permissions = Permissions {
            reads: vec![
                action("s3:ListBucket"),
                action("s3:GetBucketTagging"),
                action("s3:GetBucketPublicAccessBlock").dispensable(),
                action(READ_TAGS).dispensable(),
                action(bucket_policy::READ).dispensable().also_scoped(with_policy),
                action("s3:GetBucketVersioning").dispensable().scoped(with_versioning),
                action("s3:GetEncryptionConfiguration").dispensable().scoped(with_default_key),
            ],
            writes: vec![
                action("s3:CreateBucket"),
                action("s3:TagResource").surely(&[Created]),
                action("s3:PutBucketTagging").surely(&[Changed(Self::tags)]).maybe(&[Written]),
                action("s3:PutBucketPublicAccessBlock")
                    .surely(&[Gains(Self::block_public_access), Changed(Self::block_public_access)])
                    .maybe(&[Gains(Self::policy)]),
                action("s3:ListBucketVersions").surely(&[Deleted]),
                action("s3:DeleteObject").maybe(&[Deleted]),
                action("s3:DeleteObjectVersion").maybe(&[Deleted]),
                action("s3:DeleteBucket"),
                action("s3:PutBucketVersioning")
                    .surely(&[Gains(Self::versioning), Changed(Self::versioning)])
                    .scoped(with_versioning),
                action("s3:PutEncryptionConfiguration")
                    .surely(&[Gains(Self::kms_key), Changed(Self::kms_key)])
                    .scoped(with_default_key),
                action("s3:PutBucketPolicy")
                    .surely(&[Gains(Self::policy)])
                    .maybe(&[Loses(Self::policy), ForeignRemoved])
                    .scoped(policy_writes),
                action("s3:DeleteBucketPolicy").maybe(&[Loses(Self::policy), ForeignRemoved]).scoped(policy_writes),
            ],
            ..Permissions::default()
        };
        permissions.scoped_in("s3", on_buckets)
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_s3_bucket",
            attributes: &[("bucket", Self::id), ("bucket", Self::name), ("bucket_region", Self::region)],
            resources,
            lookup: Some(|bucket, source| terraform::find(bucket, source, "bucket", &[("bucket", Self::name)])),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        Ok(try_join_all(Self::wanted(query, "name").into_iter().map(|name| read(aws, query, name)))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        // S3 refuses to be told its default region.
        let region = Some(aws.region()).filter(|region| *region != "us-east-1").map(Into::into);
        let configuration = CreateBucketConfiguration::builder()
            .set_location_constraint(region)
            .set_tags(tag_list(job.mark.tags(&self.tags))?);
        aws.s3_at_home
            .create_bucket()
            .bucket(&self.name)
            .create_bucket_configuration(configuration.build())
            .send()
            .await?;
        // Not every S3 server takes tags at creation, so the update that follows confirms them.
        let (id, region) = (self.name.clone(), aws.region().to_owned());
        Ok(Self { id, region, name: self.name.clone(), tags: self.tags.clone(), ..Self::default() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        let client = aws.s3(&self.name).await?;
        // S3 replaces the whole set, so other people's tags are sent back.
        let (before, wanted) = (tags(&client, &self.name).await?, job.mark.tags(&self.tags));
        let theirs = before.clone().into_iter().filter(|(key, _)| !old.tags.contains_key(key));
        let after: Tags = theirs.chain(wanted).collect();
        if after != before {
            client
                .put_bucket_tagging()
                .bucket(&self.name)
                .tagging(Tagging::builder().set_tag_set(tag_list(after)?).build()?)
                .send()
                .await?;
        }
        let changes_policy = canonical_policy(&self.policy) != canonical_policy(&old.policy);
        // S3 blocks public access to a new bucket by itself, and would refuse such a policy.
        let opens = changes_policy && statements::of(&self.policy).iter().any(resource_policy::is_open);
        if self.block_public_access != old.block_public_access || opens {
            client
                .put_public_access_block()
                .bucket(&self.name)
                .public_access_block_configuration(block_setting(self.block_public_access))
                .send()
                .await?;
        }
        let has_versioning = self.versioning == Some(true);
        if has_versioning != (old.versioning == Some(true)) {
            bucket_settings::set_versioning(&client, &self.name, has_versioning).await?;
        }
        if self.kms_key != old.kms_key {
            bucket_settings::set_default_key(&client, &self.name, &self.kms_key).await?;
        }
        if changes_policy {
            bucket_policy::replace(aws, &self.name, &old.policy, &self.policy).await?;
        }
        Ok(())
    }

    /// Only what was judged is deleted. If more has come since, S3 keeps the bucket, and the next try judges that.
    async fn delete(&self, aws: &Aws, ownership: &Ownership) -> Outcome {
        let Some(client) = aws.s3_if_exists(&self.name).await? else { return Ok(()) };
        let contents = contents(&client, &self.name).await?;
        let mut tenants = Tenants::new("s3", &self.name, "", ownership)?;
        survey(&client, &contents.keys, &mut tenants).await?;
        tenants.require_none()?;
        // The markers go last, so that a delete that is cut short brings no deleted object back.
        delete_objects(&client, &self.name, &contents.versions).await?;
        delete_objects(&client, &self.name, &contents.delete_markers).await?;
        client.delete_bucket().bucket(&self.name).send().await.or_gone()
    }

    async fn inspect(aws: &Aws, _: &Query, found: &mut Found) -> Outcome {
        if !found.ownership.concerns_cluster() {
            return Ok(());
        }
        bucket_policy::inspect(aws, found).await
    }

    async fn remove_foreign(&self, aws: &Aws, addition: &Addition) -> Outcome {
        bucket_policy::remove(aws, &self.name, addition).await
    }
}

fn resources(bucket: &Subject<'_>) -> Vec<Block> {
    let settings = ["block_public_acls", "block_public_policy", "ignore_public_acls", "restrict_public_buckets"];
    let block = bucket.companion("aws_s3_bucket_public_access_block", "access").set("bucket", bucket.own("id"));
    let is_private = bucket.has(Bucket::block_public_access);
    let block = settings.into_iter().fold(block, |block, setting| block.set(setting, is_private));
    let mut blocks = vec![bucket.resource(&[("bucket", Bucket::name)]).set("tags", bucket.tags()), block];
    let setting = |type_name: &str, key: &str| bucket.companion(type_name, key).set("bucket", bucket.own("id"));
    if let Value::Bool(is_on) = bucket.get(Bucket::versioning) {
        let status = Block::new("versioning_configuration").set("status", if *is_on { "Enabled" } else { "Suspended" });
        blocks.push(setting("aws_s3_bucket_versioning", "versioning").nest([status]));
    }
    if bucket.has(Bucket::kms_key) {
        let default = Block::new("apply_server_side_encryption_by_default")
            .set("sse_algorithm", "aws:kms")
            .set("kms_master_key_id", bucket.get(Bucket::kms_key));
        let rule = Block::new("rule").set("bucket_key_enabled", true).nest([default]);
        blocks.push(setting("aws_s3_bucket_server_side_encryption_configuration", "encryption").nest([rule]));
    }
    if bucket.has(Bucket::policy) {
        // S3 judges a policy by the Block Public Access settings, so those come first.
        let access = bucket.references().name(blocks[1].address());
        let policy = setting("aws_s3_bucket_policy", "policy").set("policy", bucket.json(Bucket::policy));
        blocks.push(policy.set("depends_on", vec![access]));
    }
    blocks
}

/// The buckets whose tasks have or had this setting. A shared one's is only read.
fn with_setting(needs: &Needs, duty: &Duty, action: &Action, setting: FieldName) -> Vec<Scope> {
    let specs = duty.own().chain(duty.shared.iter().filter(|_| action.is_read()));
    let names = specs.filter(|spec| *setting.of(spec) != Value::Null).filter_map(|spec| Bucket::name.of(spec).as_str());
    Vec::from_iter(Scope::on(names.map(|name| needs.arn("s3", name))))
}

fn with_versioning(needs: &Needs, duty: &Duty, action: &Action) -> Vec<Scope> {
    with_setting(needs, duty, action, Bucket::versioning)
}

fn with_default_key(needs: &Needs, duty: &Duty, action: &Action) -> Vec<Scope> {
    with_setting(needs, duty, action, Bucket::kms_key)
}

fn with_policy(needs: &Needs, duty: &Duty, action: &Action) -> Vec<Scope> {
    with_setting(needs, duty, action, Bucket::policy)
}

/// Whoever can write a bucket's policy can give anyone its files, so that takes a policy in the manifest, or strict drift.
fn policy_writes(needs: &Needs, duty: &Duty, action: &Action) -> Vec<Scope> {
    if needs.strict_drift { on_buckets(needs, duty, action) } else { with_policy(needs, duty, action) }
}

/// Whether a run needs the permissions for a bucket's policy for more than what others have added.
pub(in crate::cloud::aws) fn has_policy(needs: &Needs) -> bool {
    let mut specs = needs.duty(Bucket::KIND).into_iter().flat_map(|duty| duty.own().chain(&duty.shared));
    specs.any(|spec| !Bucket::policy.of(spec).is_empty())
}

fn on_buckets(needs: &Needs, duty: &Duty, action: &Action) -> Vec<Scope> {
    let arn = |resource: &str| needs.arn("s3", resource);
    let own = duty.own_texts(Bucket::name);
    let resources: Vec<String> = match action.name {
        "s3:ListBucket" => own.union(&duty.shared_texts(Bucket::name)).map(|name| arn(name)).collect(),
        name if action.is_read() && name != READ_TAGS => own.iter().map(|name| arn(name)).collect(),
        _ => own.iter().flat_map(|name| [arn(name), arn(&format!("{name}/*"))]).collect(),
    };
    Vec::from_iter(Scope::on(resources))
}
