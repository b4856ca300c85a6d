use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::*;
use crate::graph::TaskGraph;
use crate::plan::fixture::{Case, graph, owned};
use crate::plan::{Goal, Plan};
use crate::resource::{Locator, Phase};
use crate::spec::ManifestKind;
use crate::value::Map;

const NAME: &str = "demo.example.com";
/// One for each format version, oldest first.
const FIXTURES: [&str; format::FORMAT_VERSION as usize] = [
    include_str!("../../tests/fixtures/cluster-v1.json"),
    include_str!("../../tests/fixtures/cluster-v2.json"),
    include_str!("../../tests/fixtures/cluster-v3.json"),
    include_str!("../../tests/fixtures/cluster-v4.json"),
    include_str!("../../tests/fixtures/cluster-v5.json"),
];

fn decode(json: &Json) -> Result<ClusterRecord, String> {
    ClusterRecord::decode(json.to_string().as_bytes(), NAME, "the-file").map_err(|error| error.to_string())
}

fn fixture(version: usize) -> Json {
    serde_json::from_str(FIXTURES[version - 1]).unwrap()
}

#[test]
fn every_format_opens_whole_and_is_written_in_the_newest() {
    for version in 1..=FIXTURES.len() {
        let mut expected = fixture(version);
        assert_eq!(expected["formatVersion"], version);
        let record = decode(&expected).unwrap();
        assert!(record.intent.manifests.iter().all(|manifest| manifest.parse().is_ok()));
        expected["formatVersion"] = FIXTURES.len().into();
        expected["writtenBy"] = env!("CARGO_PKG_VERSION").into();
        assert_eq!(serde_json::from_slice::<Json>(&record.encode()).unwrap(), expected);
        assert!(record.stored_as("etag".into()).is_saved(), "an older format is no reason for a write");
    }
}

/// This stops compiling when a field is added. Raise the format's version then, and give it a fixture with that field.
#[test]
fn the_newest_fixture_has_every_field() {
    let record = decode(&fixture(FIXTURES.len())).unwrap();
    let ClusterRecord { format_version: _, written_by, identity, intent, progress, cache, controller, origin: _ } =
        record;
    let Identity { name, id, account, region } = identity;
    let Intent {
        manifests,
        overlays,
        feature_flags,
        allocations,
        defaults,
        denied_defaults,
        checksums,
        secrets,
        imports,
        plugins,
        takeover,
    } = intent;
    let Progress {
        locators,
        applied,
        left_alone,
        outputs,
        pins,
        revisions,
        retired,
        roll,
        failed_roll,
        exports,
        kinds,
    } = progress;
    let Cache { receipts, last_applied } = cache;
    let ControllerNotes { overrides, hands_off, declared_by } = controller;
    let groups = [
        json!([written_by, name, id, account, region]),
        json!([
            manifests,
            overlays,
            feature_flags,
            allocations,
            defaults,
            denied_defaults,
            checksums,
            secrets,
            imports,
            plugins,
            takeover
        ]),
        json!([locators, applied, left_alone, outputs, pins, revisions, retired, roll, failed_roll, exports, kinds]),
        json!([receipts, last_applied, overrides, hands_off, declared_by]),
    ];
    let fields: Vec<&Json> = groups.iter().flat_map(|group| group.as_array().unwrap()).collect();
    assert!(fields.iter().all(|field| !crate::value::Value::from((*field).clone()).is_empty()), "{fields:?}");
    assert_eq!((FIXTURES.len(), fields.len()), (5, 32));
}

#[test]
fn a_newer_record_is_not_called_damaged() {
    let with = |version: u64, writer: &str| {
        let mut json = fixture(3);
        json["formatVersion"] = version.into();
        json["writtenBy"] = writer.into();
        json["somethingNew"] = true.into();
        decode(&json).unwrap_err()
    };
    for error in [with(6, "9.0.0"), with(3, "9.0.0")] {
        assert!(error.contains("upgrade prov: 9.0.0 wrote it") && !error.contains("damaged"), "{error}");
    }
    assert!(with(3, "0.0.1").contains("the-file is damaged: unknown field `somethingNew`"));
    let cut = ClusterRecord::decode(&FIXTURES[0].as_bytes()[..99], NAME, "the-file");
    assert!(cut.unwrap_err().message.contains("the-file is damaged"));
}

