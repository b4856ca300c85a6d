use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};

use super::bucket::Bucket;
use super::{bucket, download, listing, object_path, upload};
use crate::cloud::gce::kind::prelude::*;
use crate::resource::compare::digest;
use crate::resource::{FaultClass, Mark};
use crate::value::field;

pub(super) const CLAIM: &str = "prov-claim";
const READERS: &str = "prov-readers";
/// A bucket may have a default key, so the key that was asked for is kept beside the claim.
const KEY_NAME: &str = "prov-kms-key";
const DOWNLOADS: usize = 32;

pub(super) const TERRAFORM_TYPE: &str = "google_storage_bucket_object";

fields! {
    /// A file in Cloud Storage that previews do not show.
    pub struct Object {
        id: String => output,
        bucket: String => required key locator replace refers(&["gce.bucket"]),
        /// Ends in `/`. Everything under it is read, to find the files that no task wants any more.
        folder: String => required key locator replace,
        path: String => required key replace,
        content: String => required digest private,
        /// The service accounts for its ACL. In a bucket with uniform access, a `gce.bucket_access` must cover them.
        readers: Vec<String> => set,
        kms_key: String => refers(&["gce.kms_key"]),
        /// Its generation and digest, which spare a later run the download.
        receipt: String => output receipt,
    }
}

pub fn metadata(mark: &Mark, readers: &[String], kms_key: &str) -> Tags {
    let all = [(CLAIM, mark.claim()), (READERS, readers.join(" ")), (KEY_NAME, kms_key.to_owned())];
    all.into_iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key.to_owned(), text)).collect()
}

/// Those that it was written for, and that its ACL still lets in.
pub fn readers(object: &Json) -> Vec<String> {
    let acl = object["acl"].list();
    let may_read = |email: &&str| acl.is_empty() || acl.iter().any(|entry| entry["entity"] == format!("user-{email}"));
    object["metadata"][READERS].text().split_whitespace().filter(may_read).map(str::to_owned).collect()
}

/// It replaces the bucket's default, so it names the bucket's owners too: they may be of another project.
pub async fn acl(gce: &Gce, bucket: &str, readers: &[String]) -> Outcome<Json> {
    if readers.is_empty() {
        return Ok(Json::Null);
    }
    let bucket = bucket::describe(gce, bucket).await?;
    let owners = json!({"entity": format!("project-owners-{}", bucket["projectNumber"].text()), "role": "OWNER"});
    let entries = readers.iter().map(|email| json!({"entity": format!("user-{email}"), "role": "READER"}));
    Ok(if bucket::is_uniform(&bucket) { Json::Null } else { entries.chain([owners]).collect() })
}

impl Object {
    pub fn key(&self) -> String {
        format!("{}{}", self.folder, self.path)
    }

    pub fn with_id(self) -> Self {
        Self { id: format!("gs://{}/{}", self.bucket, self.key()), ..self }
    }

    pub(super) async fn put(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let (metadata, acl) =
            (metadata(job.mark, &self.readers, &self.kms_key), acl(gce, &self.bucket, &self.readers).await?);
        let resource = json!({"name": self.key(), "metadata": metadata, "acl": acl});
        let written = gce.send(upload(&self.bucket, resource, self.content.as_bytes(), &self.kms_key)).await;
        let written = written.map_err(|fault| match fault.class {
            // A file with secrets does not wait for its readers' tasks, so that Terraform can make those.
            FaultClass::Unseen if self.readers.iter().any(|email| fault.message.contains(email)) => {
                Fault { class: FaultClass::NotYet, ..fault }
            }
            _ => fault,
        })?;
        Ok(Self { receipt: format!("{} {}", written["generation"].text(), digest(&self.content)), ..self.clone() }
            .with_id())
    }

    pub(super) async fn erase(&self, gce: &Gce) -> Outcome {
        gce.send(Api::Storage.delete(object_path(&self.bucket, &self.key()))).await.or_gone()
    }
}

