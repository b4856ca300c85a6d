//! The settings in which the manifests of a sequence differ, and the edits to them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::NAMES;
use super::site::Site;
use crate::support::*;

pub const ACCESS_CIDRS: [&str; 3] = ["198.51.100.0/24", "203.0.113.0/24", "192.0.2.0/24"];
/// The minor version of Kubernetes that every cluster starts with.
pub const FIRST_MINOR: u8 = 34;
pub const KMS_KEY: &str = "arn:aws:kms:us-east-1:123456789012:key/00000000-0000-4000-8000-000000000001";
const GROUP_NAMES: [&str; 4] = ["nodes", "nodes-b", "batch", "web"];

#[derive(Debug, Clone)]
pub struct Config {
    pub minor: u8,
    /// The `maxSize` of each group of workers. Each runs one instance.
    pub workers: BTreeMap<&'static str, u8>,
    /// The CIDRs that reach the API and SSH.
    pub access: BTreeSet<&'static str>,
    /// The value of the cloud label `team`.
    pub team: Option<&'static str>,
    /// Which of two CIDRs the cluster's second subnet has, if there is one.
    pub second_subnet: Option<u8>,
    /// Whether the volume of etcd's `events` has [`KMS_KEY`]. A change replaces the volume.
    pub has_kms_key: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Edit {
    Resize(&'static str, u8),
    AddGroup(&'static str),
    RenameGroup(&'static str, &'static str),
    RemoveGroup(&'static str),
    Open(&'static str),
    Close(&'static str),
    Label(Option<&'static str>),
    SecondSubnet(Option<u8>),
    KmsKey(bool),
    Version(u8),
}

impl Config {
    pub fn first() -> Self {
        Self {
            minor: FIRST_MINOR,
            workers: [(GROUP_NAMES[0], 2)].into(),
            access: [ACCESS_CIDRS[0]].into(),
            team: None,
            second_subnet: None,
            has_kms_key: false,
        }
    }

    /// An edit that changes something, and leaves a group of workers and a CIDR with access.
    pub fn choose_edit(&self, luck: &mut Rng) -> Edit {
        let group = *luck.choice(self.workers.keys()).unwrap();
        let other_group = luck.choice(GROUP_NAMES).unwrap();
        let is_new_group = !self.workers.contains_key(other_group);
        let cidr = luck.choice(ACCESS_CIDRS).unwrap();
        let team = luck.choice([None, Some("red"), Some("yes")]).unwrap();
        let subnet = luck.choice([None, Some(0), Some(1)]).unwrap();
        let minor = luck.u8(FIRST_MINOR - 1..=FIRST_MINOR + 2);
        let edits = [
            Some(Edit::Resize(group, self.workers[group] % 4 + 1)),
            is_new_group.then_some(Edit::AddGroup(other_group)),
            is_new_group.then_some(Edit::RenameGroup(group, other_group)),
            (self.workers.len() > 1).then_some(Edit::RemoveGroup(group)),
            (!self.access.contains(cidr)).then_some(Edit::Open(cidr)),
            (self.access.len() > 1).then(|| Edit::Close(luck.choice(&self.access).unwrap())),
            (team != self.team).then_some(Edit::Label(team)),
            (subnet != self.second_subnet).then_some(Edit::SecondSubnet(subnet)),
            Some(Edit::KmsKey(!self.has_kms_key)),
            (minor != self.minor).then_some(Edit::Version(minor)),
        ];
        luck.choice(Vec::from_iter(edits.into_iter().flatten())).unwrap()
    }

    pub fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::Resize(group, size) => _ = self.workers.insert(group, size),
            Edit::AddGroup(group) => _ = self.workers.insert(group, 1),
            Edit::RenameGroup(old, new) => {
                let size = self.workers.remove(old).unwrap();
                self.workers.insert(new, size);
            }
            Edit::RemoveGroup(group) => _ = self.workers.remove(group),
            Edit::Open(cidr) => _ = self.access.insert(cidr),
            Edit::Close(cidr) => _ = self.access.remove(cidr),
            Edit::Label(team) => self.team = team,
            Edit::SecondSubnet(subnet) => self.second_subnet = subnet,
            Edit::KmsKey(has_key) => self.has_kms_key = has_key,
            Edit::Version(minor) => self.minor = minor,
        }
    }

    pub fn manifest(&self, site: &Site, cluster: usize) -> Manifest {
        let cidr = |number: u8| format!("10.0.{}{number}.0/24", cluster + 1);
        let mut manifest = Manifest { name: NAMES[cluster].into(), ..Manifest::public() };
        let spec = &mut manifest.spec;
        spec["kubernetesVersion"] = json!(format!("1.{}.1", self.minor));
        spec["kubernetesApiAccess"] = json!(self.access);
        spec["sshAccess"] = json!(self.access);
        spec["etcdClusters"][1]["etcdMembers"][0]["kmsKeyId"] = json!(self.has_kms_key.then_some(KMS_KEY));
        // It adds a queue and several rules, which take time and show nothing new.
        spec["nodeTerminationHandler"] = json!({"enabled": false});
        spec["networkID"] = json!(site.vpc);
        spec["subnets"][0]["cidr"] = json!(cidr(9));
        if let Some(subnet) = &site.subnet {
            spec["subnets"][0]["id"] = json!(subnet);
            spec["subnets"][0]["cidr"] = Json::Null;
        }
        if let Some(bucket) = &site.bucket {
            spec["configBase"] = json!(format!("s3://{bucket}/clusters"));
        }
        if let Some(team) = self.team {
            spec["cloudLabels"] = json!({"team": team});
        }
        if let Some(number) = self.second_subnet {
            manifest
                .add_subnet(json!({"name": "second", "zone": "us-east-1b", "type": "Public", "cidr": cidr(number)}));
        }

        manifest.groups["control"]["securityGroupOverride"] = json!(site.security_group);
        manifest.groups["nodes"] = Json::Null;
        for (group, size) in &self.workers {
            manifest.groups[group] = json!({"role": "Node", "minSize": 1, "maxSize": size, "subnets": ["main"]});
        }
        manifest
    }
}
