//! What an apply notes in the cluster's history, and going back in it.

use std::time::SystemTime;

use super::{Run, versions};
use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::{Event, Report};
use crate::resource::Phase;
use crate::spec::{KopsDefault, ManifestKind};
use crate::store::{ClusterRecord, Revision, RevisionContent, RevisionStatus, Store, StoredManifest};

const KEPT: usize = 10;
const KILLED: &str = "its run was killed";

/// Who runs a command, and why.
#[derive(Debug, Clone, Default)]
pub struct Motive {
    pub author: String,
    pub message: String,
}

impl Revision {
    pub fn set_status(&mut self, status: RevisionStatus, detail: impl Into<String>) {
        (self.status, self.detail) = (status, detail.into());
    }
}

/// For someone who knows that no run is alive.
fn mark_killed(record: &mut ClusterRecord) {
    let running = record.revisions.iter_mut().filter(|revision| revision.status == RevisionStatus::Running);
    running.for_each(|revision| revision.set_status(RevisionStatus::Failed, KILLED));
}

/// The record, with a revision whose run has died shown as failed.
pub async fn with_true_status(store: &Store, record: ClusterRecord) -> Result<ClusterRecord, Diagnostics> {
    if record.revisions.iter().all(|revision| revision.status != RevisionStatus::Running)
        || store.has_live_run(&record.name).await?
    {
        return Ok(record);
    }
    // The run may have ended just before the lock was read.
    let mut record = super::load_stored(store, &record.name).await?;
    mark_killed(&mut record);
    Ok(record)
}

/// Makes the run's configuration the latest revision. The caller stores the record.
pub(super) async fn begin(run: &mut Run<'_>) -> Result<(), Diagnostic> {
    let (record, configuration) = (&mut run.record, &run.configuration);
    mark_killed(record);
    let is_new = record.revisions.last().is_none_or(|latest| latest.digest != configuration.digest);
    let number = record.revisions.last().map_or(1, |latest| latest.number + u64::from(is_new));
    // An earlier phase may have made the revision, and only the cluster phase fetches checksums.
    if is_new || (run.plan.has_changes() && !record.checksums.is_empty()) {
        let content = RevisionContent::of(record, configuration.resolved.clone().into());
        run.store.save_revision(&record.name, number, &content).await?;
    }
    if is_new {
        record.revisions.push(Revision {
            number,
            digest: configuration.digest.clone(),
            kubernetes_version: configuration.kubernetes_version().to_owned(),
            message: run.options.motive.message.clone(),
            author: run.options.motive.author.clone(),
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            phases: Default::default(),
            status: RevisionStatus::Pending,
            detail: String::new(),
        });
    }
    if let Some(latest) = record.revisions.last_mut() {
        latest.phases.extend(&run.options.phases);
        if run.plan.has_changes() {
            latest.set_status(RevisionStatus::Running, "");
        }
    }
    Ok(())
}

fn first_failure(run: &Run<'_>, report: &Report) -> String {
    let failures = report.endings.iter().filter_map(|(operation, ending)| match ending {
        Event::Failed(cause) => Some(format!("`{}`: {cause}", run.plan.steps[run.plan.operations[*operation].step].id)),
        _ => None,
    });
    failures.into_iter().next().unwrap_or("its run was interrupted".into())
}

