//! What a kind says about the IAM actions that it calls: which changes use each, and how far it must reach.

use super::places::Place;
use super::{Duty, Needs, Scope, is_read, service};
use crate::resource::FieldName;
use crate::value::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The change fails without it.
    Surely,
    /// That depends on what a plan does not show, or the apply can go on without it.
    Maybe,
}

/// Something that a change does.
#[derive(Debug, Clone, Copy)]
pub enum When {
    Always,
    Created,
    /// Created or updated.
    Written,
    Deleted,
    /// The ownership tags or the user's are written again.
    Retagged,
    /// An update takes one of the user's tags away.
    Untagged,
    /// Strict drift removes what others have added.
    ForeignRemoved,
    /// An update puts some setting that no manifest asks for back to its default.
    Reset,
    /// An update puts this setting back to its default.
    Drifted(&'static str),
    /// An update changes the field.
    Changed(FieldName),
    /// An update does more than change the field.
    ChangedBeyond(FieldName),
    /// An update gives the field something that it lacked. A create sends the field along.
    Extended(FieldName),
    /// An update puts another value in the place of the field's, or of one of its keys'.
    Replaced(FieldName),
    /// A create or an update gives the field its first value.
    Filled(FieldName),
    /// A create or an update gives the field a value, an item or a key that it lacked.
    Gains(FieldName),
    /// An update takes one away.
    Loses(FieldName),
    /// As `Gains`, for an item that passes the test.
    GainsSuch(FieldName, fn(&Value) -> bool),
    /// As `Loses`, for an item that passes the test.
    LosesSuch(FieldName, fn(&Value) -> bool),
    /// The resource is deleted while the field has a value.
    Held(FieldName),
}

/// What an action may be done to in one run. With no scope, the action is not granted.
pub type ScopeRule = fn(&Needs, &Duty, &Action) -> Vec<Scope>;

/// From an action and a resource's name to the ARN that IAM's simulator tries the action on.
pub type ArnRule = fn(&Needs, &str, &str) -> Option<String>;

/// One IAM action. Unless it says more, a read may be made on anything and a write on what has the cluster's tags,
/// and `calls.rs` tells from its name which changes use it.
#[derive(Default)]
pub struct Action {
    pub name: &'static str,
    pub(super) uses: Vec<(Certainty, Vec<When>)>,
    pub(super) creates: bool,
    pub(super) removes: bool,
    pub(super) places: &'static [Place],
    pub(super) only_with: &'static [FieldName],
    pub(in crate::cloud::aws) is_dispensable: bool,
    pub(super) scopes: Option<ScopeRule>,
    pub(super) more_scopes: Option<ScopeRule>,
    pub(super) rare_scopes: Option<ScopeRule>,
}

pub fn action(name: &'static str) -> Action {
    Action { name, ..Action::default() }
}

impl Action {
    pub fn is_read(&self) -> bool {
        is_read(self.name)
    }

    /// Any of these changes fails without it.
    pub fn surely(mut self, changes: &[When]) -> Self {
        self.uses.push((Certainty::Surely, changes.to_vec()));
        self
    }

    /// Any of these changes may use it. With none, only something else than an update calls it, such as a roll.
    pub fn maybe(mut self, changes: &[When]) -> Self {
        self.uses.push((Certainty::Maybe, changes.to_vec()));
        self
    }

    /// It makes a resource together with its tags, so it is granted for the tags in the request.
    pub fn creates(self) -> Self {
        Self { creates: true, ..self }
    }

    /// A delete calls it although its name does not say so, and so it is granted for what has left the manifest.
    pub fn also_removes(self) -> Self {
        Self { removes: true, ..self }
    }

    /// EC2 also checks it against these, which the call names.
    pub fn within(self, places: &'static [Place]) -> Self {
        Self { places, ..self }
    }

    /// It is called, and granted, only if a task sets one of these fields.
    pub fn only_with(self, fields: &'static [FieldName]) -> Self {
        Self { only_with: fields, ..self }
    }

    /// A run goes on if this read is denied, or makes it only in some cases.
    pub fn dispensable(self) -> Self {
        Self { is_dispensable: true, ..self }
    }

    /// It has these scopes in place of [`Needs::usual_scopes`].
    pub fn scoped(self, rule: ScopeRule) -> Self {
        Self { scopes: Some(rule), ..self }
    }

    /// It has these scopes too.
    pub fn also_scoped(self, rule: ScopeRule) -> Self {
        Self { more_scopes: Some(rule), ..self }
    }

    /// As `also_scoped`, for what few runs need. These are the first to go from a policy that is too long.
    pub fn rarely_scoped(self, rule: ScopeRule) -> Self {
        Self { rare_scopes: Some(rule), ..self }
    }
}

/// All that a kind calls.
#[derive(Default)]
pub struct Permissions {
    /// What its list calls.
    pub reads: Vec<Action>,
    /// What its changes call. The first is the one that makes the resource.
    pub writes: Vec<Action>,
    /// The kind makes no call unless a task or the state store names one, so other clusters need none of these.
    pub on_request: bool,
    /// What whoever grants the policy should know, if it lets a run make such a resource.
    pub caveat: Option<&'static str>,
    /// For `--preflight`, where no scope names a resource.
    pub arn: Option<ArnRule>,
}

impl Permissions {
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.reads.iter().chain(&self.writes)
    }

    /// Gives these scopes to each action of one service that has none of its own.
    pub fn scoped_in(mut self, name: &str, rule: ScopeRule) -> Self {
        for action in self.reads.iter_mut().chain(&mut self.writes) {
            if service(action.name) == name {
                action.scopes.get_or_insert(rule);
            }
        }
        self
    }
}
