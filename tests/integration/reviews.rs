//! What reviewers, other teams and CI systems read.

use crate::support::*;

fn task(document: &Json, id: &str) -> Json {
    items(&document["tasks"]).into_iter().find(|task| task["id"] == id).unwrap_or_else(|| panic!("no {id}"))
}

fn resize(world: &World, sizes: Json) {
    let mut call = sizes;
    call["AutoScalingGroupName"] = json!(format!("nodes.{NAME}"));
    world.aws("autoscaling.update_auto_scaling_group", call);
}

fn events(ran: &Ran) -> Vec<Json> {
    ran.stderr.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

#[test]
fn each_change_says_whether_the_manifest_moved_or_the_cloud_drifted() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    world.apply(&manifest);
    let preview = |manifest: &Manifest| world.update(manifest, "-o json").exits(0).json();

    resize(&world, json!({"MinSize": 0}));
    assert_eq!(task(&preview(&manifest), "group/nodes")["cause"], "drift");
    world.update(&manifest, "").says("[the cloud drifted]");
    manifest.groups["nodes"]["maxSize"] = json!(5);
    let group = task(&preview(&manifest), "group/nodes");
    assert_eq!(
        (&group["cause"], &group["causes"]),
        (&json!("both"), &json!({"min_size": "drift", "max_size": "manifest"}))
    );
    resize(&world, json!({"MaxSize": 9}));
    assert_eq!(task(&preview(&manifest), "group/nodes")["causes"]["max_size"], "both");

    world.apply(&manifest);
    world.aws("ec2.delete_launch_template", json!({"LaunchTemplateName": format!("nodes.{NAME}")}));
    manifest.allow("node", "sqs:*");
    manifest.groups["more"] = manifest.groups["nodes"].clone();
    let document = preview(&manifest);
    let causes = ["launch_template/nodes", "group/nodes", "role/nodes", "group/more", "vpc"]
        .map(|id| task(&document, id)["cause"].clone());
    assert_eq!(json!(causes), json!(["drift", "drift", "manifest", "manifest", null]));

    world.apply(&manifest);
    world.prov(&format!("create keypair kubernetes-ca --name {NAME}")).exits(0);
    assert_eq!(task(&preview(&manifest), "launch_template/nodes")["cause"], "dependency");
}

