//! `move state` with the real backends. The unit tests of the workflow kill it at every write.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use crate::support::*;

const KMS_KEY: &str = "arn:aws:kms:us-east-1:123456789012:key/11111111-2222-3333-4444-555555555555";

#[test]
fn a_cluster_moves_to_s3_and_on_and_nothing_works_in_the_stores_that_it_has_left() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    for bucket in ["first", "second"] {
        world.aws("s3.create_bucket", json!({"Bucket": bucket}));
    }
    manifest.spec["configBase"] = json!("s3://first/team");
    manifest.spec["prov"]["encryption"]["kmsKeyId"] = json!(KMS_KEY);
    world.apply(&manifest);
    let boot_files = world.objects("first");
    manifest.groups["nodes"]["maxSize"] = json!(5);
    world.update(&manifest, "--save-plan plan.json").exits(0);

    world.prov("move state --to s3://first/team").exits(0).says("1 record, 1 revision").writes_nothing();
    world.prov("move state --to s3://first/team --yes").exits(0).says("PROV_STATE_STORE=s3://first/team");
    let ca = json!({"Bucket": "first", "Key": format!("team/prov/keys/{NAME}/keysets/kubernetes-ca.json")});
    assert_eq!(world.aws("s3.head_object", ca)["SSEKMSKeyId"], KMS_KEY);
    world.prov("update cluster --plan plan.json --yes").exits(1).says("has moved to s3://first/team");
    world.prov("update cluster --plan plan.json --yes --state s3://first/team").exits(0);

    let first = "--state s3://first/team";
    let network_team = world.user("network", &world.policy(&format!("-f cluster.yaml --phase network {first}")));
    let mut controller =
        world.command(&format!("controller run --listen 127.0.0.1:0 --poll 200ms --resync 1h {first}"));
    let mut controller = controller.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(controller.stderr.take().unwrap());
    assert!(log.by_ref().lines().any(|line| line.unwrap().contains("succeeded")));
    world.prov(&format!("move state {first} --to s3://second --yes --lock-timeout 1m")).exits(0).says("do not move");
    assert!(std::io::read_to_string(log).unwrap().contains("error: the state store s3://first/team"));
    assert_eq!(controller.wait().unwrap().code(), Some(1));
    assert!(world.objects("second").iter().all(|key| !key.contains("machines")));
    assert!(boot_files.iter().all(|key| world.objects("first").contains(key)));

    world.write("other.yaml", &Manifest { name: "other.example.com".into(), ..Manifest::public() }.yaml());
    for words in [
        "update cluster -f cluster.yaml",
        "update cluster -f other.yaml --yes",
        "create -f other.yaml",
        "get clusters",
        "controller status",
        &format!("force-unlock {NAME} --yes"),
        &format!("delete cluster {NAME} --yes"),
        &format!("helpers kubectl-auth --cluster {NAME}"),
    ] {
        world.prov(&format!("{words} {first}")).exits(1).says("has moved to s3://second").writes_nothing();
    }
    world.set_weather(json!({"rights": true}));
    let as_team = format!("update cluster {NAME} --phase network --yes {first}");
    network_team.prov(&world, &as_team).exits(1).says("has moved to s3://second");
    world.set_weather(json!({}));

    world.update(&manifest, "--state s3://second").changes_nothing();
    world.prov("controller status --state s3://second").exits(0).says(NAME);
    world.prov("move state --state s3://second --to folder --yes").exits(0).says("not encrypted with the KMS key");
    world.prov(&format!("history cluster {NAME} --compare 1,2 --state folder")).exits(0).says("maxSize");
}

#[test]
fn a_cluster_moves_to_cloud_storage_and_out_again() {
    let (world, manifest) = (World::on_gce(), Manifest::on_gce());
    world.create_bucket(PROJECT, "team-state", true);
    world.apply(&manifest);
    world.prov("move state --to gs://nowhere --yes").exits(1).says("there is no bucket `nowhere`");
    for slip in ["gs:/team-state/a", "~/state"] {
        world.prov(&format!("move state --to {slip} --yes")).exits(1).says("would be a folder named");
    }
    world.prov("move state --to gs://team-state/a --yes").exits(0);
    world.update(&manifest, "").exits(1).says("has moved to gs://team-state/a");
    world.prov("move state --state gs://team-state/a --to gs://team-state//a/b --yes").exits(1).says("is inside");
    world.prov("move state --state gs://team-state/a --to back --yes").exits(0).says("a folder on this machine");
    world.prov("get clusters --state gs://team-state/a").exits(1).says("has moved to");
    world.update(&manifest, "--state back").changes_nothing();
    std::fs::remove_dir_all(world.path("back")).unwrap();
    world.prov("move state --state gs://team-state/a --to back --yes").exits(1).says("now holds no cluster");
}
