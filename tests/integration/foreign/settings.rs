//! `strictDrift` and `driftExceptions`, in a cluster and in a stack.

use std::process::Stdio;
use std::time::{Duration, Instant};

use super::*;
use crate::stacks;

const SSH: &str = "ingress tcp 22 from 0.0.0.0/0";

#[test]
fn the_stored_setting_makes_differences_that_lifecycles_and_exceptions_decide() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.spec["prov"] = json!({"strictDrift": true});
    world.update(&manifest, "--phase network --yes").exits(0);
    let masters = security_group(&world, "security_group/masters");
    open_to_all(&world, &masters, 22);
    open_to_all(&world, &masters, 2379);

    let stored = |flags: &str| world.prov(&format!("update cluster {NAME} --phase network {flags}"));
    let under = |lifecycle: &str| stored(&format!("--yes --lifecycle-overrides SecurityGroup={lifecycle}"));
    stored("--detailed-exitcode").exits(2).says(SSH).writes_nothing();
    under("ExistsAndValidates").exits(3).says("`rules/masters`").says(SSH).writes_nothing();
    under("ExistsAndWarnIfChanges").exits(0).says("`rules/masters` differs in foreign").writes_nothing();
    under("Ignore").changes_nothing().never_says(SSH);

    manifest.spec["prov"]["driftExceptions"] = json!([{"task": "rules/masters", "what": SSH}]);
    let applied = world.update(&manifest, "--phase network --yes").exits(0).says("adds the drift exception");
    assert!(!applied.stdout.contains(SSH), "{}", applied.stdout);
    assert_eq!(applied.writes(), ["ec2:RevokeSecurityGroupIngress"]);
    stored("--detailed-exitcode").changes_nothing().never_says(SSH);

    // A rule that the manifest comes to ask for is no longer foreign.
    manifest.spec["prov"]["driftExceptions"] = json!([]);
    manifest.spec["sshAccess"] = json!(["0.0.0.0/0"]);
    let plan = world.update(&manifest, "--phase network -o json").exits(0).json();
    assert_eq!(differences(&plan), [""; 0]);
}

#[test]
fn an_exception_that_can_cover_nothing_is_refused_at_its_line() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.spec["prov"] = json!({"driftExceptions": [
        {"task": "rules/master", "what": SSH},
        {"task": "rules/*"},
        {"what": SSH, "pattern": "ingress *"},
    ]});
    world.write("cluster.yaml", &manifest.yaml());
    let line = manifest.yaml().lines().position(|line| line.ends_with("task: rules/master")).unwrap() + 1;
    let refusal = world.prov("check -f cluster.yaml").exits(1).says(&format!("cluster.yaml:{line}:"));
    refusal
        .says("did you mean `rules/masters`?")
        .says("does not say what it accepts")
        .says("both `what` and `pattern`");
}

#[test]
fn the_controller_keeps_a_strict_stack_clear() {
    let world = World::new();
    let group = json!({"vpc": "${task.vpc.id}", "name": "web", "description": "web"});
    let rules = json!({"group": "${task.web.id}", "rules": [{"protocol": "tcp", "ports": "443", "peer": "0.0.0.0/0"}]});
    let spec = json!({
        "strictDrift": true,
        "driftExceptions": [{"pattern": "ingress tcp 80 from *"}],
        "resources": {
            "vpc": {"kind": "aws.vpc", "spec": {"cidr": "10.0.0.0/16"}},
            "web": {"kind": "aws.security_group", "spec": group},
            "rules": {"kind": "aws.security_group_rules", "spec": rules},
        },
    });
    stacks::update(&world, &spec, "--yes").exits(0);
    let before = world.all("SecurityGroupRules").len();
    open_to_all(&world, &security_group(&world, "web"), 22);
    open_to_all(&world, &security_group(&world, "web"), 80);
    assert_eq!(differences(&stacks::update(&world, &spec, "-o json").exits(0).json()), [format!("rules: {SSH}")]);

    let mut controller = world.command("controller run --listen 127.0.0.1:0").stderr(Stdio::null()).spawn().unwrap();
    let started = Instant::now();
    while world.all("SecurityGroupRules").len() > before + 1 && started.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(200));
    }
    controller.kill().unwrap();
    controller.wait().unwrap();
    stacks::update(&world, &spec, "").changes_nothing();
    assert_eq!(world.all("SecurityGroupRules").len(), before + 1);
}
