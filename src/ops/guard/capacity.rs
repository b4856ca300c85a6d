//! Keeps an update from taking machines away unawares.

use std::collections::BTreeMap;

use super::case::Case;
use crate::diag::{Diagnostic, Diagnostics};
use crate::names::count;
use crate::plan::Step;

pub(super) fn check(case: &Case<'_>) -> Diagnostics {
    let mut leaving = BTreeMap::<&str, usize>::new();
    for step in case.plan.removals() {
        // A group can be several resources, as on GCE, where each zone has one.
        let machines = step.machines().len();
        if machines > 0 {
            *leaving.entry(step.task.group()).or_default() += machines;
        }
    }

    let mut findings = Diagnostics::default();
    let is_held_back = |step: &&Step| {
        step.schema.runs_machines && step.found.is_none() && case.desired.held.contains(step.id.as_str())
    };
    let unmade = case.plan.steps.iter().find(is_held_back);
    for (group, machines) in leaving {
        if let Some(successor) = unmade {
            let successor = successor.task.group();
            let error =
                Diagnostic::error(format!("this deletes `{group}`, and leaves the new `{successor}` for later"));
            findings.push(error.help(format!("include `{successor}` in this run, or leave --prune out")));
        } else if !case.options.drains {
            let message = format!("deleting `{group}` terminates {} undrained", count(machines, "machine"));
            let advice = format!(
                "`prov reconcile cluster {} --prune` waits for the other nodes, and drains first",
                case.desired.name()
            );
            findings.push(Diagnostic::warning(message).help(if case.spec().is_some() {
                advice
            } else {
                String::new()
            }));
        }
    }
    findings
}