#[test]
fn an_earlier_format_tells_of_a_failed_roll_in_words() {
    let mut json = fixture(2);
    json["revisions"] = fixture(3)["revisions"].clone();
    assert_eq!(decode(&json).unwrap().progress.failed_roll, Some(1));
}

/// An apply of the planner's made-up cloud.
struct Apply {
    graph: TaskGraph,
    plan: Plan,
    phases: BTreeSet<Phase>,
    digest: &'static str,
    prunes: bool,
    /// Its writes are denied, and their lifecycle lets it succeed.
    is_denied: bool,
}

impl Apply {
    fn of(case: &Case, digest: &'static str) -> Self {
        let phases = case.phases.iter().copied().collect();
        Self {
            graph: graph(&case.tasks),
            plan: case.plan(),
            phases,
            digest,
            prunes: case.consent.prune,
            is_denied: false,
        }
    }

    /// The record before the first write, and after the last.
    fn run(&self, record: &ClusterRecord, failure: Option<&str>) -> (ClusterRecord, ClusterRecord) {
        let attempt = Attempt {
            goal: Goal::Converge,
            phases: &self.phases,
            graph: &self.graph,
            plan: &self.plan,
            intent: &record.intent,
            account: Some("1"),
            region: "here",
            digest: self.digest,
            kubernetes_version: "1.34.0",
            pins: Some(&Map::from([("podCIDR".to_owned(), self.digest.into())])),
            stacks: &BTreeSet::new(),
            unsought_kinds: &BTreeSet::new(),
            prunes: self.prunes,
            is_held: false,
            overrides: &BTreeMap::new(),
            hands_off: None,
            declared_by: None,
            motive: &Motive::default(),
            time: "now",
            revisions_to_keep: Some(2),
        };
        let achievement = Achievement {
            outputs: &self.plan.outputs,
            undone: (0..self.plan.steps.len()).filter(|_| failure.is_some() || self.is_denied).collect(),
            failure: failure.map(str::to_owned),
            published: None,
        };
        let before = record.before_apply(&attempt);
        let after = before.after_apply(&attempt, &achievement);
        (before, after)
    }
}

fn history(record: &ClusterRecord) -> Vec<String> {
    let line = |revision: &Revision| format!("{} {} {}", revision.number, revision.status, revision.detail);
    record.progress.revisions.iter().map(|revision| line(revision).trim().to_owned()).collect()
}

fn one_machine() -> Case {
    Case::new("m: {kind: machine}", Vec::new())
}

#[test]
fn an_apply_is_unfinished_until_it_has_succeeded() {
    let apply = Apply::of(&one_machine(), "a");
    let (before, after) = apply.run(&ClusterRecord::new(NAME), None);
    assert_eq!((before.account(), before.region()), (Some("1"), Some("here")));
    assert_eq!(before.progress.applied[&Phase::Cluster], Applied::Unfinished);
    assert_eq!([history(&before), history(&after)], [["1 running"], ["1 complete"]]);
    assert_eq!(history(&before.without_live_run()), ["1 failed its run was killed"]);
    assert!(after.progress.has_applied(Phase::Cluster, "a") && after.cache.last_applied.contains_key("m"));

    let (_, failed) = apply.run(&ClusterRecord::new(NAME), Some("no"));
    assert_eq!(history(&failed), ["1 failed no"]);
    assert!(!failed.progress.has_applied(Phase::Cluster, "a") && failed.cache.last_applied.is_empty());
}

#[test]
fn one_phase_leaves_its_revision_waiting_for_the_others() {
    let case = Case { phases: vec![Phase::Iam], ..one_machine() };
    let (_, after) = Apply::of(&case, "a").run(&ClusterRecord::new(NAME), None);
    assert_eq!(history(&after), ["1 pending waits for: network, cluster"]);
}

