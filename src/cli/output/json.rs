//! The plan as the one JSON document that `--output json` prints.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::report::Report;
use crate::diag::Diagnostics;
use crate::plan::{Action, Cause, Plan};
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
    /// In the same order on every run.
    tasks: Vec<Task<'a>>,
    warnings: Vec<String>,
    errors: Vec<String>,
    /// Messages to forward to the owners of what failed its check.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    handover: &'a [String],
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    risks: Vec<Risk>,
}

impl Summary {
    pub fn of(plan: &Plan, warnings: &Diagnostics) -> Self {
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

pub fn document(report: &Report<'_>) -> String {
    let lines = |diagnostics: &Diagnostics| diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>();
    let tasks = report.plan.steps.iter().map(|step| Task {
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
        risks: step.risks(),
    });
    let document = Document {
        format_version: FORMAT_VERSION,
        cluster: report.cluster,
        applied: report.applied,
        summary: Summary::of(report.plan, report.warnings),
        tasks: tasks.collect(),
        warnings: lines(report.warnings),
        errors: lines(report.errors),
        handover: report.handover,
    };
    super::github::inert_json(serde_json::to_string_pretty(&document).unwrap_or_default())
}
