use std::collections::{BTreeMap, BTreeSet};

use super::disk::{encryption, key_of};
use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::kind::to_map;
use crate::names::short_hash;
use crate::resource::{Danger, Fields, Mark, compare};
use crate::value::field;

/// The metadata by which a machine tells what it was made from: a short hash of each of its template's fields.
pub const STAMP_KEY: &str = "prov-stamp";
pub const USER_DATA_KEY: &str = "user-data";
const GPU_SERIES: [&str; 6] = ["a2-", "a3-", "a4-", "a4x-", "g2-", "g4-"];

/// The longest prefix to which Terraform's provider can add a whole time and a counter.
const SHORT_PREFIX: usize = 37;

fields! {
    /// A template cannot change. Each change makes another, which its groups move to before the old one goes.
    pub struct Template {
        id: String => output,
        /// A hash of the other fields is added to it.
        name: String => required replace max(54),
        machine_type: String => required replace,
        image: String => required replace,
        disk_size: i32 => required replace,
        disk_type: String => required replace,
        kms_key: String => replace refers(&["gce.kms_key"]),
        subnet: String => required replace refers(&["gce.subnet"]),
        public_ip: bool => replace,
        forwards_ip: bool => replace,
        network_tags: Vec<String> => set replace,
        service_account: String => replace refers(&["gce.service_account"]),
        scopes: Vec<String> => set replace,
        spot: bool => replace,
        /// How many of each type.
        accelerators: BTreeMap<String, i32> => replace,
        user_data: String => replace secret max(262144),
        metadata: Tags => replace,
        /// Of the machines and their boot disks.
        labels: Tags => replace,
    }
}

/// Of an instance, or of a template's properties.
pub fn metadata(machine: &Json) -> Tags {
    machine["metadata"]["items"].list().iter().map(|item| (item["key"].text(), item["value"].text())).collect()
}

/// The fields in which two stamps differ.
pub fn differences(one: &str, other: &str) -> Vec<String> {
    let [one, other] = [one, other].map(|stamp| stamp.split_whitespace().collect::<BTreeSet<_>>());
    let names = one.symmetric_difference(&other).filter_map(|entry| Some(entry.split_once('=')?.0.to_owned()));
    Vec::from_iter(names.collect::<BTreeSet<_>>())
}

fn read(template: &Json) -> Template {
    let machine = &template["properties"];
    let (disk, nic, account) = (&machine["disks"][0], &machine["networkInterfaces"][0], &machine["serviceAccounts"][0]);
    let (mut metadata, mut labels) = (metadata(machine), machine["labels"].labels());
    metadata.remove(STAMP_KEY);
    labels.remove(marks::LAUNCHED_LABEL);
    let accelerator = |entry: &Json| (entry["acceleratorType"].name(), entry["acceleratorCount"].number());
    Template {
        id: template["selfLink"].path(),
        name: template["name"].text().rsplit_once('-').unwrap_or_default().0.to_owned(),
        machine_type: machine["machineType"].name(),
        image: disk["initializeParams"]["sourceImage"].path(),
        disk_size: disk["initializeParams"]["diskSizeGb"].number(),
        disk_type: disk["initializeParams"]["diskType"].name(),
        kms_key: key_of(&disk["diskEncryptionKey"]),
        subnet: nic["subnetwork"].path(),
        public_ip: !nic["accessConfigs"].list().is_empty(),
        forwards_ip: machine["canIpForward"] == true,
        network_tags: machine["tags"]["items"].texts(),
        service_account: account["email"].text(),
        scopes: account["scopes"].texts(),
        spot: machine["scheduling"]["provisioningModel"] == "SPOT",
        accelerators: machine["guestAccelerators"].list().iter().map(accelerator).collect(),
        user_data: metadata.remove(USER_DATA_KEY).unwrap_or_default(),
        metadata,
        labels,
    }
}

impl Template {
    /// What is not set is left out, so that a field which a later release adds outdates no machine.
    fn stamp(&self) -> String {
        let values = to_map(self);
        let entries = Self::fields().into_iter().filter(|declared| !["id", "name"].contains(&declared.name));
        let entries = entries.filter_map(|declared| {
            let value =
                Some(compare::essence(&declared, field(&values, declared.name))).filter(|text| text != "null")?;
            Some(format!("{}={}", declared.name, short_hash(&value, 8)))
        });
        entries.collect::<Vec<_>>().join(" ")
    }

    pub fn machine_labels(&self, mark: &Mark) -> Tags {
        self.labels.clone().into_iter().chain([(marks::LAUNCHED_LABEL.to_owned(), mark.cluster_id.clone())]).collect()
    }

