//! A dozen everyday changes, in all three formats. `INSTA_UPDATE=always scripts/test --test integration everyday`
//! writes the snapshots anew.

use super::*;
use crate::snapshots::masked;

type Edit = fn(&mut Manifest);

const CHANGES: [(&str, Edit); 12] = [
    ("audit_logging_off", |manifest| manifest.spec["kubeAPIServer"] = json!({})),
    ("audit_policy", |manifest| {
        manifest.spec["fileAssets"][0]["content"] =
            json!(AUDIT_POLICY.replace("level: Request", "level: RequestResponse"));
    }),
    ("kubelet_and_sysctl", |manifest| {
        manifest.spec["kubelet"] = json!({"maxPods": 50});
        manifest.groups["control"]["sysctlParameters"] = json!(["vm.max_map_count=262144"]);
    }),
    ("hook_and_containerd", |manifest| {
        manifest.groups["nodes"]["hooks"] =
            json!([{"name": "tune", "manifest": "Type=oneshot\nExecStart=/usr/bin/tune --fast"}]);
        manifest.groups["nodes"]["containerd"] = json!({"logLevel": "debug"});
    }),
    ("machine_type_and_disk", |manifest| {
        manifest.groups["nodes"]["machineType"] = json!("m6i.xlarge");
        manifest.groups["nodes"]["rootVolumeSize"] = json!(200);
        manifest.groups["nodes"]["maxSize"] = json!(6);
    }),
    ("kubernetes_upgrade", |manifest| manifest.spec["kubernetesVersion"] = json!("1.35.7")),
    ("wider_policy", |manifest| {
        let statements = json!([
            {"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject"], "Resource": "arn:aws:s3:::data/*"},
            {"Effect": "Allow", "Action": ["iam:PassRole", "sqs:*"], "Resource": "*"},
        ]);
        manifest.spec["additionalPolicies"]["node"] = statements.to_string().into();
    }),
    ("access_lists", |manifest| {
        manifest.spec["sshAccess"] = json!(["0.0.0.0/0"]);
        manifest.spec["kubernetesApiAccess"] = json!([]);
    }),
    ("weaker_settings", |manifest| {
        manifest.groups["nodes"]["instanceMetadata"] = json!({"httpTokens": "optional"});
        manifest.groups["nodes"]["rootVolumeEncryption"] = json!(false);
        manifest.spec["etcdClusters"][0]["manager"] = json!({"backupInterval": "6h", "backupRetentionDays": 7});
    }),
    ("addons", |manifest| {
        manifest.spec["metricsServer"] = json!({"enabled": true});
        manifest.spec["cloudControllerManager"] = json!({"logLevel": 4});
        manifest.groups["nodes"]["nodeLabels"] = json!({"team": "shop"});
    }),
    ("pod_network_removed", |manifest| manifest.spec["networking"] = json!({"cni": {}})),
    ("group_renamed", |manifest| manifest.groups["jobs"] = manifest.groups["batch"].take()),
];

/// Rules come in the order of their peers' ids, which the emulator draws at random.
fn sort_rules(change: &mut Json) {
    for rules in change.as_object_mut().unwrap().values_mut().filter_map(Json::as_array_mut) {
        rules.sort_by_key(|rule| masked(&rule.to_string()));
    }
}

#[test]
fn a_dozen_changes_read_as_their_snapshots() {
    let world = World::new();
    let manifest = audited(Manifest::public());
    world.apply(&manifest);
    for (name, edit) in CHANGES {
        let changed = edited(&manifest, edit);
        let preview = |format: &str| world.update(&changed, &format!("--prune -o {format}")).exits(0).writes_nothing();
        let mut document = preview("json").json();
        // The other tasks are the same in every snapshot.
        document["tasks"].as_array_mut().unwrap().retain(|task| task["action"] != "unchanged");
        assert_eq!(breaches_of_published("plan", std::slice::from_ref(&document)), [""; 0]);
        for task in document["tasks"].as_array_mut().unwrap() {
            task.as_object_mut().unwrap().remove("dependsOn");
            for change in task["changes"].as_array_mut().unwrap() {
                match change["field"].as_str() {
                    Some("rules") => sort_rules(change),
                    Some("text") => *change = json!("[whole texts]"),
                    _ => {}
                }
            }
        }
        let parts = [preview("text").stdout, preview("markdown").stdout, format!("{document:#}")];
        assert!(!parts[0].contains("sha256") && !parts[1].contains("sha256"), "{}", parts[0]);
        insta::assert_snapshot!(name, masked(&parts.join("\n----\n")));
    }
}

#[test]
fn a_first_preview_is_short_with_summary_and_counts_no_look_up_as_unchanged() {
    let world = World::new();
    world.write("cluster.yaml", include_str!("../../../examples/cluster.yaml"));
    let summary = world.prov("update cluster -f cluster.yaml --summary").exits(0).says("0 unchanged, 3 looked up");
    insta::assert_snapshot!("first_summary", masked(&summary.stdout));
    let document = world.prov("update cluster -f cluster.yaml -o json").json();
    for task in items(&document["tasks"]).iter().filter(|task| task["action"] == "create") {
        assert!(summary.stdout.contains(&text(&task["id"])), "{task}");
    }
    if World::has_shared_material() {
        world.stage("ha");
        let lines = world.prov("update cluster -f staged.yaml --summary").exits(0).stdout.lines().count();
        assert!(lines < 100, "{lines}");
    }
}
