//! Cloud KMS keeps a key's name, and its key ring, after the key material is destroyed. So a key with no usable
//! version counts as gone, and a create under its name gives it a new version.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use crate::cloud::gce::iam::policy::{Holder, Policy, member};
use crate::cloud::gce::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault};
use crate::resource::FaultClass;

const USER_ROLE: &str = "roles/cloudkms.cryptoKeyEncrypterDecrypter";
/// The domains of the service agents of Compute Engine and Cloud Storage.
const AGENT_DOMAINS: [&str; 2] =
    ["compute-system.iam.gserviceaccount.com", "gs-project-accounts.iam.gserviceaccount.com"];
const DAY: u64 = 24 * 60 * 60;
const DEFAULT_WINDOW: i32 = 30;

fields! {
    /// A symmetric Cloud KMS key in the region. Deleting it schedules the destruction of all its versions.
    pub struct KmsKey {
        /// Its whole name, as disks and buckets take it.
        id: String => output,
        /// It is made if it is missing, and never deleted.
        key_ring: String => required key locator replace max(63),
        name: String => required key locator replace max(63),
        /// The days between new primary versions. Without it, the key is not rotated.
        rotation_days: Option<i32>,
        /// For how many days a destroyed version can be restored: 1 to 120. Default: 30.
        deletion_window: Option<i32> => optional fixed,
        /// Lets the project's service agents of Compute Engine and Cloud Storage use it, as disks and buckets need.
        service_agents: bool,
        non_default_settings: NonDefault => watched,
        labels: Tags => merged,
    }
}

fn check(spec: &Map) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    for name in ["key_ring", "name"] {
        if field(spec, name).as_str().is_some_and(|text| text.is_empty() || !text.chars().all(is_allowed)) {
            return Err(format!("`{name}` must be letters, digits, `_` and `-`"));
        }
    }
    for (name, most) in [("rotation_days", 36_500), ("deletion_window", 120)] {
        if matches!(field(spec, name), Value::Int(days) if !(1..=most).contains(days)) {
            return Err(format!("`{name}` must be 1 to {most} days"));
        }
    }
    Ok(())
}

fn seconds(days: i32) -> u64 {
    u64::from(days.unsigned_abs()) * DAY
}

/// As Google writes a duration.
fn duration(days: i32) -> String {
    format!("{}s", seconds(days))
}

fn days(duration: &Json) -> Option<i32> {
    let seconds: f64 = duration.as_str()?.strip_suffix('s')?.parse().ok()?;
    Some((seconds / DAY as f64) as i32)
}

/// The versions that still hold key material and are not scheduled to lose it, the oldest first.
async fn live_versions(gce: &Gce, key: &str) -> Outcome<Vec<Json>> {
    let mut versions = gce.pages(Api::Kms.get(format!("{key}/cryptoKeyVersions")), "cryptoKeyVersions").await?;
    versions.retain(|version| !version["state"].text().starts_with("DESTROY"));
    versions.sort_by_key(|version| version["name"].name().parse::<u64>().unwrap_or_default());
    Ok(versions)
}

/// Cloud Storage makes its service agent when it is first asked for it. Both are named after the project's number.
async fn service_agents(gce: &Gce) -> Outcome<[String; 2]> {
    let agent = gce.send(Api::Storage.get(format!("projects/{}/serviceAccount", gce.project))).await?;
    let email = agent["email_address"].text();
    let name = email.split('@').next().unwrap_or_default();
    Ok(AGENT_DOMAINS.map(|domain| member(&format!("{name}@{domain}"))))
}

async fn has_service_agents(gce: &Gce, key: &str) -> Outcome<bool> {
    let policy = Policy::read(gce, Holder::Key(key)).await?;
    let users: Vec<String> = policy.grants().filter(|(role, _)| role == USER_ROLE).map(|(_, user)| user).collect();
    if !AGENT_DOMAINS.iter().all(|domain| users.iter().any(|user| user.ends_with(domain))) {
        return Ok(false);
    }
    Ok(service_agents(gce).await?.iter().all(|agent| users.contains(agent)))
}

impl KmsKey {
    fn ring_path(&self, gce: &Gce) -> String {
        format!("projects/{}/locations/{}/keyRings/{}", gce.project, gce.region, self.key_ring)
    }

    fn key_path(&self, gce: &Gce) -> String {
        format!("{}/cryptoKeys/{}", self.ring_path(gce), self.name)
    }

