use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;

fields! {
    pub struct Disk {
        id: String => output,
        zone: String => required key fixed,
        name: String => required key replace,
        /// In GiB.
        size: i32 => required grow,
        disk_type: String => required fixed,
        kms_key: String => fixed refers(&["gce.kms_key"]),
        labels: Tags => merged,
    }
}

/// Google answers with the version of the key that it used.
pub fn key_of(encryption: &Json) -> String {
    encryption["kmsKeyName"].text().split("/cryptoKeyVersions/").next().unwrap_or_default().to_owned()
}

pub fn encryption(kms_key: &str) -> Json {
    given(kms_key).map(|key| json!({"kmsKeyName": key})).unwrap_or_default()
}

fn read(disk: &Json) -> Disk {
    Disk {
        id: disk["selfLink"].path(),
        zone: disk["zone"].name(),
        name: disk["name"].text(),
        size: disk["sizeGb"].number(),
        disk_type: disk["type"].name(),
        kms_key: key_of(&disk["diskEncryptionKey"]),
        labels: disk["labels"].labels(),
    }
}

#[async_trait]
impl Kind for Disk {
    type Cloud = Gce;

    const KIND: &'static str = "gce.disk";

    fn schema() -> Schema {
        Schema {
            exclusive: true,
            holds_data: true,
            check: check_name,
            kops_types: &["Disk"],
            read_actions: &["compute.disks.list", "compute.disks.get"],
            write_actions: &[
                "compute.disks.create",
                "compute.disks.resize",
                "compute.disks.setLabels",
                "compute.disks.delete",
                "compute.zoneOperations.get",
            ],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_disk",
            attributes: &[("id", Self::id)],
            resources: |disk| {
                vec![
                    terraform::labelled(
                        disk,
                        disk.resource(&[
                            ("zone", Self::zone),
                            ("name", Self::name),
                            ("size", Self::size),
                            ("type", Self::disk_type),
                        ]),
                    )
                    .nest(terraform::disk_key(disk.get(Self::kms_key))),
                ]
            },
            lookup: Some(|disk, source| terraform::find(disk, source, &[("zone", Self::zone), ("name", Self::name)])),
            ..Mapping::EMPTY
        })
    }

    fn path(&self, gce: &Gce) -> String {
        given(&self.id)
            .map_or(format!("projects/{}/zones/{}/disks/{}", gce.project, self.zone, self.name), str::to_owned)
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut disks = gce.everywhere("disks").await?;
        // A boot disk goes with its machine.
        disks.retain(|disk| disk["labels"][marks::LAUNCHED_LABEL].is_null());
        Ok(seen(&disks, query, read))
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let body = json!({
            "description": job.description(),
            "sizeGb": self.size.to_string(),
            "type": format!("projects/{}/zones/{}/diskTypes/{}", gce.project, self.zone, self.disk_type),
            "diskEncryptionKey": encryption(&self.kms_key),
            "labels": marks::labels(job.mark, &self.labels),
        });
        Ok(read(&gce.insert(&self.path(gce), body).await?))
    }

    async fn update(&self, gce: &Gce, old: &Self, job: &Job<'_>) -> Outcome {
        // Someone may have grown it by hand, and it cannot shrink.
        if self.size > old.size {
            gce.invoke(&old.id, "resize", json!({"sizeGb": self.size.to_string()})).await?;
        }
        gce.relabel(&old.id, &old.labels, &self.labels, job).await
    }
}
