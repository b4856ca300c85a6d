//! What a run does for an object: the workflows of `update` and `delete`. It takes the lock only to write.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::queue::Next;
use super::reconcile::Reconciler;
use super::review::Reviewer;
use super::source::{Desired, Object, Removal};
use super::status::Stage;
use super::tracker::Tracker;
use super::verdict::{Step, Verdict};
use crate::diag::Diagnostic;
use crate::names::{count, quoted};
use crate::ops::RunOptions;
use crate::ops::config::{self, Draft};
use crate::ops::workflow::delete::{Deletion, delete};
use crate::ops::workflow::update::{Extras, converge};
use crate::ops::workflow::{Converged, Locking, exclusively};
use crate::plan::{self, Consent, Goal};
use crate::record::HandsOff;
use crate::spec::Manifest;

pub struct Job<'a> {
    pub reconciler: &'a Reconciler<'a>,
    pub object: &'a Object,
    pub tracker: &'a Tracker,
    pub stop: &'a CancellationToken,
}

impl<'a> Job<'a> {
    pub async fn run(&self) -> Step<Verdict> {
        match &self.object.desired {
            Desired::Invalid(cause) => Ok(Verdict::new(Stage::Failed, cause, Next::Resync)),
            Desired::Abandoned => Ok(Verdict::gone("no longer declared; its resources stay")),
            Desired::Absent(removal) => self.destroy(*removal).await,
            Desired::Manifests(manifests) => self.converge(manifests).await,
            Desired::AsApplied | Desired::AsStored => self.converge(&[]).await,
        }
    }

    /// How long the spec must still stand before it is believed to ask for a deletion.
    fn doubt(&self) -> Option<Duration> {
        self.object.trusted_from.and_then(|from| from.checked_duration_since(Instant::now()))
    }

    fn options(&self, goal: Goal, applying: bool) -> RunOptions {
        // The gate stands in for the flags.
        let consent = Consent { data_loss: true, ..Consent::default() };
        RunOptions { goal, applying, consent, interrupt: self.stop.clone(), ..self.reconciler.options.clone() }
    }

