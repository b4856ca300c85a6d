//! What the kinds share when they say which of their changes are dangerous: reading policies, and naming a roll.

use std::collections::BTreeSet;

use super::escalation;
use crate::resource::compare::{Change, canonical_policy};
use crate::resource::{Danger, Risk};
use crate::roll::USER_DATA;
use crate::value::{Map, Value, field};

/// How many names a detail lists.
const SHOWN: usize = 6;

pub fn listing(names: impl IntoIterator<Item = String>) -> String {
    crate::names::listing(names, SHOWN)
}

pub fn added(change: &Change) -> impl Iterator<Item = &Value> {
    change.to.items().iter().filter(|item| !change.from.items().contains(item))
}

/// One action on one resource. All else that its statement says is in `rest`.
struct Right {
    is_allowed: bool,
    action: String,
    resource: String,
    condition: Value,
    rest: Map,
}

fn each(value: &Value) -> Vec<Value> {
    if let Value::List(items) = value { items.to_vec() } else { vec![value.clone()] }
}

fn rights(policy: &Value) -> Vec<Right> {
    let (policy, mut rights) = (canonical_policy(policy), Vec::new());
    for statement in each(policy.as_map().map_or(&Value::Null, |policy| field(policy, "Statement"))) {
        let Some(mut rest) = statement.as_map().cloned() else { continue };
        let [effect, actions, resources, condition, _] =
            ["Effect", "Action", "Resource", "Condition", "Sid"].map(|key| rest.remove(key).unwrap_or("*".into()));
        for (action, resource) in each(&actions)
            .iter()
            .flat_map(|action| each(&resources).into_iter().map(move |resource| (action, resource)))
        {
            let (action, resource, is_allowed) =
                (action.to_string(), resource.to_string(), effect.as_str() == Some("Allow"));
            rights.push(Right { is_allowed, action, resource, condition: condition.clone(), rest: rest.clone() });
        }
    }
    rights
}

impl Right {
    /// It errs towards no: only a pattern that ends in its one `*` is understood.
    fn covers(&self, other: &Self) -> bool {
        let fits = |wide: &str, text: &str| {
            wide == text || wide.strip_suffix('*').is_some_and(|start| text.starts_with(start))
        };
        (self.is_allowed, &self.rest) == (other.is_allowed, &other.rest)
            && fits(&self.action.to_lowercase(), &other.action.to_lowercase())
            && fits(&self.resource, &other.resource)
            && (self.condition == other.condition || self.condition.as_str() == Some("*"))
    }

    fn describe(&self) -> String {
        let rest: String = self.rest.iter().map(|(key, value)| format!(" ({key} {value})")).collect();
        // A trust policy names no resource.
        let resource =
            if self.rest.contains_key("Principal") { String::new() } else { format!(" on {}", self.resource) };
        format!("{}{resource}{rest}", self.action)
    }
}

/// Those of `these` with the given effect that `others` do not cover.
fn uncovered<'a>(these: &'a [Right], others: &'a [Right], is_allowed: bool) -> impl Iterator<Item = &'a Right> {
    these.iter().filter(move |right| right.is_allowed == is_allowed && !others.iter().any(|other| other.covers(right)))
}

/// What a change to a policy document allows, or no longer denies.
pub fn widening(change: &Change) -> Vec<String> {
    let (old, new) = (rights(&change.from), rights(&change.to));
    let sentence = |rights: Vec<&Right>, verb: &str| {
        let names: BTreeSet<String> = rights.into_iter().map(Right::describe).collect();
        (!names.is_empty()).then(|| format!("{} {verb} {}", change.field, listing(names)))
    };
    let allowed = sentence(uncovered(&new, &old, true).collect(), "now allows");
    let undenied = sentence(uncovered(&old, &new, false).collect(), "no longer denies");
    allowed.into_iter().chain(undenied).collect()
}

/// One for each wildcard and each way to escalate that the change adds. None is ever left out for length.
pub fn escalations(change: &Change) -> BTreeSet<String> {
    let (old, new) = (rights(&change.from), rights(&change.to));
    let describe = |right: &Right| {
        let condition = if right.condition.as_str() == Some("*") { "" } else { ", under a condition" };
        if change.field == "trust" {
            let is_anyone =
                right.rest.contains_key("NotPrincipal") || escalation::is_anyone(field(&right.rest, "Principal"));
            return is_anyone.then(|| format!("anyone may assume the role{condition}"));
        }
        let (action, danger) = match right.rest.get("NotAction") {
            Some(excepted) => (format!("every action but {excepted}"), "a wildcard"),
            None => (right.action.clone(), escalation::of_action(&right.action)?),
        };
        Some(format!("allows {action} on {}{condition}: {danger}", right.resource))
    };
    uncovered(&new, &old, true).filter_map(describe).collect()
}

