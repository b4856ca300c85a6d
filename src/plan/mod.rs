//! Decides what to do. [`plan`] is a pure function of the graph and the inventory, and alone knows lifecycles.

mod cause;
mod decide;
mod foreign;
mod growth;
mod inventory;
mod leftovers;
mod lost_tags;
mod matching;
mod overwritten;
mod policy;
mod release;
mod risks;
mod rivals;
mod schedule;
mod takeover;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

pub use cause::{Cause, is_from_this_prov, memory};
pub(crate) use decide::outputs;
pub use foreign::{Foreign, Unwanted};
pub use inventory::{Inventory, check_access, followup_kinds, kinds_to_read, wanted};
pub use policy::{Overrides, Policy};
pub use schedule::{Operation, Stage, Verb};
use serde::{Deserialize, Serialize};
pub use takeover::{DroppedEntry, Takeover};

use crate::diag::{Diagnostic, Diagnostics};
use crate::graph::{Outputs, TaskGraph};
use crate::names::{is_stack, quoted, subject};
use crate::resource::compare::Change;
use crate::resource::{Found, Lifecycle, Owner, Phase, Role, Schema, TaskId};

/// What the user has allowed this run to do.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Consent {
    pub adopt: bool,
    pub prune: bool,
    pub data_loss: bool,
    /// Delete the volumes that Kubernetes made.
    pub workload_data: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Converge,
    /// The graph then says only what is shared, and in which order to go.
    Destroy,
}

pub struct Request<'a> {
    pub goal: Goal,
    pub graph: &'a TaskGraph,
    pub policy: &'a Policy,
    pub owner: &'a Owner,
    pub consent: Consent,
    /// Nothing that holds data may go, whatever the consent.
    pub is_protected: bool,
    /// Resources with the cluster's name that an earlier `--adopt` passed over.
    pub left_alone: &'a BTreeSet<String>,
    /// Phases that the store knows to use nothing outside the graph. This stands in where they cannot be read.
    pub settled: &'a BTreeSet<Phase>,
    /// Lingering resources that others have replaced, by id, and whether each is still needed.
    pub retired: &'a BTreeMap<String, bool>,
    /// What each task asked for when it was last applied, as [`memory`] gives it.
    pub memories: &'a BTreeMap<String, String>,
    /// With one, an update adopts kops's resources, and a delete removes only what prov has made.
    pub takeover: Option<&'a Takeover>,
}

impl Request<'_> {
    /// Whether the resource is in a place, such as a bucket's folder, where no task of its kind puts anything now.
    fn has_moved_from(&self, found: &Found) -> bool {
        let place = found.schema.locator(&found.values);
        let mut tasks = self.graph.tasks().filter(|task| task.schema.kind == found.schema.kind);
        tasks.all(|task| task.schema.locator(self.graph.foreseen(task)) != place)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Unchanged,
    Warn,
    Fail,
    Ignore,
}

impl Action {
    pub const WRITES: [Self; 4] = [Self::Create, Self::Update, Self::Replace, Self::Delete];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Unchanged => "unchanged",
            Self::Warn => "warn",
            Self::Fail => "fail",
            Self::Ignore => "ignore",
        }
    }

    pub fn writes(self) -> bool {
        Self::WRITES.contains(&self)
    }
}

#[derive(Debug, Clone)]
pub struct Step {
    /// What outputs call it. That is its task's id, unless the task's own step has taken that.
    pub id: String,
    /// For a resource that no task wants, the task that made it.
    pub task: TaskId,
    pub schema: Arc<Schema>,
    pub phase: Phase,
    pub lifecycle: Lifecycle,
    pub action: Action,
    pub changes: Vec<Change>,
    pub depends_on: Vec<String>,
    /// The resource as it is.
    pub found: Option<Found>,
    /// Why, where the changes do not say.
    pub note: String,
    /// No task wants the resource, but it stays.
    pub is_spared: bool,
    pub cause: Option<Cause>,
    /// By field.
    pub causes: BTreeMap<String, Cause>,
    /// Who can mend it, if it failed its check.
    pub owner: Option<Mender>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mender {
    /// Whoever applies this phase.
    Team(Phase),
    /// The same, but an override keeps a plain run from it.
    Overridden(Phase),
    /// It is shared, so no run of prov does.
    Outsider,
}

/// A reason not to apply.
#[derive(Debug, Clone)]
pub struct Blocker {
    pub diagnostic: Diagnostic,
    pub is_lifecycle: bool,
    /// A preview only warns of it.
    pub only_stops_apply: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// When converging, first the graph's tasks in its order. Then the resources that no task wants.
    pub steps: Vec<Step>,
    pub operations: Vec<Operation>,
    pub warnings: Vec<String>,
    pub blockers: Vec<Blocker>,
    /// What makes the run fail, while the rest of it is carried out.
    pub failures: Diagnostics,
    pub outputs: Outputs,
    /// What others have put on the cluster's own resources, less the exceptions, in the order of the tasks.
    pub foreign: Vec<Foreign>,
    /// Those of them that strict drift removes, by the id of the task whose update does it.
    pub unwanted: BTreeMap<String, Vec<Unwanted>>,
    /// What `--adopt` passes over.
    pub left_alone: BTreeSet<String>,
    /// The lingering resources that it replaces, and leaves in place.
    pub retired: BTreeSet<String>,
    /// How many of the cluster's own resources stay although no task wants them. While there are any, the record must
    /// keep its locators. A lingering resource counts only if the tasks' own locators would not find it.
    pub kept: usize,
}

impl Plan {
    pub fn count(&self, action: Action) -> usize {
        self.steps.iter().filter(|step| step.action == action).count()
    }

