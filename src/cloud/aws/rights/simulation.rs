//! Asks IAM's simulator whether the caller may make a plan's writes.

use std::collections::BTreeMap;

use aws_sdk_iam::types::{ContextEntry, ContextKeyTypeEnum, PolicyEvaluationDecisionType};
use serde_json::Value as Json;

use super::{Duty, Needs, Scope, is_removal, operation, service, texts};
use crate::cloud::aws::Aws;
use crate::plan::{Action, Step};
use crate::resource::{Mark, Outcome, Tags};

pub(super) const ACTION: &str = "iam:SimulatePrincipalPolicy";

/// The rights that the caller lacks for one change.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The change cannot be made without these.
    pub needed: Vec<&'static str>,
    /// Whether it needs these depends on its fields.
    pub possible: Vec<&'static str>,
}

/// The actions that a change may use, and those of them that it surely does.
fn actions_of(declared: &[&'static str], change: Action) -> (Vec<&'static str>, Vec<&'static str>) {
    let (removals, others): (Vec<&str>, Vec<&str>) = declared.iter().partition(|action| is_removal(action));
    let ends_it = |action: &&&str| ["Delete", "Release"].iter().any(|verb| operation(action).starts_with(verb));
    let delete = removals.iter().find(ends_it).or(removals.first()).or(declared.first()).copied();
    let is_checked_by_aws = |action: &&str| ["iam:PassRole", "ec2:RunInstances"].contains(action);
    let create = declared.first().copied().into_iter().chain(others.iter().copied().filter(is_checked_by_aws));
    match change {
        Action::Create => (others.clone(), create.collect()),
        Action::Delete => (if removals.is_empty() { others } else { removals }, delete.into_iter().collect()),
        Action::Replace => (declared.to_vec(), create.chain(delete).collect()),
        _ => (declared.to_vec(), Vec::new()),
    }
}

/// A call that stays within a scope: its resource, and the values of its condition keys.
type Probe = (String, BTreeMap<String, Vec<String>>);

impl Needs {
    fn probe(&self, duty: &Duty, action: &str, scopes: &[Scope], name: &str) -> Probe {
        let is_named = |arn: &&String| arn.rsplit(['/', ':']).next() == Some(name);
        let listed = scopes.iter().find_map(|scope| match operation(action) {
            name if service(action) == "s3" && name.contains("Object") => scope.resources.last(),
            _ if service(action) == "ec2" && duty.schema.parent_kind() != Some("aws.subnet") => None,
            _ => scope.resources.iter().find(is_named).or(scope.resources.first()),
        });
        let resource = match (listed, duty.schema.kind) {
            (Some(listed), _) => listed.replace('*', "x"),
            (None, "aws.iam_role") => self.arn("iam", &format!("role/{name}")),
            (None, "aws.instance_profile") => self.arn("iam", &format!("instance-profile/{name}")),
            (None, "aws.autoscaling_group") if service(action) == "autoscaling" => {
                self.arn("autoscaling", &format!("autoScalingGroup:x:autoScalingGroupName/{name}"))
            }
            _ => "*".to_owned(),
        };
        let create = duty.schema.write_actions.first().map(|action| operation(action).to_owned());
        let mut context = BTreeMap::from([(format!("{}:CreateAction", service(action)), Vec::from_iter(create))]);
        context.retain(|_, _| action.ends_with("Tags"));
        let tests = scopes.iter().flat_map(|scope| scope.condition.as_object()).flatten();
        for (operator, keys) in tests.filter(|(operator, _)| *operator != "Null") {
            for (key, values) in keys.as_object().into_iter().flatten() {
                let first = values.get(0).unwrap_or(values);
                let value =
                    if operator == "StringNotEquals" { "shared" } else { Json::as_str(first).unwrap_or_default() };
                context.insert(key.clone(), vec![value.trim_end_matches('*').replace('*', "x")]);
            }
        }
        (resource, context)
    }

    /// What `principal` lacks for the step. Its resource carries `mark`, and has `name` if that is known.
    pub async fn simulate(
        &self,
        aws: &Aws,
        principal: &str,
        step: &Step,
        name: Option<&str>,
        mark: &Mark,
    ) -> Outcome<Verdict> {
        let Some(duty) = self.duty(step.schema.kind) else { return Ok(Verdict::default()) };
        let any_name = texts(duty.own(), "name").pop_first().unwrap_or_default();
        let name = name.unwrap_or(&any_name);
        let (possible, needed) = actions_of(duty.schema.write_actions, step.action);
        let tags = mark.owner_tags(&Tags::new());
        let mut calls = BTreeMap::<Probe, Vec<&'static str>>::new();
        for action in possible.into_iter().filter(|action| duty.may_call(action)) {
            let scopes = self.scopes(duty, action);
            if scopes.is_empty() {
                continue;
            }
            let (resource, mut context) = self.probe(duty, action, &scopes, name);
            for (prefix, (key, value)) in ["aws:RequestTag", "aws:ResourceTag"]
                .iter()
                .flat_map(|prefix| tags.iter().map(move |tag| (prefix, tag)))
            {
                context.entry(format!("{prefix}/{key}")).or_insert_with(|| vec![value.clone()]);
            }
            context.insert("aws:RequestedRegion".into(), vec![self.region.clone()]);
            calls.entry((resource, context)).or_default().push(action);
        }
        let (mut verdict, mut allowed) = (Verdict::default(), 0);
        for (probe, actions) in calls {
            let denied = denied(aws, principal, probe, &actions).await?;
            allowed += actions.len() - denied.len();
            for (action, is_certain) in denied {
                let list =
                    if is_certain && needed.contains(&action) { &mut verdict.needed } else { &mut verdict.possible };
                list.push(action);
            }
        }
        // An update uses one of them at least.
        if step.action == Action::Update && allowed == 0 {
            std::mem::swap(&mut verdict.needed, &mut verdict.possible);
        }
        Ok(verdict)
    }
}

/// Each with whether the simulator knew all that the caller's policies ask about.
async fn denied(
    aws: &Aws,
    principal: &str,
    (resource, context): Probe,
    actions: &[&'static str],
) -> Outcome<Vec<(&'static str, bool)>> {
    let entries = context.into_iter().map(|(key, values)| {
        let is_list = key == "aws:TagKeys" || key.starts_with("route53:");
        let sort = if is_list { ContextKeyTypeEnum::StringList } else { ContextKeyTypeEnum::String };
        ContextEntry::builder()
            .context_key_name(key)
            .set_context_key_values(Some(values))
            .context_key_type(sort)
            .build()
    });
    let call = aws.iam.simulate_principal_policy().policy_source_arn(principal).resource_arns(resource);
    let call = call.set_action_names(Some(actions.iter().map(ToString::to_string).collect()));
    let results =
        call.set_context_entries(Some(entries.collect())).into_paginator().items().send().try_collect().await?;
    let denials = results.iter().filter(|result| result.eval_decision != PolicyEvaluationDecisionType::Allowed);
    let denials = denials.filter_map(|result| {
        let action = actions.iter().find(|action| action.eq_ignore_ascii_case(&result.eval_action_name))?;
        Some((*action, result.missing_context_values().is_empty()))
    });
    Ok(denials.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_surely_needs_only_the_call_that_makes_or_ends_it() {
        let declared =
            ["ec2:CreateTable", "ec2:DisassociateTable", "ec2:DeleteTable", "ec2:CreateTags", "iam:PassRole"];
        assert_eq!(actions_of(&declared, Action::Create).1, ["ec2:CreateTable", "iam:PassRole"]);
        assert_eq!(
            actions_of(&declared, Action::Delete),
            (vec!["ec2:DisassociateTable", "ec2:DeleteTable"], vec!["ec2:DeleteTable"])
        );
        assert_eq!(actions_of(&declared, Action::Update).1, [""; 0]);
    }
}
