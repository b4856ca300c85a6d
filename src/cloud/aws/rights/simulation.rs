//! Asks IAM's simulator whether a role may make a plan's writes.

use std::collections::BTreeMap;

use aws_sdk_iam::types::{ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType};
use serde_json::Value as Json;

use super::{Duty, Needs, Scope, operation, permissions_of, service, texts};
use crate::cloud::aws::Aws;
use crate::cloud::aws::dns::RECORD_NAMES;
use crate::plan::{Action, Plan, Step};
use crate::resource::{Mark, Outcome, Tags};
use crate::value::{Map, field};

pub(super) const ACTION: &str = "iam:SimulatePrincipalPolicy";
const PASS_ROLE: &str = "iam:PassRole";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Allowed,
    /// No statement allows it.
    Missing,
    /// A `Deny`, a permissions boundary or a service control policy forbids it, whatever allows it.
    Forbidden,
    /// It is denied, but the policies ask about something that the simulator was not told.
    Unsure,
}

/// What a step's calls are made on, as far as the plan knows. What it does not know is empty.
#[derive(Debug, Default)]
pub struct Target {
    name: String,
    bucket: String,
    key: String,
    passed_role: String,
    is_new: bool,
}

/// The role of the instance profile that a step is for, or that it launches instances with.
fn passed_role(plan: &Plan, step: &Step) -> Option<String> {
    if step.schema.kind == "aws.instance_profile" {
        return Some(plan.outputs.known(&step.id, "role")?.as_str()?.to_owned());
    }
    let leads_to_role = |other: &&Step| ["aws.launch_template", "aws.instance_profile"].contains(&other.schema.kind);
    let mut used = plan.steps.iter().filter(leads_to_role).filter(|other| step.depends_on.contains(&other.id));
    used.find_map(|other| passed_role(plan, other))
}

impl Target {
    pub fn of(plan: &Plan, step: &Step, values: Option<&Map>) -> Self {
        let text = |name| values.and_then(|values| field(values, name).as_str()).unwrap_or_default();
        Self {
            name: text("name").to_owned(),
            bucket: text("bucket").to_owned(),
            key: format!("{}{}", text("folder"), text("path")),
            passed_role: passed_role(plan, step).unwrap_or_default(),
            is_new: matches!(step.action, Action::Create | Action::Replace),
        }
    }

    /// What policies tell such calls apart by. Where that is only tags, one step's answer holds for all of its kind.
    pub fn distinction(&self, action: &str) -> &str {
        match service(action) {
            _ if action == PASS_ROLE => &self.passed_role,
            "s3" if !self.bucket.is_empty() => &self.bucket,
            "s3" | "iam" | "sqs" | "events" | "route53" => &self.name,
            _ => "",
        }
    }
}

/// A call that stays within a scope: its resource, and the values of its condition keys.
type Probe = (String, BTreeMap<String, Vec<String>>);

impl Needs {
    fn probe(&self, duty: &Duty, action: &str, scopes: &[Scope], target: &Target) -> Probe {
        let any_name = || texts(duty.own(), "name").pop_first().unwrap_or_default();
        let name = if target.name.is_empty() { any_name() } else { target.name.clone() };
        let is_named = |arn: &&String| arn.rsplit(['/', ':']).next() == Some(name.as_str());
        let is_on_object = service(action) == "s3" && operation(action).contains("Object");
        let listed = scopes.iter().find_map(|scope| match service(action) {
            _ if is_on_object => scope.resources.last(),
            "ec2" if duty.schema.parent_kind() != Some("aws.subnet") => None,
            _ => scope.resources.iter().find(is_named).or(scope.resources.first()),
        });
        let resource = match listed {
            _ if action == PASS_ROLE && !target.passed_role.is_empty() => {
                self.arn("iam", &format!("role/{}", target.passed_role))
            }
            _ if is_on_object && !target.key.is_empty() => self.arn("s3", &format!("{}/{}", target.bucket, target.key)),
            Some(listed) => listed.replace('*', "x"),
            None => {
                let arn = permissions_of(duty.schema.kind).and_then(|permissions| permissions.arn);
                arn.and_then(|arn| arn(self, action, &name)).unwrap_or("*".to_owned())
            }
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
        if action == PASS_ROLE {
            context.insert("iam:PassedToService".into(), vec!["ec2.amazonaws.com".into()]);
        }
        if let Some(names) = context.get_mut(RECORD_NAMES).filter(|_| !target.name.is_empty()) {
            *names = vec![target.name.trim_end_matches('.').to_lowercase()];
        }
        (resource, context)
    }

    /// Whether a policy that is printed for the manifest has the action, if the kind is written at all.
    pub(in crate::cloud::aws) fn foresees(&self, kind: &str, action: &str) -> bool {
        self.duty(kind).is_some_and(|duty| duty.action(action).is_some_and(|action| duty.may_call(action)))
    }

    /// IAM's decision on each action, for a resource of the kind that carries `mark`. It leaves out an action that has
    /// nothing to be used on.
    pub(in crate::cloud::aws) async fn simulate(
        &self,
        aws: &Aws,
        principal: &str,
        (kind, target, mark): (&str, &Target, &Mark),
        actions: &[&'static str],
    ) -> Outcome<Vec<(&'static str, Decision)>> {
        let Some(duty) = self.duty(kind) else { return Ok(Vec::new()) };
        let tags = mark.owner_tags(&Tags::new());
        let mut calls = BTreeMap::<Probe, Vec<&'static str>>::new();
        for action in actions {
            let scopes = duty.action(action).map(|action| self.scopes(duty, action)).unwrap_or_default();
            if scopes.is_empty() {
                continue;
            }
            let (resource, mut context) = self.probe(duty, action, &scopes, target);
            for prefix in ["aws:RequestTag", "aws:ResourceTag"] {
                for (key, value) in &tags {
                    context.entry(format!("{prefix}/{key}")).or_insert_with(|| vec![value.clone()]);
                }
            }
            // IAM checks the tagging of a new resource before that has any tags.
            if target.is_new && action.starts_with("iam:Tag") {
                context.retain(|key, _| !key.starts_with("aws:ResourceTag/"));
            }
            context.insert("aws:RequestedRegion".into(), vec![self.region.clone()]);
            calls.entry((resource, context)).or_default().push(action);
        }
        let mut decisions = Vec::new();
        for (probe, actions) in calls {
            decisions.extend(ask(aws, principal, probe, &actions).await?);
        }
        Ok(decisions)
    }
}

fn decision(result: &EvaluationResult) -> Decision {
    let is_outside_boundary =
        result.permissions_boundary_decision_detail().is_some_and(|detail| !detail.allowed_by_permissions_boundary);
    let is_barred_by_organization =
        result.organizations_decision_detail().is_some_and(|detail| !detail.allowed_by_organizations);
    match result.eval_decision {
        PolicyEvaluationDecisionType::Allowed => Decision::Allowed,
        _ if !result.missing_context_values().is_empty() => Decision::Unsure,
        PolicyEvaluationDecisionType::ExplicitDeny => Decision::Forbidden,
        _ if is_outside_boundary || is_barred_by_organization => Decision::Forbidden,
        _ => Decision::Missing,
    }
}

async fn ask(
    aws: &Aws,
    principal: &str,
    (resource, context): Probe,
    actions: &[&'static str],
) -> Outcome<Vec<(&'static str, Decision)>> {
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
    let decisions = results.iter().filter_map(|result| {
        let action = actions.iter().find(|action| action.eq_ignore_ascii_case(&result.eval_action_name))?;
        Some((*action, decision(result)))
    });
    Ok(decisions.collect())
}
