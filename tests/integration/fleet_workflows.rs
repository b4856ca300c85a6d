//! The commands of `examples/fleet/workflows`, run from those files in two accounts.

use std::collections::BTreeMap;

use regex_lite::{Captures, Regex};

use crate::support::*;

const CLUSTERS: [&str; 3] = ["dev.example.com", "prod.example.com", "staging.example.com"];

/// Prints the clusters that have a VPC in an account. moto enters the account of any role that is assumed.
const VISIT_ACCOUNT: &str = r#"
import json, sys, boto3
role = f"arn:aws:iam::{sys.argv[1]}:role/visitor"
login = boto3.client("sts", "us-east-1").assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
session = boto3.Session(login["AccessKeyId"], login["SecretAccessKey"], login["SessionToken"], "us-east-1")
tags = [tag for vpc in session.client("ec2").describe_vpcs()["Vpcs"] for tag in vpc.get("Tags", [])]
print(json.dumps(sorted(tag["Value"] for tag in tags if tag["Key"] == "KubernetesCluster")))
"#;

/// The values of the expressions that the workflows use.
type Context = BTreeMap<String, String>;

/// All jobs share one folder, which stands in for the checkout and the artifacts.
struct Runner<'a> {
    world: &'a World,
    workflow: Json,
    context: Context,
}

impl<'a> Runner<'a> {
    fn new(world: &'a World, name: &str, event: &str) -> Self {
        let file = std::fs::read_to_string(repository(&format!("examples/fleet/workflows/{name}.yml"))).unwrap();
        let workflow: Json = serde_yaml::from_str(&file).unwrap();
        assert!(workflow["on"].get(event).is_some());
        Self { world, workflow, context: Context::from([("github.event_name".into(), event.into())]) }
    }

    fn set(&mut self, expression: &str, value: &str) {
        self.context.insert(expression.into(), value.into());
    }

    fn filled(&self, template: &Json) -> String {
        let expression = Regex::new(r"\$\{\{ (?:fromJSON\()?([\w.]+)\)? \}\}").unwrap();
        expression.replace_all(&text(template), |found: &Captures<'_>| self.context[&found[1]].clone()).into_owned()
    }

    fn matrix(&self, job: &str) -> Vec<Json> {
        serde_json::from_str(&self.filled(&self.workflow["jobs"][job]["strategy"]["matrix"]["cluster"])).unwrap()
    }

    /// It leaves out the steps that call GitHub, and the validation, which needs machines that have booted.
    fn runs(&self, step: &Json) -> bool {
        let Some(script) = step["run"].as_str() else { return false };
        assert!(!script.contains("${{"), "an expression in a script lets a pull request inject commands");
        let for_event = format!("github.event_name == '{}'", self.context["github.event_name"]);
        let is_due = step["if"].as_str().is_none_or(|condition| condition == for_event);
        is_due && step["env"]["GH_TOKEN"].is_null() && !script.starts_with("prov validate")
    }

    /// Gives the last step that has run: the job's last, or the one that has failed.
    fn job(&mut self, name: &str) -> Ran {
        let job = self.workflow["jobs"][name].clone();
        let mut last = None;
        for step in items(&job["steps"]).iter().filter(|step| self.runs(step)).collect::<Vec<_>>() {
            let mut shell = self.world.program("bash");
            shell.args(["-eo", "pipefail", "-c", &text(&step["run"])]).env("GITHUB_OUTPUT", "output");
            shell.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", format!("{name}.md"));
            for variables in [&self.workflow["env"], &job["env"], &step["env"]].into_iter().filter_map(Json::as_object)
            {
                shell.envs(variables.iter().map(|(name, value)| (name, self.filled(value))));
            }
            self.world.write("output", "");
            let ran = self.world.run(&mut shell);
            if ran.code != 0 {
                return ran;
            }
            for (output, value) in self.world.read("output").lines().filter_map(|line| line.split_once('=')) {
                self.set(&format!("steps.{}.outputs.{output}", text(&step["id"])), value);
            }
            last = Some(ran);
        }
        for (output, source) in job["outputs"].as_object().into_iter().flatten() {
            self.set(&format!("needs.{name}.outputs.{output}"), &self.filled(source));
        }
        last.unwrap()
    }
}

fn shell(world: &World, script: &str) -> String {
    world.run(world.program("bash").args(["-ec", script])).exits(0).stdout.trim().to_owned()
}

/// Commits what the script does, and gives the runner of its pull request, once that has found the affected clusters.
fn pull_request<'a>(world: &'a World, script: &str) -> Runner<'a> {
    let mut runner = Runner::new(world, "preview", "pull_request");
    runner.set("github.event.pull_request.base.sha", &shell(world, "git rev-parse HEAD"));
    let head =
        shell(world, &format!("rm -rf plans; {script}; git add fleet; git commit -qm change; git rev-parse HEAD"));
    runner.set("github.event.pull_request.head.sha", &head);
    runner.job("affected").exits(0);
    runner
}

