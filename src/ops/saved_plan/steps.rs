//! The writes of a saved plan, held against those of a fresh one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::plan::{Action, Plan, Step};
use crate::resource::{FOREIGN, Phase};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedStep {
    pub id: String,
    pub kind: String,
    pub phase: Phase,
    pub action: Action,
    resource: Option<String>,
    changes: BTreeMap<String, SavedChange>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedChange {
    from: String,
    /// None, if it is known only after apply. An earlier phase may since have made it known.
    to: Option<String>,
}

impl SavedStep {
    /// The plan's writes.
    pub fn all(plan: &Plan) -> Vec<Self> {
        plan.steps.iter().filter(|step| step.action.writes()).map(Self::of).collect()
    }

    fn of(step: &Step) -> Self {
        let changes = step.changes.iter().map(|change| {
            let to = change.to.is_known().then(|| change.to.fingerprint());
            (change.field.clone(), SavedChange { from: change.from.fingerprint(), to })
        });
        Self {
            id: step.id.clone(),
            kind: step.schema.kind.to_owned(),
            phase: step.phase,
            action: step.action,
            resource: step.found.as_ref().map(|found| found.id().to_owned()),
            changes: changes.collect(),
        }
    }

    /// Whether it deletes or replaces this resource.
    pub fn removes(&self, resource: &str) -> bool {
        matches!(self.action, Action::Delete | Action::Replace) && self.resource.as_deref() == Some(resource)
    }

    /// Whether `step` is what is left of this one after a run that was cut short. A write can take several calls, so a
    /// new resource may lack some of its settings, and a field may be part of the way to its value.
    pub fn is_continued_by(&self, step: &Step) -> bool {
        if self.id != step.id {
            return false;
        }
        let now = Self::of(step);
        // Every removal of additions goes to the same value, so only what it removes tells one from another.
        let additions = |step: &Self| step.changes.get(FOREIGN).map(|change| change.from.clone());
        if additions(&now).is_some() && additions(&now) != additions(self) {
            return false;
        }
        let is_planned = |(name, change): (&String, &SavedChange)| {
            self.changes.get(name).is_some_and(|then| then.to.is_none() || then.to == change.to)
        };
        match (self.action, now.action) {
            (Action::Create | Action::Replace, Action::Create) => true,
            (Action::Create | Action::Replace, Action::Update) => now.resource != self.resource,
            (Action::Update, Action::Update) => now.resource == self.resource && now.changes.iter().all(is_planned),
            // An upgrade's first half may have replaced it once already.
            (Action::Replace, Action::Replace) => now.changes.iter().all(is_planned),
            _ => false,
        }
    }

    fn other_fields<'a>(&'a self, now: &'a Self) -> Vec<&'a str> {
        let names: BTreeSet<&String> = self.changes.keys().chain(now.changes.keys()).collect();
        let differs = |name: &&String| match (self.changes.get(*name), now.changes.get(*name)) {
            (Some(then), Some(now)) => then.from != now.from || (then.to.is_some() && then.to != now.to),
            (Some(then), None) => then.to.is_some(),
            (None, _) => true,
        };
        names.into_iter().filter(differs).map(String::as_str).collect()
    }

    fn movement(&self, step: Option<&Step>) -> Option<String> {
        let (id, planned) = (&self.id, self.action.name());
        let Some(now) = step.filter(|step| step.action.writes()).map(Self::of) else {
            // A later phase may still use what was to go, and a value that was unknown may have come out the same.
            let was_uncertain = self.resource.is_some()
                && !self.changes.is_empty()
                && self.changes.values().all(|change| change.to.is_none());
            let is_explained = step.is_some_and(|step| step.is_spared || was_uncertain);
            return (!is_explained).then(|| format!("the {planned} of `{id}` is no longer needed"));
        };
        match self.other_fields(&now) {
            _ if now.action != self.action => {
                Some(format!("the action for `{id}` is now {}, not {planned}", now.action.name()))
            }
            _ if now.resource != self.resource => {
                Some(format!("`{id}` is now {}", now.resource.as_deref().unwrap_or("gone")))
            }
            fields if !fields.is_empty() => Some(format!("`{id}` has another change to {}", fields.join(", "))),
            _ => None,
        }
    }
}

/// Several resources that no task wants can carry one task's id.
fn name<'a>(id: &'a str, is_leftover: bool, resource: Option<&'a str>) -> (&'a str, Option<&'a str>) {
    (id, resource.filter(|_| is_leftover))
}

fn name_of(step: &Step) -> (&str, Option<&str>) {
    name(
        &step.id,
        step.action == Action::Delete || (step.is_spared && step.action != Action::Replace),
        step.found.as_ref().map(|found| found.id()),
    )
}

/// The saved steps of other phases are not this run's business. Nor is a difference for which `is_explained` holds, given
/// its phase and the fresh step.
pub(super) fn movements(
    saved: &[SavedStep],
    plan: &Plan,
    phases: &BTreeSet<Phase>,
    is_explained: impl Fn(Phase, Option<&Step>) -> bool,
) -> Vec<String> {
    let mut fresh: HashMap<_, &Step> = plan.steps.iter().map(|step| (name_of(step), step)).collect();
    let mut moved = Vec::new();
    for then in saved {
        let now = fresh.remove(&name(&then.id, then.action == Action::Delete, then.resource.as_deref()));
        if phases.contains(&then.phase) || now.is_some_and(|step| step.action.writes()) {
            moved.extend(then.movement(now).filter(|_| !is_explained(then.phase, now)));
        }
    }
    let unplanned = plan.steps.iter().filter(|step| step.action.writes() && fresh.contains_key(&name_of(step)));
    for step in unplanned.filter(|step| !is_explained(step.phase, Some(step))) {
        let fields: Vec<&str> =
            step.changes.iter().filter(|_| step.found.is_some()).map(|change| change.field.as_str()).collect();
        let fields = if fields.is_empty() { String::new() } else { format!(" ({})", fields.join(", ")) };
        moved.push(format!("the plan lacks the {} of `{}`{fields}", step.action.name(), step.id));
    }
    moved
}
