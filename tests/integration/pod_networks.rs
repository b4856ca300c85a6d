//! The pod networks: what each refuses, and what it asks of the cloud. `tests/addons` renders their charts.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::support::*;

/// `spec` replaces the manifest's fields of the same names.
fn with(mut manifest: Manifest, spec: Json) -> Manifest {
    manifest.spec.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    manifest
}

fn on_aws(networking: Json) -> Manifest {
    with(Manifest::public(), json!({"networking": networking}))
}

fn on_gce(networking: Json) -> Manifest {
    with(Manifest::on_gce(), json!({"networking": networking}))
}

fn without_kube_proxy(manifest: Manifest) -> Manifest {
    with(manifest, json!({"kubeProxy": {"enabled": false}}))
}

fn check(world: &World, manifest: &Manifest, flags: &str) -> Ran {
    world.write("cluster.yaml", &manifest.yaml());
    world.prov(&format!("check -f cluster.yaml {flags}"))
}

/// The tasks, by id.
fn tasks(world: &World, manifest: &Manifest) -> Json {
    world.write("cluster.yaml", &manifest.yaml());
    serde_yaml::from_str(&world.prov("toolbox dump-models -f cluster.yaml").exits(0).stdout).unwrap()
}

fn policy(tasks: &Json, role: &str) -> Json {
    tasks[format!("role/{role}")]["spec"]["policy"].clone()
}

fn protocols_to_control_plane(tasks: &Json) -> Vec<String> {
    let rules = items(&tasks["rules/masters"]["spec"]["rules"]);
    rules.iter().map(|rule| rule["protocol"].to_string().replace('"', "")).collect()
}

#[test]
fn a_conflict_is_an_error_at_its_own_line_and_a_stored_manifest_still_opens() {
    let cilium = |fields: Json| on_aws(json!({"cilium": fields}));
    let calico = |fields: Json| on_aws(json!({"calico": fields}));
    let mut spread = with(Manifest::varied(), json!({"networking": {"kindnet": {}}}));
    spread.groups["nodes"]["subnets"] = json!(["more"]);
    let cases = [
        (without_kube_proxy(Manifest::public()), "enabled: false", "nothing takes its place"),
        (without_kube_proxy(cilium(json!({}))), "enabled: false", "cilium.enableNodePort: true"),
        (cilium(json!({"enableNodePort": true})), "enableNodePort: true", "still switched on"),
        (cilium(json!({"version": "v1.18.99"})), "version: v1.18.99", "add `cilium-1.18.99.tgz`"),
        (cilium(json!({"encryptionType": "wireguard"})), "encryptionType: wireguard", "is not encrypted"),
        (cilium(json!({"enableEncryption": true, "nodeEncryption": true})), "nodeEncryption: true", "WireGuard"),
        (cilium(json!({"enableEncryption": true, "enableHostFirewall": true})), "enableHostFirewall: true", "IPsec"),
        (cilium(json!({"clusterID": 3})), "clusterID: 3", "needs a name"),
        (cilium(json!({"ingress": {}, "enableL7Proxy": false})), "enableL7Proxy: false", "needs the L7 proxy"),
        (cilium(json!({"etcdManaged": true})), "etcdManaged: true", "no etcd cluster"),
        (on_gce(json!({"cilium": {"ipam": "eni"}})), "ipam: eni", "only on AWS"),
        (calico(json!({"bpfEnabled": true})), "bpfEnabled: true", "still switched on"),
        (calico(json!({"encapsulationMode": "vxlan", "ipipMode": "Always"})), "ipipMode: Always", "one encapsulation"),
        (calico(json!({"crossSubnet": true, "awsSrcDstCheck": "Enable"})), "awsSrcDstCheck: Enable", "drops"),
        (on_gce(json!({"calico": {"ipipMode": "Never"}})), "ipipMode: Never", "could not reach each other"),
        (on_aws(json!({"amazonvpc": {"env": [{"name": "ENABLE_IPv6", "value": "true"}]}})), "ENABLE_IPv6", "IPv6"),
        (spread, "- more", "kindnet spans subnets only if"),
    ];
    let world = World::new();
    for (manifest, line, reason) in cases {
        check(&world, &manifest, "").exits(1).says("--> cluster.yaml:").says(line).says(reason).never_says("models/");
        check(&world, &manifest, "--allow-unsupported").exits(0);
    }
}

