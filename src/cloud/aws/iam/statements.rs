//! Policy statements in one readable line.

use crate::names::short_hash;
use crate::resource::compare::canonical_policy;
use crate::value::{Map, Value, field};

/// How many statements a line spells out, and how many actions, resources or principals of each.
const SHOWN: usize = 4;

/// A policy may have one statement in place of a list.
pub fn of(policy: &Value) -> Vec<Value> {
    match policy.as_map().map(|policy| field(policy, "Statement")) {
        Some(Value::List(statements)) => statements.to_vec(),
        Some(statement @ Value::Map(_)) => vec![statement.clone()],
        _ => Vec::new(),
    }
}

#[derive(Default)]
struct Summary {
    leaves_something_out: bool,
}

impl Summary {
    fn list(&mut self, mut items: Vec<String>, separator: &str) -> String {
        if items.len() <= SHOWN {
            return items.join(separator);
        }
        self.leaves_something_out = true;
        let more = items.split_off(SHOWN).len();
        format!("{} and {more} more", items.join(separator))
    }

    /// What a statement has under a key such as `Action`, or else under its opposite, `NotAction`.
    fn element(&mut self, statement: &Map, key: &str) -> Option<String> {
        let (prefix, value) = match statement.get(key) {
            Some(value) => ("", value),
            None => ("all but ", statement.get(&format!("Not{key}"))?),
        };
        let mut names = Vec::new();
        value.visit_leaves(&mut |name| names.push(name.to_string()));
        Some(format!("{prefix}{}", self.list(names, ", ")))
    }

    fn statement(&mut self, statement: &Map) -> String {
        let verb = if field(statement, "Effect").as_str() == Some("Deny") { "denies" } else { "allows" };
        let mut words = vec![verb.to_owned()];
        words.extend(self.element(statement, "Action"));
        words.extend(self.element(statement, "Resource").map(|resources| format!("on {resources}")));
        words.extend(self.element(statement, "Principal").map(|principals| format!("to {principals}")));
        if statement.contains_key("Condition") {
            self.leaves_something_out = true;
            words.push("under a condition".to_owned());
        }
        words.join(" ")
    }
}

/// As in `allows * on *`. A line that leaves something out ends in a hash, so that an exception for it does not go on
/// to cover other statements that read the same.
pub fn describe(statements: &[Value]) -> String {
    let canonical: Vec<Value> = statements.iter().map(canonical_policy).collect();
    let mut summary = Summary::default();
    let each = canonical.iter().filter_map(Value::as_map).map(|statement| summary.statement(statement)).collect();
    let line = summary.list(each, "; ");
    if summary.leaves_something_out {
        format!("{line} (sha256 {})", short_hash(&Value::from(canonical).to_string(), 16))
    } else {
        line
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn line(statement: serde_json::Value) -> String {
        describe(&of(&json!({"Statement": statement}).into()))
    }

    #[test]
    fn each_part_of_a_statement_is_named() {
        assert_eq!(line(json!({"Effect": "Allow", "Action": ["*"], "Resource": "*"})), "allows * on *");
        let two = json!([
            {"Effect": "Allow", "NotAction": ["sts:*", "iam:*"], "Resource": "*"},
            {"Effect": "Deny", "Action": "s3:*", "Resource": "b", "Principal": {"AWS": "p"}},
        ]);
        assert_eq!(line(two), "allows all but iam:*, sts:* on *; denies s3:* on b to p");
    }

    #[test]
    fn what_a_line_leaves_out_still_changes_it() {
        let long = |last: &str| line(json!({"Effect": "Allow", "Action": ["a", "b", "c", "d", last], "Resource": "*"}));
        assert!(long("e").starts_with("allows a, b, c, d and 1 more on * (sha256 "), "{}", long("e"));
        assert_ne!(long("e"), long("iam:*"));
        let guarded = |vpc: &str| line(json!({"Action": "*", "Condition": {"StringEquals": {"aws:SourceVpc": vpc}}}));
        assert_ne!(guarded("vpc-1"), guarded("vpc-2"));
    }
}
