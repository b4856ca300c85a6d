//! Rules, routes and policies that others put on the cluster's resources.

mod aws;
mod gce;
mod settings;

use crate::support::*;

/// The additions that a plan in JSON has as differences, each as `TASK: WHAT`.
fn differences(plan: &Json) -> Vec<String> {
    let mut lines = Vec::new();
    for task in items(&plan["tasks"]) {
        for change in items(&task["changes"]).iter().filter(|change| change["field"] == "foreign") {
            assert_eq!(task["causes"]["foreign"], "drift");
            lines.extend(items(&change["from"]).iter().map(|what| format!("{}: {}", text(&task["id"]), text(what))));
        }
    }
    lines.sort();
    lines
}

/// What a strict preview would remove.
fn previewed(world: &World, manifest: &Manifest) -> Vec<String> {
    differences(&world.update(manifest, "--strict-drift -o json").exits(0).writes_nothing().json())
}

fn permission(protocol: &str, port: i32, list: &str, peer: Json) -> Json {
    json!({"IpProtocol": protocol, "FromPort": port, "ToPort": port, list: [peer]})
}

fn allow_in(world: &World, group: &Json, permission: Json) {
    world.aws("ec2.authorize_security_group_ingress", json!({"GroupId": group, "IpPermissions": [permission]}));
}

fn open_to_all(world: &World, group: &Json, port: i32) {
    allow_in(world, group, permission("tcp", port, "IpRanges", json!({"CidrIp": "0.0.0.0/0"})));
}

fn security_group(world: &World, task: &str) -> Json {
    world.made("SecurityGroups", task)["GroupId"].clone()
}
