//! The names that kops gives to what no tag search finds.

use std::collections::BTreeSet;

use serde_json::json;

use crate::names::fit_as_kops;
use crate::resource::{Locator, Phase};
use crate::spec::{GroupRole, GroupSpec, Spec};
use crate::value::Value;

pub(super) const HOOK_ENDING: &str = "-NTHLifecycleHook";
const EVENTS: [&str; 5] =
    ["ASGLifecycle", "InstanceScheduledChange", "InstanceStateChange", "RebalanceRecommendation", "SpotInterruption"];

/// That of its Auto Scaling group and its launch template, with kops as with prov.
pub(super) fn of_group(group: &GroupSpec, cluster: &str) -> String {
    let infix = if group.is(GroupRole::ControlPlane) { ".masters" } else { "" };
    format!("{}{infix}.{cluster}", group.name)
}

/// The termination handler's queue, event rules and lifecycle hooks.
pub(super) fn sought(spec: &Spec) -> BTreeSet<Locator> {
    let cluster = &spec.cluster.name;
    let locator = |kind: &str, values: serde_json::Value| Locator {
        kind: kind.to_owned(),
        phase: Phase::Cluster,
        values: Value::from(values).as_map().cloned().unwrap_or_default(),
    };
    let queue = format!("{}-nth", fit_as_kops(&cluster.replace('.', "-"), 75));
    let mut sought = BTreeSet::from([locator("aws.queue", json!({"name": queue}))]);
    for event in EVENTS {
        sought.insert(locator("aws.event_rule", json!({"name": format!("{}-{event}", fit_as_kops(cluster, 40))})));
    }
    for group in &spec.groups {
        let hooks = json!([{"name": format!("{}{HOOK_ENDING}", group.name)}]);
        sought.insert(locator("aws.autoscaling_group", json!({"name": of_group(group, cluster), "hooks": hooks})));
    }
    sought
}
