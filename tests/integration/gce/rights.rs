//! The custom roles that `toolbox iam-policy` prints, as the fake enforces them.

use super::{ROLL, varied};
use crate::support::*;

/// Makes the role that these flags print, and gives it to `user:NAME@example.com`.
pub(super) fn hire(world: &World, name: &str, flags: &str) -> String {
    grant(world, name, flags, format!("user:{name}@example.com"))
}

fn grant(world: &World, name: &str, flags: &str, member: String) -> String {
    let role = world.prov(&format!("toolbox iam-policy -f cluster.yaml {flags}")).exits(0).json();
    let request = json!({"parent": format!("projects/{PROJECT}"), "body": {"roleId": name, "role": role}});
    let role = world.google("iam.projects.roles.create", request);
    let mut policy =
        world.google("cloudresourcemanager.projects.getIamPolicy", json!({"resource": PROJECT, "body": {}}));
    policy["bindings"] =
        [items(&policy["bindings"]), vec![json!({"role": role["name"], "members": [member]})]].concat().into();
    world
        .google("cloudresourcemanager.projects.setIamPolicy", json!({"resource": PROJECT, "body": {"policy": policy}}));
    member
}

#[test]
#[ignore = "scripts/test-all-cases runs it"]
fn three_teams_build_and_delete_a_cluster_each_with_its_own_role() {
    let (world, manifest) = (World::on_gce(), varied());
    world.create_managed_zone("example.com");
    world.write("cluster.yaml", &manifest.yaml());
    let teams = ["iam", "network", "cluster"]
        .map(|phase| (phase, hire(&world, phase, &format!("--phase {phase} --preflight"))));
    let (reader, before) = (hire(&world, "reader", "--read-only"), world.portrait());

    for (phase, own) in &teams {
        let untouched = world.portrait();
        for (_, other) in teams.iter().filter(|(other, _)| other != phase) {
            world.act_as(other);
            world.update(&manifest, &format!("--phase {phase} --yes")).exits(1).says("403");
            world.assert_looks_like(&untouched, &format!("{other} in the {phase} phase"));
        }
        world.act_as(own);
        world.update(&manifest, &format!("--phase {phase} --yes --preflight")).exits(0).never_says("lack");
    }
    world.prov(&format!("rolling-update cluster {NAME} --instance-group control --force {ROLL}")).exits(0);
    world.act_as(&reader);
    world.update(&manifest, "").changes_nothing();
    for (phase, own) in teams.iter().rev() {
        world.act_as(own);
        world.delete(&format!("--phase {phase} --yes")).exits(0);
    }
    world.assert_looks_like(&before, "after the delete");
}

#[test]
#[ignore = "scripts/test-all-cases runs it"]
fn preflight_names_missing_rights_and_short_quotas_before_the_first_write() {
    let (world, mut manifest) = (World::on_gce(), Manifest::on_gce());
    world.write("cluster.yaml", &manifest.yaml());
    world.act_as(&hire(&world, "reader", "--read-only"));
    world.update(&manifest, "--yes --preflight").exits(1).says("lack compute.networks.create").writes_nothing();
    world.act_as("owner");
    let mut mistyped = manifest.clone();
    mistyped.groups["nodes"]["machineType"] = json!("n2-standrad-4");
    world.update(&mistyped, "--preflight").exits(1).says("n2-standrad-4").says("`n2-standard-4`");
    manifest.spec["etcdClusters"][0]["etcdMembers"][0]["volumeSize"] = json!(50000);
    world.update(&manifest, "--yes --preflight").exits(1).says("the quota of SSD_TOTAL_GB").writes_nothing();
    world.update(&manifest, "--role-arn arn:aws:iam::123456789012:role/a").exits(1).says("a service account's email");
}

#[test]
fn a_preview_judges_the_manifests_accounts_by_their_bindings() {
    let (world, mut manifest) = (World::on_gce(), Manifest::on_gce());
    world.write("cluster.yaml", &manifest.yaml());
    let reader = hire(&world, "reader", "--read-only --preflight");
    for (phase, flags) in [("iam", "--phase iam"), ("network", "--read-only"), ("cluster", "--phase cluster")] {
        let account = json!({"name": format!("projects/{PROJECT}"), "body": {"accountId": format!("prov-{phase}")}});
        let email = text(&world.google("iam.projects.serviceAccounts.create", account)["email"]);
        grant(&world, phase, flags, format!("serviceAccount:{email}"));
        manifest.spec["prov"]["roles"][phase] = json!(email);
    }
    world.act_as(&reader);
    let ran = world.update(&manifest, "--preflight --role-arn none").exits(0).never_says("not checked");
    ran.says("the roles bound to prov-network@testproject.iam.gserviceaccount.com lack compute.networks.create")
        .says("--add-permissions compute.firewalls.create,")
        .never_says("compute.networks.delete")
        .never_says("bound to prov-iam")
        .never_says("bound to prov-cluster");
}
