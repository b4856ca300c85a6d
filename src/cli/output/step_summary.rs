//! What a run leaves in a job of GitHub Actions: its gravest risks, and the step's summary.

use std::io::Write;

use super::github::{command, is_active, print};
use super::report::Report;
use super::{console, events, markdown};
use crate::cli::environment::variable;
use crate::diag::Diagnostic;

/// A step's summary may be one MiB long.
pub(super) const SUMMARY_LIMIT: usize = 500_000;
/// As many as GitHub shows for one step.
const RISKS_SHOWN: usize = 10;

pub fn summarize(report: &Report<'_>) {
    if !is_active() {
        return;
    }
    for concern in report.preview.concerns.iter().take(RISKS_SHOWN).filter(|_| !report.applied && !events::is_on()) {
        let title = format!("{}: {}", concern.risk.danger.title(), concern.subject);
        print(&command("warning", &[("title", title)], &concern.risk.detail));
    }
    append(&markdown::document(report, SUMMARY_LIMIT));
}

/// A summary that cannot be written is no reason to fail a run.
pub(super) fn append(markdown: &str) {
    let Some(path) = variable("GITHUB_STEP_SUMMARY") else { return };
    let file = std::fs::OpenOptions::new().append(true).create(true).open(&path);
    if let Err(error) = file.and_then(|mut file| writeln!(file, "{markdown}")) {
        console::diagnostics(&Diagnostic::warning(format!("cannot write the step summary to {path}: {error}")).into());
    }
}
