//! The stored form of a cluster or a stack.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Revision, RevisionContent, Version};
use crate::diag::{Diagnostic, Diagnostics, Source};
use crate::model::Overlay;
use crate::plugin::Description;
use crate::resource::{Lifecycle, Locator, Owner, Phase};
use crate::spec::{Allocations, Defaults, KopsDefault, Manifest, ManifestKind, parse_manifests};
use crate::value::Map;

/// Version 2 adds `defaults`, `deniedDefaults` and `checksums`. A record with none of them is written as version 1, so
/// that a team with an older prov can go on using it.
const FORMAT_VERSION: u64 = 2;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterRecord {
    format_version: u64,
    /// For a stack, `stack/NAME`.
    pub name: String,
    /// The value of the `prov/cluster` tag.
    pub id: String,
    /// Pinned by the first apply.
    pub account: Option<String>,
    pub region: Option<String>,
    pub manifests: Vec<StoredManifest>,
    pub overlays: Vec<Overlay>,
    pub feature_flags: BTreeMap<String, bool>,
    pub allocations: Allocations,
    /// Those of kops's defaults that it was created with, or that `upgrade cluster` has accepted since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub defaults: Defaults,
    /// Those of them that an apply was denied the permissions for, and goes without.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub denied_defaults: Defaults,
    /// What publishers gave for the downloads that prov's own table lacks, by path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checksums: BTreeMap<String, String>,
    /// Where to look for resources that no tag search finds, should they leave the manifest.
    pub locators: BTreeSet<Locator>,
    /// The digest of the configuration that each phase last applied; empty while an apply is unfinished.
    pub applied: BTreeMap<Phase, String>,
    /// Resources that carry the cluster's name and that `--adopt` did not take over.
    pub left_alone: BTreeSet<String>,
    /// The names of the secrets that the user has stored, so that a run knows them without reading one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<String>,
    /// The models' `outputs`, such as the API's address, as of the last apply of the cluster phase.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, String>,
    /// What spares a run the download of objects that have not changed, by resource id. Any of it may be dropped.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub receipts: BTreeMap<String, String>,
    /// Hashes of what each task last applied, by which a preview tells drift from a change. Any of it may be dropped.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub last_applied: BTreeMap<String, String>,
    /// The stored manifest had `deletionProtection`, before this run put another in its place.
    #[serde(skip)]
    pub was_protected: bool,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<Revision>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<Retired>,
    /// There from a roll's first step until it has finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<UnfinishedRoll>,
    /// A stack's outputs, once it has been applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exports: Option<Map>,
    /// Those of the stacks that it uses, as last seen.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub imports: BTreeMap<String, Map>,
    /// The kinds that a stack may have resources of. It reads no others.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub kinds: BTreeSet<String>,
    /// What each of a stack's plugins last said of itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, Description>,
    /// The plugins that have failed to say it again in this run, with why.
    #[serde(skip)]
    pub broken_plugins: BTreeMap<String, String>,
    /// The `--lifecycle-overrides` that it was applied with, which a controller keeps to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overrides: BTreeMap<String, Lifecycle>,
    /// Why a controller must leave it alone until the next plain apply, if it must.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hands_off: Option<HandsOff>,
    /// The controller's source that declares it, and that alone may delete it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared_by: Option<String>,
    /// The configuration that stays stored while a run works with an earlier one.
    #[serde(skip)]
    set_aside: Option<RevisionContent>,
    /// The version and content that the store holds.
    #[serde(skip)]
    pub(super) stored: Option<(Version, Vec<u8>)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredManifest {
    pub kind: ManifestKind,
    pub name: String,
    /// As the user wrote it.
    pub text: String,
    /// A group that left the manifest, and is kept until `--prune`.
    pub left: bool,
    /// An SSH key that was stored by its own command, and so is not expected in the user's files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub standalone: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HandsOff {
    /// A delete has begun.
    Deleting,
    Terraform,
    /// The workers wait for the control plane to be rolled.
    Upgrading,
}

/// Boot files that one apply replaced.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retired {
    pub resources: BTreeSet<String>,
    /// The last one that used them.
    pub revision: u64,
    /// Those that were launched to use them.
    pub machines: BTreeSet<String>,
}

/// What a roll cannot see in the cloud when it is run again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnfinishedRoll {
    /// The machines that ran before it began.
    #[serde(default)]
    pub veterans: BTreeSet<String>,
    /// The machines that `--force` chose, by group.
    pub forced: BTreeMap<String, BTreeSet<String>>,
    /// The sizes of the groups that `Recreate` has emptied.
    pub sizes: BTreeMap<String, usize>,
}