/// The phases that have not applied the configuration. The cluster phase vouches for those that it checks.
fn lacking_phases(run: &Run<'_>) -> Vec<&'static str> {
    let has_applied = |phase: &Phase| run.record.applied.get(phase) == Some(&run.configuration.digest);
    let is_done = |phase: &Phase| has_applied(phase) || has_applied(&Phase::Cluster);
    Phase::ALL.into_iter().filter(|phase| !is_done(phase) && *phase != Phase::Addons).map(Phase::name).collect()
}

/// Stores how the run went, and drops the revisions that are too many.
pub(super) async fn end(run: &mut Run<'_>, report: &Report) -> Result<(), Diagnostics> {
    let (status, detail) = match lacking_phases(run) {
        _ if !report.is_complete() => (RevisionStatus::Failed, first_failure(run, report)),
        _ if let Some(failure) = run.plan.failures.iter().next() => (RevisionStatus::Failed, failure.message.clone()),
        _ if run.is_held => (RevisionStatus::Pending, "some of its changes are held back".into()),
        lacking if !lacking.is_empty() => (RevisionStatus::Pending, format!("waits for: {}", lacking.join(", "))),
        _ => (RevisionStatus::Complete, String::new()),
    };
    let record = &mut run.record;
    // An apply with nothing to do says nothing new of a revision whose machines failed.
    if let Some(latest) = record.revisions.last_mut().filter(|latest| !latest.detail.starts_with(ROLL_FAILED)) {
        latest.set_status(status, detail);
    }
    let kept = run.configuration.settings.revisions_to_keep.map_or(KEPT, |kept| kept.unsigned_abs() as usize);
    let safe = last_complete(record).map(|revision| revision.number);
    let old = record.revisions.iter().rev().skip(kept).map(|revision| revision.number);
    let dropped: Vec<u64> = old.filter(|number| status == RevisionStatus::Complete || Some(*number) != safe).collect();
    record.revisions.retain(|revision| !dropped.contains(&revision.number));
    match run.store.save(record).await {
        // The apply's own errors matter more, and the revision shows as failed all the same.
        Err(_) if status == RevisionStatus::Failed => return Ok(()),
        saved => saved?,
    }
    for number in dropped {
        run.store.remove_revision(&record.name, number).await?;
    }
    Ok(())
}

const ROLL_FAILED: &str = "its roll failed: ";

/// `failure` is why new machines did not turn healthy. Without one, an earlier failure is forgotten.
pub fn note_roll(record: &mut ClusterRecord, failure: Option<&str>) {
    match (record.revisions.last_mut(), failure) {
        (Some(latest), Some(cause)) => latest.set_status(RevisionStatus::Failed, format!("{ROLL_FAILED}{cause}")),
        (Some(latest), None) if latest.detail.starts_with(ROLL_FAILED) => {
            latest.set_status(RevisionStatus::Complete, "")
        }
        _ => {}
    }
}

/// The newest complete one before the latest.
pub fn last_complete(record: &ClusterRecord) -> Option<&Revision> {
    record.revisions.iter().rev().skip(1).find(|revision| revision.status == RevisionStatus::Complete)
}

/// Puts a revision's configuration into the record. With `only_group`, the other groups stay as they are.
pub async fn restore(
    store: &Store,
    record: &mut ClusterRecord,
    number: u64,
    only_group: Option<&str>,
) -> Result<(), Diagnostics> {
    let content = store.load_revision(record, number).await?;
    let version = record.revision(number).map_or("", |revision| &revision.kubernetes_version);
    versions::check_rollback(record, version, number)?;
    let is_restored = |stored: &StoredManifest| {
        !stored.standalone
            && (stored.kind != ManifestKind::InstanceGroup || only_group.is_none_or(|group| group == stored.name))
    };
    if let Some(group) =
        only_group.filter(|group| !content.manifests.iter().any(|stored| stored.name == *group && is_restored(stored)))
    {
        return Err(Diagnostic::error(format!("revision {number} has no group `{group}`"))
            .help("mend the group, or take it out")
            .into());
    }
    if content.manifests.iter().any(|stored| stored.kind == ManifestKind::SSHCredential && is_restored(stored)) {
        record.manifests.retain(|stored| stored.kind != ManifestKind::SSHCredential);
    }
    record.manifests.iter_mut().filter(|stored| is_restored(stored)).for_each(|stored| stored.left = true);
    content.manifests.into_iter().filter(is_restored).for_each(|stored| record.set_manifest(stored));
    (record.overlays, record.feature_flags) = (content.overlays, content.feature_flags);
    record.allocations.extend(content.allocations);
    // Going back to a count of snapshots would delete all the older ones.
    record.defaults.retain(|default| *default == KopsDefault::EtcdBackups);
    record.defaults.extend(content.defaults);
    record.checksums.extend(content.checksums);
    super::gather(Some(store), record, &[]).await
}
