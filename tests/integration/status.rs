//! `prov status`.

use crate::support::*;

const ON_GCE: &str = "google.example.com";

fn row(ran: &Ran, name: &str) -> Json {
    let rows = items(&ran.json()["clusters"]);
    rows.into_iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {}", ran.stdout))
}

fn states(ran: &Ran) -> Vec<String> {
    let rows = items(&ran.json()["clusters"]);
    rows.iter().map(|row| format!("{} {}", text(&row["name"]), text(&row["state"]))).collect()
}

#[track_caller]
fn assert_failed(row: &Json, cause: &str) {
    assert_eq!(row["state"], "failed", "{row}");
    assert!(row["changes"].is_null() && row["outdatedMachines"].is_null(), "{row}");
    assert!(row["errors"].to_string().contains(cause), "{row}");
}

fn stored_files(world: &World) -> String {
    let list = "find state -type f -exec sha256sum {} + | sort";
    world.run(world.program("bash").args(["-c", list])).exits(0).stdout
}

/// Gives the cluster an out-of-date machine, a change to its manifest, drift, a foreign policy and a lock.
fn disturb(world: &World) {
    world.prov(&format!("edit ig nodes --name {NAME} --set spec.machineType=m5.large")).exits(0);
    world.prov(&format!("update cluster {NAME} --yes")).exits(0);
    world.prov(&format!("edit ig nodes --name {NAME} --set spec.maxSize=7")).exits(0);
    let vpcs = world.all("Vpcs");
    let vpc = vpcs.iter().find(|vpc| tag(vpc, "KubernetesCluster").as_deref() == Some(NAME)).unwrap();
    world.aws("ec2.modify_vpc_attribute", json!({"VpcId": vpc["VpcId"], "EnableDnsHostnames": {"Value": false}}));
    let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
    let role = format!("nodes.{NAME}");
    world.aws(
        "iam.put_role_policy",
        json!({"RoleName": role, "PolicyName": "extra", "PolicyDocument": policy.to_string()}),
    );
    world.write(&format!("state/prov/locks/{NAME}.json"), r#"{"holder": "a|b", "since": "noon"}"#);
}

#[test]
fn one_report_covers_both_clouds_agrees_with_the_previews_and_outlives_what_cannot_be_read() {
    let (world, google) = (World::new(), World::on_gce());
    let prov = |words: &str| world.run(world.command(words).envs(google.google_settings()));
    world.apply(&Manifest::public());
    world.write("google.yaml", &Manifest { name: ON_GCE.into(), ..Manifest::on_gce() }.yaml());
    prov("update cluster -f google.yaml --yes").exits(0);
    prov(&format!("update stack -f {} --yes", repository("examples/stacks/network.yaml").display())).exits(0);

    let ran = prov("status -o json --detailed-exitcode").exits(0);
    assert_eq!(states(&ran), ["google.example.com current", "stack/network current", "test.example.com current"]);
    assert_eq!(row(&ran, ON_GCE)["account"], PROJECT);
    let keysets = items(&row(&ran, NAME)["certificates"]).into_iter().map(|one| text(&one["keyset"]));
    let keysets = std::collections::BTreeSet::from_iter(keysets);
    assert!(keysets.contains("kubernetes-ca") && !keysets.contains("service-account"), "{keysets:?}");

    disturb(&world);
    let before = stored_files(&world);
    google.proxy.take_calls();
    let ran = prov("status -o json --detailed-exitcode").exits(2).writes_nothing();
    assert!(!google.proxy.take_calls().iter().any(Call::is_write));
    assert_eq!(stored_files(&world), before);
    let found = row(&ran, NAME);
    let update = prov(&format!("update cluster {NAME} -o json")).exits(0).json();
    let roll = prov(&format!("rolling-update cluster {NAME} -o json")).exits(0).json();
    assert_eq!(found["changes"], update["summary"]["update"]);
    assert_eq!(found["foreign"], update["foreign"]);
    assert_eq!(found["outdatedMachines"], roll["outdatedMachines"]);
    assert_eq!(found["changesByPhase"], json!({"network": 1, "cluster": 1}));
    assert_eq!(found["tasks"].as_array().unwrap().iter().filter(|task| task["cause"] == "manifest").count(), 1);
    assert_eq!([&found["drift"], &found["outdatedMachines"], &found["revision"]["number"]], [1, 1, 2]);
    assert_eq!([&found["kubernetesVersion"], &found["lock"]], ["1.34.10", "a|b since noon"]);
    prov(&format!("status {NAME} -o markdown"))
        .exits(0)
        .says("| 2 (network 1, cluster 1) | 1 | 1 | 1 |")
        .says("drifted: vpc (dns_hostnames)");
    prov(&format!("status {NAME} --lifecycle-overrides VPC=ExistsAndValidates")).exits(3).says("blocked");

    // The network team may read neither the keys nor the machines.
    let ran = prov(&format!("status --name {NAME} --phase network -o json")).exits(0);
    assert!(ran.calls.iter().all(|call| ["ec2", "sts"].contains(&call.service())));
    assert_eq!(row(&ran, NAME)["changes"], 1);
    assert!(row(&ran, NAME)["outdatedMachines"].is_null());

    let mut elsewhere = Manifest { name: "denied.example.com".into(), ..Manifest::public() };
    elsewhere.spec["prov"] = json!({"roles": {"preview": "arn:aws:iam::222222222222:role/reader"}});
    world.write("denied.yaml", &elsewhere.yaml());
    prov("create -f denied.yaml").exits(0);
    world.proxy.intercept(|call| (call.action == "sts:AssumeRole").then_some(Reply::DENIED));
    world.write("state/prov/clusters/damaged.example.com/cluster.json", "{");
    world.write(&format!("state/prov/keys/{ON_GCE}/keysets/etcd-ca.json"), "");
    let ran = prov("status -o json --detailed-exitcode").exits(1).says("error: damaged.example.com: ");
    assert_failed(&row(&ran, "damaged.example.com"), "is damaged");
    assert_failed(&row(&ran, "denied.example.com"), "cannot assume arn:aws:iam::222222222222:role/reader");
    assert_failed(&row(&ran, ON_GCE), "etcd-ca.json is damaged");
    assert_eq!(row(&ran, ON_GCE)["revision"]["number"], 1);
    assert_eq!(row(&ran, NAME), found);

    // The update's own reads succeed, so only the count of machines is missing.
    world.proxy.intercept(|call| (call.action == "ec2:DescribeInstances").then_some(Reply::DENIED));
    assert_failed(&row(&prov(&format!("status {NAME} -o json")).exits(1), NAME), "DescribeInstances");
    world.proxy.intercept(|call| (call.service() == "iam").then_some(Reply { status: 503, code: "Unavailable" }));
    let ran = prov(&format!("status {NAME} stack/network -o json --max-task-duration 1s")).exits(1);
    assert_failed(&row(&ran, NAME), "gave up after");
    assert_eq!(row(&ran, "stack/network")["state"], "current");
}

#[test]
fn the_read_only_policy_is_enough() {
    let world = World::new();
    world.aws("s3.create_bucket", json!({"Bucket": "team-state"}));
    world.update(&Manifest::public(), "--state s3://team-state --yes").exits(0);
    let reader = world.user("reader", &world.policy("-f cluster.yaml --read-only --state s3://team-state"));
    world.set_weather(json!({"rights": true}));
    let ran = reader.prov(&world, "status --state s3://team-state -o json").exits(0).writes_nothing();
    assert_eq!(states(&ran), ["test.example.com current"]);
}

#[test]
fn folders_names_and_an_empty_store_choose_the_rows() {
    let world = World::new();
    let ran = world.prov("status -o json").exits(0).says("there is no cluster or stack in state");
    assert_eq!(ran.json(), json!({"formatVersion": 1, "clusters": [], "errors": []}));
    assert_eq!(items(&world.prov("status -o json --detailed-exitcode").exits(1).json()["errors"]).len(), 1);

    let named = |name: &str| Manifest { name: name.into(), ..Manifest::public() };
    world.write("fleet/a/cluster.yaml", &named("a.example.com").yaml());
    world.write("fleet/b/cluster.yaml", &named("b.example.com").yaml().replace("maxSize", "maxSise"));
    world.write("fleet/c/cluster.yaml", "apiVersion: kops.k8s.io/v1alpha2\nkind: [");
    let mut narrowed = world.command("status -f fleet -o json");
    narrowed.env("PROV_CLUSTER_NAME", "a.example.com").env("KOPS_CLUSTER_NAME", "a.example.com");
    let ran = world.run(&mut narrowed).exits(1).writes_nothing();
    assert_eq!(states(&ran), ["a.example.com new", "b.example.com failed", "fleet/c failed"]);
    assert_failed(&row(&ran, "b.example.com"), "fleet/b/cluster.yaml:");
    let update = world.prov("update cluster -f fleet/a -o json").exits(0).json();
    assert_eq!(row(&ran, "a.example.com")["changes"], update["summary"]["create"]);
    assert!(!world.path("state").exists());

    let mut in_a_job = world.command("status -f fleet --name a.example.com --detailed-exitcode");
    in_a_job.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "summary.md");
    world.run(&mut in_a_job).exits(2).says("a.example.com  new").never_says("b.example.com");
    assert!(world.read("summary.md").contains("| `a.example.com` | new |"));
    world.prov("status -f fleet a.example.co").exits(1).says("did you mean `a.example.com`?");
    world.prov("status -f fleet c.example.com").exits(1).says("fleet/c/cluster.yaml:");

    world.write("fleet/again/cluster.yaml", &named("a.example.com").yaml());
    let ran = world.prov("status -f fleet").exits(1).says("fleet/a/cluster.yaml:").says("fleet/again/cluster.yaml:");
    assert!(ran.calls.is_empty());
}
