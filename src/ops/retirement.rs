//! Keeps the files that machines boot from until no machine and no revision needs them.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::{Plan, Step};
use crate::resource::Found;
use crate::store::{ClusterRecord, Retired};
use crate::value::field;

fn machines<'a>(groups: impl Iterator<Item = &'a Found>) -> BTreeSet<String> {
    groups.flat_map(|group| field(&group.values, "instances").items()).map(ToString::to_string).collect()
}

/// Each retired resource, as still needed. A plan that retires nothing leaves them all, so it shows no change.
pub fn all(record: &ClusterRecord) -> BTreeMap<String, bool> {
    record.retired.iter().flat_map(|batch| &batch.resources).map(|id| (id.clone(), true)).collect()
}

/// The same, with whether each really is.
pub fn needed(record: &ClusterRecord, plan: &Plan) -> BTreeMap<String, bool> {
    let running =
        machines(plan.steps.iter().filter(|step| step.schema.runs_machines).filter_map(|step| step.found.as_ref()));
    let is_needed = |batch: &Retired| {
        // An unfinished roll may have taken machines out of their groups.
        record.roll.is_some() || record.revision(batch.revision).is_some() || !batch.machines.is_disjoint(&running)
    };
    record.retired.iter().flat_map(|batch| batch.resources.iter().map(|id| (id.clone(), is_needed(batch)))).collect()
}

/// Before the plan is applied, and before its revision is noted.
pub fn note(record: &mut ClusterRecord, plan: &Plan) {
    let is_back_or_gone = |step: &&Step| step.schema.lingers && step.action != crate::plan::Action::Replace;
    let settled: BTreeSet<&str> =
        plan.steps.iter().filter(is_back_or_gone).filter_map(|step| Some(step.found.as_ref()?.id())).collect();
    for batch in &mut record.retired {
        batch.resources.retain(|id| !settled.contains(id.as_str()) && !plan.retired.contains(id));
    }
    // A group waits for another only to keep an order, and boots from nothing of it.
    let is_written = |step: &&Step| step.action.writes() && !step.schema.runs_machines;
    let written: BTreeSet<&String> = plan.steps.iter().filter(is_written).map(|step| &step.id).collect();
    let is_affected = |step: &&Step| step.schema.runs_machines && step.depends_on.iter().any(|id| written.contains(id));
    record.retired.push(Retired {
        resources: plan.retired.clone(),
        revision: record.revisions.last().map_or(0, |revision| revision.number),
        machines: machines(plan.steps.iter().filter(is_affected).filter_map(|step| step.found.as_ref())),
    });
    record.retired.retain(|batch| !batch.resources.is_empty());
}
