//! Random sequences of edits, phases, failed calls, drift and rollbacks, on two clusters that share a VPC.
//!
//! | File | Holds |
//! |---|---|
//! | `site.rs` | What the VPC's owner has made |
//! | `config.rs` | A cluster's manifest, and the edits to it |
//! | `steps.rs`, `drift.rs` | What a step does, and how one is chosen |
//! | `cloud.rs` | What exists, as the emulator describes it |
//! | `model.rs`, `owners.rs` | What the test knows: how a step must end, and whose each resource is |
//! | `checks.rs` | What must hold after each step |

mod checks;
mod cloud;
mod config;
mod drift;
mod model;
mod owners;
mod site;
mod steps;

use std::ops::RangeInclusive;
use std::time::Instant;

use checks::Transition;
use cloud::Cloud;
use fastrand::Rng;
use model::Cluster;
use owners::{Owner, Owners};
use site::Site;
use steps::Step;

use crate::support::*;

/// One name starts with the other, to catch whatever matches by prefix.
const NAMES: [&str; 2] = ["one.example.com", "one.example.com.au"];
/// Between the two creates and the two deletes.
const RANDOM_STEPS: usize = 5;
const SEEDS_VARIABLE: &str = "PROV_TEST_SEEDS";

/// The variable names one seed, as `17`, or a range, as `1-50`.
fn seeds() -> RangeInclusive<u64> {
    let Ok(given) = std::env::var(SEEDS_VARIABLE) else {
        return if wants_all_cases() { 1..=200 } else { 1..=3 };
    };
    let (first, last) = given.split_once('-').unwrap_or((&given, &given));
    let number = |text: &str| text.parse().unwrap_or_else(|_| panic!("{SEEDS_VARIABLE} must be like 17 or 1-50"));
    number(first)..=number(last)
}

#[test]
fn no_sequence_of_steps_does_harm() {
    side_by_side(3, seeds(), |seed| {
        let started = Instant::now();
        let mut sequence = Sequence::new(seed);
        sequence.run();
        if wants_all_cases() {
            report(&format!("seed {seed}: {} steps, {:.0?}", sequence.log.len(), started.elapsed()));
        }
    });
}

struct Sequence {
    seed: u64,
    luck: Rng,
    world: World,
    site: Site,
    clusters: [Cluster; 2],
    owners: Owners,
    cloud: Cloud,
    /// The steps so far, for a failure's report.
    log: Vec<String>,
}

impl Sequence {
    fn new(seed: u64) -> Self {
        let mut luck = Rng::with_seed(seed);
        let world = World::new();
        let site = Site::build(&world, &mut luck);
        let cloud = Cloud::read(&world);
        let owners = Owners::new(&cloud);
        Self { seed, luck, world, site, clusters: [0, 1].map(Cluster::new), owners, cloud, log: Vec::new() }
    }

    fn run(&mut self) {
        let empty = self.cloud.clone();
        for actor in 0..2 {
            let step = Step::create(&self.clusters[actor], &mut self.luck);
            self.take(actor, &step);
        }
        for _ in 0..RANDOM_STEPS {
            let actor = self.luck.usize(0..2);
            if self.luck.u8(0..4) == 0 {
                self.drift(actor);
            }
            let step = Step::change(&self.clusters[actor], &mut self.luck);
            self.take(actor, &step);
        }
        let first = self.luck.usize(0..2);
        for actor in [first, 1 - first] {
            while !self.clusters[actor].is_deleted {
                let step = Step::delete(&self.clusters[actor], &mut self.luck);
                self.take(actor, &step);
            }
        }
        checks::nothing_is_left(&empty, &self.cloud);
    }

    fn drift(&mut self, actor: usize) {
        let own = self.owners.part_of(&self.cloud, Owner::Cluster(actor));
        if let Some(what) = drift::cause(&self.world, &own, &mut self.luck) {
            self.log.push(format!("{}: someone {what}", NAMES[actor]));
            self.observe(actor);
        }
    }

    fn take(&mut self, actor: usize, step: &Step) {
        self.log.push(format!("{}: {step}", NAMES[actor]));
        let outcome = step.run(&self.world, &self.site, actor);
        self.log.last_mut().unwrap().push_str(&format!(" -> exit {}", outcome.ran.code));

        let after = Cloud::read(&self.world);
        let transition = Transition {
            step,
            outcome: &outcome,
            cluster: &self.clusters[actor],
            neighbour: &self.clusters[1 - actor],
            site: &self.site,
            owners: &self.owners,
            before: &self.cloud,
            after: &after,
        };
        transition.check(&self.world);

        self.owners.note_new(&after, actor, &self.site);
        self.cloud = after;
        self.clusters[actor].note(step, &outcome, &self.world);
        if self.clusters[actor].store_first_snapshot(&self.world) {
            self.observe(actor);
        }
    }

    /// Takes in what the test itself has changed in a cluster.
    fn observe(&mut self, actor: usize) {
        self.cloud = Cloud::read(&self.world);
        self.owners.note_new(&self.cloud, actor, &self.site);
    }
}

impl Drop for Sequence {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let seed = self.seed;
            report(&format!(
                "seed {seed} failed on {:?}, after:\n  {}\nrun it again with {SEEDS_VARIABLE}={seed} scripts/test-all-cases sequences",
                self.site,
                self.log.join("\n  ")
            ));
        }
    }
}