fn affected(runner: &Runner<'_>) -> Vec<String> {
    runner.matrix("preview").iter().map(|cluster| text(&cluster["name"])).collect()
}

fn preview(mut runner: Runner<'_>) {
    for cluster in runner.matrix("preview") {
        runner.set("matrix.cluster.name", &text(&cluster["name"]));
        runner.set("matrix.cluster.folder", &text(&cluster["folder"]));
        runner.job("preview").exits(0).writes_nothing();
    }
    for name in ["needs.preview.result", "github.server_url", "github.repository", "github.run_id"] {
        runner.set(name, name);
    }
    runner.job("comment").exits(0);
}

/// Gives the clusters in the order in which they were applied.
fn promote(world: &World, event: &str) -> Vec<String> {
    let mut runner = Runner::new(world, "promote", event);
    runner.job("plan").exits(0);
    let mut earlier_jobs = vec!["plan"];
    let mut applied = Vec::new();
    for stage in ["dev", "staging", "prod"] {
        assert_eq!(runner.workflow["jobs"][stage]["needs"], json!(earlier_jobs));
        for cluster in runner.matrix(stage) {
            runner.set("matrix.cluster", &text(&cluster));
            runner.job(stage).exits(0);
            applied.push(text(&cluster));
        }
        earlier_jobs.push(stage);
    }
    applied
}

fn clusters_in(world: &World, account: &str) -> Json {
    world.run(world.program(repository(".venv/bin/python")).args(["-c", VISIT_ACCOUNT, account])).exits(0).json()
}

#[test]
fn a_fleet_is_built_changed_and_reported_on_in_two_accounts() {
    let world = World::new();
    world.aws("s3.create_bucket", json!({"Bucket": "example-prov-state"}));
    world.write(".gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    let example = repository("examples/fleet");
    shell(&world, &format!("cp -r '{}' fleet; git init -q; git add fleet; git commit -qm start", example.display()));

    assert_eq!(promote(&world, "workflow_dispatch"), ["dev.example.com", "staging.example.com", "prod.example.com"]);
    assert_eq!(clusters_in(&world, "111111111111"), json!(["dev.example.com", "staging.example.com"]));
    assert_eq!(clusters_in(&world, "222222222222"), json!(["prod.example.com"]));

    let runner = pull_request(&world, "sed -i 's/maxSize: 2/maxSize: 3/' fleet/dev/cluster.yaml");
    assert_eq!(affected(&runner), ["dev.example.com"]);
    preview(runner);
    assert!(world.read("comment.md").contains("max_size: 2 -> 3"));
    assert_eq!(promote(&world, "pull_request"), ["dev.example.com"]);
    Runner::new(&world, "report", "schedule").job("report").exits(0);
    assert!(world.read("report.md").contains("**3 current.**"));

    assert_eq!(affected(&pull_request(&world, "echo notes >fleet/notes.txt")), [""; 0]);
    assert_eq!(affected(&pull_request(&world, "sed -i 's/203.0.113/192.0.2/' fleet/base/cluster.yaml")), CLUSTERS);
    Runner::new(&world, "report", "schedule").job("report").exits(2).writes_nothing();
    assert!(world.read("report.md").contains("| `prod.example.com` | pending | `aws/222222222222/us-east-1` |"));
}
