//! What an apply notes in the cluster's record.

use std::collections::BTreeSet;

use super::{Configuration, RunOptions};
use crate::graph::TaskGraph;
use crate::plan::{self, Action, Goal, Plan, Policy};
use crate::resource::{Locator, Phase};
use crate::store::{ClusterRecord, HandsOff};
use crate::value::{Map, Value, field};

/// Among a cluster's outputs: the release of prov that last applied its cluster phase.
pub const APPLIED_BY: &str = "provVersion";

/// The phases that hold nothing, or only what the present configuration asks for.
pub fn settled_phases(record: &ClusterRecord, current: &str, goal: Goal) -> BTreeSet<Phase> {
    let is_settled =
        |phase: &Phase| record.applied.get(phase).is_none_or(|applied| goal == Goal::Converge && applied == current);
    Phase::ALL.into_iter().filter(is_settled).collect()
}

/// Where the tasks' resources are: the names of its own, and the ids of shared ones that may hold its own.
fn locators(graph: &TaskGraph, plan: &Plan) -> impl Iterator<Item = Locator> {
    graph.tasks().filter_map(|task| {
        let is_by_id = task.schema.fields.iter().find(|field| field.locator)?.output;
        let values = task.schema.locator(plan.outputs.get(&task.id)?);
        let is_known = values.values().all(|value| value.is_known() && *value != Value::Null);
        (is_by_id == task.shared && is_known).then(|| Locator {
            kind: task.schema.kind.to_owned(),
            phase: task.phase,
            values,
        })
    })
}

/// Those that hold after the plan has been applied. An update gives none.
fn receipts(plan: &Plan) -> impl Iterator<Item = (String, String)> {
    let known =
        plan.steps.iter().filter(|step| matches!(step.action, Action::Create | Action::Replace | Action::Unchanged));
    known.filter_map(|step| {
        let (declared, values) = (step.schema.fields.iter().find(|field| field.receipt)?, plan.outputs.get(&step.id)?);
        Some((field(values, "id").as_str()?.to_owned(), field(values, declared.name).as_str()?.to_owned()))
    })
}

/// How the apply was asked for, so that a controller does no more than it did.
pub fn note_options(record: &mut ClusterRecord, options: &RunOptions, policy: &Policy) {
    record.hands_off = match options.goal {
        Goal::Destroy => Some(HandsOff::Deleting),
        Goal::Converge if policy.only.is_some() => Some(HandsOff::Terraform),
        Goal::Converge => options.holds_workers.then_some(HandsOff::Upgrading),
    };
    // One team's run says nothing of another's overrides.
    if options.phases.len() == Phase::ALL.len() {
        record.overrides.clear();
    }
    record.overrides.extend(options.overrides.clone());
}

/// One that this run could not learn keeps its last value.
pub fn note_outputs(record: &mut ClusterRecord, outputs: Map) {
    if record.is_stack() {
        let mut old = record.exports.take().unwrap_or_default();
        let known = |(name, value): (String, Value)| {
            Some((name.clone(), Some(value).filter(Value::is_known).or(old.remove(&name))?))
        };
        record.exports = Some(outputs.into_iter().filter_map(known).collect());
    } else {
        record.outputs.retain(|name, _| !field(&outputs, name).is_known());
        record.outputs.extend(outputs.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned()))));
        // A cluster with no outputs counts as not built, and this must not change that.
        if !record.outputs.is_empty() {
            record.outputs.insert(APPLIED_BY.into(), env!("CARGO_PKG_VERSION").into());
        }
    }
}

pub fn begin(record: &mut ClusterRecord, graph: &TaskGraph, plan: &Plan, phases: &BTreeSet<Phase>) {
    record.locators.extend(locators(graph, plan));
    if record.is_stack() {
        record.kinds.extend(graph.tasks().map(|task| task.schema.kind.to_owned()));
    }
    record.left_alone.extend(plan.left_alone.iter().cloned());
    for step in plan.steps.iter().filter(|step| step.action.writes()) {
        let ids = [step.found.as_ref().map(|found| &found.values), plan.outputs.get(&step.id)].into_iter().flatten();
        ids.filter_map(|values| field(values, "id").as_str())
            .filter(|id| !plan.retired.contains(*id))
            .for_each(|id| _ = record.receipts.remove(id));
    }
    // An override can make a task write outside the phases that are synced.
    let written = plan.steps.iter().filter(|step| step.action.writes()).map(|step| step.phase);
    record.applied.extend(phases.iter().copied().chain(written).map(|phase| (phase, String::new())));
}

/// `passed_over` are the steps whose changes were not made.
pub fn remember(record: &mut ClusterRecord, graph: &TaskGraph, plan: &Plan, passed_over: &BTreeSet<usize>) {
    record.last_applied.retain(|id, _| graph.position(id).is_some());
    for (position, (task, step)) in graph.tasks().zip(&plan.steps).enumerate() {
        let is_as_asked =
            step.action == Action::Unchanged || (step.action.writes() && !passed_over.contains(&position));
        if is_as_asked
            && step.lifecycle.writes()
            && let Ok(spec) = plan.outputs.resolve(task)
        {
            record.last_applied.insert(task.id.clone(), plan::memory(task, &spec));
        }
    }
}

pub fn finish(record: &mut ClusterRecord, configuration: &Configuration, plan: &Plan, phases: &BTreeSet<Phase>) {
    if plan.kept == 0 {
        record.locators.retain(|locator| !phases.contains(&locator.phase));
        if phases.len() == Phase::ALL.len() {
            record.kinds.clear();
        }
    }
    if plan.kept == 0 && phases.contains(&Phase::Cluster) {
        record.imports.retain(|stack, _| configuration.stacks.contains(stack));
    }
    begin(record, &configuration.graph, plan, phases);
    record.receipts.extend(receipts(plan));
    record.applied.extend(phases.iter().map(|phase| (*phase, configuration.digest.clone())));
}
