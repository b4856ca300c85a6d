//! `--preflight`: each phase's IAM permissions and quotas, and the groups' instance types, checked before the first write.

mod instance_types;

use std::time::Duration;

use futures::future::join_all;

use super::pipeline::Run;
use crate::cloud::Inspection;
use crate::cloud::needs::Needs;
use crate::diag::Diagnostics;
use crate::ops::config::denied_defaults;
use crate::ops::{Identity, rights};
use crate::plan::Policy;
use crate::resource::Phase;

/// A check that cannot be made in this time is reported as not made.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A preview often runs with credentials that only read, so it judges the manifest's role whatever `--role-arn` says.
fn applying_role<'a>(run: &'a Run<'_>, phase: Phase) -> Option<&'a str> {
    let settings = &run.desired().configuration.settings;
    let named = Identity::for_phase(&Identity::ByManifest, &settings.roles, phase, true);
    let own = run.options().identity.on(&settings.site.cloud).for_phase(&settings.roles, phase, true);
    if run.options().applying { own } else { named.or(own) }
}

/// What a run of this phase alone needs, so that no statement that is suggested reaches into another team's resources.
fn needs_of(run: &Run<'_>, phase: Phase) -> Needs {
    let policy = Policy { phases: [phase].into(), applying: true, ..run.desired().policy.clone() };
    let mut needs = rights::needs(run.desired(), &policy, None);
    // A phase may delete the last of its resources of a kind that the manifest now has only in other phases.
    for step in run.plan().steps.iter().filter(|step| step.phase == phase && step.action.writes()) {
        for duty in needs.duties.iter_mut().filter(|duty| duty.schema.kind == step.schema.kind) {
            duty.phases.insert(phase);
        }
    }
    needs
}

/// Errors for what would stop the apply, and warnings for what might and for what could not be checked.
pub async fn check(run: &Run<'_>) -> Diagnostics {
    let desired = run.desired();
    let runner = &run.options().runner_within(TIMEOUT);
    let owner = &run.record().owner();
    let spec = desired.configuration.spec.as_ref();
    let optional =
        &spec.map(|spec| denied_defaults::optional_steps(run.plan(), spec, run.record())).unwrap_or_default();
    let inspect = async |phase| {
        if !run.plan().steps.iter().any(|step| step.phase == phase && step.action.writes()) {
            return Diagnostics::default();
        }
        let needs = &needs_of(run, phase);
        let role = applying_role(run, phase);
        let has_preview_role = !run.options().applying && desired.configuration.settings.roles.preview.is_some();
        let inspection = Inspection { plan: run.plan(), optional, phase, owner, needs, role, has_preview_role, runner };
        run.reader.cloud.clients.of(phase).preflight(&inspection).await
    };
    let mut findings = instance_types::check(run, runner).await;
    join_all(Phase::ALL.map(inspect)).await.into_iter().for_each(|more| findings.append(more));
    findings
}
