//! The generated policies, with moto and the fault proxy both enforcing them.

use crate::support::*;

const STORE: &str = "--state s3://team-state/platform";
const PHASES: [&str; 3] = ["iam", "network", "cluster"];

fn prepared() -> World {
    let world = World::new();
    world.create_zone("example.com");
    world.aws("s3.create_bucket", json!({"Bucket": "team-state"}));
    world
}

fn teams(world: &World, input: &str) -> [User; 3] {
    let teams = PHASES.map(|phase| world.user(phase, &world.policy(&format!("{input} {STORE} --phase {phase}"))));
    world.set_weather(json!({"rights": true}));
    teams
}

fn apply(world: &World, teams: &[User; 3], input: &str) {
    for (team, phase) in teams.iter().zip(PHASES) {
        team.prov(world, &format!("update cluster {input} {STORE} --phase {phase} --yes --max-task-duration 20s"))
            .exits(0);
    }
}

fn delete(world: &World, teams: &[User; 3], cluster: &str) {
    for (team, phase) in teams.iter().zip(PHASES).rev() {
        team.prov(world, &format!("delete cluster {cluster} {STORE} --phase {phase} --yes --max-task-duration 20s"))
            .exits(0);
    }
    assert_eq!(world.objects("team-state"), [""; 0]);
}

#[test]
fn three_teams_build_change_and_delete_a_cluster_and_none_can_write_for_another() {
    let (world, mut manifest) = (prepared(), Manifest::varied());
    manifest.groups["bastions"] = json!({"role": "Bastion", "subnets": ["utility"]});
    world.write("cluster.yaml", &manifest.yaml());
    let reader = world.user("reader", &world.policy(&format!("-f cluster.yaml {STORE} --read-only")));
    let (empty, teams) = (world.inventory(), teams(&world, "-f cluster.yaml"));
    let preview = || reader.prov(&world, &format!("update cluster -f cluster.yaml {STORE} --detailed-exitcode"));
    preview().exits(2).never_says("warning");
    apply(&world, &teams, "-f cluster.yaml");
    preview().changes_nothing().never_says("warning");

    let id = |list: &str, task: &str, key: &str| world.made(list, task)[key].clone();
    let label = |resource: Json| json!({"Resources": [resource], "Tags": [{"Key": "a", "Value": "b"}]});
    let (vpc, role, group) = (id("Vpcs", "vpc", "VpcId"), format!("nodes.{NAME}"), format!("nodes.{NAME}"));
    let rule = json!({"GroupId": id("SecurityGroups", "security_group/nodes", "GroupId"), "IpProtocol": "tcp", "FromPort": 1, "ToPort": 1, "CidrIp": "192.0.2.0/24"});
    let key = json!({"Bucket": "team-state", "Key": format!("platform/prov/keys/{NAME}/keysets/kubernetes-ca.json")});
    let calls = [
        ("iam", "iam.tag_role", json!({"RoleName": role, "Tags": [{"Key": "a", "Value": "b"}]})),
        ("iam", "iam.delete_role_policy", json!({"RoleName": role, "PolicyName": "absent"})),
        ("network", "ec2.create_tags", label(vpc.clone())),
        ("network", "ec2.create_tags", label(id("Addresses", "nat_address/us-east-1a", "AllocationId"))),
        ("network", "ec2.modify_vpc_attribute", json!({"VpcId": vpc, "EnableDnsSupport": {"Value": true}})),
        ("cluster", "ec2.create_tags", label(id("Volumes", "etcd_volume/main/a", "VolumeId"))),
        ("cluster", "autoscaling.update_auto_scaling_group", json!({"AutoScalingGroupName": group, "MaxSize": 2})),
        ("cluster", "s3.get_object", key),
        (
            "nobody",
            "ec2.create_tags",
            label(json!(world.all("Vpcs").iter().find(|vpc| vpc["IsDefault"] == true).unwrap()["VpcId"])),
        ),
        ("nobody", "iam.create_role", json!({"RoleName": "other", "AssumeRolePolicyDocument": "{}"})),
        ("nobody", "ec2.create_vpc", json!({"CidrBlock": "10.9.0.0/16"})),
    ];
    for (owner, call, parameters) in &calls {
        let allowed: Vec<&str> = teams
            .iter()
            .zip(PHASES)
            .filter(|(team, _)| !team.is_denied(&world, call, parameters))
            .map(|(_, phase)| phase)
            .collect();
        assert_eq!(allowed, Vec::from_iter(PHASES.contains(owner).then_some(*owner)), "{call} {parameters}");
        assert_eq!(reader.is_denied(&world, call, parameters), *call != "s3.get_object", "{call}");
    }
    assert!(teams[2].is_denied(&world, "ec2.authorize_security_group_ingress", &rule));

    // The policies are not made anew: they cover what is added, changed and taken away.
    manifest.groups["more"] = manifest.groups["nodes"].clone();
    manifest.groups["bastions"] = Json::Null;
    manifest.groups["nodes"]["machineType"] = json!("m5.large");
    manifest.spec["cloudLabels"] = json!({"team": "a"});
    manifest.spec["sshAccess"] = json!(["192.0.2.0/24"]);
    manifest.allow("node", "sqs:ReceiveMessage");
    world.write("cluster.yaml", &manifest.yaml());
    let changed = format!("update cluster -f cluster.yaml {STORE} --prune --yes --phase");
    for (team, phase) in [(0, "network"), (1, "cluster"), (2, "iam")] {
        teams[team].prov(&world, &format!("{changed} {phase}")).exits(1).says("not authorized");
    }
    (0..2).for_each(|_| apply(&world, &teams, "-f cluster.yaml --prune"));
    preview().changes_nothing();

    let roll = format!("rolling-update cluster {NAME} {STORE} --cloudonly --node-interval 0s");
    reader.prov(&world, &roll).exits(0).says("machine_type");
    teams[2].prov(&world, &format!("{roll} --yes")).exits(0);

    delete(&world, &teams, NAME);
    assert_eq!(world.inventory(), empty);
}

