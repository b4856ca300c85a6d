//! The steps of a reconcile and the machines that it replaces, to follow its plan.

use super::listing::{row, table};
use crate::names::count;
use crate::ops::rollout::{Part, Rollout, RolloutStep};

/// A comment on a pull request has little room, and the plan needs most of it.
const MARKDOWN_MACHINES: usize = 40;
const MARKDOWN_WIDTH: usize = 200;

fn describe(step: &RolloutStep) -> String {
    match step {
        RolloutStep::Update { part, tasks } => {
            let what = match part {
                Part::All => "the cloud is",
                Part::AllButWorkers => "all but the workers are",
                Part::Workers => "the workers are",
            };
            format!("{what} updated, with {}", count(tasks.len(), "change"))
        }
        RolloutStep::Remove { groups } => format!("the machines of {} are removed with their group", groups.join(", ")),
        RolloutStep::Roll { groups } => format!("the machines of {} are replaced", groups.join(", ")),
        RolloutStep::FinishRoll => "an earlier roll is finished".to_owned(),
    }
}

fn lines(rollout: &Rollout, most_machines: usize) -> Vec<String> {
    let mut lines = Vec::new();
    if rollout.touches_machines() {
        for (position, step) in rollout.steps.iter().enumerate() {
            let when = if position == 0 { "First" } else { "Then" };
            lines.push(format!("{}. {when} {}.", position + 1, describe(step)));
        }
    }
    for group in &rollout.unrolled_groups {
        lines.push(format!("The machines of {group} stay out of date, since it has drainAndTerminate: false."));
    }
    if rollout.machines.is_empty() {
        return lines;
    }

    let total = rollout.machines.len();
    let outdated = rollout.machines.iter().filter(|machine| machine.already_outdated).count();
    let of_them = if outdated == 0 { String::new() } else { format!(", {outdated} already out of date") };
    lines.extend([String::new(), format!("{} to replace{of_them}:", count(total, "machine"))]);
    let mut rows = vec![row(&["MACHINE", "GROUP", "WHY"])];
    for machine in rollout.machines.iter().take(most_machines) {
        let since = if machine.already_outdated { "already out of date: " } else { "" };
        let why = format!("{since}{}", machine.why.replace(char::is_control, " "));
        rows.push(row(&[&machine.id, &machine.group, &why]));
    }
    lines.extend(table(&rows).lines().map(str::to_owned));
    if total > most_machines {
        lines.push(format!("and {} more, which the text and JSON outputs list", total - most_machines));
    }
    lines
}

/// It is empty if the reconcile is only an update.
pub fn text(rollout: &Rollout) -> String {
    let lines = lines(rollout, usize::MAX);
    if lines.is_empty() { String::new() } else { format!("\nThe roll:\n{}", lines.join("\n")) }
}

/// An indented code block has no end mark, so nothing that a user wrote can close it.
pub fn markdown(rollout: &Rollout) -> String {
    let indent = |line: &String| {
        let end = line.floor_char_boundary(MARKDOWN_WIDTH);
        format!("    {}{}\n", &line[..end], if end < line.len() { "…" } else { "" })
    };
    let block: String = lines(rollout, MARKDOWN_MACHINES).iter().map(indent).collect();
    if block.is_empty() { block } else { format!("\n### The roll\n\n{block}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::rollout::Replacement;

    #[test]
    fn a_comment_holds_any_roll_in_a_short_code_block() {
        let machine = Replacement {
            id: "i-1".into(),
            group: "nodes".into(),
            why: format!("a\n@all\r# {}", "é".repeat(500)),
            already_outdated: true,
        };
        let comment = markdown(&Rollout { machines: vec![machine; 1000], ..Rollout::default() });
        let block = comment.strip_prefix("\n### The roll\n\n").unwrap();
        assert!(block.split_terminator(['\n', '\r']).all(|line| line.starts_with("    ")));
        assert!(comment.len() < 10_000 && comment.contains("1000 machines") && comment.contains("and 960 more"));
    }
}