#[test]
fn pins_hold_from_the_first_machine_until_the_cluster_phase_is_deleted() {
    let apply = Apply::of(&one_machine(), "a");
    assert_eq!(apply.run(&ClusterRecord::new(NAME), Some("no")).1.progress.pins, None);
    let (_, built) = apply.run(&ClusterRecord::new(NAME), None);
    assert!(built.progress.pins.is_some());

    let delete = |phases: &[Phase]| built.after_delete(&phases.iter().copied().collect(), &Plan::default());
    assert!(delete(&[Phase::Addons]).unwrap().progress.pins.is_some());
    assert_eq!(delete(&[Phase::Cluster]).unwrap().progress.pins, None);
    assert!(delete(&Phase::ALL).is_none());
    assert!(built.after_delete(&Phase::ALL.into(), &Plan { kept: 1, ..Plan::default() }).is_some());
}

#[test]
fn a_group_keeps_its_manifest_until_its_prune_has_succeeded() {
    let mut case = Case::new("new: {kind: machine}", vec![owned("machine", "old", json!({"id": "m-1"}))]);
    case.consent.prune = true;
    let kind = ManifestKind::InstanceGroup;
    let left = StoredManifest { kind, name: "old".into(), text: String::new(), left: true, standalone: false };
    let record = ClusterRecord::new(NAME).with_intent(Intent { manifests: vec![left], ..Intent::default() });
    let kept_after = |failure| Apply::of(&case, "a").run(&record, failure).1.intent.manifests.len();
    assert_eq!([kept_after(Some("no")), kept_after(None)], [1, 0]);

    let mut located = record.clone();
    located.progress.locators.insert(Locator { kind: "role".into(), phase: Phase::Iam, values: Map::new() });
    let (_, denied) = Apply { is_denied: true, ..Apply::of(&case, "a") }.run(&located, None);
    assert_eq!((denied.intent.manifests.len(), denied.progress.locators.len()), (1, 1));
}

#[test]
fn the_last_complete_revision_stays_until_a_later_one_is() {
    let mut record = Apply::of(&one_machine(), "a").run(&ClusterRecord::new(NAME), None).1;
    for digest in ["b", "c", "d"] {
        record = Apply::of(&one_machine(), digest).run(&record, Some("no")).1;
    }
    assert_eq!(history(&record), ["1 complete", "3 failed no", "4 failed no"]);
    assert_eq!(history(&Apply::of(&one_machine(), "d").run(&record, None).1), ["3 failed no", "4 complete"]);
}

#[test]
fn a_failed_roll_marks_its_revision_until_a_whole_roll_succeeds() {
    let built = Apply::of(&one_machine(), "a").run(&ClusterRecord::new(NAME), None).1;
    let notes = |size| UnfinishedRoll { sizes: [("nodes".into(), size)].into(), ..UnfinishedRoll::default() };
    let failed = built.before_roll(notes(3)).after_roll(&BTreeSet::new(), &RollEnding::Unhealthy("ill".into()));
    assert_eq!(failed.before_roll(notes(0)).progress.roll, Some(notes(3)), "the size from before it was emptied");

    let nothing_to_do = Case::new("m: {kind: machine}", vec![owned("machine", "m", json!({"id": "m-1"}))]);
    assert_eq!(history(&Apply::of(&nothing_to_do, "a").run(&failed, None).1), ["1 failed its roll failed: ill"]);
    let nodes = BTreeSet::from(["nodes".to_owned()]);
    let partly = failed.after_roll(&nodes, &RollEnding::CompleteFor(nodes.clone()));
    assert_eq!((history(&partly), &partly.progress.roll), (history(&failed), &None));
    assert_eq!(history(&failed.after_roll(&nodes, &RollEnding::Complete)), ["1 complete"]);
}

#[test]
fn a_key_step_is_a_revision_that_waits_for_the_cluster_phase() {
    let motive = Motive { author: "ci".into(), message: "promoted".into() };
    assert_eq!(history(&ClusterRecord::new(NAME).after_key_step(&motive, "now")), [""; 0]);
    let apply = Apply::of(&one_machine(), "a");
    let stepped = apply.run(&ClusterRecord::new(NAME), None).1.after_key_step(&motive, "now");
    assert_eq!(history(&stepped), ["1 complete", "2 pending waits for: cluster"]);
    assert_eq!(history(&apply.run(&stepped, None).1), ["1 complete", "2 complete"]);
}
