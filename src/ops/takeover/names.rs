//! The names that kops gives to what no tag search finds.

use std::collections::BTreeSet;

use serde_json::json;

use crate::resource::{Locator, Phase};
use crate::spec::{GroupRole, GroupSpec, Spec};
use crate::value::Value;

pub(super) const HOOK_ENDING: &str = "-NTHLifecycleHook";
const EVENTS: [&str; 5] =
    ["ASGLifecycle", "InstanceScheduledChange", "InstanceStateChange", "RebalanceRecommendation", "SpotInterruption"];

/// The first 30 bits of the name's FNV-1a hash, in base 32.
fn hash(name: &str) -> String {
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (1..=6).filter_map(|digit| char::from_digit((hash >> (32 - 5 * digit)) & 31, 32)).collect()
}

/// kops cuts a name that is too long, and ends it with a hash of the whole.
fn cut(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    format!("{}-{}", &name[..name.floor_char_boundary(limit - 7)], hash(name))
}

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
    let queue = format!("{}-nth", cut(&cluster.replace('.', "-"), 75));
    let mut sought = BTreeSet::from([locator("aws.queue", json!({"name": queue}))]);
    for event in EVENTS {
        sought.insert(locator("aws.event_rule", json!({"name": format!("{}-{event}", cut(cluster, 40))})));
    }
    for group in &spec.groups {
        let hooks = json!([{"name": format!("{}{HOOK_ENDING}", group.name)}]);
        sought.insert(locator("aws.autoscaling_group", json!({"name": of_group(group, cluster), "hooks": hooks})));
    }
    sought
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_as_kops_cuts_it() {
        // kops 1.37 gave these names to a load balancer and a target group.
        assert_eq!(hash("api-plain-example-com"), "e6m8ci");
        assert_eq!(cut("kops-controller-private-example-com", 32), "kops-controller-private-e-jde7od");
        assert_eq!(cut("short.example.com", 40), "short.example.com");
    }
}
