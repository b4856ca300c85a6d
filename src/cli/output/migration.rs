//! The outline of a migration, to follow its plan.

use super::inline::visible;
use crate::names::count;
use crate::ops::takeover::Outline;

/// The plan has a line for each of these, so they are only counted.
fn counted(heading: &str, items: &[String]) -> Option<String> {
    (!items.is_empty()).then(|| format!("{heading}: {}.", count(items.len(), "resource")))
}

fn lines(outline: &Outline) -> Vec<String> {
    let mut lines = Vec::new();
    let mut section = |heading: &str, items: Vec<String>| {
        if !items.is_empty() {
            lines.extend([String::new(), format!("{heading}:")]);
            lines.extend(items.iter().map(|item| format!("  {}", visible(item))));
        }
    };
    let steps = outline.steps.iter().enumerate().map(|(position, step)| {
        let state = if step.is_done { " (done)" } else { "" };
        format!("{}. {}{state}: {}", position + 1, step.name, step.what)
    });
    section("Steps", steps.collect());
    if outline.steps.is_empty() {
        section("Handed back to kops", outline.adopted.clone());
    } else {
        let resources = [counted("Adopted from kops", &outline.adopted), counted("Made by prov", &outline.made)];
        section("Resources", resources.into_iter().flatten().collect());
    }
    section("Carried over", outline.carried.clone());
    section("Removed", outline.removed.clone());
    section("Left as it is, by `delete cluster` too", outline.left.clone());
    section("Different afterwards", outline.differences.clone());
    section("Take care", outline.cautions.clone());
    if !outline.obstacles.is_empty() {
        lines.extend([
            String::new(),
            format!("Nothing is written, because of {}.", count(outline.obstacles.len(), "obstacle")),
        ]);
    }
    lines
}

pub fn text(outline: &Outline) -> String {
    lines(outline).join("\n") + "\n"
}

/// An indented code block has no end mark, so nothing that a user wrote can close it.
pub fn markdown(outline: &Outline) -> String {
    let block: String = lines(outline).iter().map(|line| format!("    {line}\n")).collect();
    format!("\n### The migration\n{block}")
}
