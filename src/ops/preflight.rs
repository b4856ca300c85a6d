//! `--preflight`: each phase's rights and quotas, checked before the first write.

use std::time::Duration;

use futures::future::join_all;

use super::Run;
use crate::cloud::Inspection;
use crate::diag::Diagnostics;
use crate::exec::{Runner, Timing};
use crate::plan::Policy;
use crate::resource::Phase;

/// A check that cannot be made in this time is reported as not made.
const PATIENCE: Duration = Duration::from_secs(10);

/// Errors for what would stop the apply, and warnings for what might and for what could not be checked.
pub async fn check(run: &Run<'_>) -> Diagnostics {
    let timing = Timing { max_task_duration: PATIENCE.min(run.options.timing.max_task_duration), ..run.options.timing };
    let needs =
        &super::rights::needs(&run.configuration, &run.record, &Policy { applying: true, ..run.policy.clone() }, None);
    let (runner, owner) = (&Runner::new(timing, run.options.interrupt.clone()), &run.record.owner());
    let optional = &run.optional_steps();
    let inspect = async |phase| {
        let settings = &run.configuration.settings;
        let role = run.options.identity.on(&settings.site.cloud).for_phase(&settings.roles, phase, true);
        let inspection = Inspection { plan: &run.plan, optional, phase, owner, needs, role, runner };
        run.cloud.clients.of(phase).preflight(&inspection).await
    };
    let mut findings = Diagnostics::default();
    join_all(Phase::ALL.map(inspect)).await.into_iter().for_each(|more| findings.append(more));
    findings
}
