//! The policies of buckets and keys: what makes one invalid, and whom a change to one lets in.

use std::collections::BTreeSet;

use super::statements;
use crate::cloud::aws::escalation::is_anyone;
use crate::resource::compare::{Change, canonical_policy};
use crate::resource::{Danger, Risk};
use crate::spec::policy::check_resource_statements;
use crate::value::Value;

/// The condition keys that say who calls, or from which of the account's networks. They are in lower case.
const CALLER_KEYS: [&str; 13] = [
    "aws:principalaccount",
    "aws:principalarn",
    "aws:principalorgid",
    "aws:principalorgpaths",
    "aws:sourceaccount",
    "aws:sourcearn",
    "aws:sourceorgid",
    "aws:sourceowner",
    "aws:sourcevpc",
    "aws:sourcevpce",
    "aws:userid",
    "kms:calleraccount",
    "s3:dataaccesspointaccount",
];

/// For a kind's `check`. No policy at all is valid.
pub fn check(policy: &Value) -> Result<(), String> {
    if policy.is_empty() {
        return Ok(());
    }
    let statements = statements::of(policy);
    if statements.is_empty() {
        return Err("`policy` must be a map with a `Statement`, and not text or a list".into());
    }
    let statements: Vec<serde_json::Value> = Value::from(statements).parse_into()?;
    check_resource_statements(&statements, true).map_err(|cause| format!("in `policy`, {cause}"))
}

fn leaves(value: &Value) -> Vec<String> {
    let mut found = Vec::new();
    value.visit_leaves(&mut |leaf| found.push(leaf.to_string()));
    found
}

fn allows(statement: &Value) -> bool {
    statement.at("Effect").as_str() == Some("Allow")
}

/// The callers that a statement's conditions limit it to. It errs towards none: a test that a request without the key
/// passes, a negated one and one with a wildcard limit nothing.
fn required_callers(statement: &Value) -> Vec<String> {
    let is_strict = |operator: &str| {
        ["StringEquals", "StringLike", "ArnEquals", "ArnLike"].contains(&operator.trim_start_matches("ForAnyValue:"))
    };
    let conditions = statement.at("Condition").as_map().into_iter().flatten();
    let tests = conditions.filter(|(operator, _)| is_strict(operator)).filter_map(|(_, tests)| tests.as_map());
    let on_caller = tests.flatten().filter(|(key, _)| CALLER_KEYS.contains(&key.to_lowercase().as_str()));
    let fixed = on_caller.map(|(_, values)| leaves(values)).filter(|values| values.iter().all(|text| is_fixed(text)));
    fixed.flatten().collect()
}

/// An ARN may have a wildcard after its account.
fn is_fixed(caller: &str) -> bool {
    caller.split(':').take(5).all(|part| !part.contains(['*', '?']))
}

/// Whether it allows something to callers that it does not name.
pub fn is_open(statement: &Value) -> bool {
    let names_nobody = is_anyone(statement.at("Principal")) || !statement.at("NotPrincipal").is_empty();
    allows(statement) && names_nobody && required_callers(statement).is_empty()
}

fn grant(statement: &Value, noun: &str) -> Risk {
    let actions = match statement.at("NotAction") {
        Value::Null => leaves(statement.at("Action")).join(", "),
        excepted => format!("every action but {}", leaves(excepted).join(", ")),
    };
    if is_open(statement) {
        let condition = if statement.at("Condition").is_empty() { "" } else { ", under a condition" };
        return Danger::Escalation.because(format!("its policy opens the {noun} to anyone for {actions}{condition}"));
    }
    let callers = match statement.at("Principal") {
        principal if principal.is_empty() || is_anyone(principal) => required_callers(statement),
        principal => leaves(principal),
    };
    Danger::WiderRights.because(format!("its policy allows {actions} to {}", callers.join(", ")))
}

/// Each statement of the field `policy` that newly allows something, and each denial that goes.
pub fn risks(changes: &[Change], noun: &str) -> Vec<Risk> {
    let Some(change) = changes.iter().find(|change| change.field == "policy") else { return Vec::new() };
    let each = |policy: &Value| -> BTreeSet<Value> { statements::of(policy).iter().map(canonical_policy).collect() };
    let (old, new) = (each(&change.from), each(&change.to));
    let granted = new.difference(&old).filter(|statement| allows(statement));
    let mut risks: Vec<Risk> = granted.map(|statement| grant(statement, noun)).collect();
    for denial in old.difference(&new).filter(|statement| !allows(statement)) {
        let line = statements::describe(std::slice::from_ref(denial));
        risks.push(Danger::WiderRights.because(format!("its policy no longer {line}")));
    }
    risks
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::resource::OnChange;

    fn to_anyone(condition: Json) -> Json {
        json!({"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "*", "Condition": condition})
    }

    #[test]
    fn only_a_condition_that_names_the_caller_closes_a_statement() {
        for (condition, expected) in [
            (json!(null), true),
            (json!({"Bool": {"aws:SecureTransport": true}}), true),
            (json!({"StringNotEquals": {"aws:PrincipalOrgID": "o-1"}}), true),
            (json!({"StringEqualsIfExists": {"aws:SourceVpce": "vpce-1"}}), true),
            (json!({"ArnLike": {"aws:PrincipalArn": "arn:aws:iam::*:role/reader"}}), true),
            (json!({"ArnLike": {"aws:PrincipalArn": "arn:aws:iam::123456789012:role/*"}}), false),
            (json!({"StringEquals": {"aws:principalOrgID": "o-1"}}), false),
        ] {
            assert_eq!(is_open(&to_anyone(condition.clone()).into()), expected, "{condition}");
        }
    }

    #[test]
    fn what_is_newly_allowed_or_no_longer_denied_is_a_risk() {
        let denial = json!({"Effect": "Deny", "Principal": "*", "Action": "s3:DeleteObject", "Resource": "*"});
        let kept = to_anyone(json!({"StringEquals": {"aws:SourceVpce": "vpce-1"}}));
        let [from, to] = [json!([denial, kept]), json!([kept, to_anyone(json!(null))])]
            .map(|statements| json!({"Statement": statements}).into());
        let found = risks(&[Change { field: "policy".into(), from, to, effect: OnChange::Update }], "bucket");
        assert_eq!(
            found,
            [
                Danger::Escalation.because("its policy opens the bucket to anyone for s3:GetObject"),
                Danger::WiderRights.because("its policy no longer denies s3:DeleteObject on * to *"),
            ]
        );
    }
}
