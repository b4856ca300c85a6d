//! The risks that the snapshots of everyday changes do not hold.

use super::*;

#[test]
fn a_first_preview_names_wildcards_and_what_is_insecure() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    let before = risks_of(&world.update(&manifest, "-o json").json());
    assert!(before.iter().all(|risk| risk.starts_with("widerRights") || risk.starts_with("openPort")), "{before:?}");

    manifest.allow("node", "*");
    manifest.allow("master", "iam:*");
    manifest.groups["nodes"]["instanceMetadata"] = json!({"httpTokens": "optional"});
    manifest.spec["kubernetesApiAccess"] = json!([]);
    let risks = risks_of(&world.update(&manifest, "-o json").json());
    for expected in [
        "escalation role/nodes: allows * on *",
        "escalation role/masters: allows iam:* on *: a wildcard that includes ways to escalate",
        "widerRights role/nodes: a new role, with a wildcard for all actions",
        "weakerSecurity nodes: IMDSv2 is optional",
        "lockout kubernetesApiAccess",
    ] {
        assert!(risks.iter().any(|risk| risk.starts_with(expected)), "no `{expected}` in {risks:#?}");
    }
    // A phase that the run does not apply brings no risk.
    let of_iam = risks_of(&world.update(&manifest, "--phase iam -o json").json());
    assert!(of_iam.iter().all(|risk| risk.contains(" role/")), "{of_iam:?}");
}

#[test]
fn a_risk_is_named_only_where_something_is_lost() {
    let (world, mut manifest) = (World::new(), audited(Manifest::public()));
    manifest.spec["nodeTerminationHandler"] = json!({"enabled": false});
    manifest.spec["networking"] = json!({"cilium": {"enableEncryption": true, "encryptionType": "wireguard"}});
    manifest.groups["batch"]["minSize"] = json!(2);
    manifest.groups["batch"]["instanceMetadata"] = json!({"httpTokens": "optional"});
    world.apply(&manifest);
    let risks = |edit: fn(&mut Manifest)| {
        let all = risks_of(&world.update(&edited(&manifest, edit), "-o json").exits(0).json());
        all.into_iter().filter(|risk| !risk.starts_with("roll")).collect::<Vec<_>>()
    };
    assert_eq!(
        risks(|manifest| {
            manifest.spec["fileAssets"][0]["content"] =
                json!("kind: Policy\nrules:\n- level: None\n- level: Request\n");
            manifest.spec["networking"] = json!({"cilium": {"version": "v1.19.6"}});
            manifest.groups["batch"]["minSize"] = json!(0);
            manifest.groups["batch"]["maxSize"] = json!(1);
        }),
        [
            "weakerSecurity kubeAPIServer: audit logging is turned off",
            "weakerSecurity networking: encryption of the traffic between pods is turned off",
            "undrained group/batch: 1 machine terminated without a drain, as the group shrinks",
            "version addon/pod-network: cilium 1.18.12 -> 1.19.6",
        ]
    );
    let stronger = risks(|manifest| {
        manifest.spec["etcdClusters"][0]["manager"] = json!({"backupInterval": "5m", "backupRetentionDays": 365});
        manifest.groups["batch"]["rootVolumeSize"] = json!(200);
    });
    assert_eq!(stronger, [""; 0]);
}
