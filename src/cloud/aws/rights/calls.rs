//! The IAM actions that one step of a plan uses, out of all that its kind declares.

use std::collections::BTreeMap;

use super::{Certainty, When, operation, permissions_of};
use crate::plan::{Action, Plan, Step};
use crate::resource::compare::{self, Change};
use crate::resource::{FOREIGN, Mark, Owner, Shape};
use crate::value::{Map, Value};

const NON_DEFAULT: &str = "non_default_settings";

/// What a step does to its resource. A replacement creates one and deletes another.
struct Edit<'a> {
    step: &'a Step,
    creates: bool,
    updates: bool,
    deletes: bool,
    retags: bool,
    /// For a new resource, every field that it is given.
    changes: Vec<Change>,
}

/// The items or keys that `one` has and `other` lacks. Any other value counts as a single item.
fn only_in(shape: &Shape, one: &Value, other: &Value) -> Vec<Value> {
    let entries = |value: &Value| match (shape, value) {
        (Shape::Map(_), Value::Map(map)) => map.keys().map(|key| key.as_str().into()).collect(),
        (Shape::List(_), Value::List(items)) => items.to_vec(),
        _ if value.is_empty() => Vec::new(),
        _ => vec![value.clone()],
    };
    let others = entries(other);
    entries(one).into_iter().filter(|entry| !others.contains(entry)).collect()
}

impl<'a> Edit<'a> {
    fn new(plan: &Plan, step: &'a Step, owner: &Owner) -> Self {
        let no_spec = Map::new();
        let spec = plan.outputs.get(&step.id).unwrap_or(&no_spec);
        let updates = step.action == Action::Update;
        let mark = Mark::new(owner, &step.task, step.phase, compare::record(&step.schema.fields, spec));
        let needs_remark = step.found.as_ref().is_some_and(|found| compare::needs_remark(found, &mark));
        let changes = match step.action {
            Action::Replace => compare::creation(&step.schema, spec),
            Action::Delete => Vec::new(),
            _ => step.changes.clone(),
        };
        Self {
            step,
            creates: matches!(step.action, Action::Create | Action::Replace),
            updates,
            // What is replaced may stay until a later run, as a boot file does.
            deletes: plan.removals().any(|removed| removed.id == step.id),
            retags: updates && (needs_remark || changes.iter().any(|change| change.field == "tags")),
            changes,
        }
    }

    fn change(&self, name: &str) -> Option<(&Shape, &Change)> {
        let change = self.changes.iter().find(|change| change.field == name)?;
        Some((&self.step.schema.field(name)?.shape, change))
    }

    fn gained(&self, name: &str) -> Vec<Value> {
        self.change(name).map(|(shape, change)| only_in(shape, &change.to, &change.from)).unwrap_or_default()
    }

    /// A single value is lost only when it is cleared: one that takes its place overwrites it.
    fn lost(&self, name: &str) -> Vec<Value> {
        match self.change(name) {
            Some((shape @ (Shape::List(_) | Shape::Map(_)), change)) => only_in(shape, &change.from, &change.to),
            Some((_, change)) if change.to.is_empty() && !change.from.is_empty() => vec![change.from.clone()],
            _ => Vec::new(),
        }
    }

    fn replaces(&self, name: &str) -> bool {
        match self.change(name) {
            Some((Shape::Map(_), Change { from: Value::Map(from), to: Value::Map(to), .. })) => {
                from.iter().any(|(key, old)| to.get(key).is_some_and(|new| new != old))
            }
            Some((_, change)) => !change.from.is_empty() && !change.to.is_empty(),
            None => false,
        }
    }

    fn does(&self, when: &When) -> bool {
        match *when {
            When::Always => true,
            When::Created => self.creates,
            When::Written => self.creates || self.updates,
            When::Deleted => self.deletes,
            When::Retagged => self.retags,
            When::Changed(name) => self.updates && self.change(name.0).is_some(),
            When::ChangedBeyond(name) => self.updates && self.changes.iter().any(|change| change.field != name),
            When::Extended(name) => self.updates && !self.gained(name.0).is_empty(),
            When::Replaced(name) => self.replaces(name.0),
            When::Filled(name) => self.change(name.0).is_some_and(|(_, change)| change.from.is_empty()),
            When::Gains(name) => !self.gained(name.0).is_empty(),
            When::Loses(name) => !self.lost(name.0).is_empty(),
            When::Held(name) => {
                self.deletes && self.step.found.as_ref().is_some_and(|found| !name.of(&found.values).is_empty())
            }
            When::GainsSuch(name, test) => self.gained(name.0).iter().any(test),
            When::LosesSuch(name, test) => self.lost(name.0).iter().any(test),
            When::Untagged => !self.lost("tags").is_empty(),
            When::ForeignRemoved => self.updates && self.change(FOREIGN).is_some(),
            When::Reset => self.updates && self.change(NON_DEFAULT).is_some(),
            When::Drifted(setting) => self.lost(NON_DEFAULT).contains(&setting.into()),
        }
    }
}

/// For an action whose kind does not say which changes use it. None, if its name does not tell.
fn by_name(name: &str, is_first: bool) -> Option<&'static [When]> {
    if is_first {
        Some(&[When::Created])
    } else if name.starts_with("Tag") || ["CreateTags", "AddTags"].contains(&name) {
        Some(&[When::Created, When::Retagged])
    } else if name.starts_with("Untag") || ["DeleteTags", "RemoveTags"].contains(&name) {
        Some(&[When::Untagged])
    } else if name.starts_with("Delete") || name.starts_with("Release") {
        Some(&[When::Deleted])
    } else {
        None
    }
}

/// The write actions of the step's kind that carrying it out uses.
pub fn calls_of(plan: &Plan, step: &Step, owner: &Owner) -> BTreeMap<&'static str, Certainty> {
    let edit = Edit::new(plan, step, owner);
    let happens = |whens: &[When]| whens.iter().any(|when| edit.does(when));
    let mut calls = BTreeMap::new();
    let writes = permissions_of(step.schema.kind).into_iter().flat_map(|permissions| &permissions.writes);
    for (position, action) in writes.enumerate() {
        let certainty = match by_name(operation(action.name), position == 0) {
            _ if !action.uses.is_empty() => {
                action.uses.iter().filter(|(_, whens)| happens(whens)).map(|(certainty, _)| *certainty).min()
            }
            Some(whens) => happens(whens).then_some(Certainty::Surely),
            None => Some(Certainty::Maybe),
        };
        calls.extend(certainty.map(|certainty| (action.name, certainty)));
    }
    calls
}
