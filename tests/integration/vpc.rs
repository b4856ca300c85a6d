//! What `spec.prov` adds to a VPC on AWS: endpoints, flow logs, one NAT gateway, transit gateways and DHCP options.

use crate::support::*;

const FORMAT: &str = "${srcaddr} ${dstaddr}";
const QUICKLY: &str = "--yes --wait-after-all-tasks-failed 200ms";
/// What only these features call.
const OPTIONAL: [&str; 5] = ["VpcEndpointServices", "CreateVpcEndpoint", "FlowLogs", "VpcAttachment", "DhcpOptions"];

fn two_zones() -> Manifest {
    let mut manifest = Manifest::private();
    manifest.spec["api"] = json!({"dns": {}});
    manifest.add_subnet(json!({"name": "b", "zone": "us-east-1b", "type": "Private", "cidr": "10.0.3.0/24"}));
    manifest.add_subnet(json!({"name": "utility-b", "zone": "us-east-1b", "type": "Utility", "cidr": "10.0.4.0/24"}));
    manifest
}

/// Makes what other teams own, and returns a cluster that uses it all, with a third zone that has no way out.
fn production(world: &World) -> Manifest {
    world.aws("s3.create_bucket", json!({"Bucket": "logs"}));
    let gateway = &world.aws("ec2.create_transit_gateway", json!({}))["TransitGateway"]["TransitGatewayId"];
    let policy = json!({"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:Get*", "Resource": "*"}]});
    let mut manifest = two_zones();
    manifest.add_subnet(
        json!({"name": "closed", "zone": "us-east-1c", "type": "Private", "cidr": "10.0.5.0/24", "egress": "None"}),
    );
    manifest.spec["subnets"][0]["additionalRoutes"] = json!([{"cidr": "10.64.0.0/10", "target": gateway}]);
    manifest.spec["prov"] = json!({
        "vpcEndpoints": [{"service": "s3", "policy": policy.to_string()}, "dynamodb", "sts"],
        "flowLogs": {"bucket": "s3://logs/vpc", "format": FORMAT},
        "natGatewayZone": "us-east-1a",
        "transitGateways": [gateway],
        "dhcpOptions": {"domainName": "corp.example.com"},
    });
    manifest
}

fn listed(world: &World, method: &str, list: &str) -> Vec<Json> {
    let mut all = items(&world.aws(&format!("ec2.{method}"), json!({}))[list]);
    all.retain(|one| one["State"] != "deleted" && tag(one, "prov/task").is_some());
    all
}

/// How many endpoints, flow logs, attachments and sets of DHCP options prov has.
fn extras(world: &World) -> [usize; 4] {
    [
        ("describe_vpc_endpoints", "VpcEndpoints"),
        ("describe_flow_logs", "FlowLogs"),
        ("describe_transit_gateway_vpc_attachments", "TransitGatewayVpcAttachments"),
        ("describe_dhcp_options", "DhcpOptions"),
    ]
    .map(|(method, list)| listed(world, method, list).len())
}

fn routes(world: &World, zone: &str) -> Vec<Json> {
    items(&world.made("RouteTables", &format!("private_table/{zone}"))["Routes"])
}

fn way_out(world: &World, zone: &str) -> Option<String> {
    let routes = routes(world, zone);
    routes.iter().find(|route| route["DestinationCidrBlock"] == "0.0.0.0/0").map(|route| text(&route["NatGatewayId"]))
}

#[track_caller]
fn assert_in_order(ran: &Ran, first: &str, second: &str) {
    let writes = ran.writes();
    let last_of_first = writes.iter().rposition(|action| *action == first).unwrap();
    assert!(last_of_first < writes.iter().position(|action| *action == second).unwrap(), "{writes:?}");
}

