//! Gathers what a reviewer should see first, from the steps, the machines and the manifests.

use std::collections::BTreeMap;

use super::addons::AddonChange;
use super::applied::Applied;
use super::concern::Concern;
use super::content::Preview;
use super::groups::is_boot_file;
use super::weakening;
use crate::describe::boot;
use crate::names::count;
use crate::ops::run::Run;
use crate::plan::{Action, Cause, Goal, Step};
use crate::resource::{Danger, Phase, Risk};
use crate::value::{Value, field};

pub(super) fn of_steps(run: &Run<'_>, preview: &Preview) -> Vec<Vec<Risk>> {
    let of_step = |(position, step): (usize, &Step)| {
        let mut risks = step.risks();
        let is_loss = |risk: &Risk| matches!(risk.danger, Danger::Deletion | Danger::Replacement);
        // Boot files and GCE's templates are replaced by every change, and go only when nothing uses them.
        let is_folded = || preview.groups.iter().any(|group| group.steps.contains(&position));
        if preview.is_cluster && (is_boot_file(step) || (step.action == Action::Replace && is_folded())) {
            risks.retain(|risk| !is_loss(risk));
        }
        if preview.plan.only_follows_renaming(step) {
            risks.retain(|risk| risk.danger != Danger::Roll);
        }
        if let Some(addon) = preview.addons.get(&position).filter(|_| step.action.writes()) {
            risks = Vec::from_iter(of_addon(step, addon));
        }
        if run.options().goal == Goal::Converge {
            risks.extend(undrained(step, run.options().drains));
        }
        risks
    };
    preview.plan.steps.iter().enumerate().map(of_step).collect()
}

fn of_addon(step: &Step, addon: &AddonChange) -> Option<Risk> {
    let is_pod_network = step.task.group() == "pod-network";
    let outage = if is_pod_network { ", and pods lose their network" } else { "" };
    let software = addon.software();
    if step.action == Action::Delete {
        let name = if is_pod_network { "the pod network" } else { "the addon" };
        let software = if software.is_empty() { software } else { format!(" ({software})") };
        return Some(Danger::Deletion.because(format!("{name}{software} is uninstalled from the cluster{outage}")));
    }
    if addon.from.is_empty() || addon.to.is_empty() || addon.from == addon.to {
        return None;
    }
    let keeps_a_name = addon.from.iter().any(|old| addon.to.iter().any(|new| new.name == old.name));
    if is_pod_network && !keeps_a_name {
        return Some(Danger::Replacement.because(format!("the pod network changes, {software}{outage}")));
    }
    Some(Danger::Version.because(software))
}

fn undrained(step: &Step, drains: bool) -> Option<Risk> {
    let running = step.machines().len();
    let (leaving, why) = match step.action {
        Action::Delete | Action::Replace if !drains => (running, "as the group is deleted"),
        Action::Update => {
            // The termination handler's hook has a node drained before the group takes it.
            let hooks = field(&step.found.as_ref()?.values, "hooks").items();
            if hooks.iter().any(|hook| hook.at("name").as_str() == Some("prov-drain")) {
                return None;
            }
            let Value::Int(most) = step.changes.iter().find(|change| change.field == "max_size")?.to else {
                return None;
            };
            (running.saturating_sub(usize::try_from(most).ok()?), "as the group shrinks")
        }
        _ => return None,
    };
    (leaving > 0)
        .then(|| Danger::Undrained.because(format!("{} terminated without a drain, {why}", count(leaving, "machine"))))
}

