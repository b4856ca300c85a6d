use serde_json::{Value as Json, json};

use super::secrets::holds_secret;
use super::*;

fn cloud_config(files: &[(&str, &str)]) -> Settings {
    let files: Vec<Json> = files.iter().map(|(path, content)| json!({"path": path, "content": content})).collect();
    boot::settings(&json!({"write_files": files}).to_string(), &Sensitive::default()).unwrap()
}

fn lines(old: &Settings, new: &Settings) -> Vec<String> {
    new.changes_from(old).iter().map(|change| format!("{}: {} -> {}", change.name(), change.from, change.to)).collect()
}

#[test]
fn credentials_are_recognised_in_their_usual_forms() {
    for text in [
        "DB_PASSWORD=hunter2",
        "Environment=\"API_KEY=hunter2\"",
        "users:\n- user:\n    token: hunter2\n",
        "{\"auths\": {\"r\": {\"auth\":\"aHVudGVyMg==\"}}}",
        "password = 'hunter2'",
        "client-key-data: aHVudGVyMg==",
        "password: |\n  hunter2\n",
        "login --password hunter2",
        "curl -u me:hunter2 https://example.com",
        "curl -H 'Authorization: Bearer hunter2'",
        "https://me:hunter2@example.com",
        "-----BEGIN EC PRIVATE KEY-----",
        "apiVersion: v1\nkind: Secret\ndata: {a: b}",
    ] {
        assert!(holds_secret(text), "{text}");
    }
    for text in [
        "- level: Metadata\n  resources: [{resources: [secrets, serviceaccounts/token]}]",
        "# The token of a secret is never logged",
        "--token-auth-file=/srv/tokens.csv --anonymous-auth=false",
        "TOKEN=$(cat /run/token)",
        "secretName: tls",
        "Action: secretsmanager:GetSecretValue",
        "https://example.com:8443/a@b",
    ] {
        assert!(!holds_secret(text), "{text}");
    }
}

#[test]
fn a_setting_is_compared_and_not_its_spelling() {
    let sections = cloud_config(&[("/etc/containerd/config.toml", "version = 2\n[debug]\nlevel = \"info\"\n")]);
    let dotted = cloud_config(&[("/etc/containerd/config.toml", "debug.level = \"warn\"\nversion = 2\n")]);
    assert_eq!(lines(&sections, &dotted), ["containerd debug.level: info -> warn"]);

    let sysctls = |text| cloud_config(&[("/etc/sysctl.d/99-prov.conf", text)]);
    assert_eq!(lines(&sysctls("a=1\nb=2\n"), &sysctls("a=1\nb=2\na = 3\n")), ["sysctl a: 1 -> 3"]);
}

#[test]
fn a_file_that_was_secret_or_that_goes_is_not_shown() {
    let file = |text| cloud_config(&[("/etc/a", text)]);
    assert_eq!(lines(&file("password=old"), &file("plain")), ["/etc/a: (not shown) -> (not shown)"]);
    assert_eq!(lines(&file("plain"), &cloud_config(&[])), ["/etc/a: (not shown) -> null"]);
    assert_eq!(lines(&cloud_config(&[]), &file("plain")), ["/etc/a: null -> plain"]);
    assert!(file("q8Zr2LmX0vTn5KbW9sYd3HfJ").holds_secret());
}

#[test]
fn a_program_goes_by_its_version() {
    let machine = |version: &str, sum: &str| {
        let url = format!(
            "https://github.com/containerd/containerd/releases/download/v{version}/containerd-{version}-linux-amd64.tar.gz"
        );
        cloud_config(&[("/etc/prov/machine.json", &json!({"programs": [{"url": url, "sha256": sum}]}).to_string())])
    };
    assert_eq!(lines(&machine("2.1.7", "a"), &machine("2.3.4", "b")), ["programs containerd: v2.1.7 -> v2.3.4"]);
    let repinned = machine("2.1.7", "b").changes_from(&machine("2.1.7", "a"));
    assert_eq!(repinned[0].hidden, Some(Hidden::Checksum));
}

#[test]
fn a_secret_object_is_hidden_wherever_it_stands() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"name": "hunter2"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [secret]});
    let values =
        json!({"apiVersion": "prov/v1", "kind": "Chart", "values": json!({"extraObjects": [secret]}).to_string()});
    for document in [secret, list, values] {
        let settings = addon::read(&document.to_string(), false).settings;
        assert!(settings.holds_secret() && !settings.to_value().to_string().contains("hunter2"), "{document}");
    }
}

fn chart(values: Json) -> String {
    json!({"apiVersion": "prov/v1", "kind": "Chart", "values": values.to_string()}).to_string()
}

#[test]
fn neither_a_value_nor_a_name_shows_under_a_credentials_name() {
    let repeated =
        json!([{"name": "A", "value": "x"}, {"name": "A", "value": "y"}, {"name": "DB_PASSWORD", "value": "hunter2"}]);
    for values in [
        json!({"tokens": [{"key": "hunter2", "scope": "read"}]}),
        json!({"tokens": {"hunter2": "read"}}),
        json!({"apiKeys": {"stripe": "hunter2"}}),
        json!({"password": 2}),
        json!({"env": repeated}),
    ] {
        let settings = addon::read(&chart(values.clone()), false).settings;
        assert!(settings.holds_secret() && !settings.to_value().to_string().contains("hunter2"), "{values}");
    }
    let marked = addon::read(&chart(json!({"hunter2": 1})), true).settings;
    assert!(marked.holds_secret() && !marked.to_value().to_string().contains("hunter2"));
    assert!(
        !addon::read(&chart(json!({"secret": {"secretName": "a", "optional": true}})), false).settings.holds_secret()
    );
}

#[test]
fn a_null_and_an_order_are_changes() {
    let names = |old: Json, new: Json| {
        let [old, new] = [old, new].map(|values| addon::read(&chart(values), false));
        new.changes_from(&old).iter().map(SettingChange::name).collect::<Vec<_>>()
    };
    assert_eq!(names(json!({"a": 1}), json!({"a": 1, "resources": null})), ["values resources"]);
    let (first, second) = (json!({"name": "a", "x": 1}), json!({"name": "b", "x": 2}));
    assert_eq!(names(json!({"init": [first, second]}), json!({"init": [second, first]})), ["the order of its items"]);
}

#[test]
fn what_cannot_be_parsed_is_not_shown() {
    assert!(boot::settings("{", &Sensitive::default()).is_none());
    assert!(addon::read("a: [", false).settings.holds_secret());
    assert!(user_data::read("#!/bin/sh\necho [").settings.holds_secret());
}
