//! Everything about a kind that the planner needs, and that can be known without a cloud.

use std::sync::Arc;

use super::compare::{Change, sorted};
use super::{Compare, Field, Phase, Risk};
use crate::diag::Diagnostic;
use crate::value::{Map, Value, field};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// prov can create it.
    Managed,
    /// It can only be looked up.
    Lookup,
    /// Kubernetes makes it. It can be looked up, and goes when the cluster is deleted.
    Workload,
    /// It stands for whatever keeps other resources from being deleted, and is read only before a delete.
    /// With `holds_data`, it is another owner's data inside them, and the plan is refused.
    Holder,
}

/// Where a resource's ownership is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Marking {
    Tags,
    /// It takes no tags, so one text beside it holds the mark.
    Claim,
    /// Each entry of a merged field is tagged by itself.
    Entries,
}

#[derive(Debug, Clone)]
pub struct Schema {
    pub kind: &'static str,
    /// Throttling slows all kinds of one service together.
    pub service: &'static str,
    /// The phase whose runs look for leftovers of this kind.
    pub phase: Phase,
    pub fields: Vec<Field>,
    pub role: Role,
    pub marking: Marking,
    /// The field naming the resource that this one is a part of, and whose lifecycle override it inherits.
    pub parent: Option<&'static str>,
    pub holds_data: bool,
    pub runs_machines: bool,
    /// Machines read it when they boot, so it stays for a while after another has taken its place.
    pub lingers: bool,
    /// It lives in a plugin, so a list that fails stops only its own tasks and what needs them.
    pub is_isolated: bool,
    /// The cloud refuses to delete it while something refers to it.
    pub exclusive: bool,
    /// Its mark is written when it is made, and the cloud lets nobody change it.
    pub keeps_first_mark: bool,
    /// Its mark can be taken off, so that it outlives the cluster as nobody's.
    pub can_release: bool,
    /// Whether one made from a spec is unusable until a list shows it ready.
    pub slow: fn(&Map) -> bool,
    /// The names of the kops task types that it covers.
    pub kops_types: &'static [&'static str],
    /// The permissions needed to list it, and to change it. The first of the latter is the one that makes it.
    /// An AWS kind declares its own in `permissions`, from which these are filled in.
    pub read_actions: &'static [&'static str],
    pub write_actions: &'static [&'static str],
    /// Whether two resources cannot exist side by side, where equal keys are not the whole story.
    pub overlaps: Option<fn(&Map, &Map) -> bool>,
    /// The service's limits, checked before any write.
    pub check: fn(&Map) -> Result<(), String>,
    /// What the user should know before a resource with these values is given that spec.
    pub caution: fn(&Map, &Map) -> Option<String>,
    /// Why the cloud cannot update a resource with these values to that spec, although each field may change.
    pub check_update: fn(&Map, &Map) -> Result<(), Diagnostic>,
    /// What is dangerous in these changes to a resource, which may be a new one.
    pub risks: fn(&[Change], bool) -> Vec<Risk>,
}

/// As long as the longest id, for checking sizes before ids are known.
const STAND_IN: &str = "xxxxxxxxxxxxxxxxxxxxxxxxxx";

impl Schema {
    pub fn new(kind: &'static str, service: &'static str, phase: Phase, fields: Vec<Field>) -> Self {
        Self {
            kind,
            service,
            phase,
            fields,
            role: Role::Managed,
            marking: Marking::Tags,
            parent: None,
            holds_data: false,
            runs_machines: false,
            lingers: false,
            is_isolated: false,
            exclusive: false,
            keeps_first_mark: false,
            can_release: false,
            slow: |_| false,
            kops_types: &[],
            read_actions: &[],
            write_actions: &[],
            overlaps: None,
            check: |_| Ok(()),
            caution: |_, _| None,
            check_update: |_, _| Ok(()),
            risks: |_, _| Vec::new(),
        }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn parent_kind(&self) -> Option<&'static str> {
        self.field(self.parent?)?.refers.first().copied()
    }