pub(super) fn concerns(run: &Run<'_>, preview: &Preview, applied: &Applied) -> Vec<Concern> {
    let is_delete = run.options().goal == Goal::Destroy;
    let mut steps: Vec<(&Step, &Vec<Risk>)> = preview.plan.steps.iter().zip(&preview.step_risks).collect();
    steps.sort_by_key(|(step, _)| !step.schema.holds_data);
    // A delete is meant to delete everything, so only what cannot be made again stands out.
    steps.retain(|(step, _)| !is_delete || step.schema.holds_data || step.schema.runs_machines);

    let mut concerns = Vec::new();
    if !is_delete {
        let writes = |phase: Phase| preview.plan.steps.iter().any(|step| step.phase == phase && step.action.writes());
        let wanted = Value::from(run.desired().configuration.resolved.clone());
        for phase in Phase::ALL.into_iter().filter(|phase| preview.is_cluster && writes(*phase)) {
            concerns.extend(weakening::of_phase(phase, applied.spec(phase).unwrap_or(&Value::Null), &wanted));
        }
        let names_kubernetes = concerns.iter().any(|concern| concern.subject == weakening::KUBERNETES_VERSION);
        concerns.extend(program_versions(preview, names_kubernetes));
        concerns.extend(roll(run, preview));
    }
    for (step, risks) in steps {
        for risk in risks.iter().filter(|risk| risk.danger != Danger::Roll) {
            // That something new is asked for by the manifest goes without saying.
            let cause = step.cause.filter(|cause| step.found.is_some() || *cause != Cause::Manifest);
            concerns.push(Concern { task: Some(step.id.clone()), cause, ..Concern::about(&step.id, risk.clone()) });
        }
    }
    concerns.sort_by_key(|concern| concern.risk.danger);
    concerns
}

fn program_versions(preview: &Preview, names_kubernetes: bool) -> Vec<Concern> {
    let mut groups = BTreeMap::<String, Vec<&str>>::new();
    for group in preview.groups.iter().filter(|group| group.action == Action::Update) {
        for change in group.changes.iter().filter(|change| change.part == boot::PROGRAMS) {
            let is_version = change.hidden.is_none() && !change.setting.ends_with(" address");
            let is_said = names_kubernetes && change.setting.starts_with("kube");
            if is_version && !is_said && !change.from.is_empty() && !change.to.is_empty() {
                let detail = format!("{} {} -> {}", change.setting, change.from, change.to);
                groups.entry(detail).or_default().push(&group.group);
            }
        }
    }
    let concern =
        |(detail, groups): (String, Vec<&str>)| Concern::about(groups.join(", "), Danger::Version.because(detail));
    groups.into_iter().map(concern).collect()
}

fn roll(run: &Run<'_>, preview: &Preview) -> Vec<Concern> {
    let groups = run.desired().configuration.spec.iter().flat_map(|spec| &spec.groups);
    let unrolled: Vec<&String> = groups
        .filter(|group| group.rolling_update.drain_and_terminate == Some(false))
        .map(|group| &group.name)
        .collect();
    let outdated = preview.plan.outdated_groups();
    let mut machines = BTreeMap::<&str, usize>::new();
    for step in preview.plan.steps.iter().filter(|step| step.action != Action::Delete) {
        let (group, running) = (step.task.group(), step.machines().len());
        if running > 0 && outdated.iter().any(|name| name == group) {
            *machines.entry(group).or_default() += running;
        }
    }
    let mut concerns = Vec::new();
    for (group, running) in machines.extract_if(.., |group, _| unrolled.iter().any(|name| name == group)) {
        let detail = format!("this outdates {}, which a roll leaves to you", count(running, "machine"));
        concerns.push(Concern::about(group, Danger::Roll.because(detail)));
    }
    if machines.is_empty() {
        return concerns;
    }
    // A machine in a subnet or of a type that its group keeps is not replaced for the group's own change.
    let has_new_template = |name: &&str| preview.groups.iter().any(|group| group.group == *name);
    let bound = if machines.keys().all(has_new_template) { "" } else { "up to " };
    let each: Vec<String> = machines.iter().map(|(group, running)| format!("{running} of {group}")).collect();
    let shares = if each.len() > 1 { format!(" ({})", each.join(", ")) } else { String::new() };
    let detail = format!("a roll will replace {bound}{}{shares}", count(machines.values().sum(), "machine"));
    concerns.push(Concern::about(machines.into_keys().collect::<Vec<_>>().join(", "), Danger::Roll.because(detail)));
    concerns
}
