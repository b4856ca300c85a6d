//! prov against a cloud that throttles, fails, forgets and refuses.

use std::time::Instant;

use crate::support::*;

fn prepared() -> World {
    let world = World::new();
    world.create_zone("example.com");
    world.aws("s3.create_bucket", json!({"Bucket": "team-state"}));
    world.write("cluster.yaml", &Manifest::varied().yaml());
    world
}

#[test]
fn with_a_fifth_of_all_calls_faulty_nothing_is_doubled_or_leaked() {
    let calm = prepared();
    calm.prov("update cluster -f cluster.yaml --yes --state s3://team-state").exits(0);
    let built = calm.portrait();
    drop(calm);

    side_by_side(if wants_all_cases() { 10 } else { 3 }, 1..=if wants_all_cases() { 50 } else { 3 }, |seed| {
        let (world, case, started) = (prepared(), format!("seed {seed}"), Instant::now());
        let (empty, run) = (world.portrait(), |words: &str| world.prov(&format!("{words} --state s3://team-state")));
        let weather = |lag| json!({"seed": seed, "faulty": 0.2, "jitter": 0.05, "lag": lag, "slowness": 3, "settling": 2, "page": 6});
        world.set_weather(weather(1 + seed % 4));
        run("update cluster -f cluster.yaml --yes").exits(0);
        world.assert_looks_like(&built, &case);
        // Odd seeds delete while the lists are still behind.
        if seed % 2 == 0 {
            world.set_weather(weather(0));
            run("update cluster -f cluster.yaml").changes_nothing();
            world.set_weather(weather(3));
        }
        run(&format!("delete cluster {NAME} --yes")).exits(0).says("no longer stored");
        world.assert_looks_like(&empty, &case);

        let calls = items(&world.aws("proxy.take_calls", json!({}))["Calls"]);
        let troubled = calls.iter().filter(|call| call["trouble"] != "").count();
        assert!(troubled * 8 > calls.len(), "{case}: only {troubled} of {} calls met trouble", calls.len());
        if wants_all_cases() {
            report(&format!("{case}: {troubled} of {} calls met trouble, {:.0?}", calls.len(), started.elapsed()));
        }
    });
}

#[test]
fn a_bad_parameter_is_tried_once_and_named_with_its_task_action_and_request() {
    let (world, manifest) = (World::new(), Manifest::private());
    world.proxy.intercept(|call| match call.action.as_str() {
        "ec2:CreateVolume" => Some(Reply { status: 400, code: "InvalidParameterValue" }),
        // It follows something new, but no wait will bring a certificate.
        "elasticloadbalancing:CreateListener" => Some(Reply { status: 400, code: "CertificateNotFound" }),
        _ => None,
    });
    let ran = world
        .update(&manifest, "--yes")
        .exits(1)
        .says("`etcd_volume/main/a`: ec2:CreateVolume: InvalidParameterValue: said the proxy (request req-1)")
        .says("`listener/api/443`: elasticloadbalancing:CreateListener: CertificateNotFound");
    let count = |action: &str| ran.writes().iter().filter(|write| write.ends_with(action)).count();
    assert_eq!((count("CreateVolume"), count("CreateListener")), (2, 1));
}

#[test]
fn a_task_that_never_settles_fails_at_its_deadline_with_its_last_error() {
    let world = World::new();
    world.set_weather(json!({"slowness": 3600}));
    world.write("cluster.yaml", &Manifest::private().yaml());
    world
        .prov("update cluster -f cluster.yaml --phase network --yes --max-task-duration 4s")
        .exits(1)
        .says("`nat_gateway/us-east-1a`: gave up after ")
        .says("s: the NAT gateway is starting")
        .says("skipped: private_routes/us-east-1a");
}

#[test]
fn a_write_that_fails_is_never_sent_again_blindly() {
    let world = World::new();
    let mut is_first = true;
    world.proxy.intercept(move |call| {
        let fails = call.action == "ec2:CreateVpc" && std::mem::take(&mut is_first);
        fails.then_some(Reply { status: 500, code: "InternalError" })
    });
    let ran = world.update(&Manifest::public(), "--phase network --yes").exits(0);
    let after = ran.calls.iter().map(|call| call.action.as_str()).skip_while(|action| *action != "ec2:CreateVpc");
    assert_eq!(after.take(3).collect::<Vec<_>>(), ["ec2:CreateVpc", "ec2:DescribeVpcs", "ec2:DescribeVpcs"]);
}

#[test]
fn the_proxy_refuses_what_moto_lets_by() {
    let world = World::new();
    world.apply(&Manifest::private());
    let refusal = |service: &str, method: &str, parameters: Json| world.through_proxy(service, method, parameters);
    let [subnet, group, address] = [
        ("Subnets", "subnet/utility", "SubnetId"),
        ("SecurityGroups", "security_group/nodes", "GroupId"),
        ("Addresses", "nat_address/us-east-1a", "AllocationId"),
    ]
    .map(|(list, task, id)| json!({id: world.made(list, task)[id]}));
    assert_eq!(refusal("ec2", "delete_subnet", subnet), "DependencyViolation");
    assert_eq!(refusal("ec2", "delete_security_group", group), "DependencyViolation");
    assert_eq!(refusal("ec2", "release_address", address), "InvalidIPAddress.InUse");
    let role = json!({"RoleName": "r".repeat(65), "AssumeRolePolicyDocument": "{}"});
    assert_eq!(refusal("iam", "create_role", role), "ValidationError");
    let policy = json!({"RoleName": format!("nodes.{NAME}"), "PolicyName": "p", "PolicyDocument": "x".repeat(10_240)});
    assert_eq!(refusal("iam", "put_role_policy", policy), "LimitExceeded");
    assert_eq!(refusal("elbv2", "create_target_group", json!({"Name": "t".repeat(33)})), "ValidationError");
}
