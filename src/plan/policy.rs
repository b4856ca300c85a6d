//! Which lifecycle a task has in this run.

use std::collections::{BTreeMap, BTreeSet};

use crate::diag::suggest;
use crate::graph::TaskGraph;
use crate::resource::{Catalog, Lifecycle, Phase, Schema, Task, TaskId};
use crate::spec::DriftException;
use crate::value::field;

/// What the user has chosen for differences between the cloud and the tasks.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// By task id, task name or kind.
    lifecycles: BTreeMap<String, Lifecycle>,
    /// What others have added to a task's resource is a difference too.
    pub strict_drift: bool,
    pub drift_exceptions: Vec<DriftException>,
}

impl Overrides {
    /// Adds a set of overrides on top. Errors come with the name that caused them.
    pub fn extend<'a>(
        &mut self,
        given: impl IntoIterator<Item = (&'a String, &'a Lifecycle)>,
        catalog: &Catalog,
        graph: &TaskGraph,
    ) -> Vec<(&'a String, String)> {
        let (mut layer, mut errors) = (BTreeMap::<&str, (&String, Lifecycle)>::new(), Vec::new());
        let own_names = || {
            catalog
                .kinds()
                .map(|kind| kind as &str)
                .chain(graph.tasks().flat_map(|task| [task.id.as_str(), task.id.name()]))
        };
        for (name, lifecycle) in given {
            let covering = catalog.schemas.iter().filter(|schema| schema.kops_types.contains(&name.as_str()));
            let mut targets: Vec<&str> = covering.map(|schema| schema.kind).collect();
            targets.extend(own_names().find(|own| own == name));
            if targets.is_empty() && !catalog.unused_kops_types.contains(&name.as_str()) {
                let kops = catalog.schemas.iter().flat_map(|schema| schema.kops_types).copied();
                errors.push((
                    name,
                    format!("`{name}` is no kind, task or kops type; {}", suggest(name, own_names().chain(kops))),
                ));
            }
            for target in targets {
                if let Some((other, _)) =
                    layer.insert(target, (name, *lifecycle)).filter(|(_, other)| other != lifecycle)
                {
                    errors
                        .push((name, format!("`{other}` and `{name}` both mean `{target}`; give them one lifecycle")));
                }
            }
        }
        self.lifecycles.extend(layer.into_iter().map(|(target, (_, lifecycle))| (target.to_owned(), lifecycle)));
        errors
    }

    pub fn set(&mut self, ids: impl IntoIterator<Item = String>, lifecycle: Lifecycle) {
        self.lifecycles.extend(ids.into_iter().map(|id| (id, lifecycle)));
    }

    /// Whether an exception covers this addition to a task's resource.
    pub(super) fn accepts(&self, task: &str, what: &str) -> bool {
        self.drift_exceptions.iter().any(|exception| exception.covers(task, what))
    }

    fn find(&self, id: &str, kind: &str) -> Option<Lifecycle> {
        [id, TaskId::from(id).name(), kind].into_iter().find_map(|name| self.lifecycles.get(name).copied())
    }
}

#[derive(Debug, Clone)]
pub struct Policy {
    /// The phases to sync.
    pub phases: BTreeSet<Phase>,
    pub overrides: Overrides,
    pub applying: bool,
    /// When another tool makes the rest: the only tasks that are not ignored.
    pub only: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub lifecycle: Lifecycle,
    /// An override chose it.
    pub chosen: bool,
    /// It would be ExistsAndValidates, were this not a preview.
    pub softened: bool,
}

impl Policy {
    pub fn is_for_terraform(&self) -> bool {
        self.only.is_some()
    }

    /// Whether the phase is synced or checked.
    pub fn covers(&self, phase: Phase) -> bool {
        self.phases.contains(&phase) || self.phases.contains(&Phase::Cluster)
    }

    fn rule(&self, id: &str, phase: Phase, chosen: Option<Lifecycle>) -> Rule {
        let plain = |lifecycle| Rule { lifecycle, chosen: false, softened: false };
        match chosen {
            _ if !self.covers(phase) || self.only.as_ref().is_some_and(|only| !only.contains(id)) => {
                plain(Lifecycle::Ignore)
            }
            Some(lifecycle) => Rule { chosen: true, ..plain(lifecycle) },
            None if self.phases.contains(&phase) => plain(Lifecycle::Sync),
            None if self.applying => plain(Lifecycle::ExistsAndValidates),
            None => Rule { softened: true, ..plain(Lifecycle::ExistsAndWarnIfChanges) },
        }
    }

    /// A part, such as a group's rules, follows its parent's override unless it has one of its own.
    pub fn for_task(&self, task: &Task) -> Rule {
        let inherited = || {
            let parent = field(&task.spec, task.schema.parent?).references().first().map_or("", |(id, _)| id);
            self.overrides.find(parent, task.schema.parent_kind()?)
        };
        let rule = self.rule(&task.id, task.phase, self.overrides.find(&task.id, task.schema.kind).or_else(inherited));
        match rule.lifecycle {
            Lifecycle::Sync if task.shared => Rule { lifecycle: Lifecycle::ExistsAndValidates, ..rule },
            _ => rule,
        }
    }

    /// The rule for a resource by the task id and phase that its mark records.
    pub fn for_resource(&self, schema: &Schema, id: &str, phase: Phase) -> Rule {
        let inherited = || self.overrides.find("", schema.parent_kind()?);
        self.rule(id, phase, self.overrides.find(id, schema.kind).or_else(inherited))
    }
}
