//! Refuses, in any phase, a change that a control plane which has run cannot follow.
//!
//! The cluster phase also finds the pins in the cluster's bucket, which is what guards them when the record is lost. That
//! is too late for the network phase, which would have replaced the control plane's subnet by then.

use std::collections::BTreeSet;

use super::case::Case;
use crate::diag::{Diagnostic, Diagnostics};
use crate::ops::config::{Configuration, Draft};
use crate::ops::options::Customization;
use crate::plan::Action;
use crate::value::{Map, field};

pub(super) fn check(case: &Case<'_>) -> Diagnostics {
    let mut errors = Diagnostics::default();
    if case.spec().is_none() || !case.has_control_plane() || is_refused_by_the_bucket(case) {
        return errors;
    }
    let Some(pinned) = pinned(case) else { return errors };
    let Some(Some(wanted)) = errors.keep(case.configuration().pins()) else { return errors };
    let names: BTreeSet<&String> = pinned.keys().chain(wanted.keys()).collect();
    for name in names.into_iter().filter(|name| field(&pinned, name) != field(&wanted, name)) {
        let [from, to] =
            [&pinned, &wanted].map(|pins| pins.get(name).map_or("nothing".into(), |pin| format!("`{pin}`")));
        let error =
            Diagnostic::error(format!("`{name}` cannot change from {from} to {to} once the control plane has run"))
                .help("put the old value back; another one needs a new cluster");
        // The members of etcd are pinned under the names of their clusters, and the rest under those of their fields.
        let place = if name.starts_with("etcd ") { "etcdClusters" } else { name };
        errors.push(case.configuration().point_at(place, error));
    }
    errors
}

fn is_refused_by_the_bucket(case: &Case<'_>) -> bool {
    let mut refused = case.plan.steps.iter().filter(|step| step.action == Action::Fail);
    refused.any(|step| step.changes.iter().any(|change| change.field == "pinned"))
}

/// The record's pins. One from before they were stored has them in the revision that was last applied.
fn pinned(case: &Case<'_>) -> Option<Map> {
    if let Some(pins) = &case.record().progress().pins {
        return Some(pins.clone());
    }
    let revision = case.observation.last_finished.as_ref()?.as_ref().ok()?;
    let mut draft = Draft::of(case.record().clone());
    draft.intent = draft.intent.with_choices_of(revision.intent());
    draft.intent.prune();
    let (configuration, _) = Configuration::new(&draft, &draft.manifests().ok()?, &Customization::default()).ok()?;
    configuration.pins().ok()?
}
