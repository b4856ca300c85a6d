//! A value is planted in every place that can hold a secret, and no output may show it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const PLANTED: &str = "PLANTED";

fn planted(mut manifest: Manifest, round: &str) -> Manifest {
    let secret = format!("{PLANTED}-{round}");
    let object = |kind: &str, key: &str| {
        serde_yaml::to_string(&json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, key: {"x": secret}}))
            .unwrap()
    };
    let spec = &mut manifest.spec;
    spec["encryptionConfig"] = json!(true);
    spec["kubeAPIServer"] =
        json!({"tokenAuthFile": "/srv/kubernetes/users.csv", "auditWebhookConfigFile": "/srv/kubernetes/hook"});
    spec["fileAssets"] = json!([
        {"name": "marked", "content": secret},
        {"name": "users", "path": "/srv/kubernetes/users.csv", "content": format!("{secret},me,1")},
        {"name": "hook", "path": "/srv/kubernetes/hook", "content": secret},
        {"name": "binary", "isBase64": true, "content": BASE64_STANDARD.encode(&secret)},
        {"name": "pem", "content": format!("-----BEGIN PRIVATE KEY-----\n{secret}\n")},
        {"name": "settings", "content": format!("user: me\npassword: {secret}\n")},
        {"name": "join-token", "content": secret},
        {"name": "visible", "content": format!("plain text of round {round}\n")},
    ]);
    spec["hooks"] = json!([
        {"name": "marked-unit", "manifest": format!("ExecStart=/bin/echo {secret}")},
        {"name": "marked-container", "execContainer": {"image": "busybox", "command": ["echo", secret]}},
        {"name": "variables", "execContainer": {"image": "busybox", "environment": {"X": secret}}},
        {"name": "flags", "execContainer": {"image": "busybox", "command": ["login", "--password", secret]}},
        {"name": "unit", "manifest": format!("Environment=API_TOKEN={secret}\nExecStart=/bin/true")},
    ]);
    spec["containerd"] = json!({
        "configAdditions": {r#"plugins."io.containerd.grpc.v1.cri".registry.configs."r.example.com".auth.password"#: secret},
    });
    spec["cloudControllerManager"] = json!({"controllers": ["*", format!("https://me:{secret}@example.com")]});
    spec["prov"] = json!({
        "sensitive": ["marked", "marked-unit", "marked-container", "marked-addon"],
        "addons": {
            "credentials": object("Secret", "stringData"),
            "marked-addon": object("ConfigMap", "data"),
            "commented": format!("# password: {secret}\napiVersion: v1\nkind: Namespace\nmetadata: {{name: a}}\n"),
        },
    });
    let nodes = &mut manifest.groups["nodes"];
    nodes["fileAssets"] = json!([{"name": "own", "path": "/etc/own", "content": secret}]);
    nodes["prov"] = json!({"sensitive": ["/etc/own"]});
    nodes["additionalUserData"] =
        json!([{"name": "a.sh", "type": "text/x-shellscript", "content": format!("echo {secret}")}]);
    manifest
}

fn store_secrets(world: &World, round: &str) {
    let key = BASE64_STANDARD.encode(format!("{PLANTED}-{round:-<24}"));
    let provider = json!({"secretbox": {"keys": [{"name": PLANTED, "secret": key}]}});
    let encryption = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": [{"resources": ["secrets"], "providers": [provider]}]});
    let logins = json!({"auths": {"r.example.com": {"username": "me", "password": format!("{PLANTED}-{round}")}}});
    for (name, content) in [("encryptionconfig", encryption), ("dockerconfig", logins)] {
        world.write("secret", &content.to_string());
        world.prov(&format!("create secret {name} --name {NAME} -f secret --force")).exits(0);
    }
}

#[track_caller]
fn keeps_secrets(ran: Ran) -> Ran {
    // The start of the planted value in Base64.
    ran.never_says(PLANTED).never_says("UExBTlRFR").never_says("PRIVATE KEY")
}

fn preview_in_every_format(world: &World, manifest: &Manifest, flags: &str) {
    world.write("cluster.yaml", &manifest.yaml());
    for format in ["text", "markdown", "json"] {
        let words = format!("update cluster -f cluster.yaml -o {format} -vv --save-plan saved.plan {flags}");
        let mut command = world.command(&words);
        let ran =
            keeps_secrets(world.run(command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "summary.md")));
        assert!(ran.stdout.contains("machines"), "{}{}", ran.stdout, ran.stderr);
    }
    assert!(!world.read("summary.md").contains(PLANTED) && !world.read("saved.plan").contains(PLANTED));
}

fn no_output_shows_one(world: &World, plain: &Manifest) {
    let first = planted(plain.clone(), "one");
    world.write("cluster.yaml", &first.yaml());
    world.prov("create -f cluster.yaml").exits(0);
    store_secrets(world, "one");
    preview_in_every_format(world, &first, "");
    keeps_secrets(world.prov("toolbox dump-models -f cluster.yaml")).says("plain text of round one");
    keeps_secrets(world.apply(&first));

    let second = planted(plain.clone(), "two");
    store_secrets(world, "two");
    preview_in_every_format(world, &second, "");
    keeps_secrets(world.update(&second, ""))
        .says("+ plain text of round two")
        .says("changed (not shown: it is sensitive)");
    keeps_secrets(world.update(&second, "--yes --lifecycle-overrides addon/credentials=ExistsAndValidates")).exits(3);
    keeps_secrets(world.apply(&second));
    for words in [
        "rolling-update cluster",
        "get instances",
        "history cluster --compare 1,2",
        "rollback cluster -o json",
        "delete cluster -o json",
    ] {
        keeps_secrets(world.prov(&format!("{words} {NAME}"))).exits(0);
    }

    // A plain digest would confirm a guess.
    let digest = prov::resource::compare::digest(&format!("{PLANTED}-two"));
    let history = world.prov(&format!("history cluster {NAME} --revision 2 -o json")).json();
    assert_ne!(text(&history["configuration"]["cluster"]["fileAssets"][0]["content"]), digest);

    // The secrets go in the same change as their marks.
    let mut cleared = plain.clone();
    cleared.spec["encryptionConfig"] = json!(true);
    cleared.spec["fileAssets"] = json!([{"name": "marked", "content": "no longer secret"}]);
    preview_in_every_format(world, &cleared, "");
}

#[test]
fn on_aws_and_with_karpenter() {
    let mut manifest = Manifest::public();
    manifest.spec["karpenter"] = json!({"enabled": true});
    manifest.groups["nodes"] = json!({"role": "Node", "manager": "Karpenter", "subnets": ["main"]});
    no_output_shows_one(&World::new(), &manifest);
}

#[test]
fn on_gce() {
    no_output_shows_one(&World::on_gce(), &Manifest::on_gce());
}

#[test]
fn a_misspelt_mark_stops_the_run_before_any_preview() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.spec["prov"] = json!({"sensitive": ["licence"]});
    manifest.spec["fileAssets"] = json!([{"name": "license", "content": "text"}]);
    let ran =
        world.update(&manifest, "--allow-unsupported").exits(1).says("did you mean `license`?").says("cluster.yaml:");
    assert_eq!(ran.stdout, "");

    manifest.spec["fileAssets"] = json!([{"name": "licence", "contents": PLANTED}]);
    keeps_secrets(world.update(&manifest, "")).exits(1).says("cluster.yaml:").says("unknown field");
}