    fn reviewer(&self, removal: Option<Removal>) -> Reviewer<'a> {
        let Reconciler { store, tell, .. } = *self.reconciler;
        Reviewer {
            store,
            tell,
            object: self.object,
            tracker: self.tracker,
            doubt: self.doubt(),
            removal,
            wait: None.into(),
        }
    }

    async fn locked(&self, work: impl Future<Output = Step<Verdict>>) -> Step<Verdict> {
        let locking = Locking {
            holder: self.reconciler.options.motive.author.clone(),
            timeout: Duration::ZERO,
            stop: self.stop.clone(),
            on_wait: Box::new(|holder| _ = self.tracker.set_stage(Stage::Pending, &format!("locked by {holder}"))),
            on_hold: Box::new(|| ()),
        };
        exclusively(self.reconciler.store, &self.object.name, Some(&locking), work).await
    }

    /// Makes the draft this source's, unless its record must be left alone.
    fn claim(&self, mut draft: Draft) -> Step<Draft> {
        let record = &draft.record;
        let own = (!draft.given.is_empty()).then(|| self.reconciler.source.name());
        if let Some(other) = record.controller().declared_by.as_ref().filter(|other| Some(*other) != own.as_ref())
            && !self.reconciler.takes_over
        {
            let error = Diagnostic::error(format!("{} is declared by {other}", quoted(record.name())));
            return Err(error.help("remove it here, or run this controller with --take-over").into());
        }
        let reason = match record.controller().hands_off {
            Some(HandsOff::Deleting) => "a delete has begun; finish it, or apply it by hand",
            Some(HandsOff::Terraform) => "left alone: it was last written for Terraform",
            Some(HandsOff::Upgrading) => "left alone until `reconcile cluster` has finished",
            None if record.progress().roll.is_some() => "left alone until its rolling update has finished",
            None => {
                draft.declared_by = own;
                return Ok(draft);
            }
        };
        Err(Verdict::pending(reason))
    }

    /// Narrows the options to the phases of the revision that it replays, if it does.
    async fn load(&self, given: &[Manifest], options: &mut RunOptions) -> Step<Draft> {
        let store = self.reconciler.store;
        let name = &self.object.name;
        if !given.is_empty() {
            return self.claim(Draft::for_update(store, name, given).await?);
        }
        let record = store.load(name).await?.ok_or_else(|| Verdict::gone("no longer stored"))?;
        let mut draft = self.claim(Draft::of(record))?;
        if matches!(self.object.desired, Desired::AsApplied) {
            let latest = draft.record.progress().revisions.last();
            let latest = latest.ok_or_else(|| Verdict::pending("it has never been applied"))?;
            options.phases.clone_from(&latest.phases);
            let content = store.load_revision(&draft.record, latest.number).await?;
            draft.intent = draft.intent.with_choices_of(content.intent());
            draft.is_replay = true;
        }
        draft.gather(Some(store)).await?;
        Ok(draft)
    }

    /// Previews or applies as much of an update as may be done now. Also returns the verdict for when that is done.
    async fn update(&self, given: &[Manifest], applying: bool) -> Step<(Converged<'a>, Verdict)> {
        let mut options = self.options(Goal::Converge, applying);
        let draft = self.load(given, &mut options).await?;
        options.overrides.clone_from(&draft.record.controller().overrides);
        let mut desired = config::Desired::new(draft, &options)?;
        let uses = Some(desired.configuration.stacks.clone());
        if let Some(stack) = desired.configuration.awaited.first() {
            return Err(Verdict { uses, ..Verdict::pending(format!("waits for the {}", quoted(stack))) });
        }
        let autonomy = &desired.configuration.settings.autonomy;
        if autonomy.paused {
            return Err(Verdict::pending("paused"));
        }
        // A cluster's other tasks change as soon as a group is pruned, so that cannot wait at the gate.
        let may_prune = autonomy.allow_destructive_changes && self.doubt().is_none();
        options.consent.prune = !desired.draft.is_replay && (desired.draft.record.is_stack() || may_prune);
        let has_left = |desired: &config::Desired| desired.draft.intent.manifests.iter().any(|stored| stored.left);
        if options.consent.prune && has_left(&desired) {
            desired = config::Desired::new(desired.draft, &options)?;
        }

        let reviewer = self.reviewer(None);
        let converged =
            Box::pin(converge(&reviewer, self.reconciler.store, desired, &options, Extras::default())).await?;
        let next = self.doubt().filter(|_| has_left(converged.run.desired())).map_or(Next::Resync, Next::After);
        let ready = count(self.tracker.status().resources.len(), "resource");
        let verdict =
            reviewer.wait.take().unwrap_or(Verdict::new(Stage::Succeeded, format!("{ready} as declared"), next));
        Ok((converged, Verdict { uses, ..verdict }))
    }

    async fn converge(&self, given: &[Manifest]) -> Step<Verdict> {
        let (look, verdict) = self.update(given, false).await?;
        self.reconciler.source.admit(&self.object.name).await?;
        if look.run.is_at_rest() {
            return Ok(verdict);
        }
        drop(look);
        self.locked(async {
            let (converged, verdict) = self.update(given, true).await?;
            converged.run.plan().failures.clone().check()?;
            if verdict.stage == Stage::Succeeded {
                self.reviewer(None).drop_approval().await?;
            }
            let has_new_outputs = converged.record().progress().exports != converged.run.record().progress().exports;
            Ok(Verdict { has_new_outputs, ..verdict })
        })
        .await
    }

    async fn destroy(&self, removal: Removal) -> Step<Verdict> {
        if let Some(doubt) = self.doubt() {
            return Ok(Verdict::new(Stage::Pending, "its manifest is missing", Next::After(doubt)));
        }
        // Waiting for approval takes no lock.
        self.delete(removal, false).await?;
        self.locked(async {
            Ok(match self.delete(removal, true).await? {
                Deletion::Forgotten => Verdict::gone("removed; it was never applied"),
                Deletion::Gone => Verdict::gone("deleted"),
                Deletion::Remains(run) | Deletion::Previewed(run) => {
                    run.plan().failures.clone().check()?;
                    run.verdict().check()?;
                    if run.plan().has_changes() {
                        let left = count(run.plan().removals().count(), "resource");
                        return Err(
                            Diagnostic::error(format!("access was denied, and {left} could not be deleted")).into()
                        );
                    }
                    Verdict::gone("deleted, but for what its lifecycles keep; it stays in the state store")
                }
            })
        })
        .await
    }

    async fn delete(&self, removal: Removal, applying: bool) -> Step<Deletion<'a>> {
        let name = &self.object.name;
        let Reconciler { store, source, .. } = *self.reconciler;
        let record = store.load(name).await?.ok_or_else(|| Verdict::gone("deleted"))?;
        let notes = record.controller();
        if notes.declared_by != Some(source.name()) || notes.hands_off == Some(HandsOff::Terraform) {
            return Err(Verdict::gone("not this controller's to delete; its resources stay"));
        }
        // The latest spec counts too, even if it was never applied.
        let is_declared_protected = self.tracker.status().leave.is_some_and(|leave| leave.deletion_protection);
        if record.intent().is_protected() || is_declared_protected {
            let help = "declare it again; or lift `deletionProtection` there, and with `prov edit`";
            return Err(plan::protected(name).help(help).into());
        }
        let options = RunOptions { overrides: notes.overrides.clone(), ..self.options(Goal::Destroy, applying) };
        Box::pin(delete(&self.reviewer(Some(removal)), store, record, &options, false)).await
    }
}
