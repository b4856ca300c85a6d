//! Where AWS behaves otherwise than moto does.

use crate::support::*;

fn balancer(world: &World) -> Json {
    world.made("LoadBalancers", "load_balancer/api")
}

fn count(ran: &Ran, action: &str) -> usize {
    ran.writes().iter().filter(|write| write.ends_with(action)).count()
}

fn add_utility_subnet(manifest: &mut Manifest, name: &str, zone: &str, cidr: &str) {
    manifest.add_subnet(json!({"name": name, "zone": zone, "type": "Utility", "cidr": cidr}));
}

fn in_zone(zone: &str) -> Manifest {
    let mut manifest = Manifest::public();
    manifest.spec["subnets"][0]["zone"] = json!(zone);
    manifest
}

#[test]
fn an_elastic_ip_is_released_once_its_nat_gateway_has_let_go() {
    let world = World::new();
    world.update(&Manifest::private(), "--phase network --yes").exits(0);
    world.set_weather(json!({"settling": 2}));
    let mut manifest = Manifest::private();
    let transit = world.aws("ec2.create_transit_gateway", json!({}));
    manifest.spec["subnets"][0]["egress"] = transit["TransitGateway"]["TransitGatewayId"].clone();
    // Unlike a delete, an update has no second round that would make up for a release that only seemed to succeed.
    let ran = world.update(&manifest, "--phase network --yes").exits(0);
    assert_eq!(world.all("Addresses"), [Json::Null; 0]);
    assert_eq!(count(&ran, "ReleaseAddress"), 3);
}

#[test]
fn a_failed_nat_gateway_that_stays_listed_holds_up_neither_an_update_nor_a_delete() {
    let world = World::new();
    let mut manifest = Manifest::private();
    // Gateways are listed by VPC, and this one outlasts the cluster.
    world.share_vpc(&mut manifest);
    world.set_weather(json!({"failing": ["CreateNatGateway"]}));
    world.update(&manifest, "--phase network --yes").exits(1).says("failed: Subnet has insufficient free addresses");
    world.set_weather(json!({}));
    world.update(&manifest, "--phase network --yes").exits(0);
    world.update(&manifest, "--phase network").changes_nothing();
    world.delete("--yes").exits(0).says("no longer stored");
    let states: Vec<String> = world.all("NatGateways").iter().map(|gateway| text(&gateway["State"])).collect();
    assert_eq!(states, ["failed"]);
}

#[test]
fn the_instances_of_a_warm_pool_go_with_the_cluster() {
    let world = World::new();
    let empty = world.inventory();
    let mut manifest = Manifest::public();
    manifest.groups["nodes"]["warmPool"] = json!({"minSize": 1});
    world.apply(&manifest);
    let subnet = world.made("Subnets", "subnet/main")["SubnetId"].clone();
    let launch = |pool: &str| {
        let tags = json!([{"ResourceType": "instance", "Tags": [{"Key": "WarmPoolOf", "Value": pool}]}]);
        let launch = json!({
            "ImageId": "ami-0000000000000a11d", "SubnetId": subnet, "MinCount": 1, "MaxCount": 1, "TagSpecifications": tags,
        });
        text(&world.aws("ec2.run_instances", launch)["Instances"][0]["InstanceId"])
    };
    let own = launch(&format!("nodes.{NAME}"));
    let foreign = launch("another-group");
    world.delete("").says(&foreign).never_says(&own);
    world.aws("ec2.terminate_instances", json!({"InstanceIds": [foreign]}));
    world.delete("--yes").exits(0).says("no longer stored");
    assert_eq!(world.inventory(), empty);
}

#[test]
fn a_failed_load_balancer_fails_the_run_and_the_next_replaces_it() {
    let world = World::new();
    let manifest = Manifest::private();
    world.set_weather(json!({"failing": ["CreateLoadBalancer"], "settling": 2}));
    let ran = world.update(&manifest, "--yes").exits(1).says("failed: AWS could not set it up");
    assert_eq!(count(&ran, "CreateListener"), 0);
    world.set_weather(json!({}));
    world.apply(&manifest);
    assert_eq!(world.all("LoadBalancers").len(), 1);
    assert_eq!(balancer(&world)["State"]["Code"], "active");
}

#[test]
fn a_load_balancer_turns_internal_while_its_target_group_is_still_taken() {
    let world = World::new();
    let mut manifest = Manifest::private();
    world.apply(&manifest);
    world.set_weather(json!({"settling": 2}));
    manifest.spec["api"]["loadBalancer"]["type"] = json!("Internal");
    assert_eq!(count(&world.apply(&manifest), "CreateListener"), 3);
    assert_eq!(balancer(&world)["Scheme"], "internal");
    world.update(&manifest, "").changes_nothing();
}

