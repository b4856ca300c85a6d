//! A preview as the entries that its text and its Markdown both list.

use std::collections::BTreeSet;

use super::difference::{self, Line, Sign};
use super::inline::visible;
use crate::describe::SettingChange;
use crate::names::{count, listing};
use crate::ops::preview::{AddonChange, GroupChange, Preview, is_boot_file};
use crate::plan::{Action, Cause, Step};
use crate::resource::Phase;

/// The most lines that one entry shows, and the most characters in one of them.
const LINE_LIMIT: usize = 200;
const WIDTH_LIMIT: usize = 4_000;
/// How many names a summary's line gives, and how long it may be with their values.
const NAMED: usize = 5;
const GIST_WIDTH: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Full,
    /// One line for each resource.
    Summary,
}

/// A resource, or the machines of groups that change alike. Its texts hold no control character.
pub struct Entry {
    pub action: Action,
    pub phase: Phase,
    pub title: String,
    /// What it is, in brackets after the title.
    pub aside: String,
    pub notes: Vec<String>,
    pub causes: BTreeSet<Cause>,
    pub lines: Vec<Line>,
}

impl Entry {
    /// As in ` (aws.vpc vpc-1)`.
    pub fn brackets(&self) -> String {
        if self.aside.is_empty() { String::new() } else { format!(" ({})", self.aside) }
    }

    pub fn cause_words(&self) -> String {
        self.causes.iter().map(|cause| cause.words()).collect::<Vec<_>>().join(", and ")
    }

    /// `names` are those of what changes, for when the lines are too long for a summary.
    fn finished(mut self, detail: Detail, names: Vec<String>) -> Self {
        if detail == Detail::Summary {
            let lines = std::mem::take(&mut self.lines);
            if self.action != Action::Create {
                self.notes.push(gist(&lines, names));
            }
        }
        if self.lines.len() > LINE_LIMIT {
            let cut = self.lines.split_off(LINE_LIMIT).len();
            let text = format!("… cut for length: {} more, which `-o json` has", count(cut, "line"));
            self.lines.push(Line { depth: 0, sign: Sign::Field, text, remark: "" });
        }
        for line in self.lines.iter_mut().filter(|line| line.text.len() > WIDTH_LIMIT) {
            line.text.truncate(line.text.floor_char_boundary(WIDTH_LIMIT));
            line.text.push_str("… cut for length");
        }
        // That something new is asked for by the manifest goes without saying.
        if self.action == Action::Create {
            self.causes.remove(&Cause::Manifest);
        }
        self.notes = self.notes.iter().filter(|note| !note.is_empty()).map(|note| visible(note)).collect();
        Self { title: visible(&self.title), aside: visible(&self.aside), ..self }
    }
}

fn gist(lines: &[Line], names: Vec<String>) -> String {
    let whole = lines.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join(", ");
    let are_plain = lines.iter().all(|line| line.sign == Sign::Changed);
    if are_plain && whole.len() <= GIST_WIDTH { whole } else { listing(names, NAMED) }
}

/// In the order of the plan's steps.
pub fn entries(preview: &Preview, detail: Detail) -> Vec<Entry> {
    let alike = match detail {
        Detail::Full => preview.alike_groups(),
        Detail::Summary => preview.groups.iter().map(|group| vec![group]).collect(),
    };
    let folded: BTreeSet<&usize> = preview.groups.iter().flat_map(|group| &group.steps).collect();

    let mut entries = Vec::new();
    for (position, step) in preview.plan.steps.iter().enumerate().filter(|(_, step)| step.has_news()) {
        if let Some(groups) = alike.iter().find(|groups| groups[0].steps.last() == Some(&position)) {
            entries.push(of_groups(preview, groups, detail));
        } else if let Some(addon) = preview.addons.get(&position) {
            entries.push(of_addon(step, addon, detail));
        } else if !folded.contains(&position) {
            entries.push(of_step(step, preview.is_cluster, detail));
        }
    }
    entries
}

