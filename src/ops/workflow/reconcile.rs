//! Updates and rolls, in the order that keeps a cluster serving.

use std::collections::BTreeMap;

use futures::FutureExt;

use super::frontend::{Converged, RollFrontend};
use super::lock::{Locking, exclusively};
use super::roll::Roller;
use super::update::{Extras, converge};
use crate::exec::Stop;
use crate::ops::config::{Desired, Draft};
use crate::ops::failure::{Failure, one_line};
use crate::ops::guard::versions;
use crate::ops::machines::{Selection, Survey};
use crate::ops::options::RunOptions;
use crate::plan::Step;
use crate::resource::Fault;
use crate::roll::RollError;
use crate::spec::{GroupRole, Manifest};

pub async fn reconcile<F: RollFrontend>(
    roller: &Roller<'_, F>,
    locking: Option<&Locking<'_>>,
    given: &[Manifest],
) -> Result<(), Failure> {
    // A mistake in the input is reported before any lock is taken or waited for.
    Desired::new(Draft::for_update(roller.store, roller.name, given).await?, roller.options)?;
    exclusively(roller.store, roller.name, locking, update_and_roll(roller, given)).await
}

async fn update_and_roll<F: RollFrontend>(roller: &Roller<'_, F>, given: &[Manifest]) -> Result<(), Failure> {
    let Roller { frontend, store, name, options, .. } = *roller;
    let draft = Draft::for_update(store, name, given).await?;
    if !draft.record.progress().is_built() {
        return converge(frontend, store, Desired::new(draft, options)?, options, Extras::default()).await.map(drop);
    }

    let desired = Desired::new(draft, options)?;
    let wanted = desired.configuration.kubernetes_version();
    let before = roller.survey(Selection::default()).await?;
    let running = before.versions();
    // A version that the control plane cannot take is left for the update to refuse.
    if running.iter().any(|version| version != wanted) && versions::check_steps(&running, wanted).is_ok() {
        frontend.note(&format!(
            "First the control plane is updated to Kubernetes {wanted} and rolled; then the workers are."
        ));
        let mut first = RunOptions { holds_workers: true, ..options.clone() };
        if options.consent.prune && adds_workers(&desired, &before) {
            // New workers are made only in the second update, and the old ones must serve until then.
            first.consent.prune = false;
            frontend.note(
                "--prune waits for the second part, which makes the new groups and then deletes those that have left.",
            );
        }
        update(roller, given, &first).await?;
        if !options.applying {
            return Ok(());
        }
        let roles = vec![GroupRole::Bastion, GroupRole::ControlPlane];
        roller.roll(&roller.survey(Selection { roles, ..Selection::default() }).await?).await?;
    }

    let outdated = update(roller, given, options).await?.run.plan().outdated_groups();
    let survey = roller.survey(Selection::default()).await?;
    if !options.applying && !outdated.is_empty() {
        frontend.would_roll(&outdated)?;
        if survey.count() == 0 {
            return Ok(());
        }
    }
    roller.roll(&survey).await
}

fn adds_workers(desired: &Desired, survey: &Survey) -> bool {
    let wanted = desired.configuration.spec.iter().flat_map(|spec| &spec.groups);
    let mut workers = wanted.filter(|group| group.is(GroupRole::Node));
    workers.any(|group| {
        survey.targets.iter().chain(&survey.left_to_karpenter).all(|target| target.spec.name != group.name)
    })
}

/// An update that drains the groups that it deletes, once it has made all else and the other nodes are ready.
async fn update<'a, F: RollFrontend>(
    roller: &Roller<'a, F>,
    given: &[Manifest],
    options: &RunOptions,
) -> Result<Converged<'a>, Failure> {
    let options = RunOptions { drains: !roller.rolling.cloud_only, ..options.clone() };
    let desired = Desired::new(Draft::for_update(roller.store, roller.name, given).await?, &options)?;
    let evacuate = |groups: &[&Step]| {
        let mut leaving = BTreeMap::<String, Vec<String>>::new();
        for step in groups {
            leaving.entry(step.task.group().to_owned()).or_default().extend(step.machines());
        }
        evacuate(roller, leaving).boxed_local()
    };
    let extras = Extras { evacuate: Some(&evacuate), ..Extras::default() };
    let converged = Box::pin(converge(roller.frontend, roller.store, desired, &options, extras)).await?;
    if options.applying && options.drains && converged.run.plan().removals().any(|step| !step.machines().is_empty()) {
        roller.remove_drained_nodes().await?;
    }
    Ok(converged)
}

async fn evacuate<F: RollFrontend>(roller: &Roller<'_, F>, leaving: BTreeMap<String, Vec<String>>) -> Result<(), Stop> {
    if leaving.values().all(Vec::is_empty) {
        return Ok(());
    }
    let cause = match roller.evacuate(leaving).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(RollError::Cloud(stop))) => return Err(stop),
        Ok(Err(error)) => error.to_string(),
        Err(Failure::Interrupted) => return Err(Stop::Interrupted),
        Err(Failure::Error(errors) | Failure::Lifecycle(errors) | Failure::Locked(errors)) => one_line(&errors),
    };
    Err(Fault::fatal(format!("it stays, with its machines: {cause}")).into())
}
