//! Changes that someone makes to a cluster's resources behind prov's back.

use fastrand::Rng;

use super::cloud::{Cloud, Key, Part};
use crate::support::*;

/// Changes one of these resources, and says how. It does nothing if there is none of the kind that it chose.
pub fn cause(world: &World, own: &Cloud, luck: &mut Rng) -> Option<String> {
    let change = luck.choice([resize_group, delete_group, close_port, untag_etcd_volume, overwrite_boot_file]).unwrap();
    change(world, own, luck)
}

fn resize_group(world: &World, own: &Cloud, luck: &mut Rng) -> Option<String> {
    let name = luck.choice(own.worker_groups())?;
    world.aws("autoscaling.update_auto_scaling_group", json!({"AutoScalingGroupName": name, "MaxSize": 9}));
    Some(format!("resizes {name}"))
}

fn delete_group(world: &World, own: &Cloud, luck: &mut Rng) -> Option<String> {
    let name = luck.choice(own.worker_groups())?;
    world.aws("autoscaling.delete_auto_scaling_group", json!({"AutoScalingGroupName": name, "ForceDelete": true}));
    Some(format!("deletes {name}"))
}

fn close_port(world: &World, own: &Cloud, _: &mut Rng) -> Option<String> {
    let (group, port, cidr) = own.facts.keys().find_map(|key| match &key.part {
        Part::Rule(rule) if rule.protocol == "tcp" && rule.peer.contains('/') => {
            Some((&key.id, rule.ports.0, &rule.peer))
        }
        _ => None,
    })?;
    let rule = json!({"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": [{"CidrIp": cidr}]});
    world.aws("ec2.revoke_security_group_ingress", json!({"GroupId": group, "IpPermissions": [rule]}));
    Some(format!("closes port {port} of {group} to {cidr}"))
}

/// It takes only one of a volume's ownership tags, so that the others still tell whose it is.
fn untag_etcd_volume(world: &World, own: &Cloud, luck: &mut Rng) -> Option<String> {
    const TAGS: [&str; 3] = ["KubernetesCluster", "prov/cluster", "prov/task"];
    let mut volumes = own.etcd_volumes();
    volumes.retain(|volume| TAGS.iter().all(|tag| own.tag(volume.key, tag).is_some()));
    volumes.sort_by_key(|volume| volume.name);
    let volume = luck.choice(volumes)?;
    let tag = luck.choice(TAGS).unwrap();
    world.aws("ec2.delete_tags", json!({"Resources": [volume.key.id], "Tags": [{"Key": tag}]}));
    Some(format!("removes the tag {tag} from {}", volume.name))
}

fn overwrite_boot_file(world: &World, own: &Cloud, luck: &mut Rng) -> Option<String> {
    let folder = luck.choice(["/bundles/control/", "/channel/"]).unwrap();
    let (bucket, path) = own.facts.keys().find_map(|Key { id, part, .. }| match part {
        Part::Object(path) if path.contains(folder) => Some((id, path)),
        _ => None,
    })?;
    world.aws("s3.put_object", json!({"Bucket": bucket, "Key": path, "Body": "overwritten"}));
    Some(format!("overwrites {path}"))
}
