//! Whose each thing is. That follows from whose step made it, and not from prov's tags, which are under test.

use std::collections::BTreeMap;

use super::cloud::{Cloud, Key, Part};
use super::site::Site;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Owner {
    /// The VPC's owner.
    Site,
    Cluster(usize),
    /// An entry on one of the site's resources that both clusters may need, whichever of them added it.
    Shared,
}

pub struct Owners(BTreeMap<Key, Owner>);

impl Owners {
    /// What exists before any cluster does is the site's.
    pub fn new(cloud: &Cloud) -> Self {
        Self(cloud.facts.keys().map(|key| (key.clone(), Owner::Site)).collect())
    }

    pub fn of(&self, key: &Key) -> Option<Owner> {
        self.0.get(key).copied()
    }

    pub fn note_new(&mut self, cloud: &Cloud, actor: usize, site: &Site) {
        self.0.retain(|key, _| cloud.facts.contains_key(key));
        for key in cloud.facts.keys() {
            let owner = if is_shared(key, site) { Owner::Shared } else { Owner::Cluster(actor) };
            self.0.entry(key.clone()).or_insert(owner);
        }
    }

    pub fn part_of(&self, cloud: &Cloud, owner: Owner) -> Cloud {
        let mut part = cloud.clone();
        part.facts.retain(|key, _| self.of(key) == Some(owner));
        part
    }
}

fn is_shared(key: &Key, site: &Site) -> bool {
    let id = Some(&key.id);
    match &key.part {
        // A rule for one of a cluster's own security groups is that cluster's alone.
        Part::Rule(rule) => id == site.security_group.as_ref() && (rule.peer.contains('/') || rule.peer == key.id),
        Part::Tag(name) => id == site.subnet.as_ref() && name.starts_with("kubernetes.io/role/"),
        Part::Itself | Part::Object(_) => false,
    }
}
