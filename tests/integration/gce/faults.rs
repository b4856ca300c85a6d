//! prov against a Google Cloud that throttles, fails, lags and refuses.

use super::{ROLL, varied};
use crate::support::*;

fn prepared() -> World {
    let world = World::on_gce();
    world.create_managed_zone("example.com");
    world.create_bucket(PROJECT, "team-state", true);
    world.write("cluster.yaml", &varied().yaml());
    world
}

/// A group starts and stops its machines after the operation that asked for that has ended.
fn wait_for_machines(world: &World) {
    let is_stable = |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        world.collection("instanceGroupManagers").iter().all(|group| group["status"]["isStable"] == true)
    };
    assert!((0..300).any(is_stable), "a group never became stable");
}

#[test]
fn with_a_fifth_of_all_calls_faulty_nothing_is_doubled_or_leaked() {
    let run = |world: &World, words: &str| world.prov(&format!("{words} --state gs://team-state"));
    let calm = prepared();
    run(&calm, "update cluster -f cluster.yaml --yes").exits(0);
    let built = calm.portrait();
    drop(calm);

    side_by_side(10, 1..=if wants_all_cases() { 50 } else { 1 }, |seed| {
        let (world, case) = (prepared(), format!("seed {seed}"));
        let empty = world.portrait();
        world.set_weather(
            json!({"seed": seed, "faulty": 0.2, "jitter": 0.02, "lag": seed % 4, "slowness": 0.3, "page": 6}),
        );
        run(&world, "update cluster -f cluster.yaml --yes").exits(0);
        wait_for_machines(&world);
        world.assert_looks_like(&built, &case);
        run(&world, "update cluster -f cluster.yaml").changes_nothing();
        if wants_all_cases() && seed % 5 == 0 {
            let old = world.machines("");
            run(&world, &format!("rolling-update cluster {NAME} --force {ROLL}")).exits(0);
            wait_for_machines(&world);
            let new = world.machines("");
            assert!(new.len() == old.len() && new.keys().all(|name| !old.contains_key(name)), "{case}: {new:?}");
        }
        run(&world, &format!("delete cluster {NAME} --yes")).exits(0).says("no longer stored");
        world.assert_looks_like(&empty, &case);

        let calls = items(&world.fake("take_calls", json!({}))["Calls"]);
        let is_bad_luck = |call: &&Json| text(&call["trouble"]).starts_with(char::is_uppercase);
        let troubled = calls.iter().filter(is_bad_luck).count();
        assert!(troubled * 8 > calls.len(), "{case}: only {troubled} of {} calls met trouble", calls.len());
        if wants_all_cases() {
            report(&format!("{case}: {troubled} of {} calls met trouble", calls.len()));
        }
    });
}

#[test]
#[ignore = "scripts/test-all-cases runs it"]
fn an_operation_that_fails_is_tried_once_and_named_with_its_task() {
    let (world, manifest) = (World::on_gce(), Manifest::on_gce());
    let failure = json!({"action": "compute.disks.insert", "status": 403, "reason": "quotaExceeded", "times": 2, "in_operation": true});
    world.fake("refuse", failure);
    let ran = world.update(&manifest, "--yes").exits(1).says("`etcd_volume/main/a`: POST").says("QUOTA_EXCEEDED");
    assert_eq!(ran.writes().iter().filter(|write| **write == "compute.disks.create").count(), 2);
    world.apply(&manifest);
}

#[test]
fn an_operation_that_never_ends_fails_at_the_deadline() {
    let world = World::on_gce();
    world.set_weather(json!({"slowness": 3600}));
    world.write("cluster.yaml", &Manifest::on_gce().yaml());
    let ran = world.prov("update cluster -f cluster.yaml --phase network --yes --max-task-duration 1s");
    assert_eq!(ran.exits(1).says("`network`: gave up after ").says("under way").writes(), ["compute.networks.create"]);
}

#[test]
fn what_is_deleted_behind_its_back_is_made_again() {
    let (world, manifest) = (World::on_gce(), Manifest::on_gce());
    world.apply(&manifest);
    let built = world.portrait();
    for (collection, method, parameter) in [
        ("forwardingRules", "forwardingRules", "forwardingRule"),
        ("backendServices", "regionBackendServices", "backendService"),
        ("routers", "routers", "router"),
    ] {
        let name = &world.collection(collection)[0]["name"];
        world.google(
            &format!("compute.{method}.delete"),
            json!({"project": PROJECT, "region": "us-east1", parameter: name}),
        );
    }
    // It comes back with the same address, so the templates that wait for it turn out as they were.
    let address = world.collection("addresses").into_iter().find(|one| one["addressType"] == "EXTERNAL").unwrap();
    world.google(
        "compute.addresses.delete",
        json!({"project": PROJECT, "region": "us-east1", "address": address["name"]}),
    );
    world.apply(&manifest);
    world.assert_looks_like(&built, "mended");
    world.update(&manifest, "").changes_nothing();
}