#[test]
fn markdown_puts_the_dangerous_first_and_users_text_stays_text() {
    let (world, mut manifest) = (World::new(), Manifest::private());
    let addon = |note: &str| json!({"addons": {"mine": format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  note: |\n    {note}\n")}});
    manifest.groups["old"] = manifest.groups["nodes"].clone();
    manifest.spec["prov"] = addon("before");
    world.apply(&manifest);
    manifest.groups["old"] = Json::Null;
    manifest.groups["nodes"]["machineType"] = json!("m5.large");
    manifest.spec["sshAccess"] = json!(["0.0.0.0/0"]);
    manifest.spec["etcdClusters"][1]["etcdMembers"][0]["kmsKeyId"] = json!("alias/other");
    manifest.spec["prov"] = addon("```\n    </details><b>EVIL</b> @EVIL");
    manifest.allow("node", "sqs:`</details>EVIL");

    let comment = world.update(&manifest, "--prune -o markdown --detailed-exitcode").exits(2).stdout;
    let expected = [
        "**Deleted** `group/old`: `old.test.example.com, with its machines` (the manifest changed)",
        "**Replaced** `etcd_volume/events/a`",
        "**Wider IAM** `role/nodes`",
        "**Newly open** `rules/masters, rules/nodes`: `tcp 22 from 0.0.0.0/0, which is everyone`",
        "**Needs a roll** `control, nodes`: `a roll will replace 2 machines",
        "the apply would stop: replacing `etcd_volume/events/a` would destroy its data",
        "<summary>iam phase",
        "+       Allow sqs:`</details>EVIL",
        "before",
    ];
    let positions = expected.map(|part| comment.find(part).unwrap_or_else(|| panic!("no `{part}` in:\n{comment}")));
    assert!(positions.is_sorted(), "{comment}");
    assert!(comment.contains("@EVIL") && !markup(&comment).contains("EVIL") && markup(&comment).contains("Deleted"));

    (0..60).for_each(|number| manifest.groups[format!("more-{number}")] = manifest.groups["nodes"].clone());
    let comment =
        world.update(&manifest, "--prune -o markdown").exits(0).says("Left out for length").says("**Deleted**").stdout;
    assert!(comment.len() < 65_536);
}

#[test]
fn a_failed_check_gives_a_message_whose_command_mends_it() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    world.apply(&manifest);
    world.aws(
        "ec2.modify_vpc_attribute",
        json!({"VpcId": world.made("Vpcs", "vpc")["VpcId"], "EnableDnsHostnames": {"Value": false}}),
    );
    manifest.allow("node", "sqs:*");
    world.write("our cluster.yaml", &manifest.yaml());
    let update = "update cluster -f 'our cluster.yaml' --phase cluster --yes -o json --lifecycle-overrides VPC=ExistsAndValidates";
    let ran = world
        .prov(update)
        .exits(3)
        .writes_nothing()
        .says("To the team that applies the network phase of test.example.com");

    let messages: Vec<String> = items(&ran.json()["handover"]).iter().map(text).collect();
    assert!(
        messages[0].contains("+ Allow sqs:* on *") && messages[0].contains("(the manifest changed)"),
        "{}",
        messages[0]
    );
    assert!(
        messages[1].contains("dns_hostnames: false -> true") && messages[1].contains("(the cloud drifted)"),
        "{}",
        messages[1]
    );
    for message in &messages {
        world
            .run(world.program("sh").args(["-c", message.lines().last().unwrap()]).env_remove("PROV_STATE_STORE"))
            .exits(0)
            .says("1 updated");
    }
    world.prov(update).exits(0).writes_nothing();

    manifest.spec["sshKeyName"] = json!("theirs");
    let ran = world.update(&manifest, "--yes").exits(3).says("To the owners of what test.example.com");
    ran.says("key_pair (aws.key_pair theirs) is missing: import it in this region");
}

#[test]
fn github_gets_annotations_and_a_summary_and_no_command_from_a_manifest() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    let in_actions = |words: &str| {
        world.run(world.command(words).env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "summary.md"))
    };
    world.write("cluster.yaml", &manifest.yaml().replace("sshAccess", "sshAcess"));
    let line = world.read("cluster.yaml").lines().position(|line| line.contains("sshAcess")).unwrap() + 1;
    in_actions("check -f cluster.yaml")
        .exits(1)
        .says(&format!("\n::error file=cluster.yaml,line={line},title=prov::unknown field"));

    let addon = |last: &str| json!({"addons": {"mine": format!("apiVersion: v1\nkind: A\nmetadata: {{name: a}}\ndata: |\n  ::add-mask::x\n  ##[error]x\n  {last}\n")}});
    manifest.spec["prov"] = addon("a");
    world.apply(&manifest);
    (manifest.spec["prov"], manifest.spec["sshAccess"]) = (addon("b"), json!(["0.0.0.0/0"]));
    world.write("cluster.yaml", &manifest.yaml());
    world.write("summary.md", "earlier\n");
    for format in ["text", "markdown", "json"] {
        let ran = in_actions(&format!("update cluster -f cluster.yaml -o {format}"))
            .exits(0)
            .says("add-mask")
            .never_says("##[");
        assert!(ran.stdout.lines().all(|line| !line.trim_start().starts_with("::")), "{}", ran.stdout);
        ran.says("::warning title=Newly open%3A rules/nodes::tcp 22 from 0.0.0.0/0");
    }
    assert!(world.read("summary.md").starts_with("earlier\n## Preview: `test.example.com`"));
}

#[test]
fn documents_and_events_keep_to_their_published_schemas() {
    let (world, mut manifest) = (World::new(), Manifest::private());
    let flags = "-o json --log-format json -vv";
    let mut runs = vec![world.update(&manifest, &format!("{flags} --phase cluster --yes")).exits(3)];
    world.set_weather(json!({"slowness": 1}));
    world
        .proxy
        .intercept(|call| ["ec2:CreateVolume", "iam:PutRolePolicy"].contains(&&*call.action).then_some(Reply::DENIED));
    runs.push(
        world
            .update(&manifest, &format!("{flags} --yes --lifecycle-overrides role/nodes=WarnIfInsufficientAccess"))
            .exits(1),
    );
    world.proxy.intercept(|_| None);
    runs.push(world.update(&manifest, &format!("{flags} --yes")).exits(0));
    manifest.spec["sshAccess"] = json!(["0.0.0.0/0"]);
    manifest.spec["cloudConfig"] = json!({"multizone": true});
    runs.push(world.update(&manifest, &format!("{flags} --allow-unsupported")).exits(0));
    runs.push(world.delete(flags).exits(0));
    runs.push(world.delete(&format!("{flags} --unregister")).exits(0));

    let (mut documents, all): (Vec<Json>, Vec<Json>) =
        (runs.iter().map(Ran::json).collect(), runs.iter().flat_map(events).collect());
    assert_eq!([breaches_of_published("plan", &documents), breaches_of_published("event", &all)].concat(), [""; 0]);
    let seen: std::collections::BTreeSet<String> = all.iter().map(|event| text(&event["event"])).collect();
    assert_eq!(
        Vec::from_iter(seen).join(" "),
        "denied diagnostic done exit failed message planned skipped started waiting"
    );
    runs.iter().for_each(|ran| assert_eq!(events(ran).last().unwrap()["code"], ran.code));

    documents[0]["tasks"][0]["action"] = json!("explode");
    documents[1]["unlisted"] = json!(1);
    assert_eq!(breaches_of_published("plan", &documents).len(), 2);
}
