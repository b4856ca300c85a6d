//! `--preflight`: the rights and quotas that a plan needs, checked before its first write.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::Aws;
use super::quotas::{Demand, QUOTAS, Quota};
use crate::cloud::Inspection;
use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::Stop;
use crate::plan::Step;
use crate::resource::{Lifecycle, Mark, Record};
use crate::value::field;

pub async fn check(aws: &Aws, inspection: &Inspection<'_>) -> Diagnostics {
    let quotas = join_all(QUOTAS.iter().map(|quota| inspection.quota(aws, quota)));
    let (rights, quotas) = futures::join!(inspection.rights(aws), quotas);
    let mut findings = rights.unwrap_or_else(|stop| {
        let message = format!("the rights for the {} phase were not checked: {stop}", inspection.phase);
        Diagnostic::warning(message).help("`toolbox iam-policy --preflight` includes what the check needs").into()
    });
    for (quota, result) in QUOTAS.iter().zip(quotas) {
        let unchecked =
            |stop| Some(Diagnostic::warning(format!("the quota of {} was not checked: {stop}", quota.name)));
        result.unwrap_or_else(unchecked).into_iter().for_each(|finding| findings.push(finding));
    }
    findings
}

impl Inspection<'_> {
    async fn rights(&self, aws: &Aws) -> Result<Diagnostics, Stop> {
        let (phase, mut findings) = (self.phase, Diagnostics::default());
        let is_checked =
            |step: &&Step| step.phase == phase && step.action.writes() && !step.schema.write_actions.is_empty();
        // One change stands for all of its kind and action. A policy from before a default covers only the others.
        let samples: BTreeMap<_, &Step> = self
            .plan
            .steps
            .iter()
            .rev()
            .filter(is_checked)
            .map(|step| ((step.schema.kind, step.action, self.is_optional(step)), step))
            .collect();
        if samples.is_empty() {
            return Ok(findings);
        }
        let principal = match self.role {
            Some(role) => role.to_owned(),
            None => self.runner.retry("sts", async || aws.principal().await, drop).await?,
        };
        if principal.ends_with(":root") {
            return Ok(findings);
        }
        let help =
            format!("`prov toolbox iam-policy --phase {phase}` prints a policy that has all that the phase needs");
        for step in samples.values() {
            let mark = Mark::new(self.owner, &step.id, phase, Record::default());
            let name = self.values_of(step).and_then(|values| field(values, "name").as_str());
            let ask = async || self.needs.simulate(aws, &principal, step, name, &mark).await;
            let verdict = self.runner.retry("iam", ask, drop).await?;
            let lack = |actions: &[&str], verb: &str| {
                format!("{principal} may not {}, which `{}` {verb}", actions.join(", "), step.id)
            };
            if !verdict.needed.is_empty() && step.lifecycle == Lifecycle::Sync {
                findings.push(self.denial(step, lack(&verdict.needed, "needs")).help(&help));
            } else if !(verdict.needed.is_empty() && verdict.possible.is_empty()) {
                findings.push(
                    Diagnostic::warning(lack(&[verdict.needed, verdict.possible].concat(), "may need")).help(&help),
                );
            }
        }
        Ok(findings)
    }

    async fn quota(&self, aws: &Aws, quota: &Quota) -> Result<Option<Diagnostic>, Stop> {
        let plan = self.plan;
        let first = plan.steps.iter().find(|step| step.schema.kind == quota.kind && step.action.writes());
        let Some(step) = first.filter(|step| step.phase == self.phase) else { return Ok(None) };
        let demand = self.runner.retry(step.schema.service, async || quota.demand(aws, plan).await, drop).await?;
        let Some(Demand { used, added }) = demand else { return Ok(None) };
        let limit = self.runner.retry("servicequotas", async || quota.limit(aws).await, drop).await?;
        Ok((used + added > limit).then(|| {
            let usage = if used == 0 { format!("needs {added}") } else { format!("adds {added} to the {used} in use") };
            let Quota { name, service, code, .. } = quota;
            Diagnostic::error(format!("the quota of {name} is {limit}, and this plan {usage}")).help(format!(
                "use less, or ask for more: aws service-quotas request-service-quota-increase --region {} --service-code {service} --quota-code {code} --desired-value {}",
                self.needs.region,
                used + added
            ))
        }))
    }
}
