//! What the VPC's owner has made, and lets both clusters use.

use fastrand::Rng;

use super::config::ACCESS_CIDRS;
use crate::support::*;

#[derive(Debug)]
pub struct Site {
    pub vpc: String,
    /// Without it, each cluster makes its own subnet.
    pub subnet: Option<String>,
    /// The `securityGroupOverride` of both control planes.
    pub security_group: Option<String>,
    /// The `configBase` of both clusters.
    pub bucket: Option<String>,
}

impl Site {
    pub fn build(world: &World, luck: &mut Rng) -> Self {
        let vpc = world.share_vpc(&mut Manifest::public());
        Self {
            subnet: luck.bool().then(|| world.create_subnet(&vpc, "10.0.0.0/24")),
            security_group: luck.bool().then(|| create_security_group(world, &vpc)),
            bucket: luck.bool().then(|| create_bucket(world)),
            vpc,
        }
    }
}

/// It has one rule that a cluster may come to want too, and must never take away.
fn create_security_group(world: &World, vpc: &str) -> String {
    let group = json!({"GroupName": "theirs", "Description": "theirs", "VpcId": vpc});
    let id = text(&world.aws("ec2.create_security_group", group)["GroupId"]);
    let rule = json!({"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": ACCESS_CIDRS[1]}]});
    world.aws("ec2.authorize_security_group_ingress", json!({"GroupId": id, "IpPermissions": [rule]}));
    id
}

fn create_bucket(world: &World) -> String {
    world.aws("s3.create_bucket", json!({"Bucket": "theirs"}));
    world.aws("s3.put_object", json!({"Bucket": "theirs", "Key": "clusters/notes", "Body": "theirs"}));
    "theirs".into()
}
