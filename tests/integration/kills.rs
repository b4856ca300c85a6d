//! `kill -9` when a write has taken effect and prov has not heard so, and then the same command again.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use crate::support::*;

pub const STORE: &str = "team-state";
/// Without `scripts/test-all-cases`, the first write of each of these stands for all.
const SAMPLE: [[&str; 3]; 2] = [
    ["ec2:AllocateAddress", "ec2:CreateLaunchTemplateVersion", "ec2:DeleteNatGateway"],
    ["s3:CreateBucket", "ec2:AuthorizeSecurityGroupIngress", "ec2:DetachInternetGateway"],
];

/// A write's action, and how many of that action came before it.
pub type Write = (String, usize);

fn commands(scheme: &str) -> [String; 3] {
    let commands = [
        "update cluster -f first.yaml".into(),
        "update cluster -f second.yaml --prune".into(),
        format!("delete cluster {NAME}"),
    ];
    commands.map(|command: String| format!("{command} --yes --state {scheme}://{STORE}"))
}

fn prepared() -> World {
    let (world, mut manifest) = (World::new(), Manifest::varied());
    world.create_zone("example.com");
    world.aws("s3.create_bucket", json!({"Bucket": STORE}));
    manifest.groups["old"] = manifest.groups["nodes"].clone();
    world.write("first.yaml", &manifest.yaml());
    manifest.groups["new"] = manifest.groups["old"].take();
    manifest.groups["nodes"]["maxSize"] = json!(5);
    manifest.groups["nodes"]["sysctlParameters"] = json!(["vm.swappiness=1"]);
    manifest.spec["sshAccess"] = json!(["192.0.2.0/24"]);
    manifest.spec["subnets"][2]["cidr"] = json!("10.1.7.0/24");
    manifest.spec["additionalPolicies"] =
        json!({"node": r#"[{"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}]"#});
    world.write("second.yaml", &manifest.yaml());
    world
}

/// Names each write in turn. The lock's are counted apart, since heartbeats come by time.
pub fn counter() -> impl FnMut(&Call) -> Option<Write> {
    let mut counts = HashMap::<String, usize>::new();
    move |call| {
        let action =
            format!("{}{}", call.action, if call.parameters["Path"].contains("/locks/") { " lock" } else { "" });
        let count = *counts.entry(action.clone()).and_modify(|count| *count += 1).or_default();
        (call.is_write() && !(action.ends_with("lock") && count > 0)).then_some((action, count))
    }
}

pub fn kill_at(world: &World, command: &str, write: &Write) {
    let child = Arc::new(Mutex::new(None::<std::process::Child>));
    let (victim, fatal, mut name) = (child.clone(), write.clone(), counter());
    world.proxy.watch(move |call| {
        if name(call).as_ref() == Some(&fatal) {
            victim.lock().unwrap().as_mut().unwrap().kill().unwrap();
        }
    });
    let mut slot = child.lock().unwrap();
    let process = slot.insert(world.command(command).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut output = process.stdout.take().unwrap();
    drop(slot);
    std::io::copy(&mut output, &mut std::io::sink()).unwrap();
    assert_eq!(child.lock().unwrap().as_mut().unwrap().wait().unwrap().code(), None, "{command} never made {write:?}");
    world.proxy.watch(|_| ());
}

fn keys(world: &World) -> Vec<(String, String)> {
    let names = world.objects(STORE).into_iter().filter(|key| key.starts_with("prov/keys/"));
    names.map(|key| (world.object(STORE, &key), key)).collect()
}

#[test]
fn the_same_command_again_gives_the_same_cloud_and_the_same_keys() {
    survives_kills("s3", prepared, &SAMPLE);
}

/// `prepared` gives a world with the bucket [`STORE`], `first.yaml` and `second.yaml`.
pub fn survives_kills(scheme: &str, prepared: fn() -> World, sample: &[[&str; 3]]) {
    let calm = prepared();
    let undisturbed = commands(scheme).map(|command| {
        let writes: Vec<Write> = calm.prov(&command).exits(0).calls.iter().filter_map(counter()).collect();
        (writes, calm.portrait())
    });
    drop(calm);
    let lengths = undisturbed.each_ref().map(|(writes, _)| writes.len());
    let cases: Vec<[Option<Write>; 3]> = if wants_all_cases() {
        report(&format!("killing a create, an update and a delete at each of {lengths:?} writes"));
        let case = |n: usize| undisturbed.each_ref().map(|(writes, _)| writes.get(n).cloned());
        (0..lengths.into_iter().max().unwrap()).map(case).collect()
    } else {
        sample
            .iter()
            .map(|actions| actions.map(|action| (!action.is_empty()).then(|| (action.to_owned(), 0))))
            .collect()
    };

    side_by_side(10, cases.into_iter(), |writes| {
        let world = prepared();
        // moto answers one call at a time, and loads each service at its first. On busy cores, a heartbeat would wait
        // behind that until the run lost its lock. A preview takes no lock, so it goes first.
        world.prov(&commands(scheme)[0].replace(" --yes", "")).exits(0);
        for ((command, write), (_, expected)) in commands(scheme).iter().zip(writes).zip(&undisturbed) {
            let (case, mut before) = (format!("{command}, killed at {write:?}"), keys(&world));
            let is_delete = command.starts_with("delete");
            if let Some(write) = &write {
                kill_at(&world, command, write);
                // A killed delete's last calls may still be on their way.
                before.extend(if is_delete { Vec::new() } else { keys(&world) });
            }
            let is_forgotten = !world.objects(STORE).iter().any(|key| key.ends_with("cluster.json"));
            let ran = world.prov(command);
            assert_eq!(ran.code, i32::from(is_delete && is_forgotten), "{case}: {}", ran.stderr);
            world.assert_looks_like(expected, &case);
            if !is_delete {
                let after = keys(&world);
                assert!(before.iter().all(|key| after.contains(key)), "{case}: a key has changed");
                world.prov(&command.replace(" --yes", "")).changes_nothing();
            }
        }
    });
}
