//! A standing as a row, for the text and the Markdown table.

use crate::cli::output::inline::visible;
use crate::ops::status::{Findings, Standing};
use crate::record::{Revision, RevisionStatus};

pub(super) const HEADINGS: [&str; 11] = [
    "Name",
    "State",
    "Location",
    "Version",
    "Revision",
    "Changes",
    "Drift",
    "Foreign",
    "Outdated",
    "CA expires",
    "Lock",
];

/// In place of what a cluster or a stack does not have.
const NONE: &str = "-";
/// In place of what could not be read.
const UNKNOWN: &str = "?";

/// `quote` is given each text that comes from a manifest or from the state store.
pub(super) fn row(standing: &Standing, quote: impl Fn(&str) -> String) -> Vec<String> {
    let absent = if standing.findings.is_some() { NONE } else { UNKNOWN };
    let stored = |text: Option<String>| text.map_or(absent.to_owned(), |text| quote(&visible(&text)));
    let found = |cell: fn(&Findings) -> Option<String>| {
        standing.findings.as_ref().and_then(cell).unwrap_or_else(|| absent.to_owned())
    };
    vec![
        stored(Some(standing.name.clone())),
        standing.state().to_string(),
        stored(location(standing)),
        stored(version(standing)),
        stored(standing.revision.as_ref().map(revision)),
        found(|findings| Some(changes(findings))),
        found(|findings| Some(findings.drifted().count().to_string())),
        found(|findings| Some(findings.plan.foreign.len().to_string())),
        found(|findings| Some(findings.outdated_machines?.to_string())),
        found(|findings| Some(findings.authorities.first()?.expires.date().to_string())),
        stored(standing.lock.clone()),
    ]
}

fn location(standing: &Standing) -> Option<String> {
    let parts = [&standing.cloud, &standing.account, &standing.region];
    let known: Vec<&str> = parts.into_iter().filter_map(Option::as_deref).collect();
    (!known.is_empty()).then(|| known.join("/"))
}

fn version(standing: &Standing) -> Option<String> {
    match (&standing.applied_version, &standing.desired_version) {
        (Some(applied), Some(desired)) if applied != desired => Some(format!("{applied} -> {desired}")),
        (applied, desired) => applied.clone().or(desired.clone()),
    }
}

/// As in "7 (2026-03-01)", or "7 (2026-03-01, failed)".
fn revision(revision: &Revision) -> String {
    let day = revision.time.split('T').next().unwrap_or_default();
    match revision.status {
        RevisionStatus::Complete => format!("{} ({day})", revision.number),
        status => format!("{} ({day}, {status})", revision.number),
    }
}

/// As in "3 (network 1, cluster 2)".
fn changes(findings: &Findings) -> String {
    let phases: Vec<String> =
        findings.changes_by_phase().iter().map(|(phase, changes)| format!("{phase} {changes}")).collect();
    let total = findings.changes().count();
    if total == 0 { total.to_string() } else { format!("{total} ({})", phases.join(", ")) }
}
