//! The commands of `examples/fleet/workflows`, run from those files in two accounts.

use std::collections::BTreeMap;

use regex_lite::{Captures, Regex};

use crate::support::*;

const CLUSTERS: [&str; 3] = ["dev.example.com", "prod.example.com", "staging.example.com"];

/// Makes one boto3 call in an account, and prints its answer. moto enters the account of any role that is assumed.
const CALL_IN_ACCOUNT: &str = r#"
import json, sys, boto3
account, service, method, parameters = sys.argv[1:]
role = f"arn:aws:iam::{account}:role/visitor"
login = boto3.client("sts", "us-east-1").assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
session = boto3.Session(login["AccessKeyId"], login["SecretAccessKey"], login["SessionToken"], "us-east-1")
print(json.dumps(getattr(session.client(service), method)(**json.loads(parameters)), default=str))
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

fn call_in(world: &World, account: &str, service: &str, method: &str, parameters: Json) -> Json {
    let arguments = ["-c", CALL_IN_ACCOUNT, account, service, method, &parameters.to_string()];
    world.run(world.program(repository(".venv/bin/python")).args(arguments)).exits(0).json()
}

/// Those that have a VPC in the account.
fn clusters_in(world: &World, account: &str) -> Vec<String> {
    let vpcs = items(&call_in(world, account, "ec2", "describe_vpcs", json!({}))["Vpcs"]);
    let mut clusters: Vec<String> = vpcs.iter().filter_map(|vpc| tag(vpc, "KubernetesCluster")).collect();
    clusters.sort();
    clusters
}

#[test]
fn a_fleet_is_built_changed_and_reported_on_in_two_accounts() {
    let world = World::new();
    world.aws("s3.create_bucket", json!({"Bucket": "example-prov-state"}));
    call_in(&world, "222222222222", "s3", "create_bucket", json!({"Bucket": "example-flow-logs"}));
    world.write(".gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    let example = repository("examples/fleet");
    shell(&world, &format!("cp -r '{}' fleet; git init -q; git add fleet; git commit -qm start", example.display()));

    assert_eq!(promote(&world, "workflow_dispatch"), ["dev.example.com", "staging.example.com", "prod.example.com"]);
    assert_eq!(clusters_in(&world, "111111111111"), ["dev.example.com", "staging.example.com"]);
    assert_eq!(clusters_in(&world, "222222222222"), ["prod.example.com"]);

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
