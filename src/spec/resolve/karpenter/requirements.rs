//! Which instances Karpenter may choose for a group, in the terms of a NodePool.

use std::collections::BTreeSet;

use crate::spec::resolve::report::Report;
use crate::spec::{GroupSpec, InstanceRequirements, NodePool, NodeRequirement, Tenancy};

pub(super) const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

fn requirement<T: ToString>(key: &str, operator: &str, values: impl IntoIterator<Item = T>) -> NodeRequirement {
    let values = values.into_iter().map(|value| value.to_string()).collect();
    NodeRequirement { key: key.to_owned(), operator: operator.to_owned(), values }
}

pub(super) fn node_pool(group: &GroupSpec, report: &mut Report<'_>) -> NodePool {
    let mixed = group.mixed_instances_policy.clone().unwrap_or_default();
    let capacity_types = capacity_types(group, report);
    let mut requirements = vec![
        requirement("kubernetes.io/os", "In", ["linux"]),
        requirement("kubernetes.io/arch", "In", [&group.architecture]),
        requirement(CAPACITY_TYPE, "In", &capacity_types),
    ];
    match &mixed.instance_requirements {
        // As with an Auto Scaling group, these take the place of `machineType`.
        Some(needs) => requirements.extend(by_attributes(needs, report)),
        None => {
            let listed = mixed.instances.iter().map(String::as_str);
            let types: BTreeSet<&str> = group.machine_types().chain(listed).collect();
            requirements.push(requirement(INSTANCE_TYPE, "In", types));
        }
    }
    if group.tenancy == Some(Tenancy::Dedicated) {
        requirements.push(requirement("karpenter.k8s.aws/instance-tenancy", "In", ["dedicated"]));
    }
    requirements.retain(|requirement| !requirement.values.is_empty());
    NodePool { requirements, uses_spot: capacity_types.contains(&"spot") }
}

fn capacity_types<'a>(group: &'a GroupSpec, report: &mut Report<'_>) -> Vec<&'a str> {
    // A NodePool whose label contradicts its requirements starts nothing.
    if let Some(label) = group.node_labels.get(CAPACITY_TYPE) {
        if !["on-demand", "spot"].contains(&label.as_str()) {
            let path = format!("nodeLabels.{CAPACITY_TYPE}");
            report.error(&path, format!("`{label}` is not a capacity type"), "use on-demand or spot");
        }
        return vec![label];
    }
    let on_demand_share = group.mixed_instances_policy.as_ref().and_then(|mixed| mixed.on_demand_above_base);
    if group.max_price.is_some() {
        vec!["spot"]
    } else if on_demand_share.is_some_and(|share| share < 100) {
        vec!["on-demand", "spot"]
    } else {
        vec!["on-demand"]
    }
}

fn by_attributes(needs: &InstanceRequirements, report: &mut Report<'_>) -> Vec<NodeRequirement> {
    let mut requirements = Vec::new();
    for (attribute, bounds) in [("cpu", &needs.cpu), ("memory", &needs.memory)] {
        let key = format!("karpenter.k8s.aws/instance-{attribute}");
        let [least, most] = bounds.numbers;
        requirements.push(requirement(&key, "Gte", least));
        requirements.push(requirement(&key, "Lte", most));
    }
    let (mut types, mut families) = (Vec::new(), Vec::new());
    for (position, pattern) in needs.excluded_instance_types.iter().enumerate() {
        match pattern.strip_suffix(".*") {
            Some(family) if !family.contains('*') => families.push(family),
            None if !pattern.contains('*') => types.push(pattern),
            _ => report.unsupported(
                &format!("mixedInstancesPolicy.instanceRequirements.excludedInstanceTypes.{position}"),
                format!("Karpenter cannot match the pattern `{pattern}`"),
                "name types, or whole families as in `m5.*`",
                "those types may be chosen",
            ),
        }
    }
    requirements.push(requirement(INSTANCE_TYPE, "NotIn", types));
    requirements.push(requirement("karpenter.k8s.aws/instance-family", "NotIn", families));
    requirements
}