/// Counts what the policies of a new role allow.
pub fn of_new_role<'a>(policies: impl Iterator<Item = &'a Change>) -> Option<String> {
    let allowed = policies.flat_map(|change| rights(&change.to)).filter(|right| right.is_allowed);
    let actions: BTreeSet<String> = allowed.map(|right| right.action).collect();
    if actions.iter().any(|action| escalation::is_everything(action)) {
        return Some("a new role, with a wildcard for all actions".to_owned());
    }
    let (patterns, named): (Vec<String>, Vec<String>) =
        actions.into_iter().partition(|action| escalation::is_pattern(action));
    let parts = [(named.len(), "action"), (patterns.len(), "wildcard")].into_iter().filter(|(number, _)| *number > 0);
    let parts: Vec<String> = parts.map(|(number, noun)| crate::names::count(number, noun)).collect();
    (!parts.is_empty()).then(|| format!("a new role, with {}", parts.join(" and ")))
}

/// The risk that running machines keep the old values of the fields that reach them.
pub fn roll(changes: &[Change], is_new: bool, reaches_machines: impl Fn(&Change) -> bool) -> Vec<Risk> {
    let fields: Vec<String> = changes
        .iter()
        .filter(|change| !is_new && reaches_machines(change))
        .map(|change| if change.field == USER_DATA { "boot configuration".to_owned() } else { change.field.clone() })
        .collect();
    Vec::from_iter(
        (!fields.is_empty())
            .then(|| Danger::Roll.because(format!("running machines keep their old {}", listing(fields)))),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::cloud::aws::iam::role::Role;
    use crate::cloud::kind::Kind;
    use crate::resource::OnChange;

    fn wider(from: Json, to: Json) -> Vec<String> {
        let [from, to] = [from, to].map(|statement| json!({"Statement": statement}).into());
        widening(&Change { field: "policy".into(), from, to, effect: OnChange::Update })
    }

    fn of_new(field: &str, value: Json) -> Vec<String> {
        let change = Change { field: field.into(), from: Value::Null, to: value.into(), effect: OnChange::Update };
        (Role::schema().risks)(&[change], true)
            .into_iter()
            .map(|risk| format!("{}: {}", risk.danger.title(), risk.detail))
            .collect()
    }

    #[test]
    fn a_new_role_names_its_wildcards_and_ways_to_escalate() {
        let policy = |actions: Json| json!({"Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]});
        assert_eq!(
            of_new("policy", policy(json!("*"))),
            [
                "Wider IAM: a new role, with a wildcard for all actions",
                "Dangerous IAM: allows * on *: a wildcard for all actions, as an administrator has"
            ]
        );
        assert_eq!(
            of_new("policy", policy(json!(["IAM:passrole", "iam:Put*", "s3:*", "ec2:Describe*", "ec2:RunInstances"]))),
            [
                "Wider IAM: a new role, with 2 actions and 3 wildcards",
                "Dangerous IAM: allows IAM:passrole on *: a way to escalate its privileges",
                "Dangerous IAM: allows iam:Put* on *: a wildcard that includes ways to escalate its privileges",
                "Dangerous IAM: allows s3:* on *: a wildcard",
            ]
        );
        let trust = json!({"Statement": {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}});
        assert_eq!(of_new("trust", trust), ["Dangerous IAM: anyone may assume the role"]);
        assert_eq!(of_new("attached_policies", json!(["arn:aws:iam::aws:policy/AdministratorAccess"])).len(), 2);
    }

    #[test]
    fn only_what_the_old_policy_did_not_cover_is_wider() {
        let allow = |action: Json, resource: &str| json!({"Effect": "Allow", "Action": action, "Resource": resource});
        assert_eq!(wider(allow(json!("s3:*"), "*"), allow(json!(["S3:Get"]), "arn:b")), [""; 0]);
        assert_eq!(
            wider(allow(json!("s3:Get"), "arn:b"), allow(json!("s3:Get"), "*")),
            ["policy now allows s3:Get on *"]
        );

        let mut guarded = allow(json!("s3:Get"), "*");
        guarded["Condition"] = json!({"Bool": {"aws:SecureTransport": true}});
        assert_eq!(wider(allow(json!("s3:Get"), "*"), guarded.clone()), [""; 0]);
        assert_eq!(wider(guarded, allow(json!("s3:Get"), "*")).len(), 1);

        let deny = json!({"Effect": "Deny", "Action": "s3:Put", "Resource": "*"});
        assert_eq!(wider(deny.clone(), json!([])), ["policy no longer denies s3:Put on *"]);
        assert_eq!(wider(json!([]), deny), [""; 0]);
        let all_but = json!({"Effect": "Allow", "NotAction": "iam:*", "Resource": "*"});
        assert_eq!(wider(json!([]), all_but), ["policy now allows * on * (NotAction iam:*)"]);
    }
}
