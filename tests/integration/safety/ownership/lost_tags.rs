//! Ownership tags that someone has removed, and volumes that someone has grown.

use crate::support::*;

const MAIN: &str = "etcd_volume/main/a";

fn untag(world: &World, id: &Json, keys: &[&str]) {
    let tags: Vec<Json> = keys.iter().map(|key| json!({"Key": key})).collect();
    world.aws("ec2.delete_tags", json!({"Resources": [id], "Tags": tags}));
}

fn untag_all(world: &World, volume: &Json) {
    let keys: Vec<String> = items(&volume["Tags"]).iter().map(|tag| text(&tag["Key"])).collect();
    untag(world, &volume["VolumeId"], &keys.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn lost_tags_are_restored_and_no_empty_volume_stands_in_for_one_that_exists() {
    let (world, manifest) = (World::new(), Manifest::public());
    let before = world.inventory();
    world.apply(&manifest);
    let cluster_tag = format!("kubernetes.io/cluster/{NAME}");
    let resources = [
        ("Volumes", MAIN, "VolumeId"),
        ("NetworkInterfaces", "slot_interface/control", "NetworkInterfaceId"),
        ("Vpcs", "vpc", "VpcId"),
    ];
    let ids = resources.map(|(list, task, id)| world.made(list, task)[id].clone());
    for key in [&cluster_tag, "KubernetesCluster", "prov/cluster", "prov/task", "prov/phase"] {
        ids.iter().for_each(|id| untag(&world, id, &[key]));
        assert_eq!(world.apply(&manifest).writes(), ["ec2:CreateTags"; 3], "{key}");
        for (list, task, _) in resources {
            assert!(tag(&world.made(list, task), key).is_some(), "{task} lacks {key}");
        }
    }

    untag_all(&world, &world.made("Volumes", MAIN));
    assert_eq!(world.apply(&manifest).writes(), ["ec2:CreateTags"]);
    assert_eq!(world.made("Volumes", MAIN)["VolumeId"], ids[0]);

    // Now nothing tells which is which, until one of them is really gone.
    let volumes = world.all("Volumes");
    volumes.iter().for_each(|volume| untag_all(&world, volume));
    world.update(&manifest, "--yes --allow-data-loss").exits(1).says("may hold its data").writes_nothing();
    for volume in &volumes {
        world.aws("ec2.create_tags", json!({"Resources": [volume["VolumeId"]], "Tags": volume["Tags"]}));
    }
    world.aws("ec2.delete_volume", json!({"VolumeId": ids[0]}));
    world.apply(&manifest).says("is made empty");

    untag(&world, &world.made("Volumes", MAIN)["VolumeId"], &[&cluster_tag]);
    untag(&world, &ids[2], &["prov/task"]);
    world.delete("--yes").exits(0).says("no longer stored");
    assert_eq!(world.inventory(), before);
}

#[test]
fn the_printed_policy_restores_a_volumes_tag_and_a_denial_for_another_kind_only_warns() {
    let (world, manifest) = (World::new(), Manifest::public());
    world.apply(&manifest);
    let team = world.user("team", &world.policy("-f cluster.yaml --phase cluster"));
    let cluster_tag = format!("kubernetes.io/cluster/{NAME}");
    untag(&world, &world.made("Volumes", MAIN)["VolumeId"], &[&cluster_tag]);
    untag(&world, &world.made("NetworkInterfaces", "slot_interface/control")["NetworkInterfaceId"], &[&cluster_tag]);
    world.set_weather(json!({"rights": true}));
    let ran = team.prov(&world, "update cluster -f cluster.yaml --phase cluster --yes").exits(0).says("denied");
    world.set_weather(json!({}));
    assert_eq!(ran.writes(), ["ec2:CreateTags"; 2]);
    assert!(tag(&world.made("Volumes", MAIN), &cluster_tag).is_some());
}

/// Takes a cluster whose main volume has been grown to 50 GiB, with a way to read that volume's size.
fn check_grown_volume(world: &World, mut manifest: Manifest, size: impl Fn() -> String) {
    world
        .update(&manifest, "--yes")
        .changes_nothing()
        .says("`volumeSize` of the member `a` in the etcd cluster `main` to 50");
    manifest.spec["cloudLabels"] = json!({"team": "a"});
    world.apply(&manifest).says("volumeSize");
    assert_eq!(size(), "50");
    manifest.spec["etcdClusters"][0]["etcdMembers"][0]["volumeSize"] = json!(30);
    world.update(&manifest, "--yes").exits(1).says("cannot change from 50 to 30").says("volumeSize").writes_nothing();
    manifest.spec["etcdClusters"][0]["etcdMembers"][0]["volumeSize"] = json!(50);
    world.update(&manifest, "").changes_nothing().never_says("volumeSize");
}

#[test]
fn a_volume_that_was_grown_by_hand_only_warns() {
    let world = World::new();
    world.apply(&Manifest::public());
    world.aws("ec2.modify_volume", json!({"VolumeId": world.made("Volumes", MAIN)["VolumeId"], "Size": 50}));
    check_grown_volume(&world, Manifest::public(), || world.made("Volumes", MAIN)["Size"].to_string());
}

fn main_disk(world: &World) -> Json {
    world.collection("disks").into_iter().find(|disk| text(&disk["name"]).starts_with("etcd-main")).unwrap()
}

fn change_main_disk(world: &World, method: &str, body: Json) {
    let mut call = json!({"project": PROJECT, "zone": "us-east1-b", "body": body});
    let name = if method == "setLabels" { "resource" } else { "disk" };
    call[name] = main_disk(world)["name"].clone();
    world.google(&format!("compute.disks.{method}"), call);
}

#[test]
fn a_disk_that_was_grown_by_hand_only_warns() {
    let world = World::on_gce();
    world.apply(&Manifest::on_gce());
    change_main_disk(&world, "resize", json!({"sizeGb": "50"}));
    check_grown_volume(&world, Manifest::on_gce(), || text(&main_disk(&world)["sizeGb"]));
}

#[test]
fn a_disks_lost_labels_are_restored() {
    let (world, manifest) = (World::on_gce(), Manifest::on_gce());
    world.apply(&manifest);
    let whole = main_disk(&world)["labels"].clone();
    let without = |key: &str| {
        let mut labels = whole.as_object().unwrap().clone();
        labels.remove(key).unwrap();
        Json::Object(labels)
    };
    let relabel = |labels: Json| {
        let body = json!({"labels": labels, "labelFingerprint": main_disk(&world)["labelFingerprint"]});
        change_main_disk(&world, "setLabels", body);
    };
    for labels in [without("prov-mark-1"), without("k8s-io-cluster-name"), json!({})] {
        relabel(labels);
        assert_eq!(world.apply(&manifest).writes().len(), 1);
        assert_eq!(main_disk(&world)["labels"], whole);
    }
    relabel(without("prov-mark-1"));
    world.delete("--yes").exits(0);
    assert_eq!(world.collection("disks"), [Json::Null; 0]);
}