#[test]
fn the_printed_policies_repair_drift_and_an_older_one_says_what_it_cannot_see() {
    let (world, mut manifest) = (prepared(), Manifest::varied());
    world.aws("s3.create_bucket", json!({"Bucket": "discovery"}));
    manifest.spec["serviceAccountIssuerDiscovery"] = json!({"discoveryStore": "s3://discovery/test"});
    world.write("cluster.yaml", &manifest.yaml());
    let update = format!("update cluster -f cluster.yaml {STORE}");
    world.prov(&format!("{update} --yes")).exits(0);
    let older = world.policy(&format!("-f cluster.yaml {STORE} --read-only")).to_string();
    let older = world.user("older", &serde_json::from_str(&older.replace("s3:GetObjectAcl", "s3:GetObject")).unwrap());
    let teams = teams(&world, "-f cluster.yaml");
    let unchecked = older.prov(&world, &update).changes_nothing();
    assert_eq!(unchecked.stderr.matches("not checked whether the files in s3://discovery are still public").count(), 1);

    let subnet = world.made("Subnets", "subnet/main")["SubnetId"].clone();
    world.aws("ec2.modify_subnet_attribute", json!({"SubnetId": subnet, "MapPublicIpOnLaunch": {"Value": true}}));
    let keys = json!({"Bucket": "discovery", "Key": "test/openid/v1/jwks"});
    world.aws("s3.put_object_acl", json!({"Bucket": keys["Bucket"], "Key": keys["Key"], "ACL": "private"}));
    let name = format!("api.internal.{NAME}.");
    let record = || world.records().into_iter().find(|record| record["Name"] == name).unwrap();
    let mut slow = record();
    slow["TTL"] = json!(86400);
    let zone = world.aws("route53.list_hosted_zones", json!({}))["HostedZones"][0]["Id"].clone();
    let batch = json!({"Changes": [{"Action": "UPSERT", "ResourceRecordSet": slow}]});
    world.aws("route53.change_resource_record_sets", json!({"HostedZoneId": zone, "ChangeBatch": batch}));

    for (team, phase) in teams.iter().zip(PHASES).skip(1) {
        let plan = team.prov(&world, &format!("{update} --phase {phase} --yes -o json")).exits(0).json();
        let repaired = items(&plan["tasks"]).into_iter().filter(|task| task["action"] == "update");
        assert_eq!(
            repaired.map(|task| task["cause"].clone()).collect::<Vec<_>>(),
            vec!["drift"; if phase == "network" { 1 } else { 2 }]
        );
    }
    assert_eq!(world.made("Subnets", "subnet/main")["MapPublicIpOnLaunch"], false);
    assert!(world.aws("s3.get_object_acl", keys)["Grants"].to_string().contains("AllUsers"));
    assert_eq!(record()["TTL"], 60);

    let block = json!({"Bucket": "discovery", "PublicAccessBlockConfiguration": {"IgnorePublicAcls": true}});
    world.aws("s3.put_public_access_block", block);
    let preview = format!("{update} --phase cluster --detailed-exitcode");
    teams[2].prov(&world, &preview).exits(2).says("Block Public Access on s3://discovery hides the files");
}

