//! `kill -9` when a write has taken effect and prov has not heard so.

use super::site::Kops;
use crate::kills::{STORE, Write, counter, kill_at};
use crate::support::*;

/// The writes of a takeover, an abort and a finish that stand for all without `scripts/test-all-cases`.
const SAMPLE: [&str; 3] = [
    "autoscaling:TerminateInstanceInAutoScalingGroup",
    "autoscaling:UpdateAutoScalingGroup",
    "ec2:DeleteLaunchTemplate",
];

/// With `4`, the whole series kills at every fourth write only.
const STRIDE_VARIABLE: &str = "PROV_TEST_STRIDE";

struct Trial(Kops);

impl Trial {
    fn new() -> Self {
        let kops = Kops::replay_in(World::new(), "default");
        kops.world.aws("s3.create_bucket", json!({"Bucket": STORE}));
        Self(kops)
    }

    fn command(&self, flags: &str) -> String {
        self.0.words(&format!("--yes --state s3://{STORE} {flags}"))
    }

    /// Returns its writes.
    #[track_caller]
    fn run(&self, flags: &str) -> Vec<Write> {
        self.0.world.prov(&self.command(flags)).exits(0).calls.iter().filter_map(counter()).collect()
    }

    /// The next run would otherwise wait for the dead one's lock to expire, which `kills.rs` shows.
    fn kill(&self, flags: &str, write: Option<&Write>) {
        if let Some(write) = write {
            kill_at(&self.0.world, &self.command(flags), write);
            self.0.world.prov(&format!("force-unlock --name {} --state s3://{STORE} --yes", self.0.name));
        }
    }
}

#[test]
fn after_a_kill_the_same_command_ends_the_same_way_and_an_abort_gives_all_back() {
    if !World::has_shared_material() {
        return;
    }
    let calm = Trial::new();
    let forward = calm.run("");
    let migrated = calm.0.portrait();
    let backward = calm.run("--abort");
    calm.run("");
    let finishing = calm.run("--finish");
    let finished = calm.0.portrait();
    drop(calm);

    let cases: Vec<[Option<Write>; 3]> = if wants_all_cases() {
        let series = [forward, backward, finishing];
        let lengths = series.each_ref().map(Vec::len);
        let stride = std::env::var(STRIDE_VARIABLE).map_or(1, |given| given.parse().unwrap());
        report(&format!("killing a takeover, an abort and a finish at one in {stride} of {lengths:?} writes"));
        (0..lengths.into_iter().max().unwrap())
            .step_by(stride)
            .map(|n| series.each_ref().map(|writes| writes.get(n).cloned()))
            .collect()
    } else {
        vec![SAMPLE.map(|action| Some((action.to_owned(), 0)))]
    };
    side_by_side(2, cases.into_iter(), |[forward, backward, finishing]| {
        let trial = Trial::new();
        let (before, store) = (trial.0.portrait(), trial.0.store());
        let is_as_before = |case: &str| {
            trial.0.assert_looks_like(&before, case);
            assert_eq!(trial.0.store(), store, "{case}");
        };
        if wants_all_cases() {
            trial.kill("", forward.as_ref());
            trial.run("--abort");
            is_as_before(&format!("aborted after a kill at {forward:?}"));
        }

        trial.kill("", forward.as_ref());
        trial.run("");
        trial.0.assert_looks_like(&migrated, &format!("killed at {forward:?}"));

        if backward.is_some() {
            trial.kill("--abort", backward.as_ref());
            trial.run("--abort");
            is_as_before(&format!("the abort was killed at {backward:?}"));
            trial.run("");
        }
        if finishing.is_some() {
            trial.kill("--finish", finishing.as_ref());
            trial.run("--finish");
            trial.0.assert_looks_like(&finished, &format!("the finish was killed at {finishing:?}"));
        }
        if wants_all_cases() {
            report(&format!("passed: {forward:?}, {backward:?}, {finishing:?}"));
        }
    });
}
