//! Tells a changed manifest from a cloud that drifted, by what each task asked for when it was last applied.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{Action, Plan};
use crate::graph::TaskGraph;
use crate::resource::{Record, Task, compare};
use crate::value::{Map, Value, field};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The manifest or a model changed.
    Manifest,
    /// Someone changed the cloud.
    Drift,
    /// The manifest changed, and so did the cloud.
    Both,
    /// Neither: something that it refers to is another by now, such as the newest image.
    Dependency,
}

/// In place of a value that was left to the cloud.
const ANY: &str = "any";

fn asked(task: &Task, name: &str) -> String {
    format!("asked {}", field(&task.spec, name).fingerprint())
}

/// Short hashes of each field, as it was written and as it was applied. They give no value away.
pub fn memory(task: &Task, spec: &Map) -> String {
    let (mut record, applied) = (Record::default(), compare::creation(&task.schema, spec));
    for declared in task.schema.fields.iter().filter(|declared| !declared.output) {
        let value =
            applied.iter().find(|change| change.field == declared.name).map_or(&Value::Null, |change| &change.to);
        let is_open = declared.optional && *field(spec, declared.name) == Value::Null;
        record.insert(declared.name, &asked(task, declared.name));
        record.insert(declared.name, &if is_open { ANY.to_owned() } else { compare::essence(declared, value) });
    }
    record.encode()
}

fn of_field(task: &Task, change: &compare::Change, record: &Record) -> Option<Cause> {
    let (name, declared) = (&change.field, task.schema.field(&change.field)?);
    let is_as_applied = record.contains(name, ANY) || record.contains(name, &compare::essence(declared, &change.from));
    Some(match (record.contains(name, &asked(task, name)), is_as_applied) {
        // The change shows too little of it to tell.
        (true, _) if declared.guessable => Cause::Drift,
        (true, true) => Cause::Dependency,
        (true, false) => Cause::Drift,
        (false, true) => Cause::Manifest,
        (false, false) => Cause::Both,
    })
}

fn joined(causes: impl Iterator<Item = Cause>) -> Option<Cause> {
    causes.reduce(|one, other| match (one, other) {
        (Cause::Dependency, cause) | (cause, Cause::Dependency) => cause,
        _ if one == other => one,
        _ => Cause::Both,
    })
}

/// A resource that prov has no memory of, such as an adopted one, gets no cause.
pub fn attribute(plan: &mut Plan, graph: &TaskGraph, memories: &BTreeMap<String, String>) {
    // What is made anew passes its cause on to what refers to it.
    let mut renewed = HashMap::new();
    for step in plan.steps.iter_mut().filter(|step| {
        step.action.writes() || step.owner.is_some() || !step.changes.is_empty() || step.action == Action::Warn
    }) {
        let Some(task) = graph.position(&step.id).map(|position| graph.task(position)) else {
            step.cause = (!step.is_duplicate()).then_some(Cause::Manifest);
            continue;
        };
        let inherited = |name: &str| {
            joined(field(&task.spec, name).references().iter().filter_map(|(id, _)| renewed.get(id).copied()))
        };
        step.cause = match (memories.get(&step.id), &step.found) {
            _ if task.shared => None,
            (None, None) => Some(Cause::Manifest),
            (None, Some(_)) => None,
            (Some(_), None) => task.schema.parent.and_then(inherited).or(Some(Cause::Drift)),
            (Some(memory), Some(_)) => {
                let record = Record::decode(memory);
                let causes = step.changes.iter().filter_map(|change| {
                    let own = of_field(task, change, &record)?;
                    Some((
                        change.field.clone(),
                        inherited(&change.field).filter(|_| own == Cause::Dependency).unwrap_or(own),
                    ))
                });
                step.causes = causes.collect();
                joined(step.causes.values().copied())
            }
        };
        if step.found.is_none() || step.action == Action::Replace {
            renewed.extend(step.cause.map(|cause| (task.id.as_str(), cause)));
        }
    }
}
