//! Brings together what the user gives and what is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::cloud::{self, Platform};
use crate::diag::{Diagnostic, Diagnostics};
use crate::model::{ModelFiles, Models, read_overlay};
use crate::spec::{self, Manifest, ManifestKind, Spec};
use crate::store::{ClusterRecord, Store, StoredManifest};
use crate::value::Value;

/// The overlays and feature flags of this command. What is not given stays as it is stored.
#[derive(Debug, Clone, Default)]
pub struct Customization {
    pub overlays: Option<Vec<PathBuf>>,
    pub feature_flags: String,
}

impl Customization {
    /// Takes them into the record, and returns the models with the state of each feature flag.
    pub(super) fn apply(
        &self,
        record: &mut ClusterRecord,
        platform: &dyn Platform,
    ) -> Result<(Models, Value), Diagnostics> {
        if let Some(folders) = &self.overlays {
            record.overlays = folders.iter().map(|folder| read_overlay(folder)).collect::<Result<_, _>>()?;
        }
        let models = Models::parse(ModelFiles::new(platform.name(), &record.overlays), &super::catalog(&[platform]))?;
        let features = super::features::resolve(&models, &mut record.feature_flags, &self.feature_flags)?;
        Ok((models, features))
    }
}

/// The cloud that the manifests name. For one that prov lacks, which their check reports, it gives another.
pub(super) fn platform_of(manifests: &[Manifest]) -> &'static dyn Platform {
    let named = manifests.iter().find_map(|manifest| manifest.root.get("spec")?.get("cloudProvider")?.text());
    cloud::platform(&named.unwrap_or(cloud::DEFAULT).to_lowercase()).unwrap_or(cloud::PLATFORMS[0])
}

/// Sorts manifests by cluster. One that names none belongs to `name`, or to the only cluster there is.
pub fn by_cluster(
    manifests: Vec<Manifest>,
    name: Option<&str>,
) -> Result<BTreeMap<String, Vec<Manifest>>, Diagnostics> {
    let clusters = || manifests.iter().filter(|manifest| manifest.kind == ManifestKind::Cluster);
    let only = clusters().next().filter(|_| clusters().count() == 1).map(|manifest| manifest.name.clone());
    let expected = name.map(str::to_owned).or(only);
    let (mut sorted, mut problems) = (BTreeMap::<String, Vec<Manifest>>::new(), Diagnostics::default());
    let mut seen = BTreeSet::new();
    for manifest in manifests {
        let place = manifest.root.locate(if manifest.kind.is_head() {
            "metadata.name"
        } else {
            "metadata.labels.kops.k8s.io/cluster"
        });
        let error =
            |message: &str| Diagnostic::error(format!("{} `{}` {message}", manifest.kind, manifest.name)).at(place);
        let cluster = match (&manifest.cluster, &expected) {
            (Some(own), Some(expected)) if own != expected && manifest.kind != ManifestKind::Stack => {
                let help = if name.is_some() {
                    "correct it, or the name given by argument, --name or PROV_CLUSTER_NAME"
                } else {
                    "correct the label"
                };
                problems.push(error(&format!("is for the cluster `{own}`, not `{expected}`")).help(help));
                continue;
            }
            (Some(cluster), _) | (None, Some(cluster)) => cluster.clone(),
            (None, None) => {
                problems
                    .push(error("names no cluster").help("give it the label `kops.k8s.io/cluster`, or give --name"));
                continue;
            }
        };
        if !seen.insert((cluster.clone(), manifest.kind, manifest.name.clone())) {
            problems.push(error("is given twice").help("keep one of them"));
        }
        sorted.entry(cluster).or_default().push(manifest);
    }
    problems.check().map(|()| sorted)
}

/// The record's manifests, with the `given` ones in place of their stored copies, so that errors point at the files.
pub fn stored_manifests(record: &ClusterRecord, given: &[Manifest]) -> Result<Vec<Manifest>, Diagnostics> {
    let mut manifests = given.to_vec();
    let given: BTreeSet<_> = given.iter().map(|manifest| (manifest.kind, &manifest.name)).collect();
    for stored in record.manifests.iter().filter(|stored| !given.contains(&(stored.kind, &stored.name))) {
        manifests.extend(stored.parse()?);
    }
    Ok(manifests)
}

/// Fetches what a configuration needs from outside its manifests: the kinds of plugins, and with a store the outputs of
/// stacks.
pub async fn gather(store: Option<&Store>, record: &mut ClusterRecord, given: &[Manifest]) -> Result<(), Diagnostics> {
    // Most clusters need neither, and their stored manifests need not be parsed to see that.
    let stored = record
        .manifests
        .iter()
        .filter(|stored| stored.kind == ManifestKind::Stack || stored.text.contains("fromStacks"));
    let is_replaced =
        |stored: &StoredManifest| given.iter().any(|new| (new.kind, &new.name) == (stored.kind, &stored.name));
    let stored = stored
        .filter(|stored| !is_replaced(stored))
        .map(StoredManifest::parse)
        .collect::<Result<Vec<_>, _>>()?
        .concat();
    for manifests in [given, &stored] {
        if let Some(stack) = manifests.iter().find(|manifest| manifest.kind == ManifestKind::Stack) {
            super::stack::meet_plugins(record, stack).await;
        }
        if let Some(store) = store {
            super::imports::refresh(store, record, manifests).await?;
        }
    }
    Ok(())
}

/// Takes the files of `update -f` into the record. With a Cluster among them they are the whole manifest, and the
/// stored groups that they lack have left it.
pub fn merge_for_update(record: &mut ClusterRecord, given: &[Manifest]) {
    if given.iter().any(|manifest| manifest.kind == ManifestKind::Cluster) {
        record
            .manifests
            .iter_mut()
            .for_each(|stored| stored.left = stored.kind != ManifestKind::Cluster && !stored.standalone);
    }
    if given.iter().any(|manifest| manifest.kind == ManifestKind::SSHCredential) {
        record.manifests.retain(|stored| stored.kind != ManifestKind::SSHCredential);
    }
    given.iter().for_each(|manifest| record.set_manifest(StoredManifest::of(manifest)));
}

/// For commands that only look at manifests: takes the secrets that they need to be stored.
pub fn assume_secrets(record: &mut ClusterRecord, manifests: &[Manifest]) {
    let is_encrypted = |manifest: &Manifest| manifest.root.get("spec")?.get("encryptionConfig")?.flag();
    record
        .secrets
        .extend((manifests.iter().find_map(is_encrypted) == Some(true)).then(|| "encryptionconfig".to_owned()));
}

/// The stored spec, which may still lack groups.
pub fn stored_spec(record: &ClusterRecord) -> Result<Spec, Diagnostics> {
    let manifests = record
        .manifests
        .iter()
        .filter(|stored| !stored.left)
        .map(StoredManifest::parse)
        .collect::<Result<Vec<_>, _>>()?;
    let (manifests, _) = super::imports::bind(record, &manifests.concat())?;
    spec::resolve_with(&record.defaults, &manifests, &record.allocations, false, &mut Diagnostics::default())
}
