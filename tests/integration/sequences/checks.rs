//! What must hold after each step. Each check returns what is wrong.

use std::collections::BTreeSet;

use super::cloud::{Cloud, FILES, GROUPS, Key, Part};
use super::config::ACCESS_CIDRS;
use super::model::{Cluster, Expectation, is_replaced};
use super::owners::{Owner, Owners};
use super::site::Site;
use super::steps::{Outcome, Step};
use crate::support::*;

/// One step of one cluster. The model and the owners are those from before it.
pub struct Transition<'a> {
    pub step: &'a Step,
    pub outcome: &'a Outcome,
    pub cluster: &'a Cluster,
    pub neighbour: &'a Cluster,
    pub site: &'a Site,
    pub owners: &'a Owners,
    pub before: &'a Cloud,
    pub after: &'a Cloud,
}

impl Transition<'_> {
    pub fn check(&self, world: &World) {
        let own = self.owners.part_of(self.before, self.actor());
        let mut faults = [self.wrong_ending(&own), self.changes_to_others(), self.additions_to_others()].concat();
        if self.step.is_delete() {
            faults.extend(self.leftovers(&own));
        } else {
            faults.extend([self.lost_data(&own), self.duplicate_volumes(&own), self.lost_workers(&own)].concat());
            if self.outcome.is_success() {
                faults.extend([self.differences_from_manifest(), self.pending_changes(world)].concat());
            }
        }
        let Ran { stdout, stderr, .. } = &self.outcome.ran;
        assert!(faults.is_empty(), "{}\n\nThe step printed:\n{stdout}{stderr}", faults.join("\n"));
    }

    fn actor(&self) -> Owner {
        Owner::Cluster(self.cluster.index)
    }

    fn is_new(&self, key: &Key) -> bool {
        !self.before.facts.contains_key(key)
    }

    fn has_changed(&self, key: &Key) -> bool {
        self.before.facts.get(key) != self.after.facts.get(key)
    }

    /// Without this, a prov that refused everything would pass.
    fn wrong_ending(&self, own: &Cloud) -> Vec<String> {
        let ran = &self.outcome.ran;
        let expected = self.cluster.expect(self.step, own);
        let is_refusal = [1, 3].contains(&ran.code) && ran.writes().is_empty();
        let has_run = ran.code == 0 || (ran.code == 1 && self.outcome.met_denial);
        let is_right = match expected {
            Expectation::Success => has_run,
            Expectation::Refusal => is_refusal,
            Expectation::SuccessOrRefusal => has_run || is_refusal,
        };
        if is_right {
            Vec::new()
        } else {
            vec![format!("expected {expected:?}, but it exited with {} after {:?}", ran.code, ran.writes())]
        }
    }

    fn changes_to_others(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for (key, old) in self.before.facts.iter().filter(|(key, _)| self.has_changed(key)) {
            let owner = self.owners.of(key).unwrap();
            let is_allowed = if owner == Owner::Shared { !self.neighbour.needs(key) } else { owner == self.actor() };
            if !is_allowed {
                let new = self.after.facts.get(key).map_or("nothing".to_owned(), Json::to_string);
                faults.push(format!("it changed {key:?} of {owner:?} from {old} to {new}"));
            }
        }
        faults
    }

    fn additions_to_others(&self) -> Vec<String> {
        let is_allowed = |key: &Key| match self.owners.of(&key.with(Part::Itself)) {
            Some(Owner::Site) => self.may_add_to_site(key),
            Some(owner) => owner == self.actor(),
            None => true,
        };
        let added = self.after.facts.keys().filter(|key| self.is_new(key) && !is_allowed(key));
        added.map(|key| format!("it added {key:?} to another owner's resource")).collect()
    }

    fn may_add_to_site(&self, key: &Key) -> bool {
        match &key.part {
            Part::Tag(name) => {
                name.starts_with("prov/") || (key.kind == "Subnets" && name.starts_with("kubernetes.io/"))
            }
            Part::Rule(_) => self.site.security_group.as_ref() == Some(&key.id),
            Part::Object(path) => path.contains(&format!("/{}/", self.cluster.name())),
            Part::Itself => false,
        }
    }

    fn lost_data(&self, own: &Cloud) -> Vec<String> {
        let mut volumes = own.etcd_volumes();
        volumes.retain(|volume| !(self.step.allows_data_loss && is_replaced(volume, &self.step.config)));
        let volumes = volumes.iter().map(|volume| volume.key).filter(|key| !self.after.facts.contains_key(key));
        let is_snapshot = |key: &Key| matches!(&key.part, Part::Object(path) if path.contains("/snapshots/"));
        let is_private_key = |key: &Key| key.kind == FILES && key.id.contains("/prov/keys/");
        let files = own.facts.keys().filter(|key| (is_snapshot(key) || is_private_key(key)) && self.has_changed(key));
        volumes.chain(files).map(|key| format!("it lost the data of {key:?} without consent")).collect()
    }

    /// etcd could start on an empty volume that stands beside the real one.
    fn duplicate_volumes(&self, own: &Cloud) -> Vec<String> {
        let mut kept = own.etcd_volumes();
        kept.retain(|volume| !(self.step.allows_data_loss && is_replaced(volume, &self.step.config)));
        let mut names: BTreeSet<&str> = kept.iter().map(|volume| volume.name).collect();
        let new = self.after.etcd_volumes().into_iter().filter(|volume| self.is_new(volume.key));
        new.filter(|volume| !names.insert(volume.name))
            .map(|volume| format!("it made a second {}", volume.name))
            .collect()
    }

    /// The names and sizes of the Auto Scaling groups that the manifest asks for.
    fn wanted_groups(&self) -> Vec<(String, u8)> {
        let workers = self.step.config.workers.iter();
        workers.map(|(group, size)| (format!("{group}.{}", self.cluster.name()), *size)).collect()
    }

    fn group_after(&self, name: &str) -> Option<&Json> {
        self.after.facts.get(&Key { kind: GROUPS, id: name.into(), part: Part::Itself })
    }

    /// A group may go only with `--prune`, and only once all that the manifest has in its place exists.
    fn lost_workers(&self, own: &Cloud) -> Vec<String> {
        if self.step.prunes && self.wanted_groups().iter().all(|(name, _)| self.group_after(name).is_some()) {
            return Vec::new();
        }
        let gone = own.worker_groups().into_iter().filter(|name| self.group_after(name).is_none());
        gone.map(|name| format!("it deleted {name} without --prune, or before the other groups were made")).collect()
    }

    /// What the cluster has after the step.
    fn own_after(&self) -> Cloud {
        let mut own = self.after.clone();
        own.facts.retain(|key, _| self.owners.of(key).is_none_or(|owner| owner == self.actor()));
        own
    }

    /// An empty plan is only prov's word, so some settings are also looked up in the emulator.
    fn differences_from_manifest(&self) -> Vec<String> {
        let own = self.own_after();
        let config = &self.step.config;
        let mut faults = Vec::new();
        if self.step.covers("cluster") {
            for (name, size) in self.wanted_groups() {
                if self.group_after(&name).is_none_or(|group| group["MaxSize"] != size) {
                    faults.push(format!("{name} does not have the size {size}"));
                }
            }
            if self.step.prunes && own.worker_groups().len() != config.workers.len() {
                faults.push(format!("after --prune, there are the groups {:?}", own.worker_groups()));
            }
            let volumes = own.etcd_volumes();
            let is_right = |volume| !is_replaced(volume, config) && own.tag(volume.key, "team") == config.team;
            if volumes.len() != 2 || !volumes.iter().all(is_right) {
                faults.push("the etcd volumes are not those of the manifest".into());
            }
        }
        if self.step.covers("network") {
            let is_own_group = |key: &Key| own.facts.contains_key(&key.with(Part::Itself));
            let peers = own.facts.keys().filter_map(|key| match &key.part {
                Part::Rule(rule) if is_own_group(key) => Some(rule.peer.as_str()),
                _ => None,
            });
            let open_to: BTreeSet<&str> = peers.filter(|peer| ACCESS_CIDRS.contains(peer)).collect();
            if open_to != config.access {
                faults.push(format!("its security groups are open to {open_to:?}, not to {:?}", config.access));
            }
        }
        faults
    }

    fn pending_changes(&self, world: &World) -> Vec<String> {
        let preview = self.step.preview_again(world).writes_nothing();
        if preview.code == 0 {
            Vec::new()
        } else {
            vec![format!("the next plan is not empty:\n{}{}", preview.stdout, preview.stderr)]
        }
    }

    fn leftovers(&self, own: &Cloud) -> Vec<String> {
        let left = own.facts.keys().filter(|key| self.outcome.is_success() && self.after.facts.contains_key(key));
        // A resource's tags and rules would only repeat it.
        let left = left.filter(|key| key.part == Part::Itself || !own.facts.contains_key(&key.with(Part::Itself)));
        left.map(|key| format!("the delete left {key:?}")).collect()
    }
}

/// After both deletes, the shared rules and tags must be gone too.
pub fn nothing_is_left(empty: &Cloud, last: &Cloud) {
    let left: Vec<&Key> = last.facts.keys().filter(|key| !empty.facts.contains_key(key)).collect();
    assert!(left.is_empty(), "both clusters are deleted, and these are left: {left:#?}");
}
