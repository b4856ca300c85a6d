//! New InstanceGroups.

use serde_json::{Value as Json, json};

use super::subnets::Subnet;
use super::{Choices, Machines, document, fill, list, parse, to_yaml};
use crate::diag::Diagnostics;
use crate::spec::{Allocations, GroupRole, GroupSpec, Manifest, Spec, SubnetType, resolve};

/// The label that kops gives the nodes of every group, with the group's name as its value.
const GROUP_LABEL: &str = "kops.k8s.io/instancegroup";

/// For each control-plane group, the end of its name and its zone. The groups are spread over the zones.
pub(super) fn control_plane_slots(choices: &Choices) -> Vec<(String, &String)> {
    let given = &choices.control_plane_zones;
    let zones = if given.is_empty() { &choices.zones } else { given };
    let count = choices.control_plane_count.unwrap_or(given.len().max(1));
    let name = |(position, zone)| match count > zones.len() {
        true => (format!("{zone}-{}", position / zones.len() + 1), zone),
        false => (String::clone(zone), zone),
    };
    zones.iter().cycle().take(count).enumerate().map(name).collect()
}

/// The names of the subnets in which machines of a role run, in these zones.
fn subnets_for<'a>(role: GroupRole, zones: &[String], layout: &'a [Subnet], is_gce: bool) -> Vec<&'a str> {
    // On AWS a bastion is private too, and is reached through its load balancer.
    let wants_utility = is_gce && role == GroupRole::Bastion;
    let mut subnets: Vec<&Subnet> = layout.iter().collect();
    subnets.retain(|subnet| (subnet.kind == SubnetType::Utility) == wants_utility);
    subnets.retain(|subnet| subnet.zone.as_ref().is_none_or(|zone| zones.contains(zone)));

    // As in kops, the VPC's additional CIDRs are for the nodes, and its primary one is then left to the control plane.
    let is_additional = |subnet: &&Subnet| subnet.cidr.is_some();
    if role != GroupRole::Node {
        subnets.retain(|subnet| !is_additional(subnet));
    } else if zones.len() == 1 && subnets.iter().any(is_additional) {
        subnets.retain(is_additional);
    }
    subnets.into_iter().map(|subnet| subnet.name.as_str()).collect()
}

pub(super) fn documents(choices: &Choices, layout: &[Subnet]) -> Vec<Json> {
    let group = |name: &str, role: GroupRole, machines: &Machines, size: Option<usize>, zones: &[String]| {
        let is_karpenters = choices.karpenter && role == GroupRole::Node;
        let spec = json!({
            "additionalSecurityGroups": list(&machines.security_groups),
            "associatePublicIp": choices.associate_public_ip,
            "image": machines.image,
            "machineType": machines.types.first(),
            "manager": is_karpenters.then_some("Karpenter"),
            "maxSize": size.filter(|_| !is_karpenters),
            "minSize": size,
            "mixedInstancesPolicy": (machines.types.len() > 1).then(|| json!({"instances": machines.types})),
            "nodeLabels": {GROUP_LABEL: name},
            "role": role,
            "rootVolumeSize": machines.volume_size,
            "rootVolumeType": machines.volume_type,
            "subnets": subnets_for(role, zones, layout, choices.is_gce()),
            "tenancy": machines.tenancy,
            "zones": choices.is_gce().then_some(zones),
        });
        document("InstanceGroup", &choices.name, name, spec)
    };

    let mut documents = Vec::new();
    for (slot, zone) in control_plane_slots(choices) {
        let name = format!("control-plane-{slot}");
        documents.push(group(
            &name,
            GroupRole::ControlPlane,
            &choices.control_plane,
            Some(1),
            std::slice::from_ref(zone),
        ));
    }
    if choices.karpenter {
        let size = choices.node_count.filter(|count| *count > 0);
        documents.push(group("nodes", GroupRole::Node, &choices.nodes, size, &choices.zones));
    } else {
        let zone_count = choices.zones.len();
        let node_count = choices.node_count.unwrap_or(zone_count);
        for (position, zone) in choices.zones.iter().enumerate() {
            let share = node_count / zone_count + usize::from(position < node_count % zone_count);
            let name = format!("nodes-{zone}");
            documents.push(group(&name, GroupRole::Node, &choices.nodes, Some(share), std::slice::from_ref(zone)));
        }
    }
    if let Some(machines) = &choices.bastion {
        let zones: Vec<String> = choices.all_zones().into_iter().map(str::to_owned).collect();
        documents.push(group("bastions", GroupRole::Bastion, machines, Some(1), &zones));
    }
    documents
}

fn resolved_group<'a>(document: &Json, resolved: &'a Spec) -> Option<&'a GroupSpec> {
    resolved.groups.iter().find(|group| document["metadata"]["name"] == group.name)
}

/// Writes out the image and the machine type that resolving has chosen.
pub(super) fn write_defaults(document: &mut Json, resolved: &Spec) {
    let Some(group) = resolved_group(document, resolved) else { return };
    let spec = &mut document["spec"];
    fill(spec, "image", json!(group.image));
    // Karpenter chooses the types of its machines.
    if spec["manager"].is_null() {
        fill(spec, "machineType", json!(group.machine_type));
    }
}

/// The choices of `create instancegroup`.
pub struct NewGroup<'a> {
    pub name: &'a str,
    pub role: GroupRole,
    pub subnets: &'a [String],
    pub zones: &'a [String],
}

impl NewGroup<'_> {
    /// The group's manifest as YAML, with its defaults written out. `manifests` hold its Cluster.
    pub fn manifest(
        &self,
        cluster: &str,
        mut manifests: Vec<Manifest>,
        allocations: &Allocations,
    ) -> Result<String, Diagnostics> {
        let spec = json!({
            "nodeLabels": {GROUP_LABEL: self.name},
            "role": self.role,
            "subnets": list(self.subnets),
            "zones": list(self.zones),
        });
        let mut document = document("InstanceGroup", cluster, self.name, spec);
        manifests.extend(parse(std::slice::from_ref(&document), "<new instance group>")?);
        let resolved = resolve(&manifests, allocations, false, &mut Diagnostics::default())?;
        write_defaults(&mut document, &resolved);
        if let Some(group) = resolved_group(&document, &resolved) {
            let spec = &mut document["spec"];
            fill(spec, "minSize", json!(group.min_size));
            fill(spec, "maxSize", json!(group.max_size));
            fill(spec, "subnets", json!(group.subnets));
        }
        Ok(to_yaml(&[document]))
    }
}
