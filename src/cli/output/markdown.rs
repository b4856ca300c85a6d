//! The plan as a comment for a pull request. Whatever a user wrote stands in code spans and fences, where it stays text.

use super::difference::{self, Sign};
use super::report::{NO_CHANGES, Report};
use super::text::{counts, shown};
use crate::diag::Diagnostics;
use crate::names::count;
use crate::plan::{Action, Cause, Step};
use crate::resource::Phase;

/// GitHub takes 65,536 characters in a comment.
pub const COMMENT_LIMIT: usize = 64_000;
/// The most items in a list, and the most characters in one.
const LIST_LIMIT: usize = 50;
const SPAN_LIMIT: usize = 400;

fn backticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let end = text.floor_char_boundary(SPAN_LIMIT);
    let text = format!("{}{}", text[..end].replace(char::is_control, " "), if end < text.len() { "…" } else { "" });
    let (ticks, gap) = (backticks(&text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{ticks}{gap}{text}{gap}{ticks}")
}

fn fenced(language: &str, text: &str) -> String {
    let fence = backticks(text, 3);
    format!("{fence}{language}\n{text}\n{fence}\n\n")
}

fn list(heading: &str, items: Vec<String>) -> String {
    let more = items.len().saturating_sub(LIST_LIMIT);
    let items = items.into_iter().take(LIST_LIMIT).chain((more > 0).then(|| format!("and {more} more")));
    let items: String = items.map(|item| format!("- {item}\n")).collect();
    if items.is_empty() { items } else { format!("### {heading}\n\n{items}\n") }
}

fn messages(heading: &str, diagnostics: &Diagnostics) -> String {
    list(heading, diagnostics.iter().map(|diagnostic| code(&diagnostic.to_string())).collect())
}

fn describe(step: &Step) -> String {
    let sign = match step.action {
        Action::Create => '+',
        Action::Delete | Action::Replace | Action::Fail => '-',
        Action::Update | Action::Warn => '!',
        Action::Unchanged | Action::Ignore => '#',
    };
    let resource = step.found.as_ref().map(|found| format!(" {}", found.id())).unwrap_or_default();
    let why = [step.note.as_str(), step.cause.map_or("", Cause::words)].into_iter().filter(|part| !part.is_empty());
    let why: String =
        why.enumerate().map(|(position, part)| format!("{}{part}", if position == 0 { ": " } else { "; " })).collect();
    let head = format!("{sign} {} {} ({}{resource}){why}", step.action.name(), step.id, step.schema.kind);
    let lines = difference::of_step(step).into_iter().map(|line| {
        let sign = match line.sign {
            Sign::Added => '+',
            Sign::Removed => '-',
            Sign::Changed => '!',
            Sign::Field | Sign::Context => ' ',
        };
        let remark = if line.remark.is_empty() { String::new() } else { format!("  ({})", line.remark) };
        format!("{sign}     {}{}{remark}", "  ".repeat(line.depth), line.text)
    });
    [head.replace(char::is_control, " ")].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

fn summary(report: &Report<'_>) -> String {
    let (plan, has_failed) = (report.plan, report.errors.errors() > 0);
    let state = match (has_failed, report.applied) {
        (true, _) => "Failed",
        (_, true) => "Applied",
        _ => "Preview",
    };
    let drifted = plan.steps.iter().filter(|step| matches!(step.cause, Some(Cause::Drift | Cause::Both))).count();
    let drift =
        if drifted == 0 { String::new() } else { format!(" The cloud drifted in {}.", count(drifted, "resource")) };
    let outlook = match plan.has_changes() {
        true => format!("**{}.**", counts(plan)),
        false if has_failed || report.is_blocked => "Nothing can be applied.".to_owned(),
        false => format!("{}.", NO_CHANGES),
    };
    format!("## {state}: {}\n\n{outlook}{drift}\n\n", code(report.cluster))
}

/// What does not fit `limit` is left out of the details, and is counted.
pub fn document(report: &Report<'_>, limit: usize) -> String {
    let risks = report.plan.risks().into_iter().map(|(step, risk)| {
        let cause = step.cause.map(|cause| format!(" ({})", cause.words())).unwrap_or_default();
        format!("**{}** {}: {}{cause}", risk.danger.title(), code(&step.id), code(&risk.detail))
    });
    let mut text = summary(report);
    let (mut omitted, room) = (0, limit.saturating_sub(1_000));
    let notes = report.handover.iter().map(|note| format!("### To forward\n\n{}", fenced("text", note)));
    let parts = [
        messages("Errors", report.errors),
        list("Look at these first", risks.collect()),
        messages("Warnings", report.warnings),
    ];
    for part in parts.into_iter().chain(notes) {
        if text.len() + part.len() <= room { text.push_str(&part) } else { omitted += 1 }
    }
    for phase in Phase::ALL {
        let (steps, mut kept, mut size): (Vec<&Step>, _, _) =
            (shown(report.plan, phase).collect(), Vec::new(), text.len());
        for described in steps.iter().map(|step| describe(step)) {
            // A fence is longer than the longest run of backticks inside it.
            let cost = described.len() + 1 + 2 * backticks(&described, 0).len();
            if size + cost <= room {
                size += cost;
                kept.push(described);
            } else {
                omitted += 1;
            }
        }
        if !kept.is_empty() {
            let open = if size - text.len() < 2_000 { " open" } else { "" };
            let title = format!("<details{open}><summary>{phase} phase: {}</summary>", count(steps.len(), "resource"));
            text.push_str(&format!("{title}\n\n{}</details>\n\n", fenced("diff", &kept.join("\n"))));
        }
    }
    if omitted > 0 {
        text.push_str(&format!(
            "Left out for length: {}. The text and JSON outputs have all.\n",
            count(omitted, "item")
        ));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_end_its_span_or_fence() {
        assert_eq!(code("a"), "`a`");
        assert_eq!(code("`a``\n<b>"), "``` `a`` <b> ```");
        assert_eq!(fenced("diff", "````\n@all"), "`````diff\n````\n@all\n`````\n\n");
    }
}
