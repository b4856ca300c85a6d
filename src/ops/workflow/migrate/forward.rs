//! The steps from kops to prov.

use super::assessment::Assessment;
use super::migration::{Migrated, Migration, spec_of};
use crate::diag::Diagnostic;
use crate::keys::KeyStore;
use crate::ops::config::{Desired, Draft};
use crate::ops::failure::Failure;
use crate::ops::kops_store::KopsStore;
use crate::ops::machines::Selection;
use crate::ops::options::RunOptions;
use crate::ops::run::Run;
use crate::ops::takeover::KopsSource;
use crate::ops::workflow::frontend::MigrationFrontend;
use crate::ops::workflow::steps;
use crate::record::TakeoverStep;
use crate::resource::Phase;
use crate::spec::{GroupRole, Manifest};

impl<'a, F: MigrationFrontend> Migration<'a, F> {
    /// Takes the steps of the run's phases, up to and including `until`. If it applies, the caller holds the lock.
    pub async fn advance(
        &self,
        from: &KopsStore,
        given: &[Manifest],
        lenient: bool,
        until: TakeoverStep,
    ) -> Result<Migrated, Failure> {
        let (store, name) = (self.roller.store, self.roller.name);
        match store.load(name).await?.and_then(|record| record.intent().takeover.clone()) {
            Some(takeover) if takeover.is_over() => return Ok(Migrated::AlreadyFinished),
            Some(takeover) if takeover.is_aborting || !takeover.finishing.is_empty() => {
                let flag = if takeover.is_aborting { "--abort" } else { "--finish" };
                let error =
                    Diagnostic::error(format!("{flag} has begun for `{name}`, and has not ended in every phase"));
                return Err(error.help(format!("run `prov migrate cluster {name} {flag} --yes`")).into());
            }
            _ => {}
        }
        let source = KopsSource::open(from, name, lenient).await?;
        let mut assessment = Box::pin(self.assess(&source, given)).await?;
        self.show(&mut assessment).await?;
        if !self.roller.options.applying {
            return Ok(Migrated::Previewed);
        }

        // What the resources were like is stored before the first of them is changed.
        let Assessment { whole, takeover, .. } = &assessment;
        let mut intent = whole.desired().draft.intent_to_store();
        intent.takeover = Some(takeover.clone());
        store.save(whole.record().with_intent(intent)).await?;

        let mut done = takeover.done.clone();
        for step in TakeoverStep::ALL.into_iter().filter(|step| self.has_phase(step.phase()) && *step <= until) {
            if self.is_due(step, &assessment) {
                self.frontend.note(&format!("Step `{step}`."));
                Box::pin(self.take(step, &assessment)).await?;
                self.note(|takeover| _ = takeover.done.insert(step)).await?;
                done.insert(step);
            }
        }
        Ok(Migrated::Advanced { next: TakeoverStep::ALL.into_iter().find(|step| !done.contains(step)) })
    }

    /// Shows the plan and the outline, and fails if the takeover must not go on.
    async fn show(&self, assessment: &mut Assessment<'_>) -> Result<(), Failure> {
        let Assessment { whole, takeover, outline, obstacles, .. } = assessment;
        let mut awaited = self.awaited_steps(takeover);
        if obstacles.errors() > 0 {
            // The plan of a takeover that cannot take place would only hide the reasons.
            self.frontend.foretold(outline)?;
            if let Err(Failure::Error(refusals)) = whole.verdict().check() {
                obstacles.append(refusals);
            }
            obstacles.check()?;
        }
        awaited.check().map_err(Failure::Lifecycle)?;
        self.frontend.review(whole).await?;
        self.frontend.warn(obstacles);
        self.frontend.foretold(outline)?;
        steps::check(self.frontend, whole).await
    }

    /// A step that is done is taken again if the manifests or the cloud have changed since.
    fn is_due(&self, step: TakeoverStep, assessment: &Assessment<'_>) -> bool {
        let Assessment { whole, takeover, .. } = assessment;
        let changes =
            |phases: &[Phase]| whole.plan().steps.iter().any(|own| own.action.writes() && phases.contains(&own.phase));
        let is_done = takeover.done.contains(&step);
        match step {
            TakeoverStep::Iam | TakeoverStep::Network => !is_done || changes(&[step.phase()]),
            TakeoverStep::Standby => takeover.stopped_kops_at.is_none(),
            TakeoverStep::ControlPlane => !is_done || changes(&[Phase::Cluster, Phase::Addons]),
            TakeoverStep::Workers => true,
        }
    }

    async fn take(&self, step: TakeoverStep, assessment: &Assessment<'_>) -> Result<(), Failure> {
        let whole = &assessment.whole;
        match step {
            TakeoverStep::Iam | TakeoverStep::Network => self.update(step).await,
            TakeoverStep::Standby => {
                assessment.keys.save(&KeyStore::new(self.roller.store, self.roller.name), spec_of(whole)?).await?;
                self.update(step).await?;
                self.start_standby(whole).await
            }
            TakeoverStep::ControlPlane => {
                self.stop_kops(whole, assessment.takeover.stopped_kops_at.is_none()).await?;
                self.update(step).await?;
                self.await_control_plane(whole).await
            }
            TakeoverStep::Workers => {
                let survey = self.roller.survey(Selection::default()).await?;
                Box::pin(self.roller.roll(&survey)).await
            }
        }
    }

    /// The step's part of the whole plan, planned anew.
    async fn update(&self, step: TakeoverStep) -> Result<(), Failure> {
        let addons = (step.phase() == Phase::Cluster).then_some(Phase::Addons);
        let options = RunOptions { phases: [step.phase()].into_iter().chain(addons).collect(), ..self.options() };
        let mut draft = Draft::load(self.roller.store, self.roller.name, &[]).await?;
        let is_standby = step == TakeoverStep::Standby;
        draft.intent.takeover.get_or_insert_default().is_standby = is_standby;
        let mut desired = Desired::new(draft, &options)?;
        if is_standby {
            // A new worker could not join kops's control plane, and the records must lead to that until it is gone.
            let records = desired.configuration.graph.tasks().filter(|task| task.schema.kind == "aws.dns_record");
            let records: Vec<String> = records.map(|task| task.id.to_string()).collect();
            desired = desired.only_groups(&[], &[GroupRole::ControlPlane])?.holding(records);
        }
        let run = Box::pin(Run::prepare(self.roller.store, desired, options)).await?;
        Box::pin(steps::apply(self.frontend, &run, None)).await.map(drop)
    }
}
