//! Each sort of addition on Compute Engine.

use super::*;

fn insert(world: &World, collection: &str, mut body: Json) {
    body["network"] = world.collection("networks").pop().unwrap()["selfLink"].clone();
    body["priority"] = json!(1000);
    world.google(&format!("compute.{collection}.insert"), json!({"project": PROJECT, "body": body}));
}

fn with_binding(mut policy: Json, binding: Json) -> Json {
    policy["bindings"] = [items(&policy["bindings"]), vec![binding]].concat().into();
    policy["version"] = json!(3);
    policy
}

/// `service` is that of a project or of a service account.
fn bind(world: &World, service: &str, resource: &Json, binding: Json) {
    let mut request = json!({"resource": resource});
    if resource == PROJECT {
        request["body"] = json!({"options": {"requestedPolicyVersion": 3}});
    }
    let policy = with_binding(world.google(&format!("{service}.getIamPolicy"), request), binding);
    world.google(&format!("{service}.setIamPolicy"), json!({"resource": resource, "body": {"policy": policy}}));
}

fn account_of_nodes(world: &World) -> Json {
    world.collection("serviceAccounts").into_iter().find(|one| text(&one["email"]).starts_with("nodes")).unwrap()
}

#[test]
fn every_addition_is_found_and_removed_and_what_kubernetes_manages_stays() {
    let (world, manifest) = (World::on_gce(), Manifest::on_gce());
    world.apply(&manifest);
    let machine = &world.collection("instances")[0];
    let ssh = json!([{"IPProtocol": "tcp", "ports": ["22"]}]);
    let pods = json!({"name": "pods", "description": "k8s-node-route", "destRange": "100.96.1.0/24", "nextHopInstance": machine["selfLink"]});
    insert(&world, "routes", pods);
    let service = r#"{"kubernetes.io/service-name":"default/web"}"#;
    insert(&world, "firewalls", json!({"name": "k8s-fw-a1", "description": service, "allowed": ssh}));
    insert(&world, "firewalls", json!({"name": "k8s-1a-node-hc", "allowed": ssh, "targetTags": ["other"]}));
    world.update(&manifest, "--strict-drift").changes_nothing().never_says("warning");
    let before = world.portrait();

    insert(&world, "firewalls", json!({"name": "ssh", "allowed": ssh}));
    let egress = json!({"name": "mute", "direction": "EGRESS", "denied": [{"IPProtocol": "all"}], "targetTags": ["a"]});
    insert(&world, "firewalls", egress);
    insert(&world, "routes", json!({"name": "detour", "destRange": "192.0.2.0/24", "nextHopIp": "10.0.1.9"}));
    let account = account_of_nodes(&world);
    let (nodes, stranger) = (format!("serviceAccount:{}", text(&account["email"])), "user:a@example.com");
    let (projects, project) = ("cloudresourcemanager.projects", json!(PROJECT));
    bind(&world, projects, &project, json!({"role": "roles/owner", "members": [nodes]}));
    let condition = json!({"title": "files", "expression": "resource.name.startsWith(\"projects/_\")"});
    bind(&world, projects, &project, json!({"role": "roles/editor", "members": [nodes], "condition": condition}));
    let tokens = json!({"role": "roles/iam.serviceAccountTokenCreator", "members": [stranger]});
    bind(&world, "iam.projects.serviceAccounts", &account["name"], tokens);
    let bucket = &world.collection("b")[0]["name"];
    let policy =
        world.google("storage.buckets.getIamPolicy", json!({"bucket": bucket, "optionsRequestedPolicyVersion": 3}));
    let policy = with_binding(policy, json!({"role": "roles/storage.objectViewer", "members": [stranger]}));
    world.google("storage.buckets.setIamPolicy", json!({"bucket": bucket, "body": policy}));

    world.update(&manifest, "--detailed-exitcode").changes_nothing();
    let expected = [
        "bucket: binding of roles/storage.objectViewer to user:a@example.com",
        "network: firewall rule `mute`, which denies egress all to all for a instances",
        "network: firewall rule `ssh`, which allows ingress tcp 22 from 0.0.0.0/0 for all instances",
        "network: route `detour` to 192.0.2.0/24 through 10.0.1.9",
        "service_account/nodes: binding of roles/iam.serviceAccountTokenCreator to user:a@example.com",
        "service_account/nodes: role roles/editor in the project under the condition `files`",
        "service_account/nodes: role roles/owner in the project",
    ];
    let found = previewed(&world, &manifest);
    assert_eq!(found.iter().filter_map(|line| line.split(" (sha256").next()).collect::<Vec<_>>(), expected);
    world.update(&manifest, "--strict-drift --phase cluster --yes").exits(3).writes_nothing();
    world.update(&manifest, "--strict-drift --yes").exits(0);
    world.assert_looks_like(&before, "after the removal");
}

#[test]
fn the_printed_role_repairs_and_removes_and_an_older_one_only_warns() {
    let (world, manifest) = (World::on_gce(), Manifest::on_gce());
    let update = |flags: &str| world.update(&manifest, &format!("--phase iam,network {flags}"));
    update("--yes").exits(0);
    let mut role = world.policy("-f cluster.yaml --phase iam,network");
    let hire = |name: &str, role: &Json| {
        let request = json!({"parent": format!("projects/{PROJECT}"), "body": {"roleId": name, "role": role}});
        let role = world.google("iam.projects.roles.create", request);
        let binding = json!({"role": role["name"], "members": [format!("user:{name}@example.com")]});
        bind(&world, "cloudresourcemanager.projects", &json!(PROJECT), binding);
    };
    hire("newer", &role);
    role["includedPermissions"].as_array_mut().unwrap().retain(|name| !text(name).starts_with("compute.routes."));
    hire("older", &role);
    let before = world.portrait();

    insert(&world, "routes", json!({"name": "detour", "destRange": "192.0.2.0/24", "nextHopIp": "10.0.1.9"}));
    world.act_as("user:older@example.com");
    update("--strict-drift").changes_nothing().says("routes went unchecked, since compute.routes.list is denied");

    world.google("iam.projects.serviceAccounts.disable", json!({"name": account_of_nodes(&world)["name"], "body": {}}));
    let rule = &world.collection("firewalls")[0]["name"];
    let changes = json!({"name": rule, "priority": 0, "disabled": true, "destinationRanges": ["192.0.2.0/24"]});
    world.google("compute.firewalls.patch", json!({"project": PROJECT, "firewall": rule, "body": changes}));
    world.act_as("user:newer@example.com");
    let plan = update("--strict-drift --yes -o json").exits(0).json();
    let updated: Vec<Json> = items(&plan["tasks"]).into_iter().filter(|task| task["action"] == "update").collect();
    assert!(updated.len() == 3 && updated.iter().all(|task| task["cause"] == "drift"), "{updated:?}");
    world.assert_looks_like(&before, "after the repair");
}
