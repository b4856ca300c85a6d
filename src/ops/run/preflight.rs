//! `--preflight`: each phase's IAM permissions and quotas, checked before the first write.

use std::time::Duration;

use futures::future::join_all;

use super::pipeline::Run;
use crate::cloud::Inspection;
use crate::diag::Diagnostics;
use crate::ops::config::denied_defaults;
use crate::ops::rights;
use crate::plan::Policy;
use crate::resource::Phase;

/// A check that cannot be made in this time is reported as not made.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Errors for what would stop the apply, and warnings for what might and for what could not be checked.
pub async fn check(run: &Run<'_>) -> Diagnostics {
    let desired = run.desired();
    let needs = &rights::needs(desired, &Policy { applying: true, ..desired.policy.clone() }, None);
    let runner = &run.options().runner_within(TIMEOUT);
    let owner = &run.record().owner();
    let spec = desired.configuration.spec.as_ref();
    let optional =
        &spec.map(|spec| denied_defaults::optional_steps(run.plan(), spec, run.record())).unwrap_or_default();
    let inspect = async |phase| {
        let settings = &desired.configuration.settings;
        let role = run.options().identity.on(&settings.site.cloud).for_phase(&settings.roles, phase, true);
        let inspection = Inspection { plan: run.plan(), optional, phase, owner, needs, role, runner };
        run.reader.cloud.clients.of(phase).preflight(&inspection).await
    };
    let mut findings = Diagnostics::default();
    join_all(Phase::ALL.map(inspect)).await.into_iter().for_each(|more| findings.append(more));
    findings
}
