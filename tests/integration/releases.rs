//! Releases that are newer than prov's table of checksums.

use crate::support::*;

fn publish(mirror: &Mirror, digit: &str) {
    for name in ["kubelet", "kubeadm", "kubectl"] {
        mirror.serve(&format!("release/v1.34.99/bin/linux/amd64/{name}.sha256"), digit.repeat(64));
    }
}

fn newer(mirror: &Mirror) -> Manifest {
    let mut manifest = Manifest::public();
    manifest.spec["kubernetesVersion"] = json!("1.34.99");
    manifest.spec["assets"] = json!({"fileRepository": mirror.url});
    manifest
}

#[track_caller]
fn assert_nodes_get(world: &World, digit: &str) {
    world.prov(&format!("update cluster {NAME} --target cloudinit --out boot")).changes_nothing();
    assert!(world.read("boot/nodes.yaml").contains(&digit.repeat(64)));
}

#[test]
fn checksums_are_taken_once_and_stored_with_the_revision() {
    let (world, mirror) = (World::new(), Mirror::start());
    let manifest = newer(&mirror);
    let unreachable = world.update(&manifest, "--yes").exits(1).writes_nothing().never_says("models/");
    unreachable.says("404 Not Found").says("--> cluster.yaml:").says("kubernetesVersion: 1.34.99");
    world.prov("check -f cluster.yaml").exits(0);
    world.update(&manifest, "--phase iam,network --yes").exits(0);

    publish(&mirror, "a");
    world.update(&manifest, "--phase cluster --yes").exits(0);
    publish(&mirror, "b");
    assert_nodes_get(&world, "a");
    assert!(world.read(&format!("state/prov/clusters/{NAME}/revisions/1.json")).contains(&"a".repeat(64)));
}

#[test]
fn a_saved_plan_holds_the_checksums_that_were_reviewed() {
    let (world, mirror) = (World::new(), Mirror::start());
    publish(&mirror, "a");
    world.update(&newer(&mirror), "--save-plan plan.json").exits(0).writes_nothing();
    mirror.empty();
    world.prov("update cluster --plan plan.json --yes").exits(0);
    assert_nodes_get(&world, "a");
}

#[test]
fn a_release_that_a_group_chooses_is_reported_at_the_groups_line() {
    let (world, mirror) = (World::new(), Mirror::start());
    let mut manifest = Manifest::public();
    manifest.spec["assets"] = json!({"fileRepository": mirror.url});
    manifest.groups["nodes"]["containerd"] = json!({"version": "2.9.9"});
    world.update(&manifest, "--yes").exits(1).writes_nothing().says("404 Not Found").says("version: 2.9.9");
}

#[test]
fn naming_a_release_of_containerd_leaves_runc_at_its_default() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.spec["containerd"] = json!({"version": "2.1.7"});
    world.write("cluster.yaml", &manifest.yaml());
    world.prov("update cluster -f cluster.yaml --target cloudinit --out boot").exits(0);
    let boot = world.read("boot/nodes.yaml");
    assert!(boot.contains("containerd-2.1.7") && boot.contains("runc/releases/download/v1.4."));
}

#[test]
fn the_assets_include_the_checksum_files_and_keys_that_a_mirror_must_serve() {
    let (world, mirror) = (World::new(), Mirror::start());
    let mut manifest = newer(&mirror);
    manifest.groups["nodes"]["machineType"] = json!("g5.xlarge");
    manifest.spec["containerd"] = json!({"nvidiaGPU": {"enabled": true}});
    world.write("cluster.yaml", &manifest.yaml());
    world.prov("create -f cluster.yaml").exits(0);
    let files = items(&world.prov(&format!("get assets {NAME} -o json")).exits(0).json()["files"]);
    for (host, path) in [
        ("dl.k8s.io", "release/v1.34.99/bin/linux/amd64/kubelet.sha256"),
        ("nvidia.github.io", "libnvidia-container/gpgkey"),
    ] {
        let file = json!({"canonical": format!("https://{host}/{path}"), "download": format!("{}/{path}", mirror.url)});
        assert!(files.contains(&file), "{files:?}");
    }
}
