//! An IAM policy as one line for each statement.

use std::collections::{BTreeMap, BTreeSet};

use super::inline::inline;
use crate::resource::compare::canonical_policy;
use crate::value::{Map, Value};

/// A statement, as its actions and all else that it says.
struct Statement {
    actions: BTreeSet<Value>,
    rest: Map,
}

fn each(value: &Value) -> Vec<Value> {
    match value {
        Value::List(items) => items.to_vec(),
        Value::Null => Vec::new(),
        one => vec![one.clone()],
    }
}

fn statements(policy: &Value) -> Vec<Statement> {
    let statement = |written: &Value| {
        let mut rest = canonical_policy(written).as_map()?.clone();
        let actions = each(&rest.remove("Action").unwrap_or_default()).into_iter().collect();
        Some(Statement { actions, rest })
    };
    each(policy.at("Statement")).iter().filter_map(statement).collect()
}

fn words(value: &Value) -> String {
    each(value).iter().map(inline).collect::<Vec<_>>().join(", ")
}

/// As in `Allow s3:GetObject on arn:aws:s3:::a/*`.
fn sentence<'a>(actions: impl IntoIterator<Item = &'a Value>, rest: &Map) -> String {
    let mut rest = rest.clone();
    let mut parts = vec![words(&rest.remove("Effect").unwrap_or_default())];
    parts.push(words(&actions.into_iter().cloned().collect::<Vec<_>>().into()));
    let clauses = [
        ("NotAction", "every action but"),
        ("Resource", "on"),
        ("NotResource", "on everything but"),
        ("Principal", "for"),
        ("NotPrincipal", "for everyone but"),
        ("Condition", "if"),
    ];
    for (key, lead) in clauses {
        parts.extend(rest.remove(key).map(|value| format!("{lead} {}", words(&value))));
    }
    if !rest.is_empty() {
        parts.push(inline(&rest.into()));
    }
    parts.retain(|part| !part.is_empty());
    parts.join(" ")
}

/// What `policy` says and `other` does not. Of a statement that both have, only the actions that `other` lacks are given.
pub fn only_in(policy: &Value, other: &Value) -> Vec<String> {
    let mut others = BTreeMap::<Map, BTreeSet<Value>>::new();
    for Statement { actions, rest } in statements(other) {
        others.entry(rest).or_default().extend(actions);
    }
    let line = |Statement { actions, rest }: &Statement| match others.get(rest) {
        None => Some(sentence(actions, rest)),
        Some(known) if actions.is_subset(known) => None,
        Some(known) => Some(sentence(actions.difference(known), rest)),
    };
    statements(policy).iter().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_statement_shows_only_the_actions_that_it_gains() {
        let policy =
            |actions| Value::from(json!({"Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]}));
        let (old, new) = (policy(json!("s3:B")), policy(json!(["s3:B", "s3:A"])));
        assert_eq!(only_in(&new, &old), ["Allow s3:A on *"]);
        assert_eq!(only_in(&old, &new), [""; 0]);
        assert_eq!(only_in(&new, &Value::Null), ["Allow s3:A, s3:B on *"]);

        let odd = json!({"Statement": {"Sid": "x", "Effect": "Deny", "NotAction": "iam:*", "Resource": ["b", "a"], "Condition": {"Bool": {"k": true}}}});
        assert_eq!(only_in(&odd.into(), &old), ["Deny every action but iam:* on a, b if {Bool: {k: true}} {Sid: x}"]);
    }
}
