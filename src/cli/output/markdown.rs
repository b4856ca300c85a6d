//! The plan as a comment for a pull request. Whatever a user wrote stands in code spans and fences, where it stays text.

use super::difference::Sign;
use super::entries::{Entry, entries};
use super::report::{NO_CHANGES, Report};
use super::{migration, rollout, tally};
use crate::diag::Diagnostics;
use crate::names::count;
use crate::plan::{Action, Cause};
use crate::resource::Phase;

/// GitHub takes 65,536 characters in a comment.
pub const COMMENT_LIMIT: usize = 64_000;
/// The most items in a list of messages, and the most characters in one.
const LIST_LIMIT: usize = 50;
const SPAN_LIMIT: usize = 400;

fn backticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

pub(super) fn code(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let (ticks, gap) = (backticks(&text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{ticks}{gap}{text}{gap}{ticks}")
}

fn fenced(language: &str, text: &str) -> String {
    let fence = backticks(text, 3);
    format!("{fence}{language}\n{text}\n{fence}\n\n")
}

fn list(heading: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("- {item}\n")).collect();
    if items.is_empty() { items } else { format!("### {heading}\n\n{items}\n") }
}

/// A list that is cut where it is long.
pub(super) fn short_list(heading: &str, texts: Vec<String>) -> String {
    let more = texts.len().saturating_sub(LIST_LIMIT);
    let item = |text: &String| {
        let end = text.floor_char_boundary(SPAN_LIMIT);
        code(&format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" }))
    };
    list(heading, texts.iter().take(LIST_LIMIT).map(item).chain((more > 0).then(|| format!("and {more} more"))))
}

fn messages(heading: &str, diagnostics: &Diagnostics) -> String {
    short_list(heading, diagnostics.iter().map(ToString::to_string).collect())
}

fn risks(report: &Report<'_>) -> String {
    let item = |risk: tally::RiskLine| {
        let cause = if risk.cause.is_empty() { String::new() } else { format!(" ({})", risk.cause) };
        format!("**{}** {}: {}{cause}", risk.title, code(&risk.subjects), code(&risk.detail))
    };
    if report.preview.concerns.is_empty() && report.preview.plan.has_changes() {
        return "No risks were found in these changes.\n\n".to_owned();
    }
    list("Risks", tally::risk_lines(report.preview).into_iter().map(item))
}

fn head(entry: &Entry) -> String {
    let sign = match entry.action {
        Action::Create => '+',
        Action::Delete | Action::Replace | Action::Fail => '-',
        Action::Update | Action::Warn => '!',
        Action::Unchanged | Action::Ignore => '#',
    };
    let mut head = format!("{sign} {} {}{}", entry.action.name(), entry.title, entry.brackets());
    if !entry.notes.is_empty() {
        head += &format!(": {}", entry.notes.join("; "));
    }
    if !entry.causes.is_empty() {
        head += &format!("  [{}]", entry.cause_words());
    }
    head
}

fn describe(entry: &Entry) -> String {
    let lines = entry.lines.iter().map(|line| {
        let sign = match line.sign {
            Sign::Added => '+',
            Sign::Removed => '-',
            Sign::Changed => '!',
            Sign::Field | Sign::Context => ' ',
        };
        let remark = if line.remark.is_empty() { String::new() } else { format!("  ({})", line.remark) };
        format!("{sign}     {}{}{remark}", "  ".repeat(line.depth), line.text)
    });
    [head(entry)].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

fn summary(report: &Report<'_>) -> String {
    let (plan, has_failed) = (&report.preview.plan, report.errors.errors() > 0);
    let state = match (has_failed, report.applied) {
        (true, _) => "Failed",
        (_, true) => "Applied",
        _ => "Preview",
    };
    let drifted = plan.steps.iter().filter(|step| matches!(step.cause, Some(Cause::Drift | Cause::Both))).count();
    let drift =
        if drifted == 0 { String::new() } else { format!(" The cloud drifted in {}.", count(drifted, "resource")) };
    let outlook = match plan.has_changes() {
        true => format!("**{}.**", tally::counts(report.preview)),
        false if has_failed || report.is_blocked => "Nothing can be applied.".to_owned(),
        false => format!("{}.", NO_CHANGES),
    };
    let note = tally::replacement_note(report.preview).map(|note| format!(" {note}")).unwrap_or_default();
    format!("## {state}: {}\n\n{outlook}{note}{drift}\n\n", code(report.cluster))
}

fn phase_table(report: &Report<'_>) -> String {
    let row = |(phase, counts): (Phase, [usize; 4])| {
        format!("| {phase} | {} |\n", counts.map(|count| count.to_string()).join(" | "))
    };
    let rows: String = tally::by_phase(&report.preview.plan).into_iter().map(row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("| Phase | Create | Update | Replace | Delete |\n|---|--:|--:|--:|--:|\n{rows}")
    }
}

/// What an entry takes up in a fence, which is longer than the longest run of backticks inside it.
fn cost(text: &str) -> usize {
    text.len() + 1 + 2 * backticks(text, 0).len()
}

/// Each entry's text, within `room`. Every entry gets its first line before any gets its details.
fn fitted(entries: &[Entry], mut room: usize) -> Vec<Option<String>> {
    let mut take = |size: usize| room.checked_sub(size).map(|left| room = left).is_some();
    let heads = entries.iter().map(|entry| head(entry) + if entry.lines.is_empty() { "" } else { "  …" });
    let mut texts: Vec<Option<String>> = heads.map(|head| take(cost(&head)).then_some(head)).collect();
    // What changes in an existing resource matters more than what a new one is made of.
    let mut order: Vec<usize> = (0..entries.len()).collect();
    order.sort_by_key(|position| entries[*position].action == Action::Create);
    for position in order {
        let whole = describe(&entries[position]);
        if let Some(text) = &mut texts[position]
            && take(cost(&whole).saturating_sub(cost(text)))
        {
            *text = whole;
        }
    }
    texts
}

/// What does not fit `limit` is left out, and is counted. The risks never are.
pub fn document(report: &Report<'_>, limit: usize) -> String {
    let risks = risks(report);
    let mut text = summary(report);
    let roll = report.rollout.map(rollout::markdown).or(report.migration.map(migration::markdown)).unwrap_or_default();
    let mut room = limit.saturating_sub(1_500 + text.len() + risks.len() + roll.len());
    let mut omitted = 0;
    let mut if_it_fits = |part: String| {
        let fits = part.len() <= room;
        if fits {
            room -= part.len()
        } else {
            omitted += 1
        }
        if fits { part } else { String::new() }
    };
    text += &if_it_fits(messages("Errors", report.errors));
    text += &risks;
    let foreign = tally::foreign_lines(&report.preview.plan).map(|(task, what)| format!("{task}: {what}"));
    text += &if_it_fits(short_list(tally::FOREIGN, foreign.collect()));
    text += &if_it_fits(messages("Warnings", report.warnings));
    for note in report.handover {
        text += &if_it_fits(format!("### To forward\n\n{}", fenced("text", note)));
    }

    let entries = entries(report.preview, report.detail);
    let texts = fitted(&entries, room);
    omitted += entries.iter().zip(&texts).filter(|(entry, text)| text.as_ref() != Some(&describe(entry))).count();
    for phase in Phase::ALL {
        let of_phase = entries.iter().zip(&texts).filter(|(entry, _)| entry.phase == phase);
        let diff = of_phase.filter_map(|(_, text)| text.as_deref()).collect::<Vec<_>>().join("\n");
        if !diff.is_empty() {
            let open = if diff.len() < 4_000 { " open" } else { "" };
            text +=
                &format!("<details{open}><summary>{phase} phase</summary>\n\n{}</details>\n\n", fenced("diff", &diff));
        }
    }
    if omitted > 0 {
        text +=
            &format!("Left out for length: the details of {}. The JSON output has all.\n\n", count(omitted, "item"));
    }
    text + &phase_table(report) + &roll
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
