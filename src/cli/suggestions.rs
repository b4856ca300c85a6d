//! The commands that prov suggests. Each keeps those flags of this command without which it would do something else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::names::{noun_and_name, subject};
use crate::ops::RunOptions;
use crate::ops::saved_plan::SavedPlan;
use crate::resource::Phase;

#[derive(Clone, Default)]
pub struct Suggestions {
    /// `--state`, if it was given. A variable holds for the next command by itself.
    state: String,
    /// The same for `--role-arn`.
    role: String,
    plan: Option<PlanInUse>,
}

/// The saved plan that this command applies.
#[derive(Clone)]
struct PlanInUse {
    /// `--plan`, and the flags that say where its input is now.
    flags: String,
    phases: BTreeSet<Phase>,
    /// The phase of each task that it writes.
    tasks: BTreeMap<String, Phase>,
    is_of_reconcile: bool,
}

/// The word as a shell must be given it.
pub fn quote(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,+@".contains(c));
    if is_plain { word.to_owned() } else { shlex::try_quote(word).unwrap_or_default().into_owned() }
}

/// The flag once for each value, each time after a space.
pub fn flag(name: &str, values: impl IntoIterator<Item = impl ToString>) -> String {
    values.into_iter().map(|value| format!(" {name} {}", quote(&value.to_string()))).collect()
}

/// The flag after a space, or nothing.
pub fn switch(name: &str, is_on: bool) -> String {
    if is_on { format!(" {name}") } else { String::new() }
}

impl Suggestions {
    pub fn new(state: Option<&str>, role: Option<&str>) -> Self {
        Self { state: flag("--state", state), role: flag("--role-arn", role), plan: None }
    }

    /// `input` holds the `-f` and `--models` that were given beside `--plan`.
    pub fn with_plan(self, path: &Path, saved: &SavedPlan, input: &str) -> Self {
        let plan = PlanInUse {
            flags: flag("--plan", [path.display()]) + input,
            phases: saved.phases().clone(),
            tasks: saved.actions().map(|(id, _, phase, _)| (id.to_owned(), phase)).collect(),
            is_of_reconcile: saved.is_of_reconcile(),
        };
        Self { plan: Some(plan), ..self }
    }

    /// For the same user. `words` are what follows `prov`.
    pub fn command(&self, words: &str) -> String {
        format!("prov {words}{}{}", self.state, self.role)
    }

    /// Another phase, and the apply of a preview, are often for someone with another role.
    fn for_another(&self, words: &str) -> String {
        format!("prov {words}{} --yes", self.state)
    }

    /// What to say after a change to the state store alone.
    pub fn preview(&self, owner: &str) -> String {
        format!("The cloud is unchanged. Preview with: {}", self.command(&format!("update {}", subject(owner))))
    }

    /// `verb` is as in "update cluster".
    pub fn apply_saved(&self, verb: &str, path: &Path, more: &str) -> String {
        let command = self.for_another(&format!("{verb}{}{more}", flag("--plan", [path.display()])));
        format!("Saved the plan. Apply exactly this with: {command}")
    }

    /// The command that applies one phase of the saved plan in use, if that plan has the phase and writes these tasks.
    pub fn phase_of_plan(&self, owner: &str, phase: Phase, tasks: &[&str]) -> Option<String> {
        let plan = self.plan.as_ref()?;
        if !plan.phases.contains(&phase) || !tasks.iter().all(|task| plan.tasks.contains_key(*task)) {
            return None;
        }
        let verb = if plan.is_of_reconcile && phase == Phase::Cluster { "reconcile" } else { "update" };
        Some(self.for_another(&format!("{verb} {}{} --phase {phase}", noun_and_name(owner).0, plan.flags)))
    }

    /// Whether the saved plan in use has found nothing for this phase's team to do. The cluster phase is never passed
    /// over, since it is what completes a revision.
    pub fn is_idle(&self, phase: Phase) -> bool {
        let is_idle = |plan: &PlanInUse| plan.phases.contains(&phase) && plan.tasks.values().all(|own| *own != phase);
        phase < Phase::Cluster && self.plan.as_ref().is_some_and(is_idle)
    }

    /// The manifests, overlays and feature flags have been stored, so only the run's own choices are repeated.
    /// `--allow-data-loss` is not: whoever needs it must see the refusal, and decide.
    pub fn next_phase(&self, owner: &str, phase: Phase, options: &RunOptions) -> String {
        if let Some(command) = self.phase_of_plan(owner, phase, &[]) {
            return command;
        }
        let overrides = options.overrides.iter().map(|(name, lifecycle)| format!("{name}={lifecycle}"));
        let choices = [
            switch("--prune", options.consent.prune),
            switch("--adopt", options.consent.adopt),
            switch("--strict-drift", options.strict_drift),
            flag("--lifecycle-overrides", overrides),
        ];
        self.for_another(&format!("update {} --phase {phase}{}", subject(owner), choices.concat()))
    }
}
