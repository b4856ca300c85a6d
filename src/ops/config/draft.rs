//! A stored or new cluster or stack, with what a command wants to change of it.

use std::collections::{BTreeMap, BTreeSet};

use super::{imports, plugins};
use crate::diag::Diagnostics;
use crate::keys::PendingKeys;
use crate::ops::sources;
use crate::ops::store::load_stored;
use crate::record::{ClusterRecord, Intent, StoredManifest};
use crate::spec::{Manifest, ManifestKind};
use crate::store::Store;

#[derive(Clone)]
pub struct Draft {
    /// As the store holds it, or would if it is new.
    pub record: ClusterRecord,
    /// What this command works with, in place of the record's.
    pub intent: Intent,
    /// The record's, or for a new cluster that of the credentials once a run has asked for it.
    pub account: Option<String>,
    /// The controller's source that it belongs to from now on.
    pub declared_by: Option<String>,
    /// The user's own files. They stand in for their stored copies, so that errors point at them.
    pub given: Vec<Manifest>,
    /// The plugins that have failed to describe themselves in this run, with why.
    pub broken_plugins: BTreeMap<String, String>,
    /// The kinds that a run does not look for by their locators, since it may not read them and has made none.
    pub unsought_kinds: BTreeSet<&'static str>,
    /// The intent is an earlier revision's. The manifests that have been stored since then stay stored.
    pub is_replay: bool,
    pub pending_keys: PendingKeys,
    /// What a run has found amiss with the record.
    pub warnings: Diagnostics,
}

impl Draft {
    /// One that changes nothing yet.
    pub fn of(record: ClusterRecord) -> Self {
        Self {
            intent: record.intent().clone(),
            account: record.account().map(str::to_owned),
            declared_by: record.controller().declared_by.clone(),
            given: Vec::new(),
            broken_plugins: BTreeMap::new(),
            unsought_kinds: BTreeSet::new(),
            is_replay: false,
            pending_keys: PendingKeys::new(),
            warnings: Diagnostics::default(),
            record,
        }
    }

    /// For commands that only look at files: a cluster that is stored nowhere, and has the secrets that it needs.
    pub async fn of_files(name: &str, given: &[Manifest]) -> Result<Self, Diagnostics> {
        let mut draft = Self { given: given.to_vec(), ..Self::of(ClusterRecord::new(name)) };
        draft.assume_secrets(given);
        draft.gather(None).await?;
        Ok(draft)
    }

    /// With a Cluster or a Stack among the files, the record may be new. The files are not yet part of the intent.
    pub async fn load(store: &Store, name: &str, given: &[Manifest]) -> Result<Self, Diagnostics> {
        let record = if !given.iter().any(|manifest| manifest.kind.is_head()) {
            load_stored(store, name).await?
        } else if crate::store::check_name(name).is_err() {
            // The check of the manifest reports the bad name, with its line.
            ClusterRecord::new(name)
        } else {
            store.load(name).await?.unwrap_or_else(|| ClusterRecord::new(name))
        };
        let mut draft = Self { given: given.to_vec(), ..Self::of(record) };
        draft.gather(Some(store)).await?;
        Ok(draft)
    }

    /// The draft of `update -f`. With a Cluster among the files they are the whole manifest, and the stored groups that
    /// they lack have left it.
    pub async fn for_update(store: &Store, name: &str, given: &[Manifest]) -> Result<Self, Diagnostics> {
        Ok(Self::load(store, name, given).await?.with_files(given))
    }

    pub fn with_files(mut self, given: &[Manifest]) -> Self {
        let has = |kind| given.iter().any(|manifest| manifest.kind == kind);
        if has(ManifestKind::Cluster) {
            for stored in &mut self.intent.manifests {
                stored.left = stored.kind != ManifestKind::Cluster && !stored.standalone;
            }
        }
        if has(ManifestKind::SSHCredential) {
            self.intent.remove_ssh_key();
        }
        for manifest in given {
            self.intent.set_manifest(StoredManifest::of(manifest));
        }
        Self { given: given.to_vec(), ..self }
    }

    pub fn name(&self) -> &str {
        self.record.name()
    }

    /// All its manifests, with those that have left.
    pub fn manifests(&self) -> Result<Vec<Manifest>, Diagnostics> {
        sources::stored_manifests(&self.intent, &self.given)
    }

    /// What the record holds once the command has stored it.
    pub fn intent_to_store(&self) -> Intent {
        if self.is_replay {
            return self.intent.clone().with_choices_of(self.record.intent().clone());
        }
        self.intent.clone()
    }

    /// Fetches what a configuration needs from outside its manifests: the kinds of plugins, and with a store the outputs
    /// of stacks.
    pub async fn gather(&mut self, store: Option<&Store>) -> Result<(), Diagnostics> {
        let mut manifests = self.given.clone();
        for stored in &self.intent.manifests {
            // Most clusters need neither, and their stored manifests need not be parsed to see that.
            let may_need_more = stored.kind == ManifestKind::Stack || stored.text.contains("fromStacks");
            let is_replaced = || self.given.iter().any(|new| new.kind == stored.kind && new.name == stored.name);
            if may_need_more && !is_replaced() {
                manifests.extend(stored.parse()?);
            }
        }
        if let Some(stack) = manifests.iter().find(|manifest| manifest.kind == ManifestKind::Stack) {
            self.broken_plugins = plugins::meet(&mut self.intent, &self.record.progress().kinds, stack).await;
        }
        if let Some(store) = store {
            imports::refresh(store, self.record.name(), &mut self.intent, &manifests).await?;
        }
        Ok(())
    }

    /// For commands that only look at manifests: takes the secrets that these need to be stored.
    pub fn assume_secrets(&mut self, manifests: &[Manifest]) {
        let is_encrypted = |manifest: &Manifest| manifest.root.get("spec")?.get("encryptionConfig")?.flag();
        if manifests.iter().find_map(is_encrypted) == Some(true) {
            self.intent.secrets.insert("encryptionconfig".to_owned());
        }
    }
}