    /// Whether it is a side of its parent, such as a group's rules, and so exists whenever the parent does.
    pub fn is_facet(&self) -> bool {
        self.parent.is_some() && self.fields.iter().all(|field| field.key == (Some(field.name) == self.parent))
    }

    pub fn refers_to(&self, kind: &str) -> bool {
        self.fields.iter().any(|field| field.refers.contains(&kind))
    }

    /// Whether two resources of the kind cannot both exist.
    pub fn collides(&self, a: &Map, b: &Map) -> bool {
        self.key(a).is_some_and(|key| Some(key) == self.key(b)) || self.overlaps.is_some_and(|overlaps| overlaps(a, b))
    }

    /// The values that the cloud keeps unique, if the kind has any and all are known.
    pub fn key(&self, values: &Map) -> Option<Vec<Value>> {
        let part = |declared: &Field| match field(values, declared.name) {
            value if value.is_empty() => Value::Null,
            Value::List(items) if declared.compare == Compare::Set => sorted(items.to_vec()).into(),
            value => value.clone(),
        };
        let key: Vec<Value> = self.fields.iter().filter(|declared| declared.key).map(part).collect();
        (key.iter().any(|value| !value.is_empty()) && key.iter().all(Value::is_known)).then_some(key)
    }

    /// Whether sending a create twice could make two. A unique name is not relied on: its check may lag as lists do.
    pub fn can_double(&self, spec: &Map) -> bool {
        self.marking == Marking::Tags || (self.slow)(spec)
    }

    /// The fields that say where to look for the resource.
    pub fn locator(&self, values: &Map) -> Map {
        self.fields.iter().filter(|f| f.locator).map(|f| (f.name.to_owned(), field(values, f.name).clone())).collect()
    }

    /// The [remembered](Field::remembered) fields that are set and known, if any are, with those that name the resource.
    pub fn note(&self, values: &Map) -> Option<Map> {
        let is_set = |declared: &&Field| {
            let value = field(values, declared.name);
            !value.is_empty() && value.is_known()
        };
        let set = || self.fields.iter().filter(is_set);
        set().find(|declared| declared.remembered)?;
        let noted = set().filter(|declared| declared.remembered || declared.key || declared.locator);
        Some(noted.map(|declared| (declared.name.to_owned(), field(values, declared.name).clone())).collect())
    }

    /// Holds a spec against the service's limits, with a stand-in for whatever is not known yet.
    pub fn check_limits(&self, spec: &Map) -> Result<(), String> {
        let mut estimate = Map::new();
        // Large contents have no limit worth rendering them for.
        for declared in self.fields.iter().filter(|declared| declared.compare != Compare::Digest) {
            let value = field(spec, declared.name);
            // A value that cannot be estimated is checked again when it is known.
            let Ok(guess) = value.resolve(&|_, _| Some(STAND_IN.into())).and_then(|v| declared.shape.conform(&v))
            else {
                continue;
            };
            if let (Some(limit), Some(text)) = (declared.max_length, value.as_str())
                && text.len() > limit
            {
                return Err(format!("`{}` is {} characters long; the limit is {limit}", declared.name, text.len()));
            }
            if guess != Value::Null {
                estimate.insert(declared.name.to_owned(), guess);
            }
        }
        (self.check)(&estimate)
    }
}

/// The kinds that one cloud offers.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    pub schemas: Vec<Arc<Schema>>,
    /// kops task types with no counterpart. Pipelines name them in lifecycle overrides, so they are accepted.
    pub unused_kops_types: &'static [&'static str],
}

impl Catalog {
    pub fn get(&self, kind: &str) -> Option<&Arc<Schema>> {
        self.schemas.iter().find(|schema| schema.kind == kind)
    }

    pub fn kinds(&self) -> impl Iterator<Item = &'static str> {
        self.schemas.iter().map(|schema| schema.kind)
    }
}
