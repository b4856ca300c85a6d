//! What exists, as the emulator and the state store's folder show it. Nothing here asks prov.

use std::collections::BTreeMap;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::config::KMS_KEY;
use crate::support::*;

pub const GROUPS: &str = "AutoScalingGroups";
/// The kind of the files in the state store.
pub const FILES: &str = "Files";

/// The kinds that these clusters have: the call, its list, and the id in each entry.
const LISTINGS: [(&str, &str, &str); 13] = [
    ("ec2.describe_vpcs", "Vpcs", "VpcId"),
    ("ec2.describe_subnets", "Subnets", "SubnetId"),
    ("ec2.describe_internet_gateways", "InternetGateways", "InternetGatewayId"),
    ("ec2.describe_route_tables", "RouteTables", "RouteTableId"),
    ("ec2.describe_addresses", "Addresses", "AllocationId"),
    ("ec2.describe_security_groups", "SecurityGroups", "GroupId"),
    ("ec2.describe_launch_templates", "LaunchTemplates", "LaunchTemplateId"),
    ("ec2.describe_volumes", "Volumes", "VolumeId"),
    ("ec2.describe_network_interfaces", "NetworkInterfaces", "NetworkInterfaceId"),
    ("autoscaling.describe_auto_scaling_groups", GROUPS, "AutoScalingGroupName"),
    ("iam.get_account_authorization_details", "RoleDetailList", "RoleName"),
    ("iam.list_instance_profiles", "InstanceProfiles", "InstanceProfileName"),
    ("s3.list_buckets", "Buckets", "Name"),
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub is_ingress: bool,
    pub protocol: String,
    pub ports: (i64, i64),
    /// A CIDR, or the id of a security group.
    pub peer: String,
}

/// The parts of a resource are told apart, because each can have another owner.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Itself,
    Tag(String),
    Rule(Rule),
    Object(String),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: &'static str,
    pub id: String,
    pub part: Part,
}

impl Key {
    pub fn with(&self, part: Part) -> Self {
        Self { part, ..self.clone() }
    }
}

#[derive(Clone, Default)]
pub struct Cloud {
    pub facts: BTreeMap<Key, Json>,
}

pub struct EtcdVolume<'a> {
    pub key: &'a Key,
    /// Such as `a.etcd-main.one.example.com`.
    pub name: &'a str,
    pub has_kms_key: bool,
}

impl Cloud {
    pub fn read(world: &World) -> Self {
        let mut cloud = Self::default();
        for (call, kind, id) in LISTINGS {
            let parameters = if kind == "RoleDetailList" { json!({"Filter": ["Role"]}) } else { json!({}) };
            for description in items(&world.aws(call, parameters)[kind]) {
                let key = Key { kind, id: text(&description[id]), part: Part::Itself };
                if kind == "Buckets" {
                    cloud.add_objects(world, &key);
                }
                cloud.add(key, description);
            }
        }
        cloud.add_files(&world.path("state"));
        cloud
    }

    fn add(&mut self, key: Key, mut description: Json) {
        let mut take = |field: &str| items(&description.as_object_mut().unwrap().remove(field).unwrap_or_default());
        let tags = [take("Tags"), take("TagSet")].concat();
        // An instance's own disk and interface have no `prov/` tag, and moto keeps them when the instance is gone.
        let is_from_prov = tags.iter().any(|tag| text(&tag["Key"]).starts_with("prov/"));
        if ["Volumes", "NetworkInterfaces"].contains(&key.kind) && !is_from_prov {
            return;
        }
        for tag in tags {
            self.facts.insert(key.with(Part::Tag(text(&tag["Key"]))), tag["Value"].clone());
        }
        self.add_rules(&key, true, &take("IpPermissions"));
        self.add_rules(&key, false, &take("IpPermissionsEgress"));
        // It falls with each instance in a shared subnet.
        take("AvailableIpAddressCount");
        self.facts.insert(key, description);
    }

    fn add_rules(&mut self, group: &Key, is_ingress: bool, permissions: &[Json]) {
        for permission in permissions {
            let port = |field: &str| permission[field].as_i64().unwrap_or(-1);
            for (list, field) in [("IpRanges", "CidrIp"), ("Ipv6Ranges", "CidrIpv6"), ("UserIdGroupPairs", "GroupId")] {
                for peer in items(&permission[list]) {
                    let protocol = text(&permission["IpProtocol"]);
                    let rule = Rule {
                        is_ingress,
                        protocol,
                        ports: (port("FromPort"), port("ToPort")),
                        peer: text(&peer[field]),
                    };
                    self.facts.insert(group.with(Part::Rule(rule)), Json::Null);
                }
            }
        }
    }

    fn add_objects(&mut self, world: &World, bucket: &Key) {
        for object in items(&world.aws("s3.list_objects_v2", json!({"Bucket": bucket.id}))["Contents"]) {
            self.facts.insert(bucket.with(Part::Object(text(&object["Key"]))), object["ETag"].clone());
        }
    }

    fn add_files(&mut self, folder: &Path) {
        for entry in std::fs::read_dir(folder).into_iter().flatten() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                self.add_files(&path);
            } else {
                let digest = hex::encode(Sha256::digest(std::fs::read(&path).unwrap()));
                self.facts
                    .insert(Key { kind: FILES, id: path.display().to_string(), part: Part::Itself }, digest.into());
            }
        }
    }

    pub fn resources(&self, kind: &'static str) -> impl Iterator<Item = (&Key, &Json)> {
        self.facts.iter().filter(move |(key, _)| key.kind == kind && key.part == Part::Itself)
    }

    pub fn tag(&self, resource: &Key, name: &str) -> Option<&str> {
        self.facts.get(&resource.with(Part::Tag(name.into())))?.as_str()
    }

    /// The names of the workers' Auto Scaling groups.
    pub fn worker_groups(&self) -> Vec<&str> {
        self.resources(GROUPS).map(|(key, _)| key.id.as_str()).filter(|name| !name.contains(".masters.")).collect()
    }

    pub fn etcd_volumes(&self) -> Vec<EtcdVolume<'_>> {
        let volumes = self.resources("Volumes").filter_map(|(key, description)| {
            let name = self.tag(key, "Name").filter(|name| name.contains(".etcd-"))?;
            Some(EtcdVolume { key, name, has_kms_key: description["KmsKeyId"] == KMS_KEY })
        });
        volumes.collect()
    }
}
