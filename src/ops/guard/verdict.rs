//! The list of guards, and what they and the planner say of a plan together.

use super::case::Case;
use super::{
    addons, capacity, config_base, drift_checks, encryption, isolation, issuer, karpenter, other_phases, pins,
    protection, resize, sharing, takeover, versions,
};
use crate::diag::{Diagnostic, Diagnostics, Severity};
use crate::ops::config::denied_defaults;
use crate::ops::failure::Failure;
use crate::plan::{Blocker, Goal};

/// An error stops the run before any write, and fails its preview too.
type Guard = fn(&Case<'_>) -> Diagnostics;

/// Those of an update. The planner itself refuses a delete that would do harm.
const GUARDS: &[Guard] = &[
    takeover::check,
    versions::check,
    pins::check,
    resize::check,
    capacity::check,
    config_base::check,
    encryption::check,
    protection::check,
    karpenter::check,
    issuer::check,
    addons::check,
    isolation::check,
    sharing::check,
    other_phases::check,
    drift_checks::check,
    denied_defaults,
    unshared_store,
];

#[derive(Debug, Default)]
pub struct Verdict {
    /// Every warning, as the JSON output lists them.
    pub warnings: Diagnostics,
    /// The planner's, and then the guards'.
    pub blockers: Vec<Blocker>,
}

pub fn judge(case: &Case<'_>) -> Verdict {
    let mut warnings = case.configuration().warnings.clone();
    warnings.append(case.desired.draft.warnings.clone());
    for warning in &case.plan.warnings {
        warnings.push(Diagnostic::warning(warning));
    }
    let mut blockers = case.plan.blockers.clone();
    for Blocker { diagnostic, .. } in blockers.iter().filter(|blocker| blocker.only_stops_apply) {
        warnings
            .push(Diagnostic::warning(format!("the apply would stop: {}", diagnostic.message)).help(&diagnostic.help));
    }
    let guards = if case.options.goal == Goal::Converge { GUARDS } else { &[] };
    for findings in guards.iter().map(|guard| guard(case)) {
        for diagnostic in findings.iter().cloned() {
            match diagnostic.severity {
                Severity::Warning => warnings.push(diagnostic),
                Severity::Error => blockers.push(Blocker { diagnostic, is_lifecycle: false, only_stops_apply: false }),
            }
        }
    }
    Verdict { warnings, blockers }
}

impl Verdict {
    /// Fails if the run must not go on.
    pub fn check(&self) -> Result<(), Failure> {
        let blockers = || self.blockers.iter().filter(|blocker| !blocker.only_stops_apply);
        let mut errors = Diagnostics::default();
        blockers().for_each(|blocker| errors.push(blocker.diagnostic.clone()));
        // A plan that is refused outright makes its failed checks mere consequences.
        let is_refused = blockers().any(|blocker| !blocker.is_lifecycle);
        errors.check().map_err(if is_refused { Failure::Error } else { Failure::Lifecycle })
    }
}

fn denied_defaults(case: &Case<'_>) -> Diagnostics {
    case.spec().map(|spec| denied_defaults::warnings(&case.desired.draft, spec)).unwrap_or_default()
}

fn unshared_store(case: &Case<'_>) -> Diagnostics {
    let Some(folder) = &case.observation.unshared_store else { return Diagnostics::default() };
    let message = format!("the state store is only the default, {folder}, which other teams and pipelines cannot see");
    Diagnostic::warning(message).help("share one with --state or PROV_STATE_STORE").into()
}
