//! The user's charts, as a run checks them with the real helm. `tests/addons` has them applied.

use sha2::{Digest, Sha256};

use crate::support::*;

const TEMPLATE: &str = r#"
{{- if and .Values.monitored (not (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}{{ fail "no monitoring" }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: hello}, data: {a: {{ required "greeting is required" .Values.greeting | quote }}}}
"#;

/// Returns the manifest's entry for it.
fn publish(world: &World, mirror: &Mirror) -> Json {
    world.write("hello/Chart.yaml", "{apiVersion: v2, name: hello, version: 1.0.0}");
    world.write("hello/templates/note.yaml", TEMPLATE);
    world.run(world.program("tar").args(["czf", "hello.tgz", "hello"])).exits(0);
    let archive = std::fs::read(world.path("hello.tgz")).unwrap();
    let checksum = format!("sha256:{}", hex::encode(Sha256::digest(&archive)));
    let entry = json!({"apiVersion": "v2", "name": "hello", "version": "1.0.0", "urls": ["hello.tgz"]});
    mirror.serve("index.yaml", json!({"apiVersion": "v1", "entries": {"hello": [entry]}}).to_string());
    mirror.serve("hello.tgz", archive);
    json!({"repository": mirror.url, "chart": "hello", "version": "1.0.0", "checksum": checksum, "values": {"greeting": "hi"}})
}

#[test]
fn a_bad_chart_stops_the_run_at_its_own_line_and_an_unchanged_one_is_not_fetched_again() {
    let helm = repository(".parts/helm/bin");
    if !helm.exists() {
        return skip("this test needs helm, which scripts/test installs with micromamba");
    }
    let (world, mirror, mut manifest) = (World::new(), Mirror::start(), Manifest::public());
    let good = publish(&world, &mirror);
    let mut update = |chart: &Json, has_helm: bool| {
        manifest.spec["prov"] = json!({"charts": {"web": chart}});
        world.write("cluster.yaml", &manifest.yaml());
        let path = if has_helm { helm.clone() } else { world.path("empty") };
        world.run(world.command("update cluster -f cluster.yaml --yes").env("PATH", path))
    };
    for (field, value, cause) in [
        ("checksum", json!("0".repeat(63) + "a"), "from its repository does not match"),
        ("version", json!("2.0.0"), "not found"),
        ("replicaCount", json!(2), "under `values`"),
        ("repository", json!("http://127.0.0.1:1"), "cannot fetch the chart `hello` 1.0.0"),
        ("values", json!({}), "greeting is required"),
        ("values", json!({"greeting": "hi", "monitored": true}), "no monitoring"),
        ("version", json!("^1.0"), "not one exact version"),
    ] {
        let mut bad = good.clone();
        bad[field] = value;
        let ran = update(&bad, true).exits(1).writes_nothing().says(cause).never_says("models/");
        ran.says("--> cluster.yaml:").says(&format!(" {field}:"));
    }
    update(&good, false).exits(1).writes_nothing().says("put helm on the PATH");
    assert!(!world.path(&format!("state/prov/clusters/{NAME}")).exists());

    let mut chart = good;
    chart["values"] = json!({});
    update(&chart, true).exits(1);
    let mut terraform = world.command("update cluster -f cluster.yaml --target terraform --out tf");
    world.run(terraform.env("PATH", &helm)).exits(1).says("greeting is required");

    chart["values"] = json!({"greeting": "hi", "monitored": true, "share": 0.5});
    chart["apiVersions"] = json!(["monitoring.coreos.com/v1"]);
    update(&chart, true).exits(0).says("addon/chart-web").says("share: 0.5");
    mirror.empty();
    update(&chart, false).changes_nothing();
    // An edit prints the stored manifest anew, and a number must stay one.
    world.prov(&format!("edit cluster {NAME} --set spec.prov.revisionsToKeep=5")).exits(0);
    world.prov(&format!("update cluster {NAME}")).changes_nothing();
}