#[test]
fn the_network_team_adds_all_to_a_vpc_changes_it_and_takes_it_away_again() {
    let (world, plain) = (World::new(), two_zones());
    let mut manifest = production(&world);
    let empty = world.inventory();
    let update = |manifest: &Manifest, flags: &str| world.update(manifest, &format!("--phase network {flags}"));
    let built = update(&plain, "--yes").exits(0);
    let calls = format!("{:?} {}", built.calls, world.policy("-f cluster.yaml --phase network"));
    assert_eq!(OPTIONAL.iter().find(|part| calls.contains(**part)), None);

    // The VPC has a set like the one that kops makes.
    let vpc = world.made("Vpcs", "vpc")["VpcId"].clone();
    let tags = json!([{"Key": format!("kubernetes.io/cluster/{NAME}"), "Value": "owned"}]);
    let set = json!({
        "DhcpConfigurations": [{"Key": "domain-name", "Values": ["ec2.internal"]}],
        "TagSpecifications": [{"ResourceType": "dhcp-options", "Tags": tags}],
    });
    let of_kops = world.aws("ec2.create_dhcp_options", set)["DhcpOptions"]["DhcpOptionsId"].clone();
    world.aws("ec2.associate_dhcp_options", json!({"VpcId": vpc, "DhcpOptionsId": of_kops}));

    world.set_weather(json!({"slowness": 0.3}));
    let added = update(&manifest, QUICKLY).exits(0).says("open connections are cut");
    assert_in_order(&added, "ec2:ReplaceRoute", "ec2:DeleteNatGateway");
    assert!(added.calls.iter().all(|call| !call.action.starts_with("iam:")));
    update(&manifest, "--strict-drift").changes_nothing().never_says("pl-");
    assert_eq!((extras(&world), world.all("NatGateways").len()), ([3, 1, 1, 1], 1));
    assert_eq!(way_out(&world, "us-east-1a"), way_out(&world, "us-east-1b"));
    assert_eq!(way_out(&world, "us-east-1c"), None);
    let to_services =
        routes(&world, "us-east-1c").into_iter().filter(|route| route["DestinationPrefixListId"].is_string());
    assert_eq!(to_services.count(), 2);
    let endpoints = listed(&world, "describe_vpc_endpoints", "VpcEndpoints");
    let sts = endpoints.iter().find(|endpoint| endpoint["ServiceName"] == "com.amazonaws.us-east-1.sts").unwrap();
    assert_eq!((items(&sts["SubnetIds"]).len(), &sts["PrivateDnsEnabled"]), (3, &json!(true)));
    let log = &listed(&world, "describe_flow_logs", "FlowLogs")[0];
    assert_eq!((&log["LogDestination"], &log["LogFormat"]), (&json!("arn:aws:s3:::logs/vpc/"), &json!(FORMAT)));

    // A zone goes in the same run in which the endpoints and the attachment let go of it.
    manifest.spec["subnets"].as_array_mut().unwrap().pop();
    manifest.spec["prov"]["dhcpOptions"]["ntpServers"] = json!(["169.254.169.123"]);
    let changed = update(&manifest, QUICKLY).exits(0).never_says("is not deleted");
    assert_in_order(&changed, "ec2:AssociateDhcpOptions", "ec2:DeleteDhcpOptions");
    assert_eq!(extras(&world), [3, 1, 1, 1]);

    let removed = update(&plain, QUICKLY).exits(0).never_says("pl-").never_says("is not deleted");
    assert_in_order(&removed, "ec2:CreateNatGateway", "ec2:ReplaceRoute");
    assert_eq!((extras(&world), &world.made("Vpcs", "vpc")["DhcpOptionsId"]), ([0; 4], &of_kops));
    assert_ne!(way_out(&world, "us-east-1a"), way_out(&world, "us-east-1b"));
    let calls = format!("{:?}", update(&plain, "").changes_nothing().calls);
    assert_eq!(OPTIONAL.iter().find(|part| calls.contains(**part)), None);
    world.set_weather(json!({}));
    world.delete("--yes").exits(0);
    assert_eq!(world.inventory(), empty);
}

#[test]
fn what_only_the_cloud_knows_stops_a_run_with_its_cause() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    let gateway = &world.aws("ec2.create_transit_gateway", json!({}))["TransitGateway"]["TransitGatewayId"];
    manifest.spec["prov"] = json!({"vpcEndpoints": ["stss"]});
    world.update(&manifest, "--phase network --yes").exits(3).says("(stss, Interface) does not exist").writes_nothing();
    manifest.spec["prov"] = json!({"flowLogs": "absent"});
    world.update(&manifest, "--phase network --yes").exits(1).says("absent does not exist");

    manifest.spec["prov"] = json!({"transitGateways": [gateway]});
    manifest.add_subnet(json!({"name": "inner", "zone": "us-east-1a", "type": "Private", "egress": gateway}));
    world.write("cluster.yaml", &manifest.yaml());
    world.set_weather(json!({"needs_acceptance": true}));
    let waited = world.prov("update cluster -f cluster.yaml --phase network --yes --max-task-duration 1s").exits(1);
    assert!(!waited.says("must accept tgw-attach-").writes().contains(&"ec2:CreateRoute"));
    world.update(&manifest, "--phase network").exits(0).says("accept-transit-gateway-vpc-attachment");
    world.set_weather(json!({}));
    world.update(&manifest, "--phase network --yes").exits(0);
    assert!(routes(&world, "us-east-1a").iter().any(|route| route["TransitGatewayId"] == *gateway));
}