#[test]
fn the_policies_reach_what_real_manifests_share() {
    if !World::has_shared_material() {
        return;
    }
    let sample = ["existing_sg", "private-shared-subnet", "existing_iam"];
    let rest = [
        "minimal-aws",
        "ha",
        "lifecycle_phases",
        "complex",
        "minimal-longclustername",
        "mixed_instances",
        "privateflannel",
        "shared_vpc",
    ];
    side_by_side(2, sample.into_iter().chain(rest.into_iter().filter(|_| wants_all_cases())), |name| {
        let world = World::new();
        world.aws("s3.create_bucket", json!({"Bucket": "team-state"}));
        world.stage(name);
        let input = "-f staged.yaml --allow-unsupported";
        let cluster = text(&world.prov(&format!("update cluster {input} -o json")).json()["cluster"]);
        let teams = teams(&world, input);
        apply(&world, &teams, input);
        world.tool("audit.py", &["staged.yaml"]);
        delete(&world, &teams, &cluster);
    });
}

#[test]
fn a_boundary_in_the_manifest_binds_the_iam_team() {
    let (world, mut manifest) = (prepared(), Manifest::public());
    let everything =
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
    world.role("boundary", &everything);
    manifest.spec["iam"] = json!({"permissionsBoundary": format!("arn:aws:iam::{ACCOUNT}:policy/boundary")});
    world.write("cluster.yaml", &manifest.yaml());
    let [team, ..] = teams(&world, "-f cluster.yaml");
    let update = format!("update cluster -f cluster.yaml {STORE} --phase iam --yes");
    team.prov(&world, &update).exits(0);
    world.write("cluster.yaml", &Manifest::public().yaml());
    team.prov(&world, &update).exits(1).says("not authorized to perform iam:DeleteRolePermissionsBoundary");
}