    pub fn has_changes(&self) -> bool {
        self.steps.iter().any(|step| step.action.writes())
    }

    /// The step of the operation at this position.
    pub fn step_of(&self, operation: usize) -> &Step {
        &self.steps[self.operations[operation].step]
    }

    /// A replacement is two operations: a create and a delete.
    pub fn action_of(&self, operation: &Operation) -> Action {
        match (operation.verb, self.steps[operation.step].action) {
            (Verb::Remove, _) => Action::Delete,
            (_, Action::Replace) => Action::Create,
            (_, action) => action,
        }
    }

    /// The steps whose resources it deletes or replaces.
    pub fn removals(&self) -> impl Iterator<Item = &Step> {
        let removals = self.operations.iter().filter(|operation| operation.verb == Verb::Remove);
        removals.map(|operation| &self.steps[operation.step])
    }

    /// Those resources.
    pub fn doomed(&self) -> Vec<Found> {
        self.removals().filter_map(|step| step.found.clone()).collect()
    }

    fn refuse(&mut self, diagnostic: Diagnostic) {
        self.blockers.push(Blocker { diagnostic, is_lifecycle: false, only_stops_apply: false });
    }
}

/// Why a cluster or a stack cannot be deleted.
pub fn protected(cluster: &str) -> Diagnostic {
    let section = if is_stack(cluster) { "spec" } else { "spec.prov" };
    Diagnostic::error(format!("{} is protected from deletion", quoted(cluster)))
        .help(format!("to lift that, run `prov edit {} --set {section}.deletionProtection=false`", subject(cluster)))
}

pub fn plan(request: &Request<'_>, listed: &Inventory) -> Plan {
    let listed: &Inventory = &takeover::view(request, listed);
    let inventory: &Inventory = &lost_tags::recognise(request, listed);
    let (mut plan, mut matcher) = (Plan::default(), matching::Matcher::new(request, inventory));
    match request.goal {
        Goal::Converge => {
            decide::tasks(request, inventory, &BTreeMap::new(), &mut matcher, &mut plan);
            // What is foreign is known only once every task has its resource, so strict drift takes a second pass.
            let survey = foreign::Survey::of(request, inventory, &plan);
            let differences = survey.changes();
            if !differences.is_empty() {
                plan = Plan::default();
                matcher = matching::Matcher::new(request, inventory);
                decide::tasks(request, inventory, &differences, &mut matcher, &mut plan);
            }
            survey.add_to(&mut plan);
        }
        Goal::Destroy => matcher.claim_shared(),
    }
    lost_tags::check_unrecognised(request, listed, inventory, &matcher, &mut plan);
    let released = release::claim(request, inventory, &mut matcher);
    if request.goal == Goal::Destroy && request.is_protected {
        let (diagnostic, only_stops_apply) = (protected(&request.owner.name), !request.policy.applying);
        plan.blockers.push(Blocker { diagnostic, is_lifecycle: false, only_stops_apply });
    }
    for (kind, cause) in &inventory.broken {
        plan.kept += 1;
        let help = "its tasks, and what needs them, are left as they are; mend the plugin and run this again";
        plan.failures.push(Diagnostic::error(format!("cannot read {kind}: {cause}")).help(help));
    }
    let has_rivals = rivals::check(request, inventory, &matcher, &mut plan);
    let mut removals = leftovers::decide(request, inventory, &matcher, has_rivals, &mut plan);
    release::add_steps(request, &released, &mut removals, &mut plan);
    schedule::order(request, inventory, &removals, &mut plan);
    note_what_is_unread(request, inventory, &mut plan);
    if request.goal == Goal::Converge {
        attribute(&mut plan, request.graph, request.memories, &BTreeMap::new());
        // Only its cause makes a smaller size right or wrong.
        growth::judge(&mut plan, request.graph);
    }
    plan
}

/// Gives each change its cause. `earlier` has, for some phases, the tasks of the manifests that the phase last applied.
pub fn attribute(
    plan: &mut Plan,
    graph: &TaskGraph,
    memories: &BTreeMap<String, String>,
    earlier: &BTreeMap<Phase, Rc<TaskGraph>>,
) {
    cause::attribute(plan, graph, memories, earlier);
    foreign::attribute_to_drift(plan);
}

fn note_what_is_unread(request: &Request<'_>, inventory: &Inventory, plan: &mut Plan) {
    for (schema, fault) in inventory.denied.values() {
        let bears_on_deletions = schema.role == Role::Holder || request.goal == Goal::Destroy;
        if bears_on_deletions && request.policy.phases.contains(&schema.phase) {
            plan.warnings.push(format!("cannot look for `{}`: {fault}", schema.kind));
        }
    }
    // What could not be read may still be there.
    plan.kept += usize::from(inventory.has_gaps);
}

#[cfg(test)]
pub(crate) mod fixture;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
