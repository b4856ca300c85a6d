//! A plan as its reviewer sees it: with the settings behind each hash, with its risks, and with no secret.
//!
//! Nothing here decides what a run does, and nothing here fails. What cannot be read is said to be so.

mod addons;
mod applied;
mod groups;
mod risks;
mod weakening;

use std::collections::BTreeMap;

pub use addons::{AddonChange, hide_secret_text};
use applied::Applied;
pub use groups::{GroupChange, is_boot_file};
pub use risks::Concern;

use super::run::Run;
use crate::describe::Sensitive;
use crate::plan::{Action, Plan, Step};
use crate::resource::Risk;

#[derive(Debug, Clone, Default)]
pub struct Preview {
    /// The run's plan, with causes that the history has made more exact, and without texts that hold secrets.
    pub plan: Plan,
    pub is_cluster: bool,
    /// One for each instance group whose boot configuration or template changes.
    pub groups: Vec<GroupChange>,
    /// By the position of their steps.
    pub addons: BTreeMap<usize, AddonChange>,
    /// The risks of each step, in the order of the steps.
    pub step_risks: Vec<Vec<Risk>>,
    /// What a reviewer should see first, the gravest first.
    pub concerns: Vec<Concern>,
    /// How many of the unchanged steps only find something that is not the cluster's own, such as an image.
    pub look_ups: usize,
}

impl Preview {
    pub async fn of(run: &Run<'_>) -> Self {
        let configuration = &run.desired().configuration;
        let applied = Applied::load(run).await;
        let mut plan = run.plan().clone();
        let earlier = applied.explain_causes(run, &mut plan);

        let mut sensitive = Sensitive::default();
        sensitive.add(&configuration.resolved.clone().into());
        applied.add_marks(&mut sensitive);

        let is_look_up = |step: &&Step| {
            let task = configuration.graph.position(&step.id).map(|position| configuration.graph.task(position));
            step.action == Action::Unchanged && task.is_some_and(|task| task.shared)
        };
        let look_ups = plan.steps.iter().filter(is_look_up).count();
        let mut preview = Self { look_ups, is_cluster: configuration.spec.is_some(), ..Self::default() };
        if preview.is_cluster {
            preview.groups = groups::changes(run, &plan, &earlier, &sensitive).await;
            preview.addons = addons::changes(&plan, &sensitive);
            for step in &mut plan.steps {
                hide_secret_text(&step.task, &mut step.changes, &sensitive);
            }
        }
        preview.plan = plan;
        preview.step_risks = risks::of_steps(run, &preview);
        preview.concerns = risks::concerns(run, &preview, &applied);
        preview
    }

    /// The groups, with those that change alike together. No list is empty.
    pub fn alike_groups(&self) -> Vec<Vec<&GroupChange>> {
        let mut alike: Vec<Vec<&GroupChange>> = Vec::new();
        for group in &self.groups {
            match alike.iter_mut().find(|others| others[0].is_like(group)) {
                Some(others) => others.push(group),
                None => alike.push(vec![group]),
            }
        }
        alike
    }
}

/// Whether a preview shows the step at all.
pub fn has_news(step: &Step) -> bool {
    !matches!(step.action, Action::Unchanged | Action::Ignore) || !step.note.is_empty()
}
