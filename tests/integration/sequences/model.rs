//! What the test knows of a cluster from the steps so far, and so how the next step must end.

use std::collections::{BTreeMap, BTreeSet};

use super::NAMES;
use super::cloud::{Cloud, EtcdVolume, Key, Part};
use super::config::{ACCESS_CIDRS, Config, FIRST_MINOR};
use super::steps::{Outcome, Step};
use crate::support::*;

pub struct Cluster {
    pub index: usize,
    /// The manifest as its author has it. An edit that is refused is taken back.
    pub config: Config,
    pub revisions: BTreeMap<u64, Config>,
    /// Whether an update of all phases has succeeded. No step rolls, so the control plane runs `FIRST_MINOR` ever after.
    pub was_built: bool,
    pub is_being_deleted: bool,
    pub is_deleted: bool,
    /// The CIDRs that surely have access. It is unknown until the network phase has succeeded.
    open_to: Option<BTreeSet<&'static str>>,
    /// The highest version that a step has stored, which a new worker may have booted.
    highest_minor: u8,
    has_snapshot: bool,
}

#[derive(Debug, PartialEq)]
pub enum Expectation {
    Success,
    Refusal,
    /// The model does not say, but a refusal must come before any write.
    SuccessOrRefusal,
}

/// Whether the volume cannot stay if the cluster is to be as configured.
pub fn is_replaced(volume: &EtcdVolume<'_>, config: &Config) -> bool {
    volume.name.contains(".etcd-events.") && volume.has_kms_key != config.has_kms_key
}

impl Cluster {
    pub fn new(index: usize) -> Self {
        Self {
            index,
            config: Config::first(),
            revisions: BTreeMap::new(),
            was_built: false,
            is_being_deleted: false,
            is_deleted: false,
            open_to: None,
            highest_minor: FIRST_MINOR,
            has_snapshot: false,
        }
    }

    pub fn name(&self) -> &'static str {
        NAMES[self.index]
    }

    /// How a step must end if none of its calls is denied. `own` is what the cluster has before it.
    pub fn expect(&self, step: &Step, own: &Cloud) -> Expectation {
        if step.is_delete() {
            return Expectation::Success;
        }
        let replaces_data = own.etcd_volumes().iter().any(|volume| is_replaced(volume, &step.config));
        let lacks_consent = replaces_data && !step.allows_data_loss;
        let lowers_or_skips = ![FIRST_MINOR, FIRST_MINOR + 1].contains(&step.config.minor);
        if lacks_consent || lowers_or_skips {
            // Another phase may not have read what shows the harm.
            return if step.covers("cluster") { Expectation::Refusal } else { Expectation::SuccessOrRefusal };
        }
        let may_lower_a_worker = step.config.minor < self.highest_minor;
        let may_wait_for_another_phase = step.phase == Some("cluster");
        if may_lower_a_worker || may_wait_for_another_phase {
            Expectation::SuccessOrRefusal
        } else {
            Expectation::Success
        }
    }

    /// Whether it surely needs this shared rule or tag.
    pub fn needs(&self, shared: &Key) -> bool {
        let Some(open_to) = &self.open_to else { return false };
        match &shared.part {
            Part::Rule(rule) if ACCESS_CIDRS.contains(&rule.peer.as_str()) => open_to.contains(rule.peer.as_str()),
            _ => true,
        }
    }

    pub fn note(&mut self, step: &Step, outcome: &Outcome, world: &World) {
        if step.is_delete() {
            self.is_being_deleted = true;
            self.is_deleted = outcome.is_success();
            self.open_to = None;
            return;
        }
        if !outcome.is_success() && !outcome.met_denial {
            return;
        }
        self.config = step.config.clone();
        self.highest_minor = self.highest_minor.max(step.config.minor);
        self.was_built |= outcome.is_success() && step.phase.is_none();
        if outcome.is_success() && step.covers("network") {
            self.open_to = Some(step.config.access.clone());
        } else if let Some(open_to) = &mut self.open_to {
            open_to.retain(|cidr| step.config.access.contains(cidr));
        }
        let latest = items(&self.record(world)["revisions"]).iter().filter_map(|one| one["number"].as_u64()).max();
        self.revisions.entry(latest.unwrap()).or_insert(step.config.clone());
    }

    /// Does what the control plane's agent would, as soon as the cluster is built. Returns whether it did so now.
    pub fn store_first_snapshot(&mut self, world: &World) -> bool {
        if self.has_snapshot || !self.was_built {
            return false;
        }
        let place = text(&self.record(world)["outputs"]["stateFolder"]);
        let (bucket, folder) = place.split_once('/').unwrap();
        let key = format!("{folder}/snapshots/first.db");
        world.aws("s3.put_object", json!({"Bucket": bucket, "Key": key, "Body": self.name()}));
        self.has_snapshot = true;
        true
    }

    fn record(&self, world: &World) -> Json {
        serde_json::from_str(&world.read(&format!("state/prov/clusters/{}/cluster.json", self.name()))).unwrap()
    }
}
