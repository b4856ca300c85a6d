//! Asks for consent to a move of `configBase` in the iam phase, which takes the old folder from the machines' roles.
//!
//! The planner asks for it in the cluster phase, which deletes the old folder. By then the machines would be cut off.

use super::case::Case;
use crate::diag::{Diagnostic, Diagnostics};
use crate::resource::Phase;
use crate::value::field;

const STATE_FOLDER: &str = "stateFolder";

pub(super) fn check(case: &Case<'_>) -> Diagnostics {
    let options = case.options;
    let changes_roles = case.plan.steps.iter().any(|step| step.phase == Phase::Iam && step.action.writes());
    if !changes_roles || options.updates(Phase::Cluster) || options.consent.data_loss {
        return Diagnostics::default();
    }
    let (Some(old), Some(new)) = (case.record().progress().outputs.get(STATE_FOLDER), wanted_folder(case)) else {
        return Diagnostics::default();
    };
    if *old == new {
        return Diagnostics::default();
    }
    let message = format!(
        "`configBase` moves the machines' files and etcd's snapshots from {old} to {new}, and running machines would lose access to them"
    );
    // As with any loss of data, the preview needs no consent.
    let finding = if options.applying { Diagnostic::error(message) } else { Diagnostic::warning(message) };
    let finding = finding.help("undo the change in the manifest, or add --allow-data-loss");
    case.configuration().point_at("configBase", finding).into()
}

fn wanted_folder(case: &Case<'_>) -> Option<String> {
    let outputs = case.configuration().evaluate("outputs", |_, _| None).ok()?;
    field(outputs.as_map()?, STATE_FOLDER).as_str().map(str::to_owned)
}