/// The objects whose paths start with `start`, in the folders that the tasks of a kind name. `recall` gives the
/// content to report for a digest, if it can do without the text.
pub(super) async fn read_folders(
    gce: &Gce,
    query: &Query,
    kind: &str,
    start: &str,
    recall: impl Fn(&str) -> Option<String> + Sync,
) -> Outcome<Vec<Seen<Object>>> {
    let located =
        query.wanted(kind).iter().map(|task| ["bucket", "folder"].map(|name| field(&task.values, name).as_str()));
    let folders: BTreeSet<(&str, &str)> = located.filter_map(|[bucket, folder]| bucket.zip(folder)).collect();
    let mut listed = Vec::new();
    for (bucket, folder) in folders {
        let call = listing(bucket, &format!("{folder}{start}")).with("projection", "full");
        for item in gce.pages(call, "items").await.or_absent()?.unwrap_or_default() {
            let object = Object {
                bucket: bucket.to_owned(),
                folder: folder.to_owned(),
                path: item["name"].text().strip_prefix(folder).unwrap_or_default().to_owned(),
                readers: readers(&item),
                kms_key: item["metadata"][KEY_NAME].text(),
                ..Object::default()
            };
            listed.push((item, object.with_id()));
        }
    }
    let read = async |(item, mut object): (Json, Object)| {
        let known = query.receipts.get(&object.id).and_then(|receipt| receipt.split_once(' '));
        let known = known.filter(|(generation, _)| item["generation"] == *generation);
        (object.receipt, object.content) =
            match known.and_then(|(generation, sum)| Some((generation, sum, recall(sum)?))) {
                Some((generation, sum, content)) => (format!("{generation} {sum}"), content),
                None => {
                    let Some((bytes, generation)) = download(gce, &object.bucket, &object.key()).await? else {
                        return Ok(None);
                    };
                    let text = String::from_utf8_lossy(&bytes).into_owned();
                    (format!("{generation} {}", digest(&text)), recall(&digest(&text)).unwrap_or(text))
                }
            };
        Outcome::Ok(Some(Seen::new(Ownership::from_claim(item["metadata"][CLAIM].as_str(), &query.cluster), object)))
    };
    let reads: Vec<_> = listed.into_iter().map(read).collect();
    let objects: Vec<_> = futures::stream::iter(reads).buffered(DOWNLOADS).try_collect().await?;
    Ok(objects.into_iter().flatten().collect())
}

#[async_trait]
impl Kind for Object {
    type Cloud = Gce;

    const KIND: &'static str = "gce.object";

    fn schema() -> Schema {
        Schema {
            lingers: true,
            kops_types: &["StorageObjectAcl"],
            read_actions: &["storage.objects.list", "storage.objects.get", "storage.objects.getIamPolicy"],
            write_actions: &[
                "storage.objects.create",
                "storage.objects.delete",
                "storage.objects.setIamPolicy",
                "storage.buckets.get",
            ],
            ..Self::base("storage", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: TERRAFORM_TYPE,
            resources: |file| resources(file, &terraform::typed(file)),
            ..Mapping::EMPTY
        })
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        read_folders(gce, query, Self::KIND, "", |sum| Some(sum.to_owned())).await
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        Ok(Self { content: digest(&self.content), ..self.put(gce, job).await? })
    }

    async fn update(&self, gce: &Gce, _: &Self, job: &Job<'_>) -> Outcome {
        self.put(gce, job).await.map(drop)
    }

    async fn delete(&self, gce: &Gce, _: &Ownership) -> Outcome {
        self.erase(gce).await
    }
}

/// A file as Terraform resources. The kinds that keep a file name their other fields as [`Object`] does.
pub(super) fn resources(subject: &Subject<'_>, object: &Object) -> Vec<Block> {
    let own = subject
        .resource(&[("bucket", Object::bucket), ("kms_key_name", Object::kms_key)])
        .set("name", object.key())
        .set("content", object.content.as_str())
        .set("metadata", metadata(&subject.mark, &object.readers, &object.kms_key));
    let readers = object.readers.iter().filter(|_| has_acls(subject)).enumerate().map(|(position, email)| {
        let entry = subject.companion("google_storage_object_access_control", &format!("reader-{position}"));
        let entry = entry.copy(&subject.spec, &[("bucket", Object::bucket)]).set("object", subject.own("output_name"));
        // A new generation has the bucket's default ACL again.
        let renewal = Block::new("lifecycle").set("replace_triggered_by", vec![subject.own("generation")]);
        entry.set("role", "READER").set("entity", format!("user-{email}")).nest([renewal])
    });
    [own].into_iter().chain(readers).collect()
}

/// A bucket that does not exist yet will have uniform access.
pub(super) fn has_acls(subject: &Subject<'_>) -> bool {
    let mut buckets =
        subject.kept(Bucket::KIND).filter(|bucket| Bucket::name.of(bucket) == subject.get(Object::bucket));
    buckets.any(|bucket| *Bucket::uniform.of(bucket) == Value::Bool(false))
}
