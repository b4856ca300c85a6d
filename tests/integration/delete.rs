use crate::support::*;

fn is_stored(world: &World) -> bool {
    world.prov(&format!("get cluster {NAME}")).code == 0
}

#[test]
fn shared_resources_are_left_as_they_were() {
    let (world, mut manifest) = (World::new(), Manifest::private());
    let vpc = world.share_vpc(&mut manifest);
    let address = || world.aws("ec2.allocate_address", json!({"Domain": "vpc"}))["AllocationId"].clone();
    let utility = world.create_subnet(&vpc, "10.0.2.0/24");
    world.aws(
        "ec2.create_tags",
        json!({"Resources": [utility], "Tags": [{"Key": "kubernetes.io/role/elb", "Value": "1"}]}),
    );
    let gateway = world.aws("ec2.create_nat_gateway", json!({"SubnetId": utility, "AllocationId": address()}))["NatGateway"]["NatGatewayId"].clone();
    let firewall = world.aws("ec2.create_security_group", json!({"GroupName": "theirs", "Description": "theirs", "VpcId": vpc}))["GroupId"].clone();
    manifest.spec["subnets"][0]["egress"] = address();
    manifest.spec["subnets"][1]["id"] = json!(utility);
    manifest.add_subnet(
        json!({"name": "other", "zone": "us-east-1b", "type": "Private", "cidr": "10.0.3.0/24", "egress": gateway}),
    );
    manifest.groups["nodes"]["securityGroupOverride"] = firewall;

    let subnet = || world.all("Subnets").into_iter().find(|subnet| subnet["SubnetId"] == utility).unwrap();
    let before = (world.inventory(), subnet()["Tags"].clone());
    world.apply(&manifest);
    assert_eq!(tag(&subnet(), &format!("kubernetes.io/cluster/{NAME}")).as_deref(), Some("shared"));
    world.delete("").exits(0).says("preview").writes_nothing();
    world.delete("--yes").exits(0);
    assert_eq!((world.inventory(), subnet()["Tags"].clone()), before);
    assert!(!is_stored(&world));
}

#[test]
fn a_vpc_that_the_manifest_now_names_by_id_is_no_longer_deleted() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    world.update(&manifest, "--phase network --yes").exits(0);
    manifest.spec["networkID"] = world.made("Vpcs", "vpc")["VpcId"].clone();
    world.update(&manifest, "--phase network --yes").changes_nothing();
    assert!(!world.delete("--yes").exits(0).writes().contains(&"ec2:DeleteVpc"));
}

#[test]
fn clusters_with_the_same_or_a_longer_name_are_left() {
    let (world, manifest) = (World::new(), Manifest::public());
    world.apply(&Manifest { name: format!("{NAME}.au"), ..Manifest::public() });
    let mut before = world.inventory();
    world.apply(&manifest);

    let ours = world.inventory();
    let tags = [
        (format!("kubernetes.io/cluster/{NAME}"), "owned"),
        ("prov/cluster".into(), "another-id"),
        ("prov/task".into(), "vpc"),
        ("prov/phase".into(), "network"),
    ];
    let tags: Vec<Json> = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
    world.aws("ec2.create_tags", json!({"Resources": [world.create_vpc("10.0.0.0/16")], "Tags": tags}));
    before.extend(world.inventory().into_iter().filter(|resource| !ours.contains(resource)));
    before.sort();

    world.delete("--yes").exits(0).says("left as they are");
    assert_eq!(world.inventory(), before);
}

#[test]
fn another_accounts_credentials_are_refused_and_the_cluster_stays_stored_until_nothing_is_left() {
    let world = World::new();
    let before = world.inventory();
    world.apply(&Manifest::public());
    let role = json!({"RoleArn": "arn:aws:iam::999999999999:role/other", "RoleSessionName": "test"});
    let other = &world.aws("sts.assume_role", role)["Credentials"];
    let mut command = world.command(&format!("delete cluster {NAME} --yes"));
    command
        .env("AWS_ACCESS_KEY_ID", text(&other["AccessKeyId"]))
        .env("AWS_SECRET_ACCESS_KEY", text(&other["SecretAccessKey"]));
    world.run(&mut command).exits(1).says("account 123456789012, but this run is in 999999999999").writes_nothing();

    world.proxy.intercept(|call| (call.action == "ec2:DeleteVpc").then_some(Reply::DENIED));
    world.delete("--yes").exits(1).says("ec2:DeleteVpc");
    assert!(is_stored(&world));
    world.proxy.intercept(|_| None);
    world.delete("--yes").exits(0).says("1 deleted");
    assert_eq!((world.inventory(), is_stored(&world)), (before, false));
}

#[test]
fn someone_elses_interface_or_peering_stops_the_delete_by_name() {
    let world = World::new();
    world.apply(&Manifest::public());
    let subnet = &world.made("Subnets", "subnet/main");
    let interface =
        world.aws("ec2.create_network_interface", json!({"SubnetId": subnet["SubnetId"], "Description": "a database"}));
    let interface = &interface["NetworkInterface"]["NetworkInterfaceId"];
    world.delete("--yes").exits(1).says(&format!("{} (a database)", text(interface))).writes_nothing();
    world.aws("ec2.delete_network_interface", json!({"NetworkInterfaceId": interface}));

    let peering = world.aws(
        "ec2.create_vpc_peering_connection",
        json!({"VpcId": world.create_vpc("10.9.0.0/16"), "PeerVpcId": subnet["VpcId"]}),
    );
    world
        .delete("--yes")
        .exits(1)
        .says(&text(&peering["VpcPeeringConnection"]["VpcPeeringConnectionId"]))
        .writes_nothing();
    assert!(is_stored(&world));
}

