//! Cloud KMS keys, a bucket's settings, and a subnet's flow logs.

use super::rights::hire;
use crate::support::*;

fn bucket(world: &World) -> Json {
    world.google("storage.buckets.list", json!({"project": PROJECT}))["items"][0].clone()
}

#[test]
fn a_cluster_with_its_own_key_is_built_deleted_and_built_again_under_its_role() {
    let (world, mut manifest) = (World::on_gce(), Manifest::on_gce());
    manifest.spec["prov"] = json!({"kmsKey": {"deletionWindowDays": 7}, "bucket": {"versioning": true}});
    world.write("cluster.yaml", &manifest.yaml());
    world.act_as(&hire(&world, "operator", ""));
    let before = world.portrait();
    world.apply(&manifest);
    world.apply(&manifest).changes_nothing();

    let name = text(&bucket(&world)["encryption"]["defaultKmsKeyName"]);
    let keys = "cloudkms.projects.locations.keyRings.cryptoKeys";
    let key = || world.google(&format!("{keys}.get"), json!({"name": name}));
    assert_eq!(
        (&key()["rotationPeriod"], &bucket(&world)["versioning"]["enabled"]),
        (&json!("31536000s"), &json!(true))
    );
    let users = world.google(&format!("{keys}.getIamPolicy"), json!({"resource": name})).to_string();
    assert!(users.contains("@compute-system.") && users.contains("@gs-project-accounts."), "{users}");
    for encrypted in ["disks", "instanceTemplates"].map(|collection| world.collection(collection)) {
        assert!(encrypted.iter().any(|one| one.to_string().contains(&name)), "{encrypted:?}");
    }

    world.delete("--yes").exits(0);
    world.assert_looks_like(&before, "after the delete");
    assert_eq!((&key()["primary"]["state"], &key()["rotationPeriod"]), (&json!("DESTROY_SCHEDULED"), &Json::Null));
    world.apply(&manifest);
    assert_eq!(key()["primary"]["name"], format!("{name}/cryptoKeyVersions/2"));
    world.apply(&manifest).changes_nothing();
}

#[test]
fn settings_are_undone_when_they_leave_and_those_of_others_stay() {
    let (world, plain) = (World::on_gce(), Manifest::on_gce());
    let mut manifest = plain.clone();
    manifest.spec["prov"] =
        json!({"flowLogs": {"interval": "10m"}, "vpcEndpoints": ["storage"], "bucket": {"versioning": true}});
    let made = world.apply(&manifest);
    assert!(made.calls.iter().all(|call| !call.action.starts_with("cloudkms")));
    let subnet = || world.collection("subnetworks")[0].clone();
    assert_eq!(subnet()["logConfig"]["aggregationInterval"], "INTERVAL_10_MIN");
    assert_eq!(subnet()["privateIpGoogleAccess"], true);

    manifest.spec["prov"]["kmsKey"] = json!({});
    world.update(&manifest, "--yes --allow-data-loss").exits(1).says("etcdVolumes: false").writes_nothing();

    world.apply(&plain);
    let settings = || [subnet()["logConfig"]["enable"].clone(), bucket(&world)["versioning"]["enabled"].clone()];
    assert_eq!(settings(), [false, false]);
    let body = json!({"logConfig": {"enable": true}, "fingerprint": subnet()["fingerprint"]});
    let address = json!({"project": PROJECT, "region": "us-east1", "subnetwork": subnet()["name"], "body": body});
    world.google("compute.subnetworks.patch", address);
    let body = json!({"versioning": {"enabled": true}});
    world.google("storage.buckets.patch", json!({"bucket": bucket(&world)["name"], "body": body}));
    world.apply(&plain).changes_nothing();
}

#[test]
fn what_only_aws_has_is_refused_by_name() {
    let (world, mut manifest) = (World::new(), Manifest::on_gce());
    manifest.spec["prov"] = json!({
        "flowLogs": {"bucket": "logs", "interval": "2m"},
        "vpcEndpoints": ["s3", {"service": "storage", "type": "Gateway"}],
        "kmsKey": {"alias": "alias/data"},
        "bucket": {"policy": "[]"},
    });
    world.write("cluster.yaml", &manifest.yaml());
    let mut ran = world.prov("check -f cluster.yaml").exits(1);
    for words in ["flowLogs.bucket", "`2m`", "`s3`", ".type", "kmsKey.alias", "bucket.policy"] {
        ran = ran.says(words);
    }
}

#[test]
#[ignore = "scripts/test-all-cases runs it"]
fn faults_leave_one_key_with_one_version_and_no_setting_undone() {
    side_by_side(3, 1..=if wants_all_cases() { 9 } else { 3 }, |seed| {
        let (world, mut manifest) = (World::on_gce(), Manifest::on_gce());
        manifest.spec["prov"] = json!({"kmsKey": {}, "flowLogs": {}, "bucket": {"versioning": true}});
        let before = world.portrait();
        let weather = json!({"seed": seed, "faulty": 0.2, "jitter": 0.02, "lag": seed % 4, "page": 6});
        world.set_weather(weather.clone());
        world.apply(&manifest);
        world.set_weather(json!({}));
        world.update(&manifest, "").changes_nothing();

        let key = text(&bucket(&world)["encryption"]["defaultKmsKeyName"]);
        let states = || {
            let method = "cloudkms.projects.locations.keyRings.cryptoKeys.cryptoKeyVersions.list";
            let versions = items(&world.google(method, json!({"parent": key}))["cryptoKeyVersions"]);
            versions.iter().map(|version| text(&version["state"])).collect::<Vec<_>>()
        };
        assert_eq!(states(), ["ENABLED"], "seed {seed}");

        world.set_weather(weather);
        world.delete("--yes").exits(0);
        world.set_weather(json!({}));
        assert_eq!(states(), ["DESTROY_SCHEDULED"], "seed {seed}");
        world.assert_looks_like(&before, &format!("seed {seed}"));
    });
}
