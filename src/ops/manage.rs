//! Changes to what is stored: `create -f`, `replace -f` and `edit`. None of them touches the cloud.

pub use super::bookkeeping::APPLIED_BY;
pub use super::store::default_store_holds;
use super::{Configuration, Customization, stored_manifests};
use crate::diag::{Diagnostic, Diagnostics, Severity, Source};
use crate::spec::scaffold::NewGroup;
use crate::spec::{self, Manifest, ManifestKind, parse_manifests};
use crate::store::{ClusterRecord, Store, StoredManifest};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Create,
    Replace,
    CreateOrReplace,
}

/// The record as it would be with these manifests, and the warnings. The caller stores it.
pub async fn with_manifests(
    store: &Store,
    name: &str,
    given: &[Manifest],
    mode: Mode,
    customization: &Customization,
) -> Result<(ClusterRecord, Diagnostics), Diagnostics> {
    let has = |kind| given.iter().any(|manifest| manifest.kind == kind);
    let mut record = load_for(store, name, given).await?;
    let mut problems = Diagnostics::default();
    for manifest in given {
        let error = |state: &str| {
            Diagnostic::error(format!("{} `{}` {state} in {}", manifest.kind, manifest.name, store.location))
        };
        let error = match (mode, record.manifest(manifest.kind, &manifest.name)) {
            (Mode::Create, Some(stored)) if !stored.left => {
                Some(error("is already").help("change it with `replace -f` or `edit`"))
            }
            (Mode::Replace, None) => Some(error("is not").help("add --force to create it")),
            _ => None,
        };
        error.into_iter().for_each(|error| problems.push(error.at(manifest.root.locate("metadata.name"))));
        record.set_manifest(StoredManifest::of(manifest));
    }
    problems.check()?;
    // A cluster may be stored one file at a time, so only a call that brings both kinds must leave it whole.
    let must_be_whole = has(ManifestKind::Cluster) && has(ManifestKind::InstanceGroup);
    // A secret can be stored only once its cluster is. An update asks for it.
    let secrets = record.secrets.clone();
    super::assume_secrets(&mut record, given);
    let warnings = validate(&mut record, given, must_be_whole, customization)?;
    record.secrets = secrets;
    Ok((record, warnings))
}

/// Fails if the store has a cluster of this name. `advice` says what to do instead.
pub async fn check_is_new(store: &Store, name: &str, advice: &str) -> Result<(), Diagnostics> {
    if store.load(name).await?.is_some() {
        return Err(Diagnostic::error(format!("cluster `{name}` is already in {}", store.location))
            .help(advice)
            .into());
    }
    Ok(())
}

/// With a Cluster or a Stack among the manifests, the record may be new. So it is for a bad name, which their check reports.
pub async fn load_for(store: &Store, name: &str, given: &[Manifest]) -> Result<ClusterRecord, Diagnostics> {
    let mut record = match given.iter().any(|manifest| manifest.kind.is_head()) {
        false => super::load_stored(store, name).await?,
        true if crate::store::check_name(name).is_err() => ClusterRecord::new(name),
        true => store.load(name).await?.unwrap_or_else(|| ClusterRecord::new(name)),
    };
    super::gather(Some(store), &mut record, given).await?;
    Ok(record)
}

fn validate(
    record: &mut ClusterRecord,
    given: &[Manifest],
    must_be_whole: bool,
    customization: &Customization,
) -> Result<Diagnostics, Diagnostics> {
    // A group that has left may use what the cluster no longer has. `update` says so.
    let mut current = record.clone();
    current.manifests.retain(|stored| !stored.left);
    let (manifests, _) = super::imports::bind(record, &stored_manifests(&current, given)?)?;
    let is_whole = || {
        spec::resolve_with(&record.defaults, &manifests, &record.allocations, true, &mut Diagnostics::default()).is_ok()
    };
    if must_be_whole || record.is_stack() || is_whole() {
        return Configuration::new(record, &manifests, customization).map(|configuration| configuration.warnings);
    }
    let mut warnings = Diagnostics::default();
    record.allocations =
        spec::resolve_with(&record.defaults, &manifests, &record.allocations, false, &mut warnings)?.allocations;
    customization.apply(record, super::sources::platform_of(&manifests))?;
    Ok(warnings)
}

/// The manifest of a new instance group, with the defaults that the cluster gives it written out.
pub fn new_group(record: &ClusterRecord, group: &NewGroup<'_>) -> Result<String, Diagnostics> {
    if record.manifest(ManifestKind::InstanceGroup, group.name).is_some_and(|stored| !stored.left) {
        let message = format!("cluster `{}` already has an instance group `{}`", record.name, group.name);
        return Err(Diagnostic::error(message).help("change it with `edit instancegroup`").into());
    }
    let (mut cluster, _) = super::imports::bind(record, &stored_manifests(record, &[])?)?;
    cluster.retain(|manifest| manifest.kind == ManifestKind::Cluster);
    group.manifest(&record.name, cluster, &record.allocations)
}

/// Checks that a cluster that has been applied is still whole without the groups that have left it.
pub fn check_remainder(record: &mut ClusterRecord, customization: &Customization) -> Result<(), Diagnostics> {
    validate(record, &[], !record.applied.is_empty(), customization).map(drop)
}

/// Puts `source` in place of a stored manifest. Fields that prov lacks are refused only if the edit brought them.
pub fn with_edit(
    record: &mut ClusterRecord,
    old: &StoredManifest,
    source: &std::sync::Arc<Source>,
    lenient: bool,
    customization: &Customization,
) -> Result<Diagnostics, Diagnostics> {
    let edited = parse_manifests(source, true)?;
    let cluster = Some(&record.name);
    if !matches!(&edited[..], [one] if (one.kind, &one.name) == (old.kind, &old.name) && one.cluster.as_ref().or(cluster) == cluster)
    {
        let help = "an edit keeps one document, with its kind, name and cluster; add others with `create -f`";
        return Err(Diagnostic::error(format!("this is no longer the {} `{}`", old.kind, old.name)).help(help).into());
    }
    let strict_errors = |manifests: Vec<Manifest>| {
        let strict: Vec<Manifest> =
            manifests.into_iter().map(|manifest| Manifest { lenient: false, ..manifest }).collect();
        validate(&mut record.clone(), &strict, false, customization).err().unwrap_or_default()
    };
    if !lenient {
        let (before, mut brought) = (strict_errors(old.parse()?), Diagnostics::default());
        let after = strict_errors(edited.clone());
        let is_new = |error: &&Diagnostic| {
            error.severity == Severity::Error && !before.iter().any(|known| known.message == error.message)
        };
        after.iter().filter(is_new).for_each(|error| brought.push(error.clone()));
        brought.check()?;
    }
    let was_whole = validate(&mut record.clone(), &[], true, customization).is_ok();
    edited
        .iter()
        .for_each(|manifest| record.set_manifest(StoredManifest { left: old.left, ..StoredManifest::of(manifest) }));
    validate(record, &edited, was_whole, customization)
}
