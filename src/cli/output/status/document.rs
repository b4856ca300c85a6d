//! The report as JSON. Later releases may add fields.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::diag::Diagnostics;
use crate::names::noun_and_name;
use crate::ops::status::{Authority, Findings, Standing, State};
use crate::plan::{Action, Cause, Foreign, Step};
use crate::record::{Revision, RevisionStatus};
use crate::resource::Phase;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document<'a> {
    format_version: u32,
    clusters: Vec<Row<'a>>,
    /// Those that kept the command from looking at any cluster.
    errors: Vec<String>,
}

/// What could not be read is null.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    name: &'a str,
    kind: &'static str,
    state: State,
    cloud: Option<&'a str>,
    account: Option<&'a str>,
    region: Option<&'a str>,
    kubernetes_version: Option<&'a str>,
    desired_kubernetes_version: Option<&'a str>,
    revision: Option<LastRevision<'a>>,
    changes: Option<usize>,
    changes_by_phase: Option<BTreeMap<Phase, usize>>,
    drift: Option<usize>,
    /// Those that an update would write, and those that have drifted.
    tasks: Option<Vec<Task<'a>>>,
    foreign: Option<&'a [Foreign]>,
    outdated_machines: Option<usize>,
    certificates: Option<Vec<Certificate<'a>>>,
    lock: Option<&'a str>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

#[derive(Serialize)]
struct LastRevision<'a> {
    number: u64,
    status: RevisionStatus,
    time: &'a str,
    author: &'a str,
    message: &'a str,
}

#[derive(Serialize)]
struct Task<'a> {
    id: &'a str,
    phase: Phase,
    action: Action,
    cause: Option<Cause>,
}

#[derive(Serialize)]
struct Certificate<'a> {
    keyset: &'a str,
    expires: String,
}

fn lines(diagnostics: &Diagnostics) -> Vec<String> {
    diagnostics.iter().map(ToString::to_string).collect()
}

impl<'a> Document<'a> {
    pub fn of(standings: &'a [Standing], errors: &Diagnostics) -> Self {
        Self { format_version: FORMAT_VERSION, clusters: standings.iter().map(row).collect(), errors: lines(errors) }
    }
}

fn row(standing: &Standing) -> Row<'_> {
    let findings = standing.findings.as_ref();
    Row {
        name: &standing.name,
        kind: noun_and_name(&standing.name).0,
        state: standing.state(),
        cloud: standing.cloud.as_deref(),
        account: standing.account.as_deref(),
        region: standing.region.as_deref(),
        kubernetes_version: standing.applied_version.as_deref(),
        desired_kubernetes_version: standing.desired_version.as_deref(),
        revision: standing.revision.as_ref().map(last_revision),
        changes: findings.map(|findings| findings.changes().count()),
        changes_by_phase: findings.map(Findings::changes_by_phase),
        drift: findings.map(|findings| findings.drifted().count()),
        tasks: findings.map(tasks),
        foreign: findings.map(|findings| findings.plan.foreign.as_slice()),
        outdated_machines: findings.and_then(|findings| findings.outdated_machines),
        certificates: findings.map(|findings| findings.authorities.iter().map(certificate).collect()),
        lock: standing.lock.as_deref(),
        warnings: lines(&standing.warnings),
        errors: lines(&standing.errors()),
    }
}

fn last_revision(revision: &Revision) -> LastRevision<'_> {
    let Revision { number, status, time, author, message, .. } = revision;
    LastRevision { number: *number, status: *status, time, author, message }
}

fn tasks(findings: &Findings) -> Vec<Task<'_>> {
    let only_drifted = findings.drifted().filter(|step| !step.action.writes());
    findings.changes().chain(only_drifted).map(task).collect()
}

fn task(step: &Step) -> Task<'_> {
    Task { id: &step.id, phase: step.phase, action: step.action, cause: step.cause }
}

fn certificate(authority: &Authority) -> Certificate<'_> {
    let time = authority.expires;
    let (hour, minute, second) = time.to_hms();
    Certificate { keyset: &authority.keyset, expires: format!("{}T{hour:02}:{minute:02}:{second:02}Z", time.date()) }
}
