use serde::Deserialize;
use serde_yaml::Value as Yaml;

use crate::cloud::aws::kind::prelude::*;
use crate::cloud::aws::storage::object::{Need, Object, read_folders};
use crate::names::count;
use crate::value::{Map, field};

/// The files stand among the channel's addons, and are told from the others by their paths.
const PATH_START: &str = "addons/nodepool.";
const PATH_END: &str = ".yaml";

fields! {
    /// An instance group that Karpenter manages: the file in S3 that holds its EC2NodeClass and its NodePool.
    /// Deleting it terminates the group's instances.
    pub struct NodePool {
        id: String => output,
        bucket: String => required key locator replace refers(&["aws.bucket"]),
        /// That of the channel. It ends in `/`.
        folder: String => required key locator replace,
        /// The group's name, which its instances have as a tag.
        name: String => required key fixed,
        text: String => required,
        kms_key: String => refers(&["aws.kms_key"]),
        /// Without a `kms_key`, it is written with SSE-S3 and not with the bucket's default, which may be a KMS key.
        sse_s3: bool => unread,
        instances: Vec<String> => output,
        receipt: String => output receipt,
    }
}

pub fn path_of(name: &str) -> String {
    format!("{PATH_START}{name}{PATH_END}")
}

/// The group whose file has this path, if it is such a file.
pub fn name_in(path: &str) -> Option<&str> {
    path.strip_prefix(PATH_START)?.strip_suffix(PATH_END)
}

/// The spec of the file's object of this kind, or null.
fn spec_in(text: &str, kind: &str) -> Yaml {
    let documents = serde_yaml::Deserializer::from_str(text).map(Yaml::deserialize);
    let object = documents.map_while(Result::ok).find(|document| document["kind"] == kind);
    object.map(|object| object["spec"].clone()).unwrap_or_default()
}

/// The id and the root device of the image that the file names.
pub fn image_in(text: &str) -> Option<(String, String)> {
    let class = spec_in(text, "EC2NodeClass");
    let id = class["amiSelectorTerms"][0]["id"].as_str()?;
    Some((id.to_owned(), class["blockDeviceMappings"][0]["deviceName"].as_str()?.to_owned()))
}

/// No roll stands between this change and the nodes, so the preview says what it sets off.
fn caution(actual: &Map, spec: &Map) -> Option<String> {
    let old = field(actual, "text").as_str()?;
    // A text that is not known yet names something new, such as a boot configuration.
    let new = field(spec, "text").as_str();
    let (old_pool, new_pool) = (spec_in(old, "NodePool"), new.map(|text| spec_in(text, "NodePool")));
    if new_pool.as_ref().is_some_and(|pool| pool["replicas"].is_null() != old_pool["replicas"].is_null()) {
        return Some(format!(
            "Kubernetes refuses to add or remove a NodePool's fixed size; after this is applied, run \
             `kubectl delete nodepool {}`, which replaces its nodes",
            field(spec, "name")
        ));
    }
    let is_alike = new.is_some_and(|new| spec_in(new, "EC2NodeClass") == spec_in(old, "EC2NodeClass"))
        && new_pool.is_some_and(|pool| pool["template"] == old_pool["template"]);
    let running = field(actual, "instances").items().len();
    (!is_alike && running > 0).then(|| {
        format!("once this is applied, Karpenter replaces those of its {} that differ", count(running, "instance"))
    })
}

impl NodePool {
    fn of(Object { id, bucket, folder, path, content, kms_key, sse_s3, receipt }: Object) -> Self {
        Self {
            id,
            bucket,
            folder,
            name: text(name_in(&path)),
            text: content,
            kms_key,
            sse_s3,
            instances: Vec::new(),
            receipt,
        }
    }

    fn object(&self) -> Object {
        let Self { id, bucket, folder, name, text, kms_key, sse_s3, receipt, .. } = self.clone();
        Object { id, bucket, folder, path: path_of(&name), content: text, kms_key, sse_s3, receipt }
    }
}

#[async_trait]
impl Kind for NodePool {
    type Cloud = Aws;

    const KIND: &'static str = "aws.node_pool";

    fn schema() -> Schema {
        Schema { marking: Marking::Claim, runs_machines: true, caution, ..Self::base("s3", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        let permissions = Permissions {
            reads: vec![action("s3:ListBucket"), action("s3:GetObject"), action("ec2:DescribeInstances")],
            writes: vec![
                action("s3:PutObject").surely(&[Written]),
                action("s3:PutObjectAcl").surely(&[Written]),
                action("s3:PutObjectTagging").surely(&[Written]),
                action("s3:DeleteObject"),
                action("ec2:TerminateInstances").maybe(&[Deleted]),
            ],
            on_request: true,
            ..Permissions::default()
        };
        permissions.scoped_in("s3", Needs::in_folders)
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_s3_object",
            resources: |pool| {
                crate::cloud::aws::storage::object::resources(pool, &path_of(pool.text(Self::name)), Self::text)
            },
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let need = Need::text(Self::tasks(query).into_iter().map(|task| task.text));
        let files = read_folders(aws, query, Self::KIND, PATH_START, &need).await?;
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let instances = super::instances(aws, &query.cluster).await?;
        let with_instances = |file: Object| {
            let pool = Self::of(file);
            let own = instances.iter().filter(|instance| super::group_of(instance).as_ref() == Some(&pool.name));
            Self { instances: own.map(|instance| text(instance.instance_id())).collect(), ..pool }
        };
        Ok(files.into_iter().map(|file| file.map(with_instances)).collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        self.object().put(aws, job).await.map(Self::of)
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        self.object().update(aws, &old.object(), job).await
    }

    /// The file goes first, so that Karpenter stops replacing the instances. Those are listed again, since it may have
    /// launched more after the plan was made.
    async fn delete(&self, aws: &Aws, ownership: &Ownership) -> Outcome {
        self.object().delete(aws, ownership).await?;
        let Some(mark) = ownership.mark() else { return Ok(()) };
        let mut instances = super::instances(aws, &mark.cluster).await?;
        // Another cluster of this name would tag its instances alike, but give them other security groups.
        instances.retain(|instance| {
            super::group_of(instance).as_ref() == Some(&self.name)
                && super::security_groups(instance).any(|id| self.text.contains(id))
        });
        super::terminate(aws, &instances).await
    }
}
