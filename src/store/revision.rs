//! Revisions. The record lists them, and each has a file for its configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ClusterRecord, Store, StoredManifest};
use crate::diag::Diagnostic;
use crate::model::Overlay;
use crate::resource::Phase;
use crate::spec::{Allocations, Defaults};
use crate::value::Value;

/// Version 2 adds `defaults` and `checksums`. As with the record, a revision with neither is written as version 1.
const FORMAT_VERSION: u64 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RevisionStatus {
    /// Some phase has yet to apply it.
    Pending,
    Running,
    Complete,
    Failed,
}

impl fmt::Display for RevisionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Revision {
    pub number: u64,
    pub digest: String,
    pub kubernetes_version: String,
    /// Those of the run that made it.
    pub message: String,
    pub author: String,
    pub time: String,
    /// Those that runs have applied, or have begun to.
    pub phases: BTreeSet<Phase>,
    pub status: RevisionStatus,
    /// Why it has that status.
    pub detail: String,
}

/// All that a revision was made of.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RevisionContent {
    format_version: u64,
    pub manifests: Vec<StoredManifest>,
    pub overlays: Vec<Overlay>,
    pub feature_flags: BTreeMap<String, bool>,
    pub allocations: Allocations,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub defaults: Defaults,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checksums: BTreeMap<String, String>,
    /// With every default filled in.
    pub spec: Value,
}

impl RevisionContent {
    pub fn of(record: &ClusterRecord, spec: Value) -> Self {
        let ClusterRecord { manifests, overlays, feature_flags, allocations, defaults, checksums, .. } = record.clone();
        let format_version = if defaults.is_empty() && checksums.is_empty() { 1 } else { FORMAT_VERSION };
        Self { format_version, manifests, overlays, feature_flags, allocations, defaults, checksums, spec }
    }

    /// Trades places with the record's configuration.
    pub(super) fn swap_with(&mut self, record: &mut ClusterRecord) {
        std::mem::swap(&mut self.manifests, &mut record.manifests);
        std::mem::swap(&mut self.overlays, &mut record.overlays);
        std::mem::swap(&mut self.feature_flags, &mut record.feature_flags);
        std::mem::swap(&mut self.allocations, &mut record.allocations);
        std::mem::swap(&mut self.defaults, &mut record.defaults);
    }

    fn decode(content: &[u8], path: &str) -> Result<Self, Diagnostic> {
        super::decode(content, path, FORMAT_VERSION, super::RESTORE)
    }
}

pub(super) fn folder(cluster: &str) -> String {
    format!("{}revisions/", super::folder_of(cluster))
}

fn key(cluster: &str, number: u64) -> String {
    format!("{}{number}.json", folder(cluster))
}

impl Store {
    /// It writes over a file that a run left when it died before it could list the revision.
    pub async fn save_revision(&self, cluster: &str, number: u64, content: &RevisionContent) -> Result<(), Diagnostic> {
        self.overwrite(&key(cluster, number), &serde_json::to_vec_pretty(content).unwrap_or_default()).await
    }

    pub async fn load_revision(&self, record: &ClusterRecord, number: u64) -> Result<RevisionContent, Diagnostic> {
        if record.revision(number).is_none() {
            let kept: Vec<String> = record.revisions.iter().map(|revision| revision.number.to_string()).collect();
            let help = if kept.is_empty() {
                "it has not been applied".to_owned()
            } else {
                format!("these are kept: {}", kept.join(", "))
            };
            return Err(Diagnostic::error(format!("cluster `{}` has no revision {number}", record.name)).help(help));
        }
        let key = key(&record.name, number);
        let found = self.backend.get(&key).await.map_err(|error| self.failure("read", &key, error))?;
        let (content, _) = found.ok_or_else(|| {
            Diagnostic::error(format!("{} is missing", self.path(&key))).help("restore it from a backup")
        })?;
        RevisionContent::decode(&content, &self.path(&key))
    }

    pub async fn remove_revision(&self, cluster: &str, number: u64) -> Result<(), Diagnostic> {
        let key = key(cluster, number);
        self.backend.delete(&key).await.map_err(|error| self.failure("remove", &key, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = include_str!("../../tests/fixtures/revision-v1.json");
    const VERSION_2: &str = include_str!("../../tests/fixtures/revision-v2.json");

    #[test]
    fn every_format_opens_whole_and_a_cut_file_is_named() {
        for text in [VERSION_1, VERSION_2] {
            let content = RevisionContent::decode(text.as_bytes(), "f").unwrap();
            assert_eq!(
                serde_json::to_value(content).unwrap(),
                serde_json::from_str::<serde_json::Value>(text).unwrap()
            );
        }
        assert!(
            RevisionContent::decode(&VERSION_1.as_bytes()[..99], "f").unwrap_err().message.contains("f is damaged")
        );
    }
}