    fn of(key: &Json) -> Self {
        let id = key["name"].text();
        Self {
            key_ring: id.split('/').nth(5).unwrap_or_default().to_owned(),
            name: key["name"].name(),
            rotation_days: days(&key["rotationPeriod"]),
            deletion_window: days(&key["destroyScheduledDuration"]).or(Some(DEFAULT_WINDOW)),
            service_agents: false,
            non_default_settings: non_default::among([("primary.state", key["primary"]["state"].text(), "ENABLED")]),
            labels: key["labels"].labels(),
            id,
        }
    }

    /// Another owner's key holds its name even when it has been destroyed.
    async fn read(gce: &Gce, query: &Query, path: &str) -> Outcome<Option<Seen<Self>>> {
        let Some(key) = gce.send(Api::Kms.get(path)).await.or_absent()? else { return Ok(None) };
        let ownership = marks::ownership(&key, &query.cluster);
        if !ownership.concerns_cluster() {
            return Ok(Some(Seen::new(ownership, Self::of(&key))));
        }
        if live_versions(gce, path).await?.is_empty() {
            return Ok(None);
        }
        let service_agents = has_service_agents(gce, path).await?;
        Ok(Some(Seen::new(ownership, Self { service_agents, ..Self::of(&key) })))
    }

    /// With no period, both fields are left out, which ends the rotation.
    async fn set_rotation(gce: &Gce, path: &str, days: Option<i32>) -> Outcome {
        let next = days.map(|days| SystemTime::now() + Duration::from_secs(seconds(days)));
        let next = next.map(|time| humantime::format_rfc3339_seconds(time).to_string());
        let body = json!({"rotationPeriod": days.map(duration), "nextRotationTime": next});
        gce.send(Api::Kms.patch(path, body).with("updateMask", "rotationPeriod,nextRotationTime")).await.map(drop)
    }

    async fn set_labels(gce: &Gce, path: &str, labels: Tags) -> Outcome {
        gce.send(Api::Kms.patch(path, json!({"labels": labels})).with("updateMask", "labels")).await.map(drop)
    }

    /// Gives a destroyed key of the cluster's a new version. The update that follows makes that the primary one.
    async fn revive(&self, gce: &Gce, job: &Job<'_>, conflict: Fault) -> Outcome<Self> {
        let path = self.key_path(gce);
        let key = gce.send(Api::Kms.get(&path)).await?;
        let is_ours = marks::ownership(&key, &job.mark.cluster).concerns_cluster();
        if !is_ours || !live_versions(gce, &path).await?.is_empty() {
            return Err(conflict);
        }
        let old = Self::of(&key);
        if self.deletion_window.is_some() && self.deletion_window != old.deletion_window {
            let days = old.deletion_window.unwrap_or(DEFAULT_WINDOW);
            return Err(Fault::fatal(format!("{path} keeps the deletion window of {days} days that it was made with")));
        }
        let service_agents = has_service_agents(gce, &path).await?;
        let labels = marks::labels(job.mark, &self.labels);
        Self::set_labels(gce, &path, labels.clone()).await?;
        gce.send(Api::Kms.post(format!("{path}/cryptoKeyVersions"), json!({}))).await?;
        Ok(Self { labels, service_agents, ..old })
    }

    /// Makes the newest version that is left the primary one, and enables it.
    async fn repair_primary(gce: &Gce, path: &str) -> Outcome {
        let versions = live_versions(gce, path).await?;
        let newest = versions.last().ok_or_else(|| Fault::new(FaultClass::Unseen, format!("{path} has no version")))?;
        if newest["state"] == "DISABLED" {
            let enable = Api::Kms.patch(newest["name"].text(), json!({"state": "ENABLED"}));
            gce.send(enable.with("updateMask", "state")).await?;
        }
        let body = json!({"cryptoKeyVersionId": newest["name"].name()});
        gce.send(Api::Kms.post(format!("{path}:updatePrimaryVersion"), body)).await.map(drop)
    }
}

#[async_trait]
impl Kind for KmsKey {
    type Cloud = Gce;

    const KIND: &'static str = "gce.kms_key";

    fn schema() -> Schema {
        Schema {
            holds_data: true,
            check,
            read_actions: &[
                "cloudkms.cryptoKeys.get",
                "cloudkms.cryptoKeys.getIamPolicy",
                "cloudkms.cryptoKeyVersions.list",
                "resourcemanager.projects.get",
            ],
            write_actions: &[
                "cloudkms.cryptoKeys.create",
                "cloudkms.keyRings.create",
                "cloudkms.cryptoKeys.update",
                "cloudkms.cryptoKeys.setIamPolicy",
                "cloudkms.cryptoKeyVersions.create",
                "cloudkms.cryptoKeyVersions.update",
                "cloudkms.cryptoKeyVersions.destroy",
            ],
            ..Self::base("cloudkms", Phase::Cluster)
        }
    }