#[test]
fn a_shared_vpc_keeps_its_owners_endpoint() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    let vpc = world.share_vpc(&mut manifest);
    world.aws("ec2.associate_vpc_cidr_block", json!({"VpcId": vpc, "CidrBlock": "10.1.0.0/16"}));
    let subnet = world.create_subnet(&vpc, "10.1.1.0/24");
    world.aws("ec2.modify_vpc_attribute", json!({"VpcId": vpc, "EnableDnsHostnames": {"Value": true}}));
    let service = "com.amazonaws.us-east-1.sts";
    let theirs = json!({"VpcId": vpc, "ServiceName": service, "VpcEndpointType": "Interface", "SubnetIds": [subnet]});
    world.aws("ec2.create_vpc_endpoint", theirs);
    manifest.spec["subnets"][0]["id"] = json!(subnet);
    manifest.spec["subnets"][0]["cidr"] = Json::Null;
    manifest.spec["prov"] = json!({"vpcEndpoints": ["sts"]});
    world.update(&manifest, "--phase network --yes").exits(1).says("collides with aws.vpc_endpoint").writes_nothing();

    manifest.spec["prov"] = json!({"vpcEndpoints": ["ec2"]});
    world.update(&manifest, "--phase network --yes").exits(0);
    let admitted = world.made("SecurityGroups", "endpoint_group")["IpPermissions"].to_string();
    assert!(admitted.contains("10.1.1.0/24"), "{admitted}");
    world.update(&manifest, "--phase network").changes_nothing();
    world.delete("--yes").exits(0);
    let mut left = items(&world.aws("ec2.describe_vpc_endpoints", json!({}))["VpcEndpoints"]);
    left.retain(|endpoint| endpoint["State"] != "deleted");
    assert_eq!(left.iter().map(|endpoint| text(&endpoint["ServiceName"])).collect::<Vec<_>>(), [service]);
}

#[test]
#[ignore = "scripts/test-all-cases runs it"]
fn faults_leave_one_of_each() {
    let world = World::new();
    let manifest = production(&world);
    let empty = world.inventory();
    for seed in 1..=3 {
        world.set_weather(json!({"seed": seed, "faulty": 0.15, "page": 3, "lag": 0.3, "slowness": 0.3}));
        world.update(&manifest, &format!("--phase network {QUICKLY}")).exits(0);
        assert_eq!(extras(&world), [3, 1, 1, 1]);
        world.delete(QUICKLY).exits(0);
        assert_eq!((extras(&world), &world.inventory()), ([0; 4], &empty));
    }
}

#[test]
#[ignore = "scripts/test-all-cases runs it"]
fn the_network_teams_policy_is_enough_to_add_and_to_remove_all() {
    let world = World::new();
    let mut manifest = production(&world);
    let mut changed = manifest.clone();
    changed.spec["subnets"].as_array_mut().unwrap().pop();
    changed.spec["prov"]["dhcpOptions"] = json!({});
    changed.spec["prov"]["flowLogs"] = json!({"logGroup": "vpc", "role": "arn:aws:iam::123456789012:role/logs"});
    manifest.spec["prov"]["vpcEndpoints"][0] = json!("s3");
    for (number, step) in [&manifest, &changed, &manifest, &two_zones()].into_iter().enumerate() {
        world.set_weather(json!({}));
        world.write("cluster.yaml", &step.yaml());
        // Only the state store knows of what has left the manifest.
        world.prov("replace -f cluster.yaml --force").exits(0);
        let policy = world.policy(&format!("--name {NAME} --phase network"));
        assert!(policy.to_string().len() <= 6144, "{policy}");
        // parliament wants all of a call's resources in one statement. Another statement has the cluster's own, by tag.
        let split = ["ec2:AssociateDhcpOptions", "ec2:CreateTransitGatewayVpcAttachment"];
        let mut findings = policy_findings(std::slice::from_ref(&policy));
        findings.retain(|finding| {
            !split.iter().any(|action| finding.starts_with(&format!("RESOURCE_MISMATCH: [{{'action': '{action}'")))
        });
        assert_eq!(findings, [""; 0]);
        let team = world.user(&format!("team{number}"), &policy);
        world.set_weather(json!({"rights": true}));
        team.prov(&world, "update cluster -f cluster.yaml --phase network --yes --max-task-duration 20s").exits(0);
    }
    assert_eq!(extras(&world), [0; 4]);
}

#[test]
#[ignore = "scripts/test-all-cases runs it"]
fn terraform_makes_what_prov_would() {
    if !World::has_tofu() {
        return;
    }
    let world = World::new();
    let manifest = production(&world);
    world.update(&manifest, "--phase network --target terraform --out tf --yes").exits(0);
    for command in ["fmt -check -diff", "init", "validate", "apply -auto-approve"] {
        world.tofu("tf", command).exits(0);
    }
    assert_eq!(extras(&world), [3, 1, 1, 1]);
    world.update(&manifest, "--phase network").changes_nothing();
}
