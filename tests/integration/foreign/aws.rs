//! Each sort of addition on AWS, and the permissions that it takes.

use super::*;

fn document(statements: Json) -> String {
    json!({"Version": "2012-10-17", "Statement": statements}).to_string()
}

fn add_backdoor(world: &World) {
    let everything = document(json!([{"Effect": "Allow", "Action": "*", "Resource": "*"}]));
    let policy = json!({"RoleName": format!("nodes.{NAME}"), "PolicyName": "backdoor", "PolicyDocument": everything});
    world.aws("iam.put_role_policy", policy);
}

/// Does what the cloud controller, the load balancer controller and the agent do.
fn act_as_kubernetes(world: &World) {
    let nodes = security_group(world, "security_group/nodes");
    for (port, description) in
        [(30080, "kubernetes.io/rule/nlb/client=a1"), (8080, "elbv2.k8s.aws/targetGroupBinding=shared")]
    {
        let range = json!({"CidrIp": "0.0.0.0/0", "Description": description});
        allow_in(world, &nodes, permission("tcp", port, "IpRanges", range));
    }
    let tags = json!([{"Key": format!("kubernetes.io/cluster/{NAME}"), "Value": "owned"}]);
    let group = json!({
        "GroupName": "k8s-elb-a2",
        "Description": "for a Service",
        "VpcId": world.made("Vpcs", "vpc")["VpcId"],
        "TagSpecifications": [{"ResourceType": "security-group", "Tags": tags}],
    });
    let group = world.aws("ec2.create_security_group", group);
    allow_in(world, &nodes, json!({"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group["GroupId"]}]}));
    route_to_instance(world, "100.96.1.0/24");
}

fn route_to_instance(world: &World, cidr: &str) -> String {
    let instance = &world.all("AutoScalingGroups")[0]["Instances"][0]["InstanceId"];
    let table = &world.made("RouteTables", "private_table/us-east-1a")["RouteTableId"];
    world.aws("ec2.create_route", json!({"RouteTableId": table, "DestinationCidrBlock": cidr, "InstanceId": instance}));
    text(instance)
}

#[test]
fn every_addition_is_found_and_removed_and_what_kubernetes_manages_stays() {
    let (world, mut manifest) = (World::new(), Manifest::private());
    manifest.allow("node", "sqs:ReceiveMessage");
    world.apply(&manifest);
    act_as_kubernetes(&world);
    world.update(&manifest, "--strict-drift --detailed-exitcode").changes_nothing().never_says("warning");
    let before = world.inventory();

    let (masters, role) = (security_group(&world, "security_group/masters"), format!("nodes.{NAME}"));
    open_to_all(&world, &masters, 2379);
    allow_in(&world, &masters, permission("tcp", 22, "Ipv6Ranges", json!({"CidrIpv6": "::/0"})));
    allow_in(&world, &masters, permission("udp", 53, "PrefixListIds", json!({"PrefixListId": "pl-63a5400a"})));
    let mail = permission("tcp", 25, "IpRanges", json!({"CidrIp": "192.0.2.0/24"}));
    world.aws("ec2.authorize_security_group_egress", json!({"GroupId": masters, "IpPermissions": [mail]}));
    let instance = route_to_instance(&world, "192.0.2.0/24");
    add_backdoor(&world);
    let reads = document(json!([{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]));
    let policy = world.aws("iam.create_policy", json!({"PolicyName": "reads", "PolicyDocument": reads}));
    world.aws("iam.attach_role_policy", json!({"RoleName": role, "PolicyArn": policy["Policy"]["Arn"]}));
    let bucket = text(&world.all("Buckets")[0]["Name"]);
    let files = format!("arn:aws:s3:::{bucket}/*");
    let statement = |principal: &str| json!({"Effect": "Allow", "Principal": {"AWS": principal}, "Action": "s3:GetObject", "Resource": files});
    let statements = json!([statement("111111111111"), statement("222222222222")]);
    world.aws("s3.put_bucket_policy", json!({"Bucket": bucket, "Policy": document(statements)}));
    let listener = json!({
        "LoadBalancerArn": world.all("LoadBalancers")[0]["LoadBalancerArn"],
        "Protocol": "TCP",
        "Port": 8080,
        "DefaultActions": [{"Type": "forward", "TargetGroupArn": world.all("TargetGroups")[0]["TargetGroupArn"]}],
    });
    world.aws("elbv2.create_listener", listener);

    world.update(&manifest, "--detailed-exitcode").changes_nothing();
    world.update(&manifest, "--phase cluster --yes").changes_nothing();
    let target_group = text(&world.all("TargetGroups")[0]["TargetGroupName"]);
    let expected = [
        format!("bucket: bucket policy statement, which allows s3:GetObject on {files} to 111111111111"),
        format!("bucket: bucket policy statement, which allows s3:GetObject on {files} to 222222222222"),
        format!("load_balancer/api: listener on port 8080 to target group {target_group}"),
        format!("private_routes/us-east-1a: route to 192.0.2.0/24 through {instance}"),
        format!("role/nodes: attached policy arn:aws:iam::{ACCOUNT}:policy/reads"),
        "role/nodes: inline policy `backdoor`, which allows * on *".into(),
        "rules/masters: egress tcp 25 to 192.0.2.0/24".into(),
        "rules/masters: ingress tcp 22 from ::/0".into(),
        "rules/masters: ingress tcp 2379 from 0.0.0.0/0".into(),
        "rules/masters: ingress udp 53 from pl-63a5400a".into(),
    ];
    assert_eq!(previewed(&world, &manifest), expected);
    world.update(&manifest, "--strict-drift --phase cluster --yes").exits(3).writes_nothing();

    // Each team removes its own with the policy that prov prints.
    let teams = ["iam", "network"]
        .map(|phase| (phase, world.user(phase, &world.policy(&format!("-f cluster.yaml --phase {phase}")))));
    world.set_weather(json!({"rights": true}));
    for (phase, team) in &teams {
        team.prov(&world, &format!("update cluster {NAME} --phase {phase} --strict-drift --yes")).exits(0);
    }
    world.set_weather(json!({"rights": false}));
    manifest.spec["prov"] = json!({"driftExceptions": [{"task": "bucket", "pattern": "* to 111111111111"}]});
    let removal = world.update(&manifest, "--strict-drift --yes").exits(0);
    assert_eq!(removal.writes().len(), 2, "{:?}", removal.writes());
    manifest.spec["prov"] = json!({});
    assert_eq!(previewed(&world, &manifest), expected[..1]);
    world.update(&manifest, "--strict-drift --yes").exits(0);
    world.update(&manifest, "--strict-drift").changes_nothing();

    assert_eq!(world.inventory(), before);
    let routes = world.made("RouteTables", "private_table/us-east-1a")["Routes"].to_string();
    assert!(routes.contains("100.96.1.0/24"), "{routes}");
}

#[test]
fn denied_reads_are_warned_of_once_and_the_run_goes_on() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.allow("node", "sqs:ReceiveMessage");
    world.apply(&manifest);
    add_backdoor(&world);
    world.proxy.intercept(|call| {
        let is_new = call.action == "iam:ListRolePolicies" || call.parameters.contains_key("policy");
        is_new.then_some(Reply::DENIED)
    });
    let ran = world.update(&manifest, "--strict-drift --detailed-exitcode").changes_nothing();
    for permission in ["iam:ListRolePolicies", "s3:GetBucketPolicy"] {
        assert_eq!(ran.stderr.matches(&format!("unchecked, since {permission} is denied")).count(), 1, "{ran:?}");
    }
    manifest.allow("node", "sqs:DeleteMessage");
    assert_eq!(world.update(&manifest, "--phase iam --yes").exits(0).writes(), ["iam:PutRolePolicy"]);
}

#[test]
fn a_shared_security_group_is_not_inspected() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    let vpc = world.share_vpc(&mut manifest);
    let group = json!({"GroupName": "theirs", "Description": "theirs", "VpcId": vpc});
    let shared = &world.aws("ec2.create_security_group", group)["GroupId"];
    manifest.groups["nodes"]["securityGroupOverride"] = shared.clone();
    world.update(&manifest, "--phase network --yes").exits(0);
    open_to_all(&world, shared, 22);
    open_to_all(&world, &security_group(&world, "security_group/masters"), 22);
    let plan = world.update(&manifest, "--phase network --strict-drift -o json").exits(0).json();
    assert_eq!(differences(&plan), ["rules/masters: ingress tcp 22 from 0.0.0.0/0"]);
}

#[test]
fn an_added_audience_is_foreign_and_a_removed_one_or_a_new_boundary_is_drift() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.spec["serviceAccountIssuerDiscovery"] =
        json!({"discoveryStore": "s3://discovery/demo", "enableAWSOIDCProvider": true});
    world.update(&manifest, "--phase iam --yes").exits(0);
    let providers = world.aws("iam.list_open_id_connect_providers", json!({}));
    let arn = &providers["OpenIDConnectProviderList"][0]["Arn"];
    let audiences = || {
        world.aws("iam.get_open_id_connect_provider", json!({"OpenIDConnectProviderArn": arn}))["ClientIDList"].clone()
    };
    let before = audiences();
    let audience = |name: &Json| json!({"OpenIDConnectProviderArn": arn, "ClientID": name});
    world.aws("iam.add_client_id_to_open_id_connect_provider", audience(&json!("other")));
    world.aws("iam.remove_client_id_from_open_id_connect_provider", audience(&before[0]));
    let nothing = document(json!([{"Effect": "Deny", "Action": "*", "Resource": "*"}]));
    let boundary = world.aws("iam.create_policy", json!({"PolicyName": "nothing", "PolicyDocument": nothing}));
    let bounded = json!({"RoleName": format!("nodes.{NAME}"), "PermissionsBoundary": boundary["Policy"]["Arn"]});
    world.aws("iam.put_role_permissions_boundary", bounded);

    let repair = world.update(&manifest, "--phase iam --yes").exits(0);
    let mut writes = repair.writes();
    writes.sort();
    assert_eq!(writes, ["iam:AddClientIDToOpenIDConnectProvider", "iam:DeleteRolePermissionsBoundary"]);
    let plan = world.update(&manifest, "--phase iam --strict-drift --yes -o json").exits(0).json();
    assert_eq!(differences(&plan), ["oidc_provider: audience `other`"]);
    assert_eq!(audiences(), before);
}

#[test]
fn every_format_lists_an_addition_and_the_exit_code_stays() {
    let (world, manifest) = (World::new(), Manifest::public());
    world.apply(&manifest);
    add_backdoor(&world);
    open_to_all(&world, &security_group(&world, "security_group/nodes"), 22);
    let rule = "ingress tcp 22 from 0.0.0.0/0";

    let document = world.update(&manifest, "--detailed-exitcode -o json").exits(0).json();
    assert_eq!(document["foreign"][0]["task"], "role/nodes");
    assert_eq!(document["foreign"][1], json!({"task": "rules/nodes", "what": rule}));
    for flags in ["", "--summary", "-o markdown", "--phase cluster"] {
        let preview = world.update(&manifest, &format!("--detailed-exitcode {flags}")).changes_nothing();
        preview.says("Added by others").says(&format!("rules/nodes: {rule}")).says("backdoor");
    }

    let mut silenced = manifest.clone();
    silenced.spec["prov"] = json!({"driftExceptions": [{"pattern": "*"}]});
    let comment = world.update(&silenced, "-o markdown").changes_nothing().never_says("backdoor").stdout;
    assert!(comment.contains("this adds the drift exception"), "{comment}");
}