#[test]
fn kubernetess_balancers_go_and_its_volumes_stay_unless_told() {
    for (flags, volumes_left) in [("--yes", 1), ("--yes --delete-volumes", 0)] {
        let (world, manifest) = (World::new(), Manifest::public());
        let before = world.inventory();
        world.apply(&manifest);
        let (subnet, owned) = (
            world.made("Subnets", "subnet/main"),
            json!({"Key": format!("kubernetes.io/cluster/{NAME}"), "Value": "owned"}),
        );
        let of_service = json!([owned, {"Key": "kubernetes.io/service-name", "Value": "default/web"}]);
        let tagged = |kind: &str, tags: Json| json!([{"ResourceType": kind, "Tags": tags}]);

        let group = json!({"GroupName": "k8s-elb-a1", "Description": "web", "VpcId": subnet["VpcId"], "TagSpecifications": tagged("security-group", json!([owned]))});
        let group = world.aws("ec2.create_security_group", group)["GroupId"].clone();
        let rule = json!([{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}]);
        world.aws(
            "ec2.authorize_security_group_ingress",
            json!({"GroupId": world.made("SecurityGroups", "security_group/nodes")["GroupId"], "IpPermissions": rule}),
        );
        let listeners = json!([{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}]);
        let classic = json!({"LoadBalancerName": "a1", "Listeners": listeners, "Subnets": [subnet["SubnetId"]], "SecurityGroups": [group], "Tags": of_service});
        world.aws("elb.create_load_balancer", classic);
        world.aws(
            "elbv2.create_load_balancer",
            json!({"Name": "a2", "Type": "network", "Subnets": [subnet["SubnetId"]], "Tags": of_service}),
        );
        world.aws(
            "elbv2.create_target_group",
            json!({"Name": "a2", "Protocol": "TCP", "Port": 30080, "VpcId": subnet["VpcId"], "Tags": of_service}),
        );
        let claim = tagged("volume", json!([owned, {"Key": "kubernetes.io/created-for/pvc/name", "Value": "data"}]));
        let volume = text(
            &world.aws(
                "ec2.create_volume",
                json!({"AvailabilityZone": "us-east-1a", "Size": 1, "TagSpecifications": claim}),
            )["VolumeId"],
        );

        world.update(&manifest, "--yes").changes_nothing();
        world.delete(flags).exits(0).says(&volume).says("no longer stored");
        assert_eq!(world.aws("elb.describe_load_balancers", json!({}))["LoadBalancerDescriptions"], json!([]));
        let left: Vec<String> = world.inventory().into_iter().filter(|resource| !before.contains(resource)).collect();
        assert_eq!(left, [format!("Volumes {volume}")][..volumes_left]);
    }
}

#[test]
fn delete_obeys_phases_and_lifecycles() {
    let world = World::new();
    let before = world.inventory();
    world.apply(&Manifest::private());
    world
        .delete("--yes --phase network")
        .exits(1)
        .says("of the cluster phase still uses it")
        .writes_nothing()
        .says("delete the cluster phase first, with `prov delete cluster test.example.com --phase cluster`")
        .never_says("remove that first");
    assert!(
        world
            .delete("--yes --phase cluster")
            .exits(0)
            .says("stays in the state store")
            .calls
            .iter()
            .all(|call| call.service() != "iam")
    );
    world.delete("--yes --lifecycle-overrides IAMRole=Ignore").exits(0).says("stays in the state store");
    assert_eq!(world.inventory().len(), before.len() + 2);
    world.delete("--yes --phase iam").exits(0).says("no longer stored");
    assert_eq!(world.inventory(), before);
}

#[test]
fn the_interfaces_that_a_pod_network_leaves_are_no_name_conflict_and_go_with_the_cluster() {
    let (world, manifest) = (World::new(), Manifest::public());
    let before = world.inventory();
    world.apply(&manifest);
    let owned = json!({"Key": format!("kubernetes.io/cluster/{NAME}"), "Value": "owned"});
    let of_vpc_cni = json!([owned, {"Key": "node.k8s.amazonaws.com/instance_id", "Value": "i-0123"}]);
    for tags in [of_vpc_cni, json!([owned])] {
        let interface = json!({
            "SubnetId": world.made("Subnets", "subnet/main")["SubnetId"],
            "Groups": [world.made("SecurityGroups", "security_group/nodes")["GroupId"]],
            "TagSpecifications": [{"ResourceType": "network-interface", "Tags": tags}],
        });
        world.aws("ec2.create_network_interface", interface);
    }
    world.update(&manifest, "--yes").changes_nothing().never_says("warning");
    world.set_weather(json!({"strict": true}));
    world.delete("--yes").exits(0);
    assert_eq!(world.inventory(), before);
}
