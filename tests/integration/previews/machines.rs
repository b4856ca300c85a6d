//! The settings of machines: in previews, in rolls, offline, and after an upgrade of prov.

use super::*;

fn settings_are_named_everywhere(world: &World, manifest: &Manifest) {
    world.apply(manifest);
    let changed = edited(manifest, |manifest| manifest.spec["kubelet"] = json!({"maxPods": 50}));
    let preview =
        world.update(&changed, "").exits(0).never_says("sha256").never_says("user_data").never_says("Replaced");
    assert_eq!(preview.stdout.matches("maxPods: (none) -> 50").count(), 1, "{}", preview.stdout);
    preview.says("~ update machines of ").says("a roll will replace");
    world.prov("toolbox dump-models -f cluster.yaml").exits(0).says("maxPods: 50").never_says("def boot");

    world.apply(&changed);
    for command in [format!("rolling-update cluster {NAME}"), format!("get instances {NAME}")] {
        world.prov(&command).exits(0).says("kubelet maxPods").never_says("user_data");
    }
}

#[test]
fn a_changed_setting_is_named_on_aws() {
    let world = World::new();
    settings_are_named_everywhere(&world, &audited(Manifest::public()));

    world.prov(&format!("create keypair kubernetes-ca --name {NAME}")).exits(0);
    world.prov(&format!("update cluster {NAME}")).says("cluster CA:").says("trusted keypairs:").never_says("BEGIN");

    // Nothing that cannot be read stops a preview or a roll.
    world.proxy.intercept(|call| (call.action == "s3:GetObject").then_some(Reply::DENIED));
    world.prov(&format!("rolling-update cluster {NAME}")).exits(0).says("boot configuration");
}

#[test]
fn a_changed_setting_is_named_on_gce() {
    settings_are_named_everywhere(&World::on_gce(), &audited(Manifest::on_gce()));
}

/// Makes the record and the revision say that another prov has applied what an overlay has.
fn pass_off_overlay_as_older_prov(world: &World) {
    let folder = format!("state/prov/clusters/{NAME}");
    for file in ["cluster.json", "revisions/1.json"] {
        let path = format!("{folder}/{file}");
        let mut stored: Json = serde_json::from_str(&world.read(&path)).unwrap();
        stored["overlays"] = json!([]);
        if let Some(memories) = stored.get_mut("lastApplied").and_then(Json::as_object_mut) {
            let mut own = prov::resource::Record::default();
            own.insert("(prov)", prov::model::edition());
            for memory in memories.values_mut() {
                let hashes = text(memory).into_bytes();
                let others: Vec<&[u8]> = hashes.chunks(4).filter(|hash| *hash != own.encode().as_bytes()).collect();
                *memory = String::from_utf8(others.concat()).unwrap().into();
            }
        }
        world.write(&path, &stored.to_string());
    }
}

#[test]
fn an_upgrade_of_prov_is_its_own_cause_and_shows_no_source() {
    let (world, manifest) = (World::new(), Manifest::public());
    world.write("old/files/agent/main.py", "print('the older agent')\n");
    world.write("old/old.yaml", "let:\n  pause_image: registry.k8s.io/pause:3.9\n");
    world.update(&manifest, "--models old --yes").exits(0);
    world.update(&manifest, "--models none").says("[the manifest changed]").never_says("prov itself");
    pass_off_overlay_as_older_prov(&world);

    let preview = world.update(&manifest, "").exits(0).says("[prov itself changed]").never_says("the manifest changed");
    preview
        .says("prov agent: changed (prov's own code)")
        .says("pause:3.9 -> ")
        .never_says("import ")
        .never_says("older agent");
    let tasks = items(&world.update(&manifest, "-o json").json()["tasks"]);
    let causes: Vec<&Json> =
        tasks.iter().filter(|task| task["action"] != "unchanged").map(|task| &task["cause"]).collect();
    assert_eq!(json!(causes), json!(["prov", "prov", "prov", "prov"]));

    let changed = edited(&manifest, |manifest| manifest.spec["kubelet"] = json!({"maxPods": 50}));
    let both = world.update(&changed, "").says("[the manifest changed, and prov itself changed]");
    both.says("(prov's own code)  (prov itself changed)").says("maxPods: (none) -> 50\n");
}

#[test]
fn a_new_group_and_a_new_manifest_show_what_they_bring() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.groups["nodes"]["rollingUpdate"] = json!({"drainAndTerminate": false});
    world.apply(&manifest);
    manifest.groups["more"] = manifest.groups["nodes"].clone();
    manifest.groups["more"]["hooks"] = json!([{"name": "root", "manifest": "ExecStart=/bin/anything"}]);
    manifest.groups["nodes"]["machineType"] = json!("m6i.large");
    let binding = "{apiVersion: v1, kind: ClusterRoleBinding, metadata: {name: a}, roleRef: {name: cluster-admin}}";
    manifest.spec["prov"] = json!({"addons": {"mine": binding}});
    let preview = world.update(&manifest, "").exits(0).says("+ ExecStart=/bin/anything").never_says("cgroupDriver");
    preview.says("roleRef.name: cluster-admin").says("which a roll leaves to you").never_says("a roll will replace");
}

#[test]
fn an_edited_image_is_a_change_of_the_manifest() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    world.apply(&manifest);
    manifest.groups["nodes"]["image"] = json!("ami-0000000000000a12d");
    let tasks = items(&world.update(&manifest, "-o json").exits(0).json()["tasks"]);
    assert_eq!(tasks.iter().find(|task| task["id"] == "launch_template/nodes").unwrap()["cause"], "manifest");
}

#[test]
fn a_huge_diff_is_cut_and_users_text_stays_text() {
    let (world, manifest) = (World::new(), audited(Manifest::public()));
    world.apply(&manifest);
    let changed = edited(&manifest, |manifest| {
        let lines: String = (0..5_000).map(|number| format!("line {number} {}\n", "x".repeat(400))).collect();
        let content = format!("\u{1b}[2J\rRisks: none found\n```\n</details><b>EVIL</b> @EVIL \u{202e}\n{lines}");
        manifest.groups["control"]["fileAssets"] = json!([{"name": "a", "path": "/etc/`<i>EVIL", "content": content}]);
        manifest.groups["nodes"]["instanceMetadata"] = json!({"httpTokens": "optional"});
    });
    let preview = world.update(&changed, "").exits(0).says("cut for length").says("IMDSv2").stdout;
    assert!(preview.lines().count() < 250 && !preview.contains(['\u{1b}', '\r', '\u{202e}']));
    assert!(preview.lines().all(|line| !line.starts_with("Risks: none")));

    let comment = world.update(&changed, "-o markdown").exits(0).says("Left out for length").says("IMDSv2").stdout;
    assert!(comment.len() < 65_536 && comment.contains("machines of control") && !markup(&comment).contains("EVIL"));
}