#[test]
fn a_load_balancer_changes_its_subnet_in_a_zone_in_steps() {
    let world = World::new();
    let mut manifest = Manifest::private();
    world.apply(&manifest);
    let arn = balancer(&world)["LoadBalancerArn"].clone();
    world.set_weather(json!({"settling": 2}));

    add_utility_subnet(&mut manifest, "new-a", "us-east-1a", "10.0.3.0/24");
    manifest.spec["api"]["loadBalancer"]["subnets"] = json!([{"name": "new-a"}]);
    world.update(&manifest, "--yes").exits(1).says("only zone, us-east-1a").says("a second zone").writes_nothing();

    add_utility_subnet(&mut manifest, "new-b", "us-east-1b", "10.0.4.0/24");
    manifest.spec["api"]["loadBalancer"]["subnets"] = json!([{"name": "new-a"}, {"name": "new-b"}]);
    let ran = world.apply(&manifest).says("it leaves us-east-1a for a few minutes");
    assert_eq!(count(&ran, "SetSubnets"), 3);

    let address = world.aws("ec2.allocate_address", json!({"Domain": "vpc"}))["AllocationId"].clone();
    manifest.spec["api"]["loadBalancer"]["subnets"][0]["allocationId"] = address.clone();
    assert_eq!(count(&world.apply(&manifest), "SetSubnets"), 2);
    let moved = balancer(&world);
    assert_eq!(moved["LoadBalancerArn"], arn);
    let zone = items(&moved["AvailabilityZones"]).into_iter().find(|zone| zone["ZoneName"] == "us-east-1a").unwrap();
    assert_eq!(zone["SubnetId"], world.made("Subnets", "subnet/new-a")["SubnetId"]);
    assert_eq!(zone["LoadBalancerAddresses"][0]["AllocationId"], address);
    world.update(&manifest, "").changes_nothing();
}

#[test]
fn addresses_and_lifetimes_are_read_from_aws_and_the_tags_that_once_held_them_mean_nothing() {
    let world = World::new();
    let mut manifest = Manifest::public();
    let subnets = json!([{"name": "main", "privateIPv4Address": "10.0.1.200"}]);
    manifest.spec["api"] = json!({"loadBalancer": {"type": "Internal", "subnets": subnets}});
    manifest.groups["nodes"]["maxInstanceLifetime"] = json!("48h");
    world.apply(&manifest);
    let group = || world.made("AutoScalingGroups", "group/nodes");
    let address_tag = format!("prov/address/{}", text(&world.made("Subnets", "subnet/main")["SubnetId"]));
    assert_eq!(tag(&balancer(&world), &address_tag), None);
    assert_eq!(tag(&group(), "prov/max-instance-lifetime"), None);
    world.update(&manifest, "").changes_nothing();

    // These are the tags that earlier releases wrote.
    let name = format!("nodes.{NAME}");
    let tags = json!([{"Key": address_tag, "Value": "10.0.1.200"}]);
    world.aws("elbv2.add_tags", json!({"ResourceArns": [balancer(&world)["LoadBalancerArn"]], "Tags": tags}));
    let tags = json!([{
        "ResourceId": name, "ResourceType": "auto-scaling-group", "PropagateAtLaunch": false,
        "Key": "prov/max-instance-lifetime", "Value": "172800",
    }]);
    world.aws("autoscaling.create_or_update_tags", json!({"Tags": tags}));
    world.update(&manifest, "").changes_nothing();

    world.aws("autoscaling.update_auto_scaling_group", json!({"AutoScalingGroupName": name, "MaxInstanceLifetime": 0}));
    assert_eq!(world.apply(&manifest).writes(), ["autoscaling:UpdateAutoScalingGroup"]);
    assert_eq!(group()["MaxInstanceLifetime"], 172_800);
}

#[test]
fn roles_in_the_european_sovereign_cloud_trust_the_usual_principal() {
    let world = World::new();
    let ran = world.update(&in_zone("eusc-de-east-1a"), "--phase iam --yes").exits(0);
    let created = ran.calls.iter().find(|call| call.action == "iam:CreateRole").unwrap();
    assert!(created.parameters["AssumeRolePolicyDocument"].contains(r#""ec2.amazonaws.com""#));
}

#[test]
fn the_default_image_comes_from_canonicals_account_in_each_partition() {
    for (zone, image, owner) in [
        ("us-gov-west-1a", "ami-0000000000000a12d", "513442679011"),
        ("cn-north-1a", "ami-0000000000000a13d", "837727238323"),
    ] {
        let world = World::new();
        world.update(&in_zone(zone), "-o json").exits(0).says(image);
        world.update(&in_zone(zone), "--target terraform --out tf").exits(0);
        assert!(world.read("tf/kubernetes.tf").contains(owner));
    }
}
