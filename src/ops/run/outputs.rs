//! What `get outputs` says of a cluster: the models' `cluster_outputs`, filled in from the cloud.
//!
//! They are read and not stored. So they are there for a cluster that any release or Terraform has built, and they are
//! never out of date.

use std::collections::{BTreeMap, BTreeSet};

use super::learn;
use super::observe::Reader;
use super::pipeline::make_plan;
use super::providers::Clients;
use crate::diag::{Diagnostic, Diagnostics};
use crate::names::{listing, quoted, subject};
use crate::ops::config::{Desired, Draft};
use crate::ops::failure::Failure;
use crate::ops::options::RunOptions;
use crate::plan::{Inventory, Overrides};
use crate::record::ClusterRecord;
use crate::resource::{Found, Phase};
use crate::store::Store;
use crate::value::{Map, Value, merge};

pub struct ClusterOutputs {
    pub values: Map,
    /// What is left out, and why.
    pub warnings: Diagnostics,
}

/// Reads those of the options' phases that have been applied. It lists only the kinds that the outputs name, and
/// reads no key.
pub async fn read_outputs(
    store: &Store,
    record: ClusterRecord,
    options: RunOptions,
) -> Result<ClusterOutputs, Failure> {
    let mut by_revision: BTreeMap<Option<u64>, BTreeSet<Phase>> = BTreeMap::new();
    for phase in applied_phases(&record, &options.phases)? {
        by_revision.entry(revision_of(&record, phase)).or_default().insert(phase);
    }
    let mut all = ClusterOutputs { values: Map::new(), warnings: Diagnostics::default() };
    let mut has_read = false;
    for (revision, phases) in by_revision {
        let draft = as_applied(store, &record, revision).await?;
        has_read |= read_phases(store, draft, RunOptions { phases, ..options.clone() }, &mut all).await?;
    }
    // A team gets the outputs that it may read, unless that is none.
    if !has_read && let Some(denial) = all.warnings.iter().next() {
        return Err(Diagnostic::error(&denial.message).help(&denial.help).into());
    }
    Ok(all)
}

/// Adds the outputs of the options' phases. Returns whether it was allowed to read any kind.
async fn read_phases(
    store: &Store,
    draft: Draft,
    options: RunOptions,
    all: &mut ClusterOutputs,
) -> Result<bool, Failure> {
    let mut desired = Desired::new(draft, &options)?;
    // A resource that prov is told to ignore is there all the same.
    desired.policy.overrides = Overrides::default();
    let by_phase = desired.configuration.evaluate("cluster_outputs", |_, _| None)?;
    let declared = options.phases.iter().fold(Value::from(Map::new()), |all, phase| match by_phase.at(phase.name()) {
        Value::Null => all,
        more => merge(&all, more.clone()),
    });

    let graph = &desired.configuration.graph;
    let named = declared.references().into_iter().filter_map(|(id, _)| Some(graph.task(graph.position(id)?)));
    let tasks: BTreeMap<&str, _> = named.map(|task| (task.id.as_str(), &task.schema)).collect();
    let kinds: BTreeMap<&str, _> = tasks.values().map(|schema| (schema.kind, (*schema).clone())).collect();

    let clients = Clients::connect(&desired.configuration.settings, &options).await?;
    learn::check_account(desired.draft.record.account(), &clients, &options).await?;
    let reader = Reader::new(store, clients, &desired, options);
    let inventory = reader.list(&desired, &Vec::from_iter(kinds.values().cloned())).await?;
    all.warnings.append(denials(&inventory));

    // The planner knows which resource is which task's, be it the cluster's own or a shared one.
    let plan = make_plan(&desired, &inventory, &reader.options);
    let steps = plan.steps.iter().filter(|step| tasks.contains_key(step.id.as_str()));
    let found: BTreeMap<&str, &Found> = steps
        .filter_map(|step| Some((step.id.as_str(), step.found.as_ref().filter(|found| found.is_alive())?)))
        .collect();
    let missing =
        tasks.iter().filter(|(id, schema)| !found.contains_key(*id) && !inventory.denied.contains_key(schema.kind));
    let missing: Vec<String> = missing.map(|(id, _)| format!("`{id}`")).collect();
    if !missing.is_empty() {
        let message = format!("these do not exist, and so are left out: {}", listing(missing, 10));
        all.warnings.push(Diagnostic::warning(message).help(format!("see `prov update {}`", subject(desired.name()))));
    }
    let values = filled_in(&declared, &found).and_then(|values| values.as_map().cloned()).unwrap_or_default();
    all.values.extend(values);
    Ok(inventory.denied.len() < kinds.len())
}

/// The cluster phase works only where the earlier ones' resources exist, whoever has made them.
fn applied_phases(record: &ClusterRecord, asked: &BTreeSet<Phase>) -> Result<BTreeSet<Phase>, Diagnostic> {
    let applied = &record.progress().applied;
    let is_applied = |phase: &Phase| applied.contains_key(phase) || applied.contains_key(&Phase::Cluster);
    let phases: BTreeSet<Phase> = asked.iter().copied().filter(is_applied).collect();
    if !phases.is_empty() {
        return Ok(phases);
    }
    let scope = if applied.is_empty() { "" } else { " in that phase" };
    Err(Diagnostic::error(format!("{} has not been applied{scope}", quoted(record.name())))
        .help(format!("run `prov update {} --yes`", subject(record.name()))))
}

/// The revision that the phase was last given. Another team may have stored a later one, which this phase still waits for.
fn revision_of(record: &ClusterRecord, phase: Phase) -> Option<u64> {
    let revisions = &record.progress().revisions;
    let given = revisions.iter().rfind(|one| one.phases.contains(&phase) || one.phases.contains(&Phase::Cluster));
    given.or(revisions.last()).map(|revision| revision.number)
}

/// An edit that has not been applied must not hide what exists.
async fn as_applied(store: &Store, record: &ClusterRecord, revision: Option<u64>) -> Result<Draft, Diagnostics> {
    let mut draft = Draft::of(record.clone());
    if let Some(number) = revision {
        let content = store.load_revision(record, number).await?;
        draft.intent = draft.intent.with_choices_of(content.intent());
    }
    Ok(draft)
}

fn denials(inventory: &Inventory) -> Diagnostics {
    let Some((_, fault)) = inventory.denied.values().next() else { return Diagnostics::default() };
    let denied = listing(inventory.denied.keys().map(ToString::to_string), 10);
    let help = "`prov toolbox iam-policy --read-only` prints a policy that allows it; --phase reads less";
    Diagnostic::warning(format!("the outputs of {denied} are left out: {}", fault.message)).help(help).into()
}

/// Gives nothing for what is empty, and for what describes only resources that were not found.
fn filled_in(declared: &Value, found: &BTreeMap<&str, &Found>) -> Option<Value> {
    let references = declared.references();
    if !references.is_empty() && references.iter().all(|(task, _)| !found.contains_key(task)) {
        return None;
    }
    let value = match declared {
        Value::Map(map) => Value::from(Map::from_iter(
            map.iter().filter_map(|(key, item)| Some((key.clone(), filled_in(item, found)?))),
        )),
        Value::List(items) => Value::from(Vec::from_iter(items.iter().filter_map(|item| filled_in(item, found)))),
        _ => declared.resolve(&|task, name| found.get(task)?.values.get(name).cloned()).ok()?,
    };
    let has_content = matches!(value, Value::Bool(_)) || !value.is_empty();
    (has_content && value.is_known()).then_some(value)
}
