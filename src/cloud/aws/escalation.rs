//! The IAM permissions that give their holder more than they seem to.

use crate::value::Value;

/// With any one of these, a principal can change its own permissions or act as another.
const ESCALATING: [&str; 23] = [
    "iam:AddRoleToInstanceProfile",
    "iam:AddUserToGroup",
    "iam:AttachGroupPolicy",
    "iam:AttachRolePolicy",
    "iam:AttachUserPolicy",
    "iam:CreateAccessKey",
    "iam:CreateLoginProfile",
    "iam:CreatePolicyVersion",
    "iam:DeleteRolePermissionsBoundary",
    "iam:DeleteUserPermissionsBoundary",
    "iam:PassRole",
    "iam:PutGroupPolicy",
    "iam:PutRolePermissionsBoundary",
    "iam:PutRolePolicy",
    "iam:PutUserPermissionsBoundary",
    "iam:PutUserPolicy",
    "iam:SetDefaultPolicyVersion",
    "iam:UpdateAssumeRolePolicy",
    "iam:UpdateLoginProfile",
    "lambda:UpdateFunctionCode",
    "ssm:SendCommand",
    "ssm:StartSession",
    "sts:AssumeRole",
];
/// AWS's own policies that hold some of those.
const ESCALATING_POLICIES: [&str; 3] = ["AdministratorAccess", "IAMFullAccess", "PowerUserAccess"];

pub fn is_pattern(action: &str) -> bool {
    action.contains(['*', '?'])
}

pub fn is_everything(action: &str) -> bool {
    ["*", "*:*"].contains(&action)
}

/// IAM takes `*` and `?` in an action, and ignores case.
fn matches(pattern: &str, action: &str) -> bool {
    let pattern = regex_lite::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    regex_lite::Regex::new(&format!("(?i)^{pattern}$")).is_ok_and(|pattern| pattern.is_match(action))
}

/// What is dangerous in an allowed action, if anything is.
pub fn of_action(action: &str) -> Option<&'static str> {
    if is_everything(action) {
        return Some("a wildcard for all actions, as an administrator has");
    }
    if !is_pattern(action) {
        let escalates = ESCALATING.iter().any(|known| known.eq_ignore_ascii_case(action));
        return escalates.then_some("a way to escalate its privileges");
    }
    if ESCALATING.iter().any(|known| matches(action, known)) {
        return Some("a wildcard that includes ways to escalate its privileges");
    }
    // These two verbs only tell what exists. `Get` reads data, so it counts.
    let verb = action.split_once(':').map_or("", |(_, verb)| verb).to_lowercase();
    let only_lists = verb.starts_with("describe") || verb.starts_with("list");
    (!only_lists).then_some("a wildcard")
}

pub fn of_managed_policy(arn: &str) -> Option<String> {
    let (_, name) = arn.split_once(":iam::aws:policy/")?;
    if ESCALATING_POLICIES.contains(&name) {
        return Some(format!("attaches {name}, which includes ways to escalate its privileges"));
    }
    name.ends_with("FullAccess").then(|| format!("attaches {name}, which holds wildcards"))
}

/// Whether the `Principal` of a trust policy lets every account in.
pub fn is_anyone(principal: &Value) -> bool {
    let mut is_anyone = false;
    principal.visit_leaves(&mut |leaf| is_anyone |= leaf.as_str() == Some("*"));
    is_anyone
}
