//! What the plan of a reconcile holds besides its update, and how much of it may have been done already.
//!
//! An update's plan is applied once. A reconcile takes long and has several steps, so its plan can be applied again
//! until all of them are done.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::basis::{self, Basis};
use super::steps::SavedStep;
use crate::ops::rollout::{Replacement, Rollout};
use crate::ops::run::Run;
use crate::plan::{Action, Plan, Step};
use crate::record::{Applied, HandsOff};
use crate::resource::{Phase, Role};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SavedReconcile {
    /// The phases that have something to do. Pipelines read this, to skip the others' jobs.
    pending_phases: BTreeSet<Phase>,
    /// The ids of the machines to replace.
    machines: BTreeSet<String>,
    /// All machines of these groups are replaced, whichever the autoscaler has started since.
    changed_groups: BTreeSet<String>,
    /// The writes of an upgrade's first update. They can differ from the whole plan's, since the workers are still old.
    first_half: Vec<SavedStep>,
    /// What each look-up found, such as the newest image. A change that is done no longer shows that this has moved.
    lookups: BTreeMap<String, String>,
    /// The resources that stay only while something uses them, which a roll may end.
    kept: BTreeSet<String>,
    /// The manifests that have left. The store drops them once their resources are gone.
    pub leaving: BTreeSet<String>,
}

fn lookups(plan: &Plan) -> impl Iterator<Item = (&String, &str)> {
    let lookups = plan.steps.iter().filter(|step| step.schema.role == Role::Lookup);
    lookups.filter_map(|step| Some((&step.id, step.found.as_ref()?.id())))
}

fn pending_phases(whole: &Run<'_>, rollout: &Rollout, basis: &Basis) -> BTreeSet<Phase> {
    let writes = whole.plan().steps.iter().filter(|step| step.action.writes());
    // The cluster phase includes the addons.
    let mut phases: BTreeSet<Phase> = writes.map(|step| step.phase.min(Phase::Cluster)).collect();
    // A change that the cloud does not see, such as one to `rollingUpdate`, must still be stored by someone.
    if rollout.touches_machines() || (phases.is_empty() && !basis.is_stored()) {
        phases.insert(Phase::Cluster);
    }
    phases
}

impl SavedReconcile {
    pub fn of(whole: &Run<'_>, first_half: Option<&Run<'_>>, rollout: &Rollout, basis: &Basis) -> Self {
        let kept = whole.plan().steps.iter().filter(|step| step.is_spared && !step.schema.runs_machines);
        Self {
            pending_phases: pending_phases(whole, rollout, basis),
            machines: rollout.machines.iter().map(|machine| machine.id.clone()).collect(),
            changed_groups: rollout.changed_groups.clone(),
            first_half: first_half.map(|run| SavedStep::all(run.plan())).unwrap_or_default(),
            lookups: lookups(whole.plan()).map(|(task, id)| (task.clone(), id.to_owned())).collect(),
            kept: kept.filter_map(|step| Some(step.found.as_ref()?.id().to_owned())).collect(),
            leaving: basis::leaving(&whole.desired().draft.intent),
        }
    }

    pub fn moved_lookups(&self, plan: &Plan) -> Vec<String> {
        let moved = lookups(plan).filter(|(task, now)| self.lookups.get(*task).is_some_and(|then| then != now));
        moved.map(|(task, now)| format!("`{task}` is now {now}")).collect()
    }

    pub fn allows(&self, machine: &Replacement) -> bool {
        self.changed_groups.contains(&machine.group) || self.machines.contains(&machine.id)
    }

    /// Whether a step of a fresh plan differs from the `saved` ones only because some of those have been carried out.
    /// `now` is None for a saved step that the fresh plan lacks. `is_half` is for one of an upgrade's two updates.
    pub fn explains(
        &self,
        saved: &[SavedStep],
        run: &Run<'_>,
        is_half: bool,
        phase: Phase,
        now: Option<&Step>,
    ) -> bool {
        let record = run.record();
        let is_under_way = is_half
            || record.progress().applied.get(&phase) == Some(&Applied::Unfinished)
            || (phase >= Phase::Cluster && record.controller().hands_off == Some(HandsOff::Upgrading));
        let Some(now) = now.filter(|step| step.action.writes()) else {
            return is_under_way || record.progress().has_applied(phase, &run.desired().configuration.digest);
        };
        let mut reviewed = saved.iter().chain(&self.first_half);
        if now.action != Action::Delete {
            return is_under_way && reviewed.any(|then| then.is_continued_by(now));
        }
        // Replaced machines and dropped revisions free old boot files and templates, at a time that no preview can tell.
        let id = now.found.as_ref().map_or("", |found| found.id());
        now.schema.lingers || self.kept.contains(id) || reviewed.any(|then| then.removes(id))
    }
}
