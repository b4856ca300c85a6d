//! Checks the statements of a bucket's or a key's policy, for manifests and for the kinds alike.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::diag::suggest;

const ELEMENTS: [&str; 9] =
    ["Sid", "Effect", "Principal", "NotPrincipal", "Action", "NotAction", "Resource", "NotResource", "Condition"];

/// AWS would store an account's id as the ARN of its root, and the policy would then differ in every plan.
fn bare_account(principal: &Json) -> Option<String> {
    let named = &principal["AWS"];
    let each = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice);
    let mut texts = each.iter().map(|one| one.as_str().map_or_else(|| one.to_string(), str::to_owned));
    texts.find(|text| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()))
}

fn check_statement(statement: &Json, needs_resource: bool) -> Result<(), String> {
    let Some(elements) = statement.as_object() else { return Err("is not a map".into()) };
    if let Some(key) = elements.keys().find(|key| !ELEMENTS.contains(&key.as_str())) {
        return Err(format!("has `{key}`; {}", suggest(key, ELEMENTS)));
    }
    if !matches!(statement["Effect"].as_str(), Some("Allow" | "Deny")) {
        return Err("needs an `Effect` of Allow or Deny".into());
    }
    for part in ["Principal", "Action"].into_iter().chain(needs_resource.then_some("Resource")) {
        if statement[part].is_null() && statement[format!("Not{part}")].is_null() {
            return Err(format!("has no `{part}`"));
        }
    }
    match bare_account(&statement["Principal"]).or(bare_account(&statement["NotPrincipal"])) {
        Some(account) => Err(format!("names an account by its id; write arn:aws:iam::{account}:root")),
        None => Ok(()),
    }
}

/// The error names the first statement that AWS would refuse or rewrite.
pub fn check_resource_statements(statements: &[Json], needs_resource: bool) -> Result<(), String> {
    let mut ids = BTreeSet::new();
    for (position, statement) in statements.iter().enumerate() {
        let number = position + 1;
        check_statement(statement, needs_resource).map_err(|cause| format!("statement {number} {cause}"))?;
        if let Some(id) = statement["Sid"].as_str().filter(|id| !id.is_empty() && !ids.insert(*id)) {
            return Err(format!("statement {number} repeats the `Sid` {id}"));
        }
    }
    Ok(())
}

/// Whether it allows something to everyone with no condition, which Block Public Access always refuses.
pub fn is_public(statement: &Json) -> bool {
    let principal = &statement["Principal"];
    let is_everyone = *principal == "*" || principal["AWS"] == "*" || principal["AWS"][0] == "*";
    statement["Effect"] == "Allow" && is_everyone && statement["Condition"].is_null()
}