#[test]
fn parliament_finds_no_error_and_every_policy_fits() {
    let (world, mut manifest) = (prepared(), Manifest::varied());
    manifest.spec["iam"] = json!({"allowContainerRegistry": true});
    manifest.spec["prov"] = json!({"encryption": {"kmsKeyId": "alias/state"}});
    manifest.spec["etcdClusters"][0]["etcdMembers"][0]["kmsKeyId"] = json!("alias/etcd");
    world.apply(&manifest);
    let inline = |role: &str| {
        world.aws("iam.get_role_policy", json!({"RoleName": role, "PolicyName": role}))["PolicyDocument"].clone()
    };
    let mut policies = Vec::from(["masters", "nodes"].map(|role| inline(&format!("{role}.{NAME}"))));

    let mut files = vec![world.path("cluster.yaml")];
    if World::has_shared_material() {
        let names = [
            "complex",
            "existing_iam",
            "existing_sg",
            "minimal-longclustername",
            "private-shared-subnet",
            "shared_vpc",
        ];
        files.extend(names.map(|name| repository(&format!("../shared/manifests/{name}.yaml"))));
    }
    for file in files {
        for flags in [
            "--phase iam",
            "--phase network",
            "--phase cluster --preflight",
            "--phase addons",
            "--read-only",
            "--account 123456789012",
        ] {
            let arguments = format!("-f {} --allow-unsupported {STORE} {flags}", file.display());
            // With all its options, the three phases together are too much for one policy.
            if file.ends_with("complex.yaml") && flags.starts_with("--account") {
                world.prov(&format!("toolbox iam-policy {arguments}")).exits(1).says("print one for each --phase");
                continue;
            }
            let policy = world.policy(&arguments);
            assert!(policy.to_string().len() <= 6144, "{file:?} {flags}");
            policies.push(policy);
        }
    }
    assert_eq!(policy_findings(&policies), [""; 0]);
    let wrong =
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "ec2:MakeVpc", "Resource": "*"}]});
    assert_eq!(policy_findings(&[wrong]).len(), 1);
}

#[test]
fn each_phase_assumes_its_own_role() {
    let (world, mut manifest) = (prepared(), Manifest::private());
    world.write("cluster.yaml", &manifest.yaml());
    for (name, flags) in
        PHASES.map(|phase| (phase, format!("--phase {phase}"))).into_iter().chain([("preview", "--read-only".into())])
    {
        manifest.spec["prov"]["roles"][name] =
            json!(world.role(name, &world.policy(&format!("-f cluster.yaml {STORE} {flags}"))));
    }
    world.write("cluster.yaml", &manifest.yaml());
    let assume = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Resource": "*"});
    let runner = world.user("runner", &json!({"Version": "2012-10-17", "Statement": [assume]}));
    world.set_weather(json!({"rights": true}));
    let assumed = |ran: Ran| {
        let arns = ran
            .exits(0)
            .calls
            .into_iter()
            .filter_map(|call| Some(call.parameters.get("RoleArn")?.rsplit('/').next()?.to_owned()));
        Vec::from_iter(arns.collect::<std::collections::BTreeSet<_>>())
    };

    assert_eq!(assumed(runner.prov(&world, "update cluster -f cluster.yaml")), ["preview"]);
    assert_eq!(assumed(runner.prov(&world, "update cluster -f cluster.yaml --yes")), ["cluster", "iam", "network"]);
    assert_eq!(assumed(runner.prov(&world, &format!("update cluster {NAME} --phase cluster --yes"))), ["cluster"]);
    runner.prov(&world, &format!("update cluster {NAME} --role-arn none")).exits(1).says("access is denied");
    assert_eq!(assumed(runner.prov(&world, &format!("delete cluster {NAME} --yes"))), ["cluster", "iam", "network"]);

    // The flag reaches the state store too, which the runner itself may not read.
    let update = format!("update cluster -f cluster.yaml {STORE} --phase network --yes");
    runner.prov(&world, &update).exits(1).says("cannot open the state store");
    assert_eq!(
        assumed(runner.prov(&world, &format!("{update} --role-arn arn:aws:iam::{ACCOUNT}:role/network"))),
        ["network"]
    );

    let nobody = world.user("nobody", &world.policy("-f cluster.yaml --phase iam --read-only"));
    nobody
        .prov(&world, "update cluster -f cluster.yaml")
        .exits(1)
        .says(&format!("cannot assume arn:aws:iam::{ACCOUNT}:role/preview: not authorized"));
    world.prov("update cluster -f cluster.yaml --role-arn network").exits(1).says("give a role's ARN");
    manifest.spec["prov"]["roles"]["iam"] = json!("arn:aws:iam::210987654321:role/iam");
    world.set_weather(json!({}));
    world.update(&manifest, "--yes").exits(1).says("123456789012 and 210987654321").writes_nothing();
}