impl StoredManifest {
    pub fn of(manifest: &Manifest) -> Self {
        Self {
            kind: manifest.kind,
            name: manifest.name.clone(),
            text: manifest.text.clone(),
            left: false,
            standalone: false,
        }
    }

    /// What was stored had been accepted, so fields that prov lacks only warn.
    pub fn parse(&self) -> Result<Vec<Manifest>, Diagnostics> {
        parse_manifests(&Source::new(format!("<stored {} {}>", self.kind, self.name), &self.text), true)
    }
}

impl ClusterRecord {
    pub fn new(name: &str) -> Self {
        let mut record = Self { name: name.to_owned(), id: uuid::Uuid::new_v4().to_string(), ..Self::default() };
        if !record.is_stack() {
            record.defaults = KopsDefault::all();
        }
        record
    }

    pub fn owner(&self) -> Owner {
        Owner { name: self.name.clone(), id: self.id.clone() }
    }

    pub fn revision(&self, number: u64) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.number == number)
    }

    pub fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    /// Whether the store holds it just as it is.
    pub fn is_saved(&self) -> bool {
        self.stored.as_ref().is_some_and(|(_, content)| *content == self.encode())
    }

    /// Whether both were loaded from one content of the store.
    pub fn has_origin_of(&self, other: &Self) -> bool {
        self.stored.as_ref().map(|(version, _)| version) == other.stored.as_ref().map(|(version, _)| version)
    }

    pub fn manifest(&self, kind: ManifestKind, name: &str) -> Option<&StoredManifest> {
        self.manifests.iter().find(|stored| stored.kind == kind && stored.name == name)
    }

    /// Whether its manifest has `deletionProtection`.
    pub fn is_protected(&self) -> bool {
        let flag = |stored: &StoredManifest| stored.parse().ok()?.first()?.own_setting("deletionProtection")?.flag();
        self.manifests.iter().find(|stored| stored.kind.is_head()).and_then(flag) == Some(true)
    }

    /// Adds a manifest, in place of the one of its kind and name.
    pub fn set_manifest(&mut self, new: StoredManifest) {
        self.was_protected |= new.kind.is_head() && self.is_protected();
        match self.manifests.binary_search_by(|old| (old.kind, &old.name).cmp(&(new.kind, &new.name))) {
            Ok(position) => self.manifests[position] = new,
            Err(position) => self.manifests.insert(position, new),
        }
    }

    pub fn is_stack(&self) -> bool {
        self.name.starts_with(crate::names::STACK)
    }

    /// Works with a revision's configuration from here on. What has been stored since stays stored.
    pub fn rewind(&mut self, mut content: RevisionContent) {
        content.swap_with(self);
        self.set_aside = Some(content);
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut stored = Self { set_aside: None, stored: None, ..self.clone() };
        if let Some(mut content) = self.set_aside.clone() {
            content.swap_with(&mut stored);
        }
        let fits_version_1 =
            stored.defaults.is_empty() && stored.denied_defaults.is_empty() && stored.checksums.is_empty();
        stored.format_version = if fits_version_1 { 1 } else { FORMAT_VERSION };
        serde_json::to_vec_pretty(&stored).unwrap_or_default()
    }

    pub(super) fn decode(content: &[u8], name: &str, path: &str) -> Result<Self, Diagnostics> {
        let mut record: Self = super::decode(content, path, FORMAT_VERSION, super::RESTORE)?;
        record.manifests.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        if record.name != name || record.id.is_empty() {
            let message = format!("{path} is damaged: it does not describe the {}", crate::names::quoted(name));
            return Err(Diagnostic::error(message).help(super::RESTORE).into());
        }
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = include_str!("../../tests/fixtures/cluster-v1.json");
    const VERSION_2: &str = include_str!("../../tests/fixtures/cluster-v2.json");

    #[test]
    fn every_format_opens_whole() {
        for (text, has_defaults) in [(VERSION_1, false), (VERSION_2, true)] {
            let record = ClusterRecord::decode(text.as_bytes(), "demo.example.com", "f").unwrap();
            let json = |content: &[u8]| serde_json::from_slice::<serde_json::Value>(content).unwrap();
            assert_eq!(json(&record.encode()), json(text.as_bytes()));
            assert!(record.manifests.iter().all(|manifest| manifest.parse().is_ok()));
            assert_eq!(record.defaults.contains(&KopsDefault::EtcdBackups), has_defaults);
        }
    }

    #[test]
    fn damaged_and_newer_files_are_named() {
        let error = |text: &str| {
            ClusterRecord::decode(text.as_bytes(), "demo.example.com", "the-file").unwrap_err().to_string()
        };
        assert!(error(&VERSION_1[..VERSION_1.len() / 2]).contains("the-file is damaged"));
        assert!(error(r#"{"formatVersion": 99}"#).contains("upgrade prov"));
    }
}
