//! The risks that only the manifests show: a protection that the applied spec has and the new one lacks.
//!
//! Both specs are resolved ones. Before the first apply, the applied one is null, and so has nothing that could be lost.

use super::concern::Concern;
use crate::names::count;
use crate::resource::{Danger, Phase};
use crate::value::Value;

pub(super) const KUBERNETES_VERSION: &str = "kubernetesVersion";
const MINUTES_A_DAY: i64 = 24 * 60;

pub(super) fn of_phase(phase: Phase, old: &Value, new: &Value) -> Vec<Concern> {
    let clusters = Pair { old: old.at("cluster"), new: new.at("cluster") };
    let mut concerns = Vec::new();
    match phase {
        Phase::Iam => {}
        Phase::Network => concerns.extend(api_access(clusters)),
        Phase::Cluster => {
            concerns.extend(version(clusters));
            concerns.extend(api_balancer(clusters));
            concerns.extend(audit(old, new));
            concerns.extend(backups(clusters.at("prov").at("etcdSnapshots")));
            concerns.extend(cluster_encryption(clusters));
            for (name, group) in (Pair { old, new }).at("groups").items("name") {
                concerns.extend(of_group(&name, group));
            }
        }
        Phase::Addons => concerns.extend(pod_encryption(clusters.at("networking"))),
    }
    concerns
}

/// One place in both specs.
#[derive(Clone, Copy)]
struct Pair<'a> {
    old: &'a Value,
    new: &'a Value,
}

impl<'a> Pair<'a> {
    fn at(self, key: &str) -> Self {
        Self { old: self.old.at(key), new: self.new.at(key) }
    }