    fn permissions() -> Permissions {
        Permissions { on_request: true, ..Permissions::default() }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_kms_crypto_key",
            attributes: &[("id", Self::id)],
            resources,
            ..Mapping::EMPTY
        })
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let path_of = |task: &Self| if task.id.is_empty() { task.key_path(gce) } else { task.id.clone() };
        let named = Self::tasks(query).into_iter().filter(|task| !task.id.is_empty() || !task.name.is_empty());
        let paths: BTreeSet<String> = named.map(|task| path_of(&task)).collect();
        let mut keys = Vec::new();
        for path in paths {
            keys.extend(Self::read(gce, query, &path).await?);
        }
        Ok(keys)
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let rings = format!("projects/{}/locations/{}/keyRings", gce.project, gce.region);
        match gce.send(Api::Kms.post(rings, json!({})).with("keyRingId", &self.key_ring)).await {
            Err(fault) if fault.class != FaultClass::Exists => return Err(fault),
            _ => {}
        }
        let body = json!({
            "purpose": "ENCRYPT_DECRYPT",
            "labels": marks::labels(job.mark, &self.labels),
            "destroyScheduledDuration": self.deletion_window.map(duration),
        });
        let call = Api::Kms.post(format!("{}/cryptoKeys", self.ring_path(gce)), body);
        match gce.send(call.with("cryptoKeyId", &self.name)).await {
            Err(conflict) if conflict.class == FaultClass::Exists => self.revive(gce, job, conflict).await,
            made => Ok(Self::of(&made?)),
        }
    }

    async fn update(&self, gce: &Gce, old: &Self, job: &Job<'_>) -> Outcome {
        let path = &old.id;
        if !old.non_default_settings.is_empty() {
            Self::repair_primary(gce, path).await?;
        }
        if self.rotation_days != old.rotation_days {
            Self::set_rotation(gce, path, self.rotation_days).await?;
        }
        if self.service_agents != old.service_agents {
            let agents = service_agents(gce).await?;
            let change = |policy: &mut Policy| {
                agents.iter().for_each(|agent| policy.set(USER_ROLE, agent, self.service_agents));
            };
            Policy::edit(gce, Holder::Key(path), change).await?;
        }
        if self.labels != old.labels || job.remark {
            let current = gce.send(Api::Kms.get(path)).await?;
            Self::set_labels(gce, path, marks::relabelled(&current, &old.labels, &self.labels, job.mark)).await?;
        }
        Ok(())
    }

    /// The rotation ends first, since it would give the key a new version.
    async fn delete(&self, gce: &Gce, _: &Ownership) -> Outcome {
        if self.rotation_days.is_some() {
            Self::set_rotation(gce, &self.id, None).await?;
        }
        for version in live_versions(gce, &self.id).await? {
            gce.send(Api::Kms.post(format!("{}:destroy", version["name"].text()), json!({}))).await?;
        }
        Ok(())
    }
}

fn resources(key: &Subject<'_>) -> Vec<Block> {
    let period = |name| key.get(name).parse_into::<i32>().map(duration).unwrap_or_default();
    let ring = key.companion("google_kms_key_ring", "ring").set("name", key.get(KmsKey::key_ring));
    let block = key
        .resource(&[("name", KmsKey::name)])
        .set("key_ring", key.references().name(format!("{}.id", ring.address())))
        .set("rotation_period", period(KmsKey::rotation_days))
        .set("destroy_scheduled_duration", period(KmsKey::deletion_window));
    let mut blocks = vec![terraform::labelled(key, block), ring.set("location", key.region())];
    if key.has(KmsKey::service_agents) {
        let number = key.look_up(Block::labelled(["data", "google_project", "current"]), "number");
        let storage = Block::labelled(["data", "google_storage_project_service_account", "current"]);
        let compute = member(&format!("service-{number}@{}", AGENT_DOMAINS[0]));
        for (name, agent) in [("compute", compute.into()), ("storage", key.look_up(storage, "member"))] {
            let grant = key.companion("google_kms_crypto_key_iam_member", name).set("crypto_key_id", key.own("id"));
            blocks.push(grant.set("role", USER_ROLE).set("member", agent));
        }
    }
    blocks
}
