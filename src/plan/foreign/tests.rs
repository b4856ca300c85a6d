use serde_json::json;

use super::super::fixture::*;
use super::*;
use crate::resource::Phase;
use crate::spec::DriftException;

const TASKS: &str =
    "net: {kind: net, spec: {range: r}}, rules: {kind: rules, spec: {net: '${task.net.id}', ports: [1, 2]}}";

/// prov has opened port 1, and others have opened 2, which the task asks for too, and 22.
fn resources() -> Vec<Found> {
    let mut rules = owned("rules", "rules", json!({"id": "n1", "net": "n1", "ports": [1]}));
    rules.values.insert("ports".into(), json!([1, 2, 22]).into());
    if let Ownership::Marked(mark) = &mut rules.ownership {
        mark.record.insert("ports", "2");
    }
    let entry = |port| Addition::new(&format!("port {port}"), Value::Int(port)).in_field("ports", Value::Int(port));
    rules.set_additions(&[22, 2, 1].map(entry));
    vec![owned("net", "net", json!({"id": "n1", "range": "r"})), rules]
}

/// Someone else's resource on the cluster's network.
fn stranger() -> Found {
    let mut sub =
        Found { ownership: Ownership::Unmarked, ..owned("sub", "", json!({"id": "s1", "net": "n1", "name": "a"})) };
    sub.set_additions(&[Addition::whole("sub a")]);
    sub
}

fn strict() -> Case {
    Case { strict_drift: true, ..Case::new(TASKS, resources()) }
}

fn lines(plan: &Plan) -> Vec<String> {
    plan.foreign.iter().map(|foreign| format!("{}: {}", foreign.task, foreign.what)).collect()
}

#[test]
fn without_strict_drift_additions_are_listed_and_change_nothing() {
    let plan = Case::new(TASKS, [resources(), vec![stranger()]].concat()).plan();
    assert_eq!(lines(&plan), ["net: sub a", "rules: port 22"]);
    assert!(!plan.has_changes() && plan.unwanted.is_empty() && plan.warnings.is_empty() && plan.blockers.is_empty());
}

#[test]
fn with_strict_drift_the_lifecycle_decides() {
    for (lifecycle, action, is_removed) in [
        (Lifecycle::Sync, Action::Update, true),
        (Lifecycle::WarnIfInsufficientAccess, Action::Update, true),
        (Lifecycle::ExistsAndValidates, Action::Fail, false),
        (Lifecycle::ExistsAndWarnIfChanges, Action::Warn, false),
    ] {
        let plan = Case { overrides: vec![("rules", lifecycle)], ..strict() }.plan();
        let step = &plan.steps[1];
        assert_eq!((step.action, step.cause), (action, Some(Cause::Drift)), "{lifecycle}");
        assert_eq!(step.changes[0].from, json!(["port 22"]).into());
        assert_eq!(plan.unwanted.contains_key("rules"), is_removed, "{lifecycle}");
    }
    let ignored = Case { overrides: vec![("rules", Lifecycle::Ignore)], ..strict() }.plan();
    assert!(ignored.foreign.is_empty() && !ignored.has_changes());
    let checked = Case { phases: vec![Phase::Cluster], ..strict() }.plan();
    assert!(checked.blockers[0].is_lifecycle && checked.blockers[0].diagnostic.help.contains("--strict-drift"));
}

#[test]
fn an_exception_counts_only_for_its_task() {
    let excepting = |task: &str| {
        let exception = DriftException { task: Some(task.into()), what: Some("port 22".into()), pattern: None };
        Case { drift_exceptions: vec![exception], ..strict() }.plan()
    };
    assert!(excepting("rules").foreign.is_empty() && !excepting("rules").has_changes());
    assert_eq!(lines(&excepting("net")), ["rules: port 22"]);
}

#[test]
fn what_is_on_a_shared_resource_is_not_reported() {
    let tasks = TASKS.replace("{kind: net, spec: {range: r}}", "{kind: net, existing: n1}");
    let plan = Case { strict_drift: true, ..Case::new(&tasks, [resources(), vec![stranger()]].concat()) }.plan();
    assert!(plan.foreign.is_empty() && !plan.has_changes());
}

#[test]
fn a_whole_resource_stays_if_a_task_has_it_or_its_kind_is_not_written() {
    let planned = |tasks: &str, lifecycle| {
        let case = Case::new(tasks, vec![resources().remove(0), stranger()]);
        Case { strict_drift: true, overrides: vec![("sub", lifecycle)], ..case }.plan()
    };
    let net = "net: {kind: net, spec: {range: r}}";
    assert!(planned(net, Lifecycle::Sync).unwanted["net"][0].addition.is_whole);
    let warned = planned(net, Lifecycle::ExistsAndWarnIfChanges);
    assert!(!warned.has_changes() && warned.warnings[0].contains("keeps its foreign sub a"));
    assert!(planned(net, Lifecycle::ExistsAndValidates).blockers[0].is_lifecycle);
    assert!(planned(net, Lifecycle::Ignore).foreign.is_empty());

    let with_task = format!("{net}, sub: {{kind: sub, spec: {{net: '${{task.net.id}}', name: a}}}}");
    assert!(planned(&with_task, Lifecycle::ExistsAndValidates).foreign.is_empty());
}

#[test]
fn what_cannot_be_removed_is_warned_of_and_a_denied_read_only_once() {
    let mut resources = resources();
    resources[1].set_additions(&[Addition::unremovable("a\nroute")]);
    resources.iter_mut().for_each(|found| found.set_unchecked("denied".into()));
    let plan = Case { resources, ..strict() }.plan();
    assert!(!plan.has_changes());
    assert_eq!(plan.warnings, ["denied", "`rules` keeps its foreign a route: prov cannot remove it"]);
}
