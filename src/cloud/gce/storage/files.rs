//! The kinds that are an object under another name.

use std::collections::HashMap;

use super::object;
use super::object::{Object, read_folders};
use super::tenant::survey;
use super::{listing, object_path};
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::pins;
use crate::cloud::tenants::Tenants;
use crate::resource::compare::digest;

pub const MARKER: &str = "folder.json";

/// Knows the likely texts by their digests.
fn among(texts: impl Iterator<Item = String>) -> impl Fn(&str) -> Option<String> + Sync {
    let texts: HashMap<String, String> = texts.map(|text| (digest(&text), text)).collect();
    move |sum| texts.get(sum).cloned()
}

fields! {
    /// A file in Cloud Storage that is changed in place, and whose changes previews show line by line.
    pub struct ManagedFile {
        id: String => output,
        bucket: String => required key locator replace refers(&["gce.bucket"]),
        /// Ends in `/`, and holds managed files only.
        folder: String => required key locator replace,
        path: String => required key replace,
        text: String => required,
        readers: Vec<String> => set,
        kms_key: String => refers(&["gce.kms_key"]),
        receipt: String => output receipt,
    }
}

impl ManagedFile {
    fn of(Object { id, bucket, folder, path, content, readers, kms_key, receipt }: Object) -> Self {
        Self { id, bucket, folder, path, text: content, readers, kms_key, receipt }
    }

    fn object(&self) -> Object {
        let Self { id, bucket, folder, path, text, readers, kms_key, receipt } = self.clone();
        Object { id, bucket, folder, path, content: text, readers, kms_key, receipt }
    }
}

#[async_trait]
impl Kind for ManagedFile {
    type Cloud = Gce;

    const KIND: &'static str = "gce.managed_file";

    fn schema() -> Schema {
        let Schema { kind, phase, fields, .. } = Self::base("storage", Phase::Addons);
        Schema { kind, phase, fields, lingers: false, kops_types: &["ManagedFile"], ..Object::schema() }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: object::TERRAFORM_TYPE,
            resources: |file| {
                object::resources(file, &Object { content: file.text(Self::text).into(), ..terraform::typed(file) })
            },
            ..Mapping::EMPTY
        })
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let recall = among(Self::tasks(query).into_iter().map(|task| task.text));
        let objects = read_folders(gce, query, Self::KIND, "", recall).await?;
        Ok(objects.into_iter().map(|seen| seen.map(Self::of)).collect())
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        self.object().put(gce, job).await.map(Self::of)
    }

    async fn update(&self, gce: &Gce, _: &Self, job: &Job<'_>) -> Outcome {
        self.create(gce, job).await.map(drop)
    }

    async fn delete(&self, gce: &Gce, _: &Ownership) -> Outcome {
        self.object().erase(gce).await
    }
}

fields! {
    /// A folder that machines write into. Deleting it deletes all that is in it.
    pub struct Folder {
        id: String => output,
        bucket: String => required key locator replace refers(&["gce.bucket"]),
        /// Ends in `/`.
        folder: String => required key locator replace,
        /// Facts that what is in the folder depends on. A change to them is refused.
        pinned: Tags => fixed,
        /// Each etcd cluster's members, under `etcd NAME`. A guard decides which changes to them are safe.
        etcd_members: Tags,
        /// Who is to read what prov's commands write there.
        readers: Vec<String> => set,
        receipt: String => output receipt,
    }
}

impl Folder {
    fn of(Object { id, bucket, folder, content, readers, receipt, .. }: Object) -> Self {
        let (pinned, etcd_members) = pins::parse(&content);
        Self { id, bucket, folder, pinned, etcd_members, readers, receipt }
    }

    fn marker(&self) -> Object {
        let Self { bucket, folder, pinned, etcd_members, readers, .. } = self.clone();
        Object {
            bucket,
            folder,
            path: MARKER.into(),
            content: pins::print(&pinned, &etcd_members),
            readers,
            ..Object::default()
        }
    }
}

#[async_trait]
impl Kind for Folder {
    type Cloud = Gce;

    const KIND: &'static str = "gce.folder";

    fn schema() -> Schema {
        let Schema { kind, fields, .. } = Self::base("storage", Phase::Cluster);
        Schema { kind, fields, holds_data: true, lingers: false, kops_types: &[], ..Object::schema() }
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let recall = among(Self::tasks(query).into_iter().map(|task| task.marker().content));
        let markers = read_folders(gce, query, Self::KIND, MARKER, recall).await?;
        let mut folders = Vec::new();
        for marker in markers.into_iter().filter(|seen| seen.resource.path == MARKER) {
            let mut seen = marker.map(Self::of);
            if seen.ownership == Ownership::Unmarked {
                let folder = &mut seen.resource;
                folder.pinned = pins::after_overwrite(&folder.pinned, query.wanted(Self::KIND), &folder.folder);
            }
            folders.push(seen);
        }
        Ok(folders)
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        self.marker().put(gce, job).await.map(Self::of)
    }

    async fn update(&self, gce: &Gce, _: &Self, job: &Job<'_>) -> Outcome {
        self.create(gce, job).await.map(drop)
    }

    /// The marker goes last, so that a delete that is cut short is found again.
    async fn delete(&self, gce: &Gce, ownership: &Ownership) -> Outcome {
        let marker = self.marker();
        let listed = gce.pages(listing(&self.bucket, &self.folder), "items").await.or_absent()?.unwrap_or_default();
        let mut tenants = Tenants::new("gs", &self.bucket, &self.folder, ownership)?;
        survey(&listed, &mut tenants);
        tenants.require_none()?;
        for key in listed.iter().map(|object| object["name"].text()) {
            if key != marker.key() {
                gce.send(Api::Storage.delete(object_path(&self.bucket, &key))).await.or_gone()?;
            }
        }
        marker.erase(gce).await
    }
}