fn plain(step: &Step) -> Entry {
    let id = step.found.as_ref().map(|found| format!(" {}", found.id())).unwrap_or_default();
    Entry {
        action: step.action,
        phase: step.phase,
        title: step.id.clone(),
        aside: format!("{}{id}", step.schema.kind),
        notes: vec![step.note.clone()],
        causes: step.cause.into_iter().collect(),
        lines: Vec::new(),
    }
}

fn of_step(step: &Step, is_cluster: bool, detail: Detail) -> Entry {
    let mut entry = plain(step);
    let mut shown: Vec<_> = step.changes.iter().collect();
    if is_cluster && is_boot_file(step) {
        // Its id, path and content are all hashes.
        shown.retain(|change| !["path", "content"].contains(&change.field.as_str()));
        let content = if step.task.name() == "bundle" { "a boot configuration" } else { "a role's keys and secrets" };
        entry.aside = content.to_owned();
        match step.action {
            Action::Create => shown.clear(),
            Action::Replace => (entry.action, entry.notes) = (Action::Update, Vec::new()),
            _ => {}
        }
    } else if is_cluster && step.schema.runs_machines && shown.len() > 1 && step.action == Action::Update {
        // A group on GCE follows its template, whose changes have an entry of their own.
        shown.retain(|change| change.field != "template" || step.causes.get("template") == Some(&Cause::Drift));
    }
    entry.lines = difference::of_changes(step, shown.iter().copied());
    entry.finished(detail, shown.iter().map(|change| change.field.clone()).collect())
}

fn names(changes: &[SettingChange]) -> Vec<String> {
    changes.iter().map(SettingChange::name).collect()
}

fn of_groups(preview: &Preview, groups: &[&GroupChange], detail: Detail) -> Entry {
    let first = groups[0];
    let steps = groups.iter().flat_map(|group| &group.steps).map(|position| &preview.plan.steps[*position]);
    let label = |step: &Step| if groups.len() == 1 { step.id.clone() } else { format!("{}/*", step.task.name()) };
    let tasks: BTreeSet<String> = steps.map(label).collect();
    let entry = Entry {
        action: first.action,
        phase: preview.plan.steps[first.steps[0]].phase,
        title: format!(
            "machines of {}",
            groups.iter().map(|group| group.group.as_str()).collect::<Vec<_>>().join(", ")
        ),
        aside: Vec::from_iter(tasks).join(", "),
        notes: first.notes.iter().cloned().collect(),
        causes: first.causes.clone(),
        lines: difference::of_settings(&first.changes, first.action == Action::Create, first.causes.len() > 1),
    };
    entry.finished(detail, names(&first.changes))
}

fn of_addon(step: &Step, addon: &AddonChange, detail: Detail) -> Entry {
    let mut entry = Entry { aside: addon.software(), ..plain(step) };
    let is_new = step.found.is_none();
    // A new addon is stored as all others are.
    let storage: Vec<_> = step.changes.iter().filter(|change| change.field != "text" && !is_new).collect();
    entry.lines = difference::of_settings(&addon.changes, is_new, false);
    entry.lines.extend(difference::of_changes(step, storage.iter().copied()));
    let sign = if is_new { Sign::Added } else { Sign::Removed };
    entry.lines.extend(addon.objects.iter().map(|object| Line { depth: 0, sign, text: visible(object), remark: "" }));
    if step.action == Action::Delete {
        entry.notes.insert(0, "uninstalls it from the cluster".to_owned());
    } else if entry.lines.is_empty() && !is_new && !step.changes.is_empty() {
        entry.notes.push("only its comments or its layout change".to_owned());
    }
    let changed = names(&addon.changes).into_iter().chain(storage.iter().map(|change| change.field.clone()));
    entry.finished(detail, changed.collect())
}