#[test]
fn what_cannot_be_judged_warns_and_what_old_kops_wrote_does_not() {
    let world = World::new();
    check(&world, &without_kube_proxy(on_aws(json!({"cni": {}}))), "").exits(0).says("no Service will answer");
    check(&world, &on_aws(json!({"amazonvpc": {}})), "").exits(0).says("iam.allowContainerRegistry: true");
    check(&world, &on_aws(json!({"cilium": {"pprof": true}})), "").exits(0).says("`pprof` has no effect");
    let written = json!({"cilium": {"IPTablesRulesNoinstall": false, "cniBinPath": "", "enableipv4": false}});
    check(&world, &on_aws(written), "").exits(0).never_says("networking").never_says("no effect");
}

#[test]
fn the_last_pinned_release_of_each_series_has_its_checksum_and_any_other_brings_its_own() {
    let world = World::new();
    let addon = |manifest: &Manifest| text(&tasks(&world, manifest)["addon/pod-network"]["spec"]["text"]);
    let unknown = on_aws(json!({"cilium": {"version": "v1.18.99"}}));
    let refusal = check(&world, &unknown, "").exits(1);
    let output = refusal.stdout + &refusal.stderr;
    let offered = output.split_once("choose one of ").unwrap().1.split_once(';').unwrap().0;
    for version in offered.split(", ") {
        let address = format!("https://helm.cilium.io/cilium-{}.tgz", &version[1..]);
        assert!(addon(&on_aws(json!({"cilium": {"version": version}}))).contains(&address));
    }

    let digest = "ab".repeat(32);
    let own = json!({"prov": {"checksums": {"cilium-1.18.99.tgz": digest}}, "assets": {"fileRepository": "https://m.example"}});
    let text = addon(&with(unknown, own));
    assert!(text.contains(&digest) && text.contains("https://m.example/cilium-1.18.99.tgz"), "{text}");
}

#[test]
fn a_release_of_cilium_that_the_manifest_pins_is_fetched_before_any_write() {
    let (world, mirror) = (World::new(), Mirror::start());
    let pins = json!({"cilium-1.18.99.tgz": hex::encode(Sha256::digest("chart"))});
    let own = json!({"prov": {"checksums": pins}, "assets": {"fileRepository": mirror.url}});
    let manifest = with(on_aws(json!({"cilium": {"version": "v1.18.99"}})), own);
    let refuses = |cause: &str| {
        let ran = world.update(&manifest, "--yes").exits(1).writes_nothing().never_says("models/");
        ran.says(cause).says("--> cluster.yaml:").says("cilium-1.18.99.tgz: ");
    };
    refuses("404 Not Found");
    mirror.serve("cilium-1.18.99.tgz", "another chart");
    refuses("has the checksum");
    mirror.serve("cilium-1.18.99.tgz", "chart");
    world.update(&manifest, "").exits(0);
}

#[test]
fn each_network_gets_the_permissions_and_rules_that_it_needs_and_no_others() {
    let world = World::new();
    // The network; an action; whether the control plane and the workers may do it; a protocol that it adds.
    let cases = [
        (json!({"calico": {}}), "ec2:ModifyNetworkInterfaceAttribute", [false, false], None),
        (json!({"calico": {"crossSubnet": true}}), "ec2:ModifyNetworkInterfaceAttribute", [true, true], None),
        (json!({"kindnet": {}}), "ec2:Attribute/SourceDestCheck", [true, true], None),
        (json!({"amazonvpc": {}}), "ec2:AssignPrivateIpAddresses", [true, true], Some("icmp")),
        (json!({"cilium": {"ipam": "eni"}}), "ec2:AssignPrivateIpAddresses", [true, false], Some("icmp")),
        (json!({"cilium": {"enableEncryption": true}}), "ec2:AssignPrivateIpAddresses", [false, false], Some("50")),
    ];
    let mut policies = Vec::new();
    for (networking, action, expected, protocol) in cases {
        let tasks = tasks(&world, &on_aws(networking.clone()));
        let roles = ["masters", "nodes"].map(|role| policy(&tasks, role));
        assert_eq!(roles.each_ref().map(|policy| policy.to_string().contains(action)), expected, "{networking}");
        let mut protocols = protocols_to_control_plane(&tasks);
        protocols.retain(|protocol| ["icmp", "50"].contains(&protocol.as_str()));
        assert_eq!(protocols.iter().min().map(String::as_str), protocol, "{networking}");
        policies.extend(roles);
    }
    // The linter judges each statement alone. One names the subnets, and leaves the interface to those with a condition.
    let mut findings = policy_findings(&policies);
    findings.retain(|finding| !(finding.starts_with("RESOURCE_MISMATCH") && finding.contains(":network-interface/*")));
    assert_eq!(findings, [""; 0]);
}

