use std::collections::BTreeSet;

use crate::support::*;

fn services(ran: &Ran) -> Vec<&str> {
    ran.calls.iter().map(Call::service).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Every write with its parameters, less what differs from run to run.
fn writes(runs: &[Ran]) -> Vec<String> {
    let random = regex_lite::Regex::new(r"[0-9a-f]{8,}(-[0-9a-f]{4,})*|10\.0\.\d+\.\d+\b").unwrap();
    let calls = runs.iter().flat_map(|ran| &ran.calls).filter(|call| call.is_write());
    let mut writes: Vec<String> = calls
        .map(|call| {
            // These two hold hashes of ids.
            let is_record = |name: &str| {
                name.strip_suffix("Value").is_some_and(|tag| {
                    call.parameters.get(&format!("{tag}Key")).is_some_and(|key| key == "prov/managed")
                })
            };
            let stable = call.parameters.iter().filter(|(name, _)| !name.ends_with("UserData") && !is_record(name));
            // SQS and EventBridge take one JSON document, whose keys come in any order.
            let sorted =
                |name: &str| serde_json::from_str::<Json>(name).map_or(name.to_owned(), |json| json.to_string());
            let stable: BTreeSet<String> = stable
                .map(|(name, value)| random.replace_all(&format!("{}={value}", sorted(name)), "*").into())
                .collect();
            format!("{} {stable:?}", call.action)
        })
        .collect();
    writes.sort();
    writes
}

#[test]
fn three_phases_make_the_same_cloud_as_one_run_and_each_calls_only_its_own_services() {
    let manifest = Manifest::private();
    let at_once = writes(&[World::new().apply(&manifest)]);

    let world = World::new();
    let iam =
        world.update(&manifest, "--phase iam --yes").exits(0).says("Next is the network phase").never_says("starting");
    let network = world.update(&manifest, "--phase network --yes").exits(0).says("Next is the cluster phase");
    assert_eq!((services(&iam), services(&network)), (vec!["iam", "sts"], vec!["ec2", "sts"]));
    let cluster =
        world.update(&manifest, "--phase cluster --yes").exits(0).says("Machines are starting").never_says("Next is");
    assert!(!cluster.writes().iter().any(|action| action.starts_with("iam:")));
    assert_eq!(writes(&[iam, network, cluster]), at_once);
    world.update(&manifest, "--yes").changes_nothing();
}

#[test]
fn the_cluster_phase_on_an_empty_account_fails_and_gives_the_commands() {
    let (world, manifest) = (World::new(), Manifest::public());
    let ran = world.update(&manifest, "--phase cluster --yes").exits(3).writes_nothing();
    ran.says("prov update cluster test.example.com --phase iam --yes").says("--phase network --yes");
    assert!(!world.path("state").exists());
    world.update(&manifest, "--phase cluster").exits(0).says("the apply would stop").writes_nothing();
}

fn drift_is_caught_tolerated_and_repaired(kinds: &[&str], shown: &str, tamper: impl Fn(&World)) {
    let (world, mut manifest) = (World::new(), Manifest::private());
    world.apply(&manifest);
    tamper(&world);
    manifest.groups["nodes"]["maxSize"] = json!(5);
    world.update(&manifest, "--phase cluster --yes").exits(3).says(shown).writes_nothing();

    for (position, kind) in kinds.iter().enumerate() {
        let ran = world
            .update(&manifest, &format!("--phase cluster --yes --lifecycle-overrides {kind}=ExistsAndWarnIfChanges"));
        let ran = ran.exits(0).says("is left as it is").says(shown);
        assert_eq!(ran.writes(), ["autoscaling:UpdateAutoScalingGroup"][position.min(1)..]);
    }
    world.update(&manifest, "--phase network --detailed-exitcode").exits(2);
    world.update(&manifest, "--phase network --yes").exits(0).says("1 updated");
    world.update(&manifest, "--phase cluster --yes").changes_nothing();
}

#[test]
fn a_changed_route() {
    drift_is_caught_tolerated_and_repaired(&["Route", "aws.routes"], "0.0.0.0/0: igw-", |world| {
        let (table, gateway) =
            (world.made("RouteTables", "private_table/us-east-1a"), world.made("InternetGateways", "internet_gateway"));
        let route = json!({"RouteTableId": table["RouteTableId"], "DestinationCidrBlock": "0.0.0.0/0"});
        world.aws("ec2.delete_route", route.clone());
        let mut route = route;
        route["GatewayId"] = gateway["InternetGatewayId"].clone();
        world.aws("ec2.create_route", route);
    });
}

#[test]
fn a_changed_rule_which_a_warn_only_group_leaves_alone_too() {
    drift_is_caught_tolerated_and_repaired(
        &["SecurityGroupRule", "SecurityGroup"],
        "peer: 198.51.100.0/24, ports: 443",
        |world| {
            let rule = world
                .all("SecurityGroupRules")
                .into_iter()
                .find(|rule| rule["CidrIpv4"] == "198.51.100.0/24" && rule["FromPort"] == 443)
                .unwrap();
            let wider = json!({"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "CidrIpv4": "0.0.0.0/0"});
            let rules = json!([{"SecurityGroupRuleId": rule["SecurityGroupRuleId"], "SecurityGroupRule": wider}]);
            world.aws(
                "ec2.modify_security_group_rules",
                json!({"GroupId": rule["GroupId"], "SecurityGroupRules": rules}),
            );
        },
    );
}

#[test]
fn a_team_without_other_rights_removes_its_leftover_once_the_cluster_phase_has_let_go() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.groups["jump"] = json!({"role": "Bastion", "subnets": ["main"]});
    world.apply(&manifest);
    manifest.groups["jump"] = Json::Null;

    let only_iam = |call: &Call| (!["iam", "sts"].contains(&call.service())).then_some(Reply::DENIED);
    world.proxy.intercept(only_iam);
    world
        .update(&manifest, "--phase iam --prune --yes")
        .exits(0)
        .says("the cluster phase may still use it")
        .writes_nothing();
    world.proxy.intercept(|_| None);
    world.update(&manifest, "--phase network --prune --yes").exits(0).says("still uses it");
    world.update(&manifest, "--phase cluster --prune --yes").exits(0);
    world.proxy.intercept(only_iam);
    world.update(&manifest, "--phase iam --yes").exits(0).says("2 deleted");
}

#[test]
fn denied_access_fails_at_once_unless_the_lifecycle_allows_it() {
    let (world, manifest) = (World::new(), Manifest::public());
    world.proxy.intercept(|call| (call.action == "iam:CreateRole").then_some(Reply::DENIED));
    let ran = world
        .update(&manifest, "--phase iam --yes")
        .exits(1)
        .says("`role/nodes`: iam:CreateRole: AccessDenied")
        .says("req-1");
    assert_eq!(ran.says("skipped: instance_profile/").writes().len(), 2);

    world.proxy.intercept(|call| (call.service() == "iam").then_some(Reply::DENIED));
    world.update(&manifest, "--yes").exits(1).says("access is denied").writes_nothing();
    let lenient = "--lifecycle-overrides IAMRole=WarnIfInsufficientAccess,IAMInstanceProfile=WarnIfInsufficientAccess";
    world.update(&manifest, &format!("--yes {lenient}")).exits(0).says("`role/nodes` cannot be read");
    assert_eq!(world.all("AutoScalingGroups").len(), 2);
}

#[test]
fn the_default_store_is_warned_of_when_work_is_shared() {
    let world = World::new();
    world.write("cluster.yaml", &Manifest::public().yaml());
    let apply = "update cluster -f cluster.yaml --phase iam --yes";
    world.run(world.command(apply).env_remove("PROV_STATE_STORE")).exits(0).says("only the default");
    assert!(world.path(".local/share/prov/prov/clusters/test.example.com/cluster.json").exists());
}
