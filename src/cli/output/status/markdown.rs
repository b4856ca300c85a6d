//! The report as Markdown. Whatever a user wrote stands in code spans, where it stays text.

use std::collections::BTreeMap;

use super::cells;
use crate::cli::output::markdown::{code, short_list};
use crate::cli::output::tally;
use crate::names::count;
use crate::ops::status::Standing;
use crate::plan::Step;

/// Leaves out the details that would make it longer than `limit`, but never a row of the table.
pub(super) fn document(standings: &[Standing], limit: usize) -> String {
    let mut text = format!("## Status\n\n{}\n\n{}\n", summary(standings), table(standings));
    let mut gravest_first: Vec<&Standing> = standings.iter().collect();
    gravest_first.sort_by_key(|standing| standing.state());
    let mut omitted = 0;
    for details in gravest_first.into_iter().map(details).filter(|details| !details.is_empty()) {
        if text.len() + details.len() <= limit {
            text += &details;
        } else {
            omitted += 1;
        }
    }
    if omitted > 0 {
        text += &format!("Left out for length: the details of {}. The JSON output has all.\n", count(omitted, "row"));
    }
    text
}

/// As in "1 failed, 2 pending, 9 current."
fn summary(standings: &[Standing]) -> String {
    let mut states = BTreeMap::<_, usize>::new();
    for standing in standings {
        *states.entry(standing.state()).or_default() += 1;
    }
    let counts: Vec<String> = states.iter().map(|(state, number)| format!("{number} {state}")).collect();
    if counts.is_empty() { "There is no cluster or stack.".to_owned() } else { format!("**{}.**", counts.join(", ")) }
}

/// A table is split at its bars before its code spans are found.
fn cell(text: &str) -> String {
    code(text).replace('|', "\\|")
}

fn table(standings: &[Standing]) -> String {
    let mut text = format!("| {} |\n|{}\n", cells::HEADINGS.join(" | "), "---|".repeat(cells::HEADINGS.len()));
    for standing in standings {
        text += &format!("| {} |\n", cells::row(standing, cell).join(" | "));
    }
    text
}

/// Only the fields' names, since a preview decides which values may be shown.
fn what_differs(step: &Step) -> String {
    if step.found.is_none() {
        return "it is gone".to_owned();
    }
    let fields: Vec<&str> = step.changes.iter().map(|change| change.field.as_str()).collect();
    if fields.is_empty() { "its ownership tags".to_owned() } else { fields.join(", ") }
}

fn details(standing: &Standing) -> String {
    let mut items: Vec<String> = standing.errors().iter().map(|error| format!("error: {error}")).collect();
    if let Some(findings) = &standing.findings {
        items.extend(findings.drifted().map(|step| format!("drifted: {} ({})", step.id, what_differs(step))));
        items.extend(tally::foreign_lines(&findings.plan).map(|(task, what)| format!("added to {task}: {what}")));
    }
    items.extend(standing.warnings.iter().map(|warning| format!("warning: {warning}")));
    short_list(&code(&standing.name), items)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diag::Diagnostic;

    fn failed(name: &str) -> Standing {
        Standing { failure: Some(Diagnostic::error("<b>no</b>\n# way").into()), ..Standing::of(name) }
    }

    #[test]
    fn stored_text_cannot_leave_its_cell() {
        let text = document(&[Standing { lock: Some("a|b`\n@all".into()), ..failed("a.io") }], usize::MAX);
        assert!(text.contains("| `a.io` | failed | ? | ? | ? | ? | ? | ? | ? | ? | `` a\\|b`\\n@all `` |\n"), "{text}");
        assert!(text.ends_with("### `a.io`\n\n- `error: <b>no</b> # way`\n\n"), "{text}");
    }

    #[test]
    fn a_long_report_loses_details_and_keeps_its_rows() {
        let text = document(&[failed("a.io"), failed("b.io")], 0);
        assert!(text.contains("**2 failed.**") && text.contains("| `b.io` |"), "{text}");
        assert!(text.contains("the details of 2 rows") && !text.contains("###"), "{text}");
    }
}
