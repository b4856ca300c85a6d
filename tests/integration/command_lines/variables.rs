//! kops's variables, and the profiles of `aws login`.

use crate::support::*;

/// Runs with these variables, and without `PROV_STATE_STORE` unless it is one of them.
fn with(world: &World, variables: &[(&str, &str)], words: &str) -> Ran {
    world.run(world.command(words).env_remove("PROV_STATE_STORE").envs(variables.iter().copied()))
}

fn write_manifest(world: &World, name: &str) {
    world.write(name, &Manifest { name: name.into(), ..Manifest::public() }.yaml());
}

#[test]
fn kopss_store_takes_new_clusters_and_the_default_folder_keeps_its_own() {
    let world = World::new();
    let kops = [("KOPS_STATE_STORE", "kops")];
    let is_in = |store: &str, name: &str| world.path(&format!("{store}/prov/clusters/{name}/cluster.json")).exists();
    write_manifest(&world, "old.io");
    write_manifest(&world, "new.io");
    world.write("kops/theirs.io/config", "kops's");
    with(&world, &[], "create -f old.io").exits(0).never_says("KOPS_");

    let ran = with(&world, &kops, "create -f new.io").exits(0);
    assert_eq!(ran.stderr.matches("Using KOPS_STATE_STORE=kops").count(), 1);
    with(&world, &kops, "replace --force -f old.io").exits(0).says("the default state store holds it");
    assert!(is_in("kops", "new.io") && !is_in("kops", "old.io") && !is_in(".local/share/prov", "new.io"));
    with(&world, &kops, "get clusters").exits(0).says("old.io").says("new.io");
    with(&world, &kops, "update cluster theirs.io").exits(1).says("prov import cluster theirs.io");
    assert_eq!(world.read("kops/theirs.io/config"), "kops's");

    with(&world, &[kops[0], ("PROV_STATE_STORE", "own")], "create -f new.io").exits(0).never_says("KOPS_");
    assert!(is_in("own", "new.io"));
}

#[test]
fn kopss_cluster_name_counts_where_nothing_else_names_one() {
    let world = World::new();
    write_manifest(&world, "one.io");
    write_manifest(&world, "other.io");
    let kops = [("KOPS_CLUSTER_NAME", "one.io")];
    for file in ["one.io", "other.io"] {
        with(&world, &kops, &format!("create -f {file}")).exits(0).never_says("KOPS_");
    }
    with(&world, &kops, "get all").exits(0).says("Using KOPS_CLUSTER_NAME=one.io").never_says("other.io");
    with(&world, &kops, "toolbox dump-models").exits(0).says("nodes.one.io");
    with(&world, &[kops[0], ("PROV_CLUSTER_NAME", "other.io")], "get all").exits(0).never_says("one.io");
}

#[test]
fn kopss_role_and_lifecycles_count_unless_provs_are_given() {
    let world = World::new();
    write_manifest(&world, NAME);
    let update = format!("update cluster -f {NAME} -o json");
    let arn = format!("arn:aws:iam::{ACCOUNT}:role/kops");
    let assumes = |ran: Ran| ran.exits(0).calls.iter().any(|call| call.parameters.get("RoleArn") == Some(&arn));
    let role = [("KOPS_AWS_ROLE_ARN", arn.as_str())];
    assert!(assumes(with(&world, &role, &update).says("Using KOPS_AWS_ROLE_ARN")));
    assert!(!assumes(with(&world, &role, &format!("{update} --role-arn none"))));
    with(&world, &[("KOPS_AWS_ROLE_ARN", "kops")], &update).exits(1).says("KOPS_AWS_ROLE_ARN does not name a role");

    let lifecycles = [("KOPS_LIFECYCLE_OVERRIDES", "VPC=WarnIfInsufficientAccess,IAMRole=WarnIfInsufficientAccess")];
    let lifecycle_of_vpc = |ran: Ran| {
        let tasks = items(&ran.exits(0).json()["tasks"]);
        tasks.iter().find(|task| task["id"] == "vpc").unwrap()["lifecycle"].clone()
    };
    assert_eq!(lifecycle_of_vpc(with(&world, &lifecycles, &update)), "WarnIfInsufficientAccess");
    let with_flag = format!("{update} --lifecycle-overrides Subnet=Sync");
    assert_eq!(lifecycle_of_vpc(with(&world, &lifecycles, &with_flag)), "Sync");
    with(&world, &[("KOPS_LIFECYCLE_OVERRIDES", "VPC")], &update).exits(1).says("cannot read KOPS_LIFECYCLE_OVERRIDES");
}

#[test]
fn the_session_that_aws_login_cached_gives_the_credentials() {
    let world = World::new();
    write_manifest(&world, NAME);
    let session = format!("arn:aws:iam::{ACCOUNT}:user/dev");
    world.write(".aws/config", &format!("[profile console]\nlogin_session = {session}\nregion = us-east-1\n"));
    let preview = || {
        let mut command = world.command(&format!("update cluster -f {NAME}"));
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").env("AWS_PROFILE", "console");
        world.run(command.env("AWS_ENDPOINT_URL_SIGNIN", &world.proxy.endpoint))
    };
    assert!(preview().exits(1).says("cannot load the AWS credentials").calls.is_empty());

    let token = json!({
        "accessKeyId": "test",
        "secretAccessKey": "test",
        "sessionToken": "test",
        "accountId": ACCOUNT,
        "expiresAt": "2200-01-01T00:00:00Z",
    });
    let cache = json!({"accessToken": token, "refreshToken": "unused", "clientId": "unused", "dpopKey": "unused"});
    world.write(&format!(".aws/login/cache/{}.json", prov::names::sha256(&session)), &cache.to_string());
    preview().exits(0).says("This was a preview");
}

#[test]
fn kopss_aws_role_is_not_taken_to_gce() {
    let world = World::on_gce();
    let kops = [("KOPS_AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/kops")];
    with(&world, &kops, &format!("create cluster a.k8s.local --zones us-east1-b --project {PROJECT} --yes")).exits(0);
    with(&world, &kops, "get instances a.k8s.local").exits(0).says("nodes-us-east1-b");
}
