//! `--target terraform`, judged by OpenTofu with the real Google provider.

use super::varied;
use crate::support::*;

fn validate(world: &World, flags: &str) -> String {
    let _ = std::fs::remove_dir_all(world.path("tf"));
    world.prov(&format!("update cluster -f cluster.yaml --target terraform --out tf {flags}")).exits(0);
    world.tofu("tf", "fmt -check -diff").exits(0);
    world.tofu("tf", "init").exits(0);
    world.tofu("tf", "validate").exits(0).says("The configuration is valid.").never_says("Warning");
    world.read("tf/kubernetes.tf")
}

#[test]
#[ignore = "scripts/test-all-cases runs it"]
fn tofu_validates_every_mapping() {
    if !World::has_tofu() {
        return;
    }
    let (world, mut manifest) = (World::on_gce(), varied());
    world.create_managed_zone("example.com");
    world.create_bucket("elsewhere", "with-acls", false);
    manifest.spec["configBase"] = json!("gs://with-acls");
    manifest.spec["prov"] = json!({"deletionProtection": true, "flowLogs": {}, "kmsKey": {}});
    let key =
        json!({"key_ring": "ring", "name": "data", "rotation_days": 90, "deletion_window": 7, "service_agents": true});
    let bucket = json!({"name": "data", "versioning": true, "kms_key": "${task.data_key.id}"});
    let tasks =
        json!({"data_key": {"kind": "gce.kms_key", "spec": key}, "data": {"kind": "gce.bucket", "spec": bucket}});
    world.write("overlay/data.yaml", &json!({"tasks": tasks}).to_string());
    manifest.groups["nodes"]["gcpProvisioningModel"] = json!("SPOT");
    manifest.groups["nodes"]["guestAccelerators"] =
        json!([{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}]);
    manifest.groups["nodes"]["rootVolumeEncryptionKey"] =
        json!("projects/p/locations/us-east1/keyRings/r/cryptoKeys/k");
    world.write("cluster.yaml", &manifest.yaml());
    let whole = validate(&world, "--models overlay");
    assert!(["google_kms_crypto_key", "default_kms_key_name", "log_config"].iter().all(|name| whole.contains(name)));
    assert!(whole.contains("google_storage_object_access_control") && whole.contains("prevent_destroy"));
    let replaced_by_description = ["address", "disk", "forwarding_rule"].map(|name| format!("google_compute_{name}\""));
    for block in
        whole.split("resource \"").filter(|block| replaced_by_description.iter().any(|name| block.starts_with(name)))
    {
        assert!(!block.split("\n}").next().unwrap().contains("description"), "{block}");
    }
    if wants_all_cases() {
        let top = validate(&world, "--phase cluster");
        assert!(
            top.contains(r#"data "google_compute_subnetwork""#)
                && !top.contains(r#"resource "google_compute_subnetwork""#)
        );
    }
}

#[test]
fn tofu_validates_the_real_manifests_and_is_given_no_secret() {
    if !(World::has_shared_material() && World::has_tofu()) {
        return;
    }
    for name in ["ha_gce", "minimal_gce"].into_iter().take(if wants_all_cases() { 2 } else { 1 }) {
        let world = World::on_gce();
        world.write("cluster.yaml", &world.stage_on_gce(name));
        let main = validate(&world, "--yes");
        let files = std::fs::read_dir(world.path("tf/prov-files")).unwrap();
        let all: String =
            files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).chain([main]).collect();
        assert!(all.contains("BEGIN CERTIFICATE") && !all.contains("PRIVATE KEY-----") && !all.contains("incomplete"));
        assert!(world.collection("networks").is_empty());
    }
}
