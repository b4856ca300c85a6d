//! The whole output of each workflow. `INSTA_UPDATE=always scripts/test --test integration snapshots` writes it anew.

use regex_lite::Regex;

use crate::support::*;

/// Patterns for what differs from run to run, and what stands in for each.
const VARYING: [(&str, &str); 8] = [
    (r"arn:aws:(iam|sts)::\d+:(user|root)\S* *", "[author]  "),
    // Tasks end in any order.
    (r"(?m)^\[\d+/\d+\] .*\n", ""),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[uuid]"),
    (r"\b([a-z]+)-[0-9a-f]{8,17}\b", "$1-[id]"),
    (r"[0-9a-f]{12,}", "[hash]"),
    // A boot file's size changes with every edit to the agent.
    (r"\(\d+ bytes", "([size] bytes"),
    (r"\d{4}-\d\d-\d\dT[\d:]+Z", "[time]"),
    (r"\bBY +", "BY  "),
];

pub fn masked(text: &str) -> String {
    let mask = |text: String, (pattern, stand_in): (&str, &str)| {
        Regex::new(pattern).unwrap().replace_all(&text, stand_in).into_owned()
    };
    VARYING.into_iter().fold(text.to_owned(), mask)
}

struct Transcript {
    world: World,
    text: String,
}

impl Transcript {
    fn new() -> Self {
        Self { world: World::new(), text: String::new() }
    }

    fn run(&mut self, words: &str) {
        let Ran { code, stdout, stderr, .. } = self.world.prov(words);
        self.text += &format!("$ prov {words}\n{stdout}--- stderr\n{stderr}--- exit {code}\n\n");
    }

    /// All that has run since the last call.
    fn take(&mut self) -> String {
        masked(&std::mem::take(&mut self.text))
    }
}

#[test]
fn the_life_of_a_cluster() {
    let mut shell = Transcript::new();
    let mut manifest = Manifest::public();
    shell.world.write("cluster.yaml", &manifest.yaml());
    shell.run("create -f cluster.yaml");
    shell.run(&format!("update cluster {NAME} --phase network --detailed-exitcode"));
    shell.run(&format!("update cluster {NAME} --phase network --yes"));
    shell.world.apply(&manifest);
    shell.run(&format!("update cluster {NAME} --yes"));
    insta::assert_snapshot!("create", shell.take());

    shell.run(&format!("edit ig nodes --name {NAME} --set spec.maxSize=3"));
    shell.run(&format!("update cluster {NAME} --save-plan change.plan -o markdown"));
    shell.run("update cluster --plan change.plan --yes --message 'more room'");
    shell.run(&format!("rollback cluster {NAME} --yes"));
    shell.run(&format!("history cluster {NAME}"));
    insta::assert_snapshot!("change", shell.take());

    manifest.groups["nodes"]["machineType"] = json!("m5.large");
    shell.world.write("cluster.yaml", &manifest.yaml());
    shell.run("reconcile cluster -f cluster.yaml");
    shell.run("reconcile cluster -f cluster.yaml --cloudonly --node-interval 0s --yes");
    shell.run(&format!("rolling-update cluster {NAME}"));
    insta::assert_snapshot!("roll", shell.take());

    manifest.spec["sshAccess"] = json!(["192.0.2.0/24"]);
    shell.world.write("cluster.yaml", &manifest.yaml());
    shell.run("update cluster -f cluster.yaml --phase cluster --yes");
    shell.run(&format!("delete cluster {NAME} --phase iam"));
    shell.run(&format!("delete cluster {NAME} --unregister -o json"));
    insta::assert_snapshot!("refusals", shell.take());
}

#[test]
fn the_life_of_a_stack() {
    let mut shell = Transcript::new();
    // Deletions of one kind are listed by their ids, which are random, so the stack gets only one subnet.
    let network = include_str!("../../examples/stacks/network.yaml").replace("- {name: b,", "# {name: b,");
    shell.world.write("network.yaml", &network);
    shell.run("update stack -f network.yaml --yes");
    shell.run("update stack network -o json");
    shell.run("delete stack network");
    shell.run("delete stack network --yes");
    insta::assert_snapshot!("stack", shell.take());
}
