//! The `spec` of a new Cluster.

use serde_json::{Map, Value as Json, json};

use super::subnets::Subnet;
use super::{Choices, fill, groups, list};
use crate::spec::Spec;

/// What kops writes under `networking` for a name of `--networking`. Resolving refuses those that prov lacks.
fn pod_network(name: &str) -> Json {
    match name {
        "cilium" => json!({"cilium": {"enableNodePort": true}}),
        "cilium-eni" => json!({"cilium": {"enableNodePort": true, "ipam": "eni"}}),
        "cilium-etcd" => json!({"cilium": {"enableNodePort": true, "etcdManaged": true}}),
        "amazon-vpc-routed-eni" => json!({"amazonvpc": {}}),
        "flannel" | "flannel-vxlan" => json!({"flannel": {"backend": "vxlan"}}),
        "flannel-udp" => json!({"flannel": {"backend": "udp"}}),
        "gcp" => json!({"gce": {}}),
        "kopeio-vxlan" => json!({"kopeio": {}}),
        "kube-router" => json!({"kuberouter": {}}),
        other => json!({other: {}}),
    }
}

/// As in kops, members are named by what tells their zones apart: `a` and `b` for us-east-1a and us-east-1b.
fn member_names(slots: &[&str]) -> Vec<String> {
    let mut names: Vec<&str> = slots.to_vec();
    while let Some(first) = names.first().filter(|name| name.len() > 1).and_then(|name| name.chars().next())
        && let Some(shorter) = names.iter().map(|name| name.strip_prefix(first)).collect()
    {
        names = shorter;
    }
    let name =
        |rest: &str| if rest.starts_with(char::is_alphabetic) { rest.to_owned() } else { format!("etcd-{rest}") };
    names.into_iter().map(name).collect()
}

fn etcd_clusters(choices: &Choices) -> Vec<Json> {
    let slots = groups::control_plane_slots(choices);
    let slots: Vec<&str> = slots.iter().map(|(name, _)| name.as_str()).collect();
    let member = |(slot, name): (&&str, String)| {
        json!({
            "name": name,
            "instanceGroup": format!("control-plane-{slot}"),
            "encryptedVolume": choices.encrypt_etcd,
            "volumeType": choices.etcd_volume_type,
        })
    };
    let members: Vec<Json> = slots.iter().zip(member_names(&slots)).map(member).collect();
    let etcd = |name: &String| {
        let cpu = if name == "main" { "200m" } else { "100m" };
        json!({"name": name, "etcdMembers": members, "cpuRequest": cpu, "memoryRequest": "100Mi"})
    };
    choices.etcd_clusters.iter().map(etcd).collect()
}

fn dns_type(choices: &Choices) -> &str {
    choices.dns.as_deref().unwrap_or(if choices.dns_zone.is_some() { "Public" } else { "None" })
}

fn has_dns(choices: &Choices) -> bool {
    dns_type(choices) != "None" && !choices.name.ends_with(".k8s.local")
}

fn api(choices: &Choices) -> Json {
    let is_asked_for = choices.api_load_balancer_type.is_some() || choices.api_ssl_certificate.is_some();
    if has_dns(choices) && !choices.private && !is_asked_for {
        return json!({"dns": {}});
    }
    json!({"loadBalancer": {
        "class": (!choices.is_gce()).then_some("Network"),
        "sslCertificate": choices.api_ssl_certificate,
        "type": choices.api_load_balancer_type.as_deref().unwrap_or("Public"),
    }})
}

pub(super) fn spec(choices: &Choices, subnets: &[Subnet]) -> Json {
    let gate = |(name, is_on): (&String, &bool)| (name.clone(), Json::from(is_on.to_string()));
    let gates =
        (!choices.feature_gates.is_empty()).then(|| choices.feature_gates.iter().map(gate).collect::<Map<_, _>>());
    let with_gates = gates.as_ref().map(|gates| json!({"featureGates": gates}));
    let replaces_kube_proxy = choices.networking.starts_with("cilium");

    let discovery = choices.discovery_store.as_ref().map(|store| {
        let own_folder = format!("{}/{}", store.trim_end_matches('/'), choices.name);
        json!({"discoveryStore": own_folder, "enableAWSOIDCProvider": (!choices.is_gce()).then_some(true)})
    });
    let iam = json!({
        "allowContainerRegistry": true,
        "useServiceAccountExternalPermissions": discovery.is_some().then_some(true),
    });
    let bastion = json!({"bastionPublicName": has_dns(choices).then(|| format!("bastion.{}", choices.name))});

    json!({
        "additionalNetworkCIDRs": list(choices.network_cidrs.get(1..).unwrap_or_default()),
        "api": api(choices),
        "authorization": {"rbac": {}},
        "channel": "stable",
        "cloudConfig": choices.service_account.as_ref().map(|email| json!({"gceServiceAccount": email})),
        "cloudLabels": (!choices.cloud_labels.is_empty()).then_some(&choices.cloud_labels),
        "cloudProvider": if choices.is_gce() { "gce" } else { "aws" },
        "configBase": choices.config_base,
        "DisableSubnetTags": choices.disable_subnet_tags.then_some(true),
        "dnsZone": choices.dns_zone,
        "etcdClusters": etcd_clusters(choices),
        "iam": (!choices.is_gce()).then_some(iam),
        "karpenter": choices.karpenter.then(|| json!({"enabled": true})),
        "kubeAPIServer": with_gates,
        "kubeControllerManager": with_gates,
        "kubeProxy": if replaces_kube_proxy { json!({"enabled": false}) } else { json!(with_gates) },
        "kubeScheduler": with_gates,
        "kubelet": {"anonymousAuth": false, "featureGates": gates},
        "kubernetesApiAccess": choices.admin_access,
        "kubernetesVersion": choices.kubernetes_version,
        "masterPublicName": choices.api_public_name,
        "networkCIDR": choices.network_cidrs.first(),
        "networkID": choices.network_id,
        "networking": pod_network(&choices.networking),
        "project": choices.project,
        "serviceAccountIssuerDiscovery": discovery,
        "sshAccess": list(&choices.ssh_access).unwrap_or(&choices.admin_access),
        "subnets": subnets,
        "topology": {"dns": {"type": dns_type(choices)}, "bastion": choices.bastion.as_ref().map(|_| bastion)},
    })
}

/// Adds what the pod network implies. It comes after `--set`, which may have changed that.
pub(super) fn follow_pod_network(spec: &mut Json) {
    // Calico's eBPF data plane does kube-proxy's work, and takes its port.
    if spec["networking"]["calico"]["bpfEnabled"] == true {
        fill(spec, "kubeProxy", json!({}));
        fill(&mut spec["kubeProxy"], "enabled", false.into());
    }
    // The AWS VPC CNI gives pods addresses of the VPC.
    if spec["networking"]["amazonvpc"].is_object() {
        let vpc = spec["networkCIDR"].clone();
        fill(spec, "nonMasqueradeCIDR", vpc);
    }
}

/// Writes out the CIDRs that resolving has chosen.
pub(super) fn write_defaults(spec: &mut Json, resolved: &Spec) {
    fill(spec, "networkCIDR", json!(resolved.cluster.network_cidr));
    fill(spec, "nonMasqueradeCIDR", json!(resolved.cluster.non_masquerade_cidr));
    for subnet in spec["subnets"].as_array_mut().into_iter().flatten() {
        let chosen = subnet["name"].as_str().and_then(|name| resolved.allocations.get(name));
        fill(subnet, "cidr", json!(chosen));
    }
}