    /// Each item of the new list, with the old one that has the same value for `key`.
    fn items(self, key: &'static str) -> impl Iterator<Item = (String, Self)> + 'a {
        self.new.items().iter().map(move |new| {
            let old = self.old.items().iter().find(|old| old.at(key) == new.at(key)).unwrap_or(&Value::Null);
            (new.at(key).to_string(), Self { old, new })
        })
    }

    fn becomes(self, value: impl Into<Value>) -> bool {
        *self.new == value.into() && self.old != self.new
    }

    fn is_dropped(self) -> bool {
        !self.old.is_empty() && self.new.is_empty()
    }
}

fn version(cluster: Pair<'_>) -> Option<Concern> {
    let Pair { old, new } = cluster.at(KUBERNETES_VERSION);
    let risk = Danger::Version.because(format!("Kubernetes {old} -> {new}"));
    (*old != Value::Null && old != new).then(|| Concern::about(KUBERNETES_VERSION, risk))
}

fn api_access(cluster: Pair<'_>) -> Option<Concern> {
    let access = cluster.at("kubernetesApiAccess");
    let is_closed = access.is_dropped() || (*cluster.old == Value::Null && access.new.is_empty());
    let detail = "the API is closed to everyone outside the cluster, kubectl and prov's rolls included";
    is_closed.then(|| Concern::about("kubernetesApiAccess", Danger::Lockout.because(detail)))
}

fn api_balancer(cluster: Pair<'_>) -> Option<Concern> {
    let kind = cluster.at("api").at("loadBalancer").at("type");
    let detail = "the API can no longer be reached from outside the network";
    (*cluster.old != Value::Null && kind.becomes("Internal"))
        .then(|| Concern::about("api.loadBalancer.type", Danger::Lockout.because(detail)))
}

fn weaker(subject: impl Into<String>, detail: impl Into<String>) -> Concern {
    Concern::about(subject, Danger::WeakerSecurity.because(detail))
}

fn of_group(name: &str, group: Pair<'_>) -> Vec<Concern> {
    let mut concerns = Vec::new();
    if group.at("instanceMetadata").at("httpTokens").becomes("optional") {
        concerns.push(weaker(name, "IMDSv2 is optional, so a forged request can fetch the machines' credentials"));
    }
    concerns.extend(disk(
        name,
        "the root volume",
        group.at("rootVolumeEncryption"),
        group.at("rootVolumeEncryptionKey"),
    ));
    for (device, volume) in group.at("volumes").items("device") {
        concerns.extend(disk(name, &format!("the volume {device}"), volume.at("encrypted"), volume.at("key")));
    }
    concerns
}

fn disk(subject: &str, name: &str, is_encrypted: Pair<'_>, key: Pair<'_>) -> Option<Concern> {
    if is_encrypted.becomes(false) {
        return Some(weaker(subject, format!("encryption of {name} is turned off")));
    }
    key.is_dropped().then(|| weaker(subject, format!("{name} is no longer encrypted with your KMS key")))
}

fn cluster_encryption(cluster: Pair<'_>) -> Vec<Concern> {
    let mut concerns = Vec::new();
    for (etcd, settings) in cluster.at("etcdClusters").items("name") {
        for (name, member) in settings.at("etcdMembers").items("name") {
            let subject = format!("etcd {etcd}/{name}");
            let mut is_encrypted = member.at("encryptedVolume");
            // A volume that exists stays as it is.
            if *member.old != Value::Null {
                is_encrypted.new = is_encrypted.old;
            }
            concerns.extend(disk(&subject, "its volume", is_encrypted, member.at("kmsKeyId")));
        }
    }
    let encryption = cluster.at("prov").at("encryption");
    if encryption.at("kmsKeyId").is_dropped() {
        concerns.push(weaker("prov.encryption", "keys and boot files are no longer encrypted with your KMS key"));
    }
    if cluster.at("prov").at("kmsKey").at("rootVolumes").is_dropped() {
        concerns.push(weaker("prov.kmsKey", "root volumes are no longer encrypted with your KMS key"));
    }
    if encryption.at("ageRecipients").is_dropped() {
        concerns.push(weaker("prov.encryption", "encryption of the private keys in the state store is turned off"));
    }
    if cluster.at("kubeAPIServer").at("anonymousAuth").becomes(true) {
        concerns.push(weaker("kubeAPIServer", "the API server takes requests with no credentials"));
    }
    concerns
}

fn pod_encryption(networking: Pair<'_>) -> Option<Concern> {
    let is_on = |networking: &Value| {
        !networking.at("cilium").at("enableEncryption").is_empty()
            || !networking.at("calico").at("wireguardEnabled").is_empty()
    };
    (is_on(networking.old) && !is_on(networking.new))
        .then(|| weaker("networking", "encryption of the traffic between pods is turned off"))
}

fn api_flags(spec: &Value) -> &Value {
    spec.at("cluster").at("kubeAPIServer").at("flags")
}

/// Whether the audit policy, if a file asset gives it, lets any request be logged.
fn policy_logs(spec: &Value) -> bool {
    let owners = spec.at("groups").items().iter().chain([spec.at("cluster")]);
    let mut files = owners.flat_map(|owner| owner.at("fileAssets").items());
    let file = files.find(|file| file.at("path") == api_flags(spec).at("audit-policy-file"));
    let policy = file.and_then(|file| serde_yaml::from_str::<Value>(file.at("content").as_str()?).ok());
    let Some(policy) = policy.filter(|policy| policy.as_map().is_some()) else { return true };
    // The first rule that matches counts, and one with nothing but a level matches every request.
    for rule in policy.at("rules").items() {
        if rule.at("level").as_str() != Some("None") {
            return true;
        }
        if rule.as_map().is_some_and(|rule| rule.keys().all(|key| key == "level" || key == "omitStages")) {
            break;
        }
    }
    false
}

fn audit(old: &Value, new: &Value) -> Option<Concern> {
    let flags = Pair { old: api_flags(old), new: api_flags(new) };
    let backends = [("audit-log-path", "log file"), ("audit-webhook-config-file", "webhook")];
    let logs = |spec: &Value| {
        let has = |flag| !api_flags(spec).at(flag).is_empty();
        has("audit-policy-file") && backends.iter().any(|(flag, _)| has(flag)) && policy_logs(spec)
    };
    if !logs(old) {
        return None;
    }
    if !logs(new) {
        return Some(weaker("kubeAPIServer", "audit logging is turned off"));
    }
    let (_, backend) = backends.iter().find(|(flag, _)| flags.at(flag).is_dropped())?;
    Some(weaker("kubeAPIServer", format!("audit logging to the {backend} is turned off")))
}

fn backups(snapshots: Pair<'_>) -> Option<Concern> {
    let number = |value: &Value, key: &str| if let Value::Int(number) = value.at(key) { Some(*number) } else { None };
    // How many minutes back the oldest snapshot goes.
    let reach = |snapshots: &Value| match number(snapshots, "keep") {
        Some(kept) => Some(kept * number(snapshots, "everyMinutes")?),
        None => Some(number(snapshots, "thinnedOverDays")? * MINUTES_A_DAY),
    };
    let time = |minutes: i64| match usize::try_from(minutes).unwrap_or_default() {
        minutes if minutes % 1440 == 0 => count(minutes / 1440, "day"),
        minutes if minutes % 60 == 0 => count(minutes / 60, "hour"),
        minutes => count(minutes, "minute"),
    };
    let mut losses = Vec::new();
    let (old_interval, new_interval) = (number(snapshots.old, "everyMinutes")?, number(snapshots.new, "everyMinutes")?);
    if new_interval > old_interval {
        losses.push(format!("are taken every {}, not every {}", time(new_interval), time(old_interval)));
    }
    let (old_reach, new_reach) = (reach(snapshots.old)?, reach(snapshots.new)?);
    if new_reach < old_reach {
        losses.push(format!("go back {}, not {}, and the older ones are deleted", time(new_reach), time(old_reach)));
    }
    let risk = Danger::FewerBackups.because(format!("snapshots {}", losses.join("; they ")));
    (!losses.is_empty()).then(|| Concern::about("etcd", risk))
}