    /// Neither a spot machine nor one with a GPU can be moved while it runs.
    pub fn on_host_maintenance(&self) -> &'static str {
        let has_gpu = GPU_SERIES.iter().any(|series| self.machine_type.starts_with(series));
        if self.spot || has_gpu || !self.accelerators.is_empty() { "TERMINATE" } else { "MIGRATE" }
    }

    fn properties(&self, mark: &Mark) -> Json {
        let (labels, stamp) = (self.machine_labels(mark), self.stamp());
        let own =
            [(USER_DATA_KEY, &self.user_data), (STAMP_KEY, &stamp)].into_iter().filter(|(_, text)| !text.is_empty());
        let metadata = self.metadata.iter().map(|(key, value)| (key.as_str(), value)).chain(own);
        let accelerators =
            self.accelerators.iter().map(|(name, count)| json!({"acceleratorType": name, "acceleratorCount": count}));
        json!({
            "machineType": self.machine_type,
            "canIpForward": self.forwards_ip,
            "disks": [{
                "boot": true,
                "autoDelete": true,
                "diskEncryptionKey": encryption(&self.kms_key),
                "initializeParams": {
                    "sourceImage": self.image,
                    "diskSizeGb": self.disk_size.to_string(),
                    "diskType": self.disk_type,
                    "labels": labels,
                },
            }],
            "networkInterfaces": [{
                "subnetwork": self.subnet,
                "accessConfigs": self.public_ip.then(|| json!([{"type": "ONE_TO_ONE_NAT"}])),
            }],
            "tags": {"items": self.network_tags},
            "serviceAccounts": given(&self.service_account).map(|email| json!([{"email": email, "scopes": self.scopes}])),
            "scheduling": {
                "provisioningModel": if self.spot { "SPOT" } else { "STANDARD" },
                "instanceTerminationAction": self.spot.then_some("STOP"),
                "automaticRestart": !self.spot,
                "onHostMaintenance": self.on_host_maintenance(),
            },
            "guestAccelerators": accelerators.collect::<Json>(),
            "metadata": {"items": metadata.map(|(key, value)| json!({"key": key, "value": value})).collect::<Json>()},
            "labels": labels,
        })
    }
}

#[async_trait]
impl Kind for Template {
    type Cloud = Gce;

    const KIND: &'static str = "gce.template";

    fn schema() -> Schema {
        Schema {
            exclusive: true,
            keeps_first_mark: true,
            check: check_name,
            risks: |changes, is_new| {
                let names: Vec<&str> = changes.iter().filter(|_| !is_new).map(|change| &*change.field).collect();
                Vec::from_iter(given(&names.join(", ")).map(|names| Danger::Roll.because(names)))
            },
            kops_types: &["InstanceTemplate"],
            read_actions: &["compute.instanceTemplates.list", "compute.instanceTemplates.get"],
            write_actions: &[
                "compute.instanceTemplates.create",
                "compute.instanceTemplates.delete",
                "compute.globalOperations.get",
            ],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_compute_instance_template",
            attributes: &[("id", Self::id)],
            resources,
            ..Mapping::EMPTY
        })
    }

    fn path(&self, gce: &Gce) -> String {
        let name = format!("{}-{}", self.name, short_hash(&self.stamp(), 8));
        given(&self.id).map_or(format!("projects/{}/global/instanceTemplates/{name}", gce.project), str::to_owned)
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let listed = gce.items(&format!("projects/{}/global/instanceTemplates", gce.project)).await?;
        // Someone else's template holds nothing, and has no name that one of these could take.
        Ok(seen(&listed, query, read).into_iter().filter(|seen| seen.ownership.concerns_cluster()).collect())
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let body = json!({"description": job.description(), "properties": self.properties(job.mark)});
        Ok(read(&gce.insert(&self.path(gce), body).await?))
    }
}

fn resources(subject: &Subject<'_>) -> Vec<Block> {
    let template: Template = terraform::typed(subject);
    let (labels, mut metadata) = (template.machine_labels(&subject.mark), template.metadata.clone());
    metadata.extend((!template.user_data.is_empty()).then(|| (USER_DATA_KEY.to_owned(), template.user_data.clone())));
    let disk = Block::new("disk").copy(
        &subject.spec,
        &[("source_image", Template::image), ("disk_size_gb", Template::disk_size), ("disk_type", Template::disk_type)],
    );
    let nic = Block::new("network_interface").copy(&subject.spec, &[("subnetwork", Template::subnet)]);
    let account = Block::new("service_account")
        .copy(&subject.spec, &[("email", Template::service_account), ("scopes", Template::scopes)]);
    let scheduling = Block::new("scheduling")
        .set("provisioning_model", if template.spot { "SPOT" } else { "STANDARD" })
        .set("instance_termination_action", if template.spot { "STOP" } else { "" })
        .set("preemptible", template.spot)
        .set("automatic_restart", !template.spot)
        .set("on_host_maintenance", template.on_host_maintenance());
    let accelerators = template.accelerators.iter().map(|(name, count)| {
        Block::new("guest_accelerator").set("type", name.as_str()).set("count", Value::Int((*count).into()))
    });
    let block = terraform::described(
        subject,
        &[
            ("machine_type", Template::machine_type),
            ("can_ip_forward", Template::forwards_ip),
            ("tags", Template::network_tags),
        ],
    )
    .set("name_prefix", crate::names::fit(&template.name, SHORT_PREFIX - 1) + "-")
    .set("labels", labels.clone())
    .set("metadata", metadata)
    .nest([disk.set("boot", true).set("labels", labels).nest(terraform::disk_key(subject.get(Template::kms_key)))])
    .nest([nic.nest(template.public_ip.then(|| Block::new("access_config"))), scheduling])
    .nest((!template.service_account.is_empty()).then_some(account))
    .nest(accelerators);
    vec![block.nest([Block::new("lifecycle").set("create_before_destroy", true)])]
}
