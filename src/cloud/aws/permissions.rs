//! `--preflight`: the IAM permissions that a phase's role lacks for one plan, and the statements that would add them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Aws;
use super::rights::{Certainty, Decision, Target, actions_of, calls_of};
use crate::cloud::Inspection;
use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::Stop;
use crate::names::count;
use crate::plan::Step;
use crate::resource::{Lifecycle, Mark, Record};

/// A kind, one of its actions, and the name by which policies tell its resource from the kind's others.
type Question = (&'static str, &'static str, String);

/// The check of one phase, as it goes through the steps.
struct Audit<'a> {
    aws: &'a Aws,
    inspection: &'a Inspection<'a>,
    principal: String,
    /// The plan was made with other credentials, so it does not show that the principal can read what it changes.
    checks_reads: bool,
    decisions: HashMap<Question, Decision>,
    /// Each with whether it stops the apply. Only the first step that meets a denial is named.
    reported: BTreeSet<(Question, bool)>,
    findings: Diagnostics,
}

pub async fn check(aws: &Aws, inspection: &Inspection<'_>) -> Result<Diagnostics, Stop> {
    let phase = inspection.phase;
    let steps = inspection.plan.steps.iter().filter(|step| step.phase == phase && step.action.writes());
    let steps: Vec<&Step> = steps.filter(|step| !step.schema.write_actions.is_empty()).collect();
    if steps.is_empty() {
        return Ok(Diagnostics::default());
    }
    inspection.require_role()?;
    let caller = inspection.runner.retry("sts", async || aws.principal().await, drop).await?;
    let principal = inspection.role.map_or(caller.clone(), str::to_owned);
    if principal.ends_with(":root") {
        return Ok(Diagnostics::default());
    }
    let mut audit = Audit {
        aws,
        inspection,
        checks_reads: principal != caller,
        principal,
        decisions: HashMap::new(),
        reported: BTreeSet::new(),
        findings: Diagnostics::default(),
    };
    for step in steps {
        audit.judge(step).await?;
    }
    let remedy = audit.remedy();
    remedy.into_iter().for_each(|remedy| audit.findings.push(remedy));
    Ok(audit.findings)
}

impl Audit<'_> {
    fn actions_of(&self, step: &Step) -> BTreeMap<&'static str, Certainty> {
        let Inspection { plan, owner, needs, .. } = self.inspection;
        let mut actions = calls_of(plan, step, owner);
        let reads = actions_of(step.schema.kind).filter(|action| step.schema.read_actions.contains(&action.name));
        for action in reads.filter(|_| self.checks_reads) {
            actions.insert(action.name, if action.is_dispensable { Certainty::Maybe } else { Certainty::Surely });
        }
        actions.retain(|action, certainty| *certainty == Certainty::Surely || needs.foresees(step.schema.kind, action));
        actions
    }

    async fn judge(&mut self, step: &Step) -> Result<(), Stop> {
        let (inspection, kind) = (self.inspection, step.schema.kind);
        let actions = self.actions_of(step);
        let target = Target::of(inspection.plan, step, inspection.values_of(step));
        let question = |action: &'static str| (kind, action, target.distinction(action).to_owned());

        let is_new = |action: &&'static str| !self.decisions.contains_key(&question(action));
        let unasked: Vec<&str> = actions.keys().copied().filter(is_new).collect();
        if !unasked.is_empty() {
            let mark = Mark::new(inspection.owner, &step.id, step.phase, Record::default());
            let ask =
                async || inspection.needs.simulate(self.aws, &self.principal, (kind, &target, &mark), &unasked).await;
            let answers = inspection.runner.retry("iam", ask, drop).await?;
            self.decisions.extend(answers.into_iter().map(|(action, decision)| (question(action), decision)));
        }

        let mut needed = Vec::new();
        let mut possible = Vec::new();
        for (action, certainty) in actions {
            let decision = self.decisions.get(&question(action)).copied().unwrap_or(Decision::Allowed);
            let is_needed =
                certainty == Certainty::Surely && decision != Decision::Unsure && step.lifecycle == Lifecycle::Sync;
            let stops_apply = is_needed && !inspection.is_optional(step);
            if decision == Decision::Allowed || !self.reported.insert((question(action), stops_apply)) {
                continue;
            }
            if is_needed { needed.push(action) } else { possible.push(action) }
        }
        let lack = |actions: &[&str], verb: &str| {
            format!("{} may not {}, which `{}` {verb}", self.principal, actions.join(", "), step.id)
        };
        if !needed.is_empty() {
            self.findings.push(inspection.denial(step, lack(&needed, "needs")));
        }
        if !possible.is_empty() {
            self.findings.push(Diagnostic::warning(lack(&possible, "may need")));
        }
        Ok(())
    }

    /// The statements to add, if any permission is lacking.
    fn remedy(&self) -> Option<Diagnostic> {
        let Inspection { phase, needs, role, .. } = self.inspection;
        let denied: Vec<&Question> = self.reported.iter().map(|(question, _)| question).collect();
        if denied.is_empty() {
            return None;
        }
        let names: BTreeSet<&str> = denied.iter().map(|(_, action, _)| *action).collect();
        let message = format!(
            "for the {phase} phase of this plan, {} lacks {}",
            self.principal,
            count(names.len(), "permission")
        );
        let policy = needs.policy_for(&denied.iter().map(|(kind, action, _)| (*kind, *action)).collect());
        let mut help = format!("add these statements to its policy:\n{policy}");
        let is_forbidden = |question: &&&Question| self.decisions.get(**question) == Some(&Decision::Forbidden);
        let forbidden: BTreeSet<&str> = denied.iter().filter(is_forbidden).map(|(_, action, _)| *action).collect();
        if !forbidden.is_empty() {
            help += &format!(
                "\nand lift the Deny, permissions boundary or service control policy that forbids {}",
                Vec::from_iter(forbidden).join(", ")
            );
        }
        if role.is_none() {
            help += "\nif another role applies this phase, name that under `spec.prov.roles`";
        }
        let finding =
            if self.findings.errors() > 0 { Diagnostic::error(message) } else { Diagnostic::warning(message) };
        Some(finding.help(help))
    }
}
