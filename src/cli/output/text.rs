//! The preview as text: what would change, and then its risks and a count by phase.

use anstyle::{AnsiColor, Style};

use super::difference::Sign;
use super::entries::{Detail, Entry, entries};
use super::tally;
use crate::ops::preview::Preview;
use crate::plan::{Action, Cause};
use crate::resource::Phase;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();

pub fn plan(preview: &Preview, detail: Detail) -> String {
    let entries = entries(preview, detail);
    let mut lines = Vec::new();
    for phase in Phase::ALL.into_iter().filter(|phase| entries.iter().any(|entry| entry.phase == *phase)) {
        lines.push(format!("{BOLD}{phase} phase{BOLD:#}"));
        for entry in entries.iter().filter(|entry| entry.phase == phase) {
            describe(entry, &mut lines);
        }
        lines.push(String::new());
    }
    add_foreign(preview, &mut lines);
    if preview.plan.has_changes() {
        add_risks(preview, &mut lines);
        add_counts(preview, &mut lines);
    }
    lines.join("\n")
}

fn describe(entry: &Entry, lines: &mut Vec<String>) {
    let (verb, style) = match entry.action {
        Action::Create => ("+ create", GREEN),
        Action::Update => ("~ update", YELLOW),
        Action::Replace => ("± replace", RED),
        Action::Delete => ("- delete", RED),
        Action::Warn => ("! warn", YELLOW),
        Action::Fail => ("x fail", RED),
        Action::Unchanged | Action::Ignore => ("  keep", DIM),
    };
    let mut head = format!("  {style}{verb}{style:#} {BOLD}{}{BOLD:#}{DIM}{}{DIM:#}", entry.title, entry.brackets());
    if !entry.notes.is_empty() {
        head += &format!(": {}", entry.notes.join("; "));
    }
    if !entry.causes.is_empty() {
        let has_drifted = entry.causes.iter().any(|cause| matches!(cause, Cause::Drift | Cause::Both));
        let style = if has_drifted { YELLOW } else { DIM };
        head += &format!("  {style}[{}]{style:#}", entry.cause_words());
    }
    lines.push(head);
    for line in &entry.lines {
        let style = match line.sign {
            Sign::Field | Sign::Changed => Style::new(),
            Sign::Added => GREEN,
            Sign::Removed => RED,
            Sign::Context => DIM,
        };
        let remark = if line.remark.is_empty() { String::new() } else { format!("  {RED}({}){RED:#}", line.remark) };
        lines.push(format!("      {style}{}{style:#}{remark}", line.plain()));
    }
}

fn add_foreign(preview: &Preview, lines: &mut Vec<String>) {
    if !preview.plan.foreign.is_empty() {
        lines.push(format!("{BOLD}{}:{BOLD:#}", tally::FOREIGN));
        lines.extend(
            tally::foreign_lines(&preview.plan).map(|(task, what)| format!("  {YELLOW}{task}{YELLOW:#}: {what}")),
        );
        lines.push(String::new());
    }
}

fn add_risks(preview: &Preview, lines: &mut Vec<String>) {
    let risks = tally::risk_lines(preview);
    let finding = if risks.is_empty() { " none found in these changes" } else { "" };
    lines.push(format!("{BOLD}Risks:{BOLD:#}{finding}"));
    let width = risks.iter().map(|risk| risk.title.len()).max().unwrap_or_default();
    for risk in risks {
        lines.push(format!("  {RED}{:width$}{RED:#}  {}: {}", risk.title, risk.subjects, risk.detail));
    }
}

fn add_counts(preview: &Preview, lines: &mut Vec<String>) {
    lines.push(format!("{BOLD}Plan:{BOLD:#} {}.", tally::counts(preview)));
    for (phase, counts) in tally::by_phase(&preview.plan) {
        let counted = Action::WRITES.iter().zip(counts).filter(|(_, count)| *count > 0);
        let words: Vec<String> = counted.map(|(action, count)| format!("{count} to {}", action.name())).collect();
        lines.push(format!("  {phase:7}  {}", words.join(", ")));
    }
    lines.extend(tally::replacement_note(preview).map(|note| format!("  {DIM}{note}{DIM:#}")));
}
