//! The plan as the one JSON document that `--output json` prints.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::report::Report;
use super::tally;
use crate::describe::SettingChange;
use crate::diag::Diagnostics;
use crate::ops::preview::{AddonChange, Concern, Preview};
use crate::plan::{Action, Cause, Foreign};
use crate::resource::compare::Change;
use crate::resource::{Lifecycle, Phase, Risk};

const FORMAT_VERSION: u32 = 1;

/// What `update` and `delete` print with `--output json`. Later releases may add fields.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "prov plan")]
pub struct Document<'a> {
    #[schemars(extend("const" = FORMAT_VERSION))]
    format_version: u32,
    cluster: &'a str,
    /// True only if the whole plan was carried out.
    applied: bool,
    summary: Summary,
    /// How many of the unchanged tasks are only looked up, such as images and shared subnets.
    looked_up: usize,
    /// The writes of each phase that has any.
    phases: BTreeMap<Phase, Writes>,
    /// What a reviewer should see first, the gravest first.
    risks: &'a [Concern],
    /// The rules, routes and policies that others have put on the cluster's resources.
    foreign: &'a [Foreign],
    /// What changes on the machines. Groups that change alike share one item.
    machines: Vec<Machines<'a>>,
    /// In the same order on every run.
    tasks: Vec<Task<'a>>,
    warnings: Vec<String>,
    errors: Vec<String>,
    /// Messages to forward to the owners of what failed its check.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    handover: &'a [String],
    /// The steps of `reconcile`, and the machines that it replaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    roll: Option<&'a crate::ops::rollout::Rollout>,
    /// What `migrate` does beside these tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    migration: Option<&'a crate::ops::takeover::Outline>,
}

#[derive(Serialize, JsonSchema)]
struct Writes {
    create: usize,
    update: usize,
    replace: usize,
    delete: usize,
}

#[derive(Serialize, JsonSchema)]
struct Machines<'a> {
    groups: Vec<&'a str>,
    action: Action,
    /// The ids of the tasks whose changes these are.
    tasks: Vec<&'a str>,
    causes: &'a BTreeSet<Cause>,
    changes: &'a [SettingChange],
}

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    create: usize,
    update: usize,
    replace: usize,
    delete: usize,
    unchanged: usize,
    warnings: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Task<'a> {
    id: &'a str,
    kind: &'a str,
    phase: Phase,
    lifecycle: Lifecycle,
    action: Action,
    changes: &'a [Change],
    depends_on: &'a [String],
    /// The cloud's id for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Option<&'a str>,
    /// Why, where the changes do not say.
    #[serde(skip_serializing_if = "str::is_empty")]
    note: &'a str,
    /// Absent if prov has not applied the task, and so cannot tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
    /// The cause of each change, by field.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    causes: &'a BTreeMap<String, Cause>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    risks: &'a [Risk],
    /// For a file of the addon channel.
    #[serde(skip_serializing_if = "Option::is_none")]
    addon: Option<&'a AddonChange>,
}

impl Summary {
    pub fn of(preview: &Preview, warnings: &Diagnostics) -> Self {
        let plan = &preview.plan;
        let [create, update, replace, delete] = Action::WRITES.map(|action| plan.count(action));
        Self {
            create,
            update,
            replace,
            delete,
            unchanged: plan.count(Action::Unchanged),
            warnings: warnings.iter().count(),
        }
    }
}

fn machines(preview: &Preview) -> Vec<Machines<'_>> {
    let mut machines = Vec::new();
    for groups in preview.alike_groups() {
        let steps = groups.iter().flat_map(|group| &group.steps);
        machines.push(Machines {
            groups: groups.iter().map(|group| group.group.as_str()).collect(),
            action: groups[0].action,
            tasks: steps.map(|position| preview.plan.steps[*position].id.as_str()).collect(),
            causes: &groups[0].causes,
            changes: &groups[0].changes,
        });
    }
    machines
}

pub fn document(report: &Report<'_>) -> String {
    let lines = |diagnostics: &Diagnostics| diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>();
    let preview = report.preview;
    let tasks = preview.plan.steps.iter().zip(&preview.step_risks).enumerate().map(|(position, (step, risks))| Task {
        id: &step.id,
        kind: step.schema.kind,
        phase: step.phase,
        lifecycle: step.lifecycle,
        action: step.action,
        changes: &step.changes,
        depends_on: &step.depends_on,
        resource: step.found.as_ref().map(|found| found.id()),
        note: &step.note,
        cause: step.cause,
        causes: &step.causes,
        risks,
        addon: preview.addons.get(&position),
    });
    let writes = |(phase, [create, update, replace, delete]): (Phase, [usize; 4])| {
        (phase, Writes { create, update, replace, delete })
    };
    let document = Document {
        format_version: FORMAT_VERSION,
        cluster: report.cluster,
        applied: report.applied,
        summary: Summary::of(preview, report.warnings),
        looked_up: preview.look_ups,
        phases: tally::by_phase(&preview.plan).into_iter().map(writes).collect(),
        risks: &preview.concerns,
        foreign: &preview.plan.foreign,
        machines: machines(preview),
        tasks: tasks.collect(),
        warnings: lines(report.warnings),
        errors: lines(report.errors),
        handover: report.handover,
        roll: report.rollout,
        migration: report.migration,
    };
    super::github::inert_json(serde_json::to_string_pretty(&document).unwrap_or_default())
}
