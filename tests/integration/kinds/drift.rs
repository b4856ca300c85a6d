//! Changes each watched setting through the cloud's own API, as `kind_drift.yaml` lists them.

use std::collections::BTreeSet;

use prov::plan::{Action, Goal, Plan, Step};
use prov::value::field;

use super::{Bench, fixture};
use crate::support::*;

const NON_DEFAULT: &str = "non_default_settings";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Drift {
    task: String,
    call: String,
    with: Json,
    #[serde(default)]
    seen: BTreeSet<String>,
}

fn step<'a>(plan: &'a Plan, task: &str) -> &'a Step {
    plan.steps.iter().find(|step| step.id == task).unwrap_or_else(|| panic!("no task `{task}`"))
}

/// Puts the resources' values in the place of each `<task.field>`.
fn fill(parameters: &mut Json, plan: &Plan) {
    match parameters {
        Json::Array(items) => items.iter_mut().for_each(|item| fill(item, plan)),
        Json::Object(map) => map.values_mut().for_each(|item| fill(item, plan)),
        Json::String(text) if text.starts_with('<') => {
            let (task, name) = text.trim_matches(['<', '>']).split_once('.').unwrap();
            let value = field(&step(plan, task).found.as_ref().unwrap().values, name);
            *text = value.items().first().unwrap_or(value).to_string();
        }
        _ => {}
    }
}

/// The fields that differ, with each of the non-default settings under its own name.
fn differences(step: &Step) -> BTreeSet<String> {
    let names = step.changes.iter().flat_map(|change| match change.from.as_map() {
        Some(settings) if change.field == NON_DEFAULT => settings.keys().cloned().collect(),
        _ => vec![change.field.clone()],
    });
    names.collect()
}

/// Google refuses a patch of some resources without their fingerprint.
fn call_google(world: &World, method: &str, mut parameters: Json) {
    if let Some(collection) = method.strip_suffix(".patch") {
        let mut address = parameters.clone();
        address.as_object_mut().unwrap().remove("body");
        let current = world.google(&format!("{collection}.get"), address);
        if current["fingerprint"].is_string() {
            parameters["body"]["fingerprint"] = current["fingerprint"].clone();
        }
    }
    world.google(method, parameters);
}

pub async fn cause_and_repair(bench: &mut Bench<'_>, world: &World) {
    let drifts: Vec<Drift> = serde_yaml::from_str(&fixture(bench.fixtures, "kind_drift.yaml")).unwrap();
    let mut covered = BTreeSet::new();
    for Drift { task, call, mut with, seen } in drifts {
        let what = format!("{call} on {task}");
        let before = bench.plan(Goal::Converge);
        fill(&mut with, &before);
        if world.is_google() {
            call_google(world, &call, with);
        } else {
            world.aws(&call, with);
        }
        let kind = step(&before, &task).schema.kind;
        bench.read(|schema| schema.kind == kind, Vec::new()).await;

        let plan = bench.plan(Goal::Converge);
        let drifted = step(&plan, &task);
        assert_eq!(differences(drifted), seen, "{what}");
        if !seen.is_empty() {
            assert_eq!(drifted.action, Action::Update, "{what}");
            covered.extend(drifted.changes.iter().any(|change| change.field == NON_DEFAULT).then_some(kind));
            bench.apply(&plan, &what).await;
        }
        bench.assert_settled(Goal::Converge, &what);
    }
    let watching = bench.catalog.schemas.iter().filter(|schema| schema.field(NON_DEFAULT).is_some());
    assert_eq!(covered, watching.map(|schema| schema.kind).collect(), "{}/kind_drift.yaml", bench.fixtures);
}