#[test]
fn on_gce_the_firewall_lets_in_routed_pods_and_esp_only_where_they_are_used() {
    let world = World::new();
    let routed = tasks(&world, &on_gce(json!({"kindnet": {}})));
    assert_eq!(routed["firewall/pods-to-nodes"]["spec"]["source_ranges"], json!(["100.96.0.0/11"]));
    let encrypted = tasks(&world, &on_gce(json!({"cilium": {"enableEncryption": true}})));
    assert!(encrypted["firewall/pods-to-nodes"].is_null());
    let allows_esp = |tasks: &Json| items(&tasks["firewall/nodes-to-masters"]["spec"]["allow"]).contains(&json!("esp"));
    assert_eq!([allows_esp(&routed), allows_esp(&encrypted)], [false, true]);
}

#[test]
fn the_vpc_cni_takes_the_vpcs_cidr_and_leaves_the_control_planes_interface_alone() {
    let world = World::new();
    let before = world.inventory();
    let manifest = with(on_aws(json!({"amazonvpc": {}})), json!({"nonMasqueradeCIDR": "10.0.0.0/16"}));
    world.apply(&manifest);

    // An interface that the CNI has made and not yet attached, with the tags that the addon gives it.
    let tags = json!([
        {"Key": "KubernetesCluster", "Value": NAME},
        {"Key": format!("kubernetes.io/cluster/{NAME}"), "Value": "owned"},
    ]);
    let leaked = json!({
        "SubnetId": world.made("Subnets", "subnet/main")["SubnetId"],
        "TagSpecifications": [{"ResourceType": "network-interface", "Tags": tags}],
    });
    world.aws("ec2.create_network_interface", leaked);
    world.update(&manifest, "--yes").changes_nothing();

    let interface = world.made("NetworkInterfaces", "slot_interface/control");
    assert_eq!(tag(&interface, "node.k8s.amazonaws.com/no_manage").as_deref(), Some("true"));
    let bundle = stored(&world, "/masters/bundles/");
    assert!(bundle.contains("serviceSubnet: 100.64.0.0/13") && bundle.contains("interfaceNamePrefix: eni"));
    world.delete("--yes").exits(0);
    assert_eq!(world.inventory(), before);
}

/// The only object in the cluster's bucket whose key holds `part`.
fn stored(world: &World, part: &str) -> String {
    let bucket = text(&world.all("Buckets")[0]["Name"]);
    let listed = items(&world.aws("s3.list_objects_v2", json!({"Bucket": bucket}))["Contents"]);
    let keys: Vec<String> = listed.iter().map(|one| text(&one["Key"])).filter(|key| key.contains(part)).collect();
    assert_eq!(keys.len(), 1, "{keys:?}");
    world.object(&bucket, &keys[0])
}

/// The key in the file that the addon names.
fn ipsec_key(world: &World) -> String {
    let addon = stored(world, "addons/pod-network");
    let path = addon.split_once("/boot/").unwrap().1.lines().next().unwrap();
    let secret: Json = serde_json::from_str(&stored(world, path)).unwrap();
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["keys"])).unwrap()).unwrap()
}

#[test]
fn the_ipsec_key_is_made_or_given_and_never_shown() {
    let world = World::new();
    let manifest = on_aws(json!({"cilium": {"enableEncryption": true}}));
    let ran = world.apply(&manifest);
    let made = ipsec_key(&world);
    let words: Vec<&str> = made.split(' ').collect();
    assert_eq!((words[0], words[1], words[2].len(), words[3]), ("1+", "rfc4106(gcm(aes))", 40, "128"));
    ran.never_says(words[2]).never_says(&BASE64_STANDARD.encode(&made));

    let given = format!("3+ rfc4106(gcm(aes)) {} 128", "5e".repeat(20));
    world.write("key.yaml", &format!("keys: {given}\n"));
    world.prov(&format!("create secret ciliumpassword -f key.yaml --name {NAME}")).exits(0);
    world.apply(&manifest).never_says("5e5e5e5e").never_says(&BASE64_STANDARD.encode(&given));
    assert_eq!(ipsec_key(&world), given);
    world.update(&manifest, "--yes").changes_nothing();
}

#[test]
fn on_gce_cilium_with_ipsec_is_applied_and_deleted() {
    let world = World::on_gce();
    let before = world.portrait();
    let manifest = on_gce(json!({"cilium": {"enableEncryption": true}}));
    world.apply(&manifest).says("ipsec_key");
    world.update(&manifest, "--yes").changes_nothing();
    world.delete("--yes").exits(0);
    assert_eq!(world.portrait(), before);
}
