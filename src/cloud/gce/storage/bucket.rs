use super::tenant::survey;
use super::{listing, object_path};
use crate::cloud::gce::foreign;
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault};
use crate::cloud::tenants::Tenants;
use crate::resource::Found;

const READ_POLICY: &str = "storage.buckets.getIamPolicy";

fields! {
    /// One that prov makes has uniform access and cannot be made public. Deleting it deletes all that is in it,
    /// and is refused if some of that is another cluster's or stack's.
    pub struct Bucket {
        id: String => output,
        name: String => required key locator replace max(63),
        versioning: Option<bool> => remembered,
        /// The default key of new objects. The project's Cloud Storage service agent must be allowed to use it.
        kms_key: String => remembered refers(&["gce.kms_key"]),
        non_default_settings: NonDefault => watched,
        labels: Tags => merged,
        /// Whether access is given by bindings alone, and not by ACLs.
        uniform: bool => output,
        warning: String => output warning,
    }
}

pub async fn describe(gce: &Gce, name: &str) -> Outcome<Json> {
    gce.send(Api::Storage.get(format!("b/{name}"))).await
}

pub fn is_uniform(bucket: &Json) -> bool {
    bucket["iamConfiguration"]["uniformBucketLevelAccess"]["enabled"] == true
}

fn access_settings() -> Json {
    json!({"uniformBucketLevelAccess": {"enabled": true}, "publicAccessPrevention": "enforced"})
}

/// A setting that no task has or had is left out, so that what others have set stays.
fn read(bucket: &Json, tasks: &[Bucket]) -> Bucket {
    let name = bucket["name"].text();
    let own = || tasks.iter().filter(|task| task.name == name);
    let versioning = own().any(|task| task.versioning.is_some()).then(|| bucket["versioning"]["enabled"] == true);
    let kms_key = own().any(|task| !task.kms_key.is_empty()).then(|| bucket["encryption"]["defaultKmsKeyName"].text());
    let uniform = is_uniform(bucket);
    let warning = (!uniform).then(|| {
        format!("gs://{name} has ACLs, so a machine that may write there can overwrite and delete all of it; turn on uniform access")
    });
    let access = &bucket["iamConfiguration"];
    let non_default_settings = non_default::among([
        ("publicAccessPrevention", access["publicAccessPrevention"].text(), "enforced"),
        ("uniformBucketLevelAccess", access["uniformBucketLevelAccess"]["enabled"].scalar(), "true"),
    ]);
    Bucket {
        id: name.clone(),
        name,
        versioning,
        kms_key: kms_key.unwrap_or_default(),
        non_default_settings,
        labels: bucket["labels"].labels(),
        uniform,
        warning: warning.unwrap_or_default(),
    }
}

impl Bucket {
    /// Adds the settings that differ from those of `old` to the body of a request.
    fn add_settings(&self, old: &Self, body: &mut Json) {
        let has_versioning = self.versioning == Some(true);
        if has_versioning != (old.versioning == Some(true)) {
            body["versioning"] = json!({"enabled": has_versioning});
        }
        if self.kms_key != old.kms_key {
            body["encryption"] = json!({"defaultKmsKeyName": given(&self.kms_key)});
        }
    }
}

#[async_trait]
impl Kind for Bucket {
    type Cloud = Gce;

    const KIND: &'static str = "gce.bucket";

    fn schema() -> Schema {
        Schema {
            holds_data: true,
            risks: |changes, _| crate::cloud::buckets::risks(changes),
            read_actions: &["storage.buckets.get", READ_POLICY],
            write_actions: &[
                "storage.buckets.create",
                "storage.buckets.update",
                "storage.buckets.delete",
                "storage.objects.list",
                "storage.objects.delete",
                "storage.buckets.setIamPolicy",
            ],
            ..Self::base("storage", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_storage_bucket",
            attributes: &[("name", Self::id), ("name", Self::name)],
            resources: |bucket| {
                let block = bucket
                    .resource(&[("name", Self::name)])
                    .set("location", bucket.region())
                    .set("uniform_bucket_level_access", true);
                let versioning = Block::new("versioning").set("enabled", bucket.get(Self::versioning));
                let encryption = Block::new("encryption").set("default_kms_key_name", bucket.get(Self::kms_key));
                let block = block.nest(versioning.unless_empty()).nest(encryption.unless_empty());
                vec![terraform::labelled(bucket, block.set("public_access_prevention", "enforced"))]
            },
            ..Mapping::EMPTY
        })
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut buckets = Vec::new();
        for name in query.texts(Self::KIND, "name") {
            buckets.extend(describe(gce, &name).await.or_absent()?);
        }
        let tasks = Self::tasks(query);
        Ok(seen(&buckets, query, |bucket| read(bucket, &tasks)))
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let mut body = json!({
            "name": self.name,
            "location": gce.region,
            "labels": marks::labels(job.mark, &self.labels),
            "iamConfiguration": access_settings(),
        });
        self.add_settings(&Self::default(), &mut body);
        let made = gce.send(Api::Storage.post("b", body).with("project", &gce.project)).await?;
        Ok(read(&made, std::slice::from_ref(self)))
    }

    async fn update(&self, gce: &Gce, old: &Self, job: &Job<'_>) -> Outcome {
        let current = describe(gce, &self.name).await?;
        // A patch removes the labels that it sets to null.
        let mut labels: serde_json::Map<_, _> =
            current["labels"].labels().into_keys().map(|key| (key, Json::Null)).collect();
        labels.extend(
            marks::relabelled(&current, &old.labels, &self.labels, job.mark).into_iter().map(|(k, v)| (k, v.into())),
        );
        let mut body = json!({"labels": labels});
        if !old.non_default_settings.is_empty() {
            body["iamConfiguration"] = access_settings();
        }
        self.add_settings(old, &mut body);
        let call = Api::Storage.call(reqwest::Method::PATCH, format!("b/{}", self.name));
        let call = call.body("application/json".into(), body.to_string().into_bytes());
        gce.send(call.with("ifMetagenerationMatch", current["metageneration"].text())).await.map(drop)
    }

    async fn delete(&self, gce: &Gce, ownership: &Ownership) -> Outcome {
        let versions = gce.pages(listing(&self.name, "").with("versions", true), "items").await.or_absent()?;
        let versions = versions.unwrap_or_default();
        let mut tenants = Tenants::new("gs", &self.name, "", ownership)?;
        survey(&versions, &mut tenants);
        tenants.require_none()?;
        for object in versions {
            let call = Api::Storage.delete(object_path(&self.name, &object["name"].text()));
            gce.send(call.with("generation", object["generation"].text())).await.or_gone()?;
        }
        gce.send(Api::Storage.delete(format!("b/{}", self.name))).await.or_gone()
    }

    async fn inspect(gce: &Gce, query: &Query, found: &mut Found) -> Outcome {
        if !found.ownership.concerns_cluster() {
            return Ok(());
        }
        let bindings = foreign::bindings::of_bucket(gce, query, found).await;
        foreign::note(found, bindings, READ_POLICY, "the bucket's role bindings")
    }

    async fn remove_foreign(&self, gce: &Gce, addition: &Addition) -> Outcome {
        foreign::remove(gce, addition).await
    }
}
