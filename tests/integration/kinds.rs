//! Holds every kind to the same rules: create, then an empty plan; change each field, then an empty plan; change
//! each watched setting behind prov's back, then a repair; delete, then nothing left; and no call outside the actions
//! that it declares, or that `--preflight` foresees.

mod drift;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use prov::cloud::aws::rights::{Certainty, calls_of};
use prov::cloud::aws::{self, Aws};
use prov::exec::{self, Event, Execution, Observer, Runner, Timing};
use prov::graph::TaskGraph;
use prov::model::{ModelFiles, Models, Overlay, expand};
use prov::plan::{self, Action, Consent, Goal, Inventory, Plan, Policy, Request};
use prov::resource::{
    Catalog, Cloud, Compare, Found, Locator, OnChange, Outcome, Owner, Phase, Query, Role, Schema, Write,
};
use prov::value::{Map, Value};

use crate::support::*;

/// Updates that moto accepts and then forgets, with the parameter that must have been sent.
const FORGOTTEN: &[(&str, &str)] = &[
    ("autoscaling_group.capacity_rebalance", "CapacityRebalance"),
    ("listener.certificate", "Certificates.member.1.CertificateArn"),
];

/// Permissions that AWS checks during another call.
const IMPLIED: &[&str] = &["iam:PassRole", "ec2:RunInstances", "s3:PutObjectAcl", "s3:PutObjectTagging"];

/// Lets one operation call at a time, so that each call can be held against its kind.
struct Audited<'a> {
    cloud: Box<dyn Cloud>,
    calls: &'a (dyn Fn() -> Vec<Call> + Sync),
    seen: tokio::sync::Mutex<Vec<Call>>,
}

impl Audited<'_> {
    async fn audit<T>(&self, schema: &Schema, may_write: bool, operation: impl Future<Output = T>) -> T {
        let mut seen = self.seen.lock().await;
        let result = operation.await;
        for call in (self.calls)() {
            let action = call.action.as_str();
            let is_declared =
                schema.read_actions.contains(&action) || (may_write && schema.write_actions.contains(&action));
            assert!(is_declared && (may_write || !call.is_write()), "{} calls {action}", schema.kind);
            seen.push(call);
        }
        result
    }
}

#[async_trait]
impl Cloud for Audited<'_> {
    async fn list(&self, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>> {
        // A query of its own, so that the kind makes the reads that it would otherwise share.
        let mut own = Query::new(&query.cluster, query.wanted.clone());
        own.doomed.clone_from(&query.doomed);
        self.audit(schema, false, self.cloud.list(schema, &own)).await
    }

    async fn create(&self, write: &Write<'_>) -> Outcome<Map> {
        self.audit(write.schema, true, self.cloud.create(write)).await
    }

    async fn update(&self, write: &Write<'_>, old: &Map, remark: bool) -> Outcome {
        self.audit(write.schema, true, self.cloud.update(write, old, remark)).await
    }

    async fn delete(&self, found: &Found) -> Outcome {
        self.audit(&found.schema, true, self.cloud.delete(found)).await
    }
}

struct Quiet;

impl Observer for Quiet {
    fn notify(&self, _: usize, _: &Event) {}
}

struct Bench<'a> {
    cloud: Audited<'a>,
    catalog: Catalog,
    fixtures: &'a str,
    runner: Runner,
    inputs: Map,
    patches: Vec<String>,
    graph: TaskGraph,
    locators: BTreeSet<Locator>,
    inventory: Inventory,
    /// The files that were replaced, and that no machine needs.
    retired: BTreeMap<String, bool>,
    /// Where `--preflight` would have been wrong about an apply.
    misjudged: Vec<String>,
}

fn fixture(folder: &str, name: &str) -> String {
    std::fs::read_to_string(repository(folder).join(name)).unwrap()
}

fn owner() -> Owner {
    Owner { name: NAME.into(), id: "an-id".into() }
}

/// `--preflight` must know of each write that an apply on AWS makes, and must not insist on one that it does not make.
fn misjudgements(plan: &Plan, calls: &[Call]) -> Vec<String> {
    let steps = plan.steps.iter().filter(|step| step.action.writes() && step.schema.kind.starts_with("aws."));
    let foreseen: Vec<_> = steps.flat_map(|step| calls_of(plan, step, &owner())).collect();
    let mut wrong = Vec::new();
    for call in calls.iter().filter(|call| call.is_write() && call.action.contains(':')) {
        if foreseen.iter().all(|(action, _)| *action != call.action) {
            wrong.push(format!("{} was not foreseen", call.action));
        }
    }
    // A create that carries tags needs the permission to tag, and makes no call for it.
    let creates = plan.count(Action::Create) + plan.count(Action::Replace) > 0
        || calls.iter().any(|call| call.action.starts_with("ec2:Authorize"));
    for (action, certainty) in foreseen {
        let is_implied = IMPLIED.contains(&action) || (creates && action.contains("Tag"));
        if certainty == Certainty::Surely && !is_implied && calls.iter().all(|call| call.action != action) {
            wrong.push(format!("{action} was not needed"));
        }
    }
    wrong
}

impl Bench<'_> {
    fn expand(&mut self) {
        let layers = [fixture(self.fixtures, "kinds.yaml")].into_iter().chain(self.patches.clone());
        let layers = layers.map(|text| Overlay { folder: "kinds".into(), files: [("kinds.yaml".into(), text)].into() });
        let models = Models::parse(ModelFiles::from_layers(layers.collect()), &self.catalog);
        self.graph = models
            .and_then(|models| TaskGraph::new(expand(&models, &self.inputs)?))
            .unwrap_or_else(|errors| panic!("{errors}"));
    }

    async fn read(&mut self, is_stale: impl Fn(&Schema) -> bool, doomed: Vec<Found>) {
        let catalog = self.catalog.clone();
        let kinds: Vec<_> = catalog.schemas.iter().filter(|schema| is_stale(schema)).cloned().collect();
        self.inventory.resources.retain(|found| !is_stale(&found.schema));
        let mut query = Query::new(NAME, plan::wanted(&self.graph, &catalog, &self.locators));
        query.doomed = doomed;
        exec::read(&self.cloud, &self.runner, &kinds, &query, &mut self.inventory).await.unwrap();
    }

    async fn read_all(&mut self) {
        self.read(|schema| schema.role != Role::Holder, Vec::new()).await;
    }

    fn plan(&self, goal: Goal) -> Plan {
        let policy = &Policy { phases: Phase::ALL.into(), overrides: Default::default(), applying: true, only: None };
        let consent = Consent { prune: true, data_loss: true, ..Consent::default() };
        let request = Request {
            takeover: None,
            memories: &Default::default(),
            goal,
            graph: &self.graph,
            policy,
            owner: &owner(),
            consent,
            is_protected: false,
            left_alone: &BTreeSet::new(),
            settled: &BTreeSet::new(),
            retired: &self.retired,
        };
        plan::plan(&request, &self.inventory)
    }

    /// Applies the plan, and reads again the kinds that it wrote.
    async fn apply(&mut self, plan: &Plan, what: &str) {
        let leaves_nothing = plan.kept == 0 || !plan.retired.is_empty();
        assert!(plan.blockers.is_empty() && leaves_nothing, "{what}: {:?} {:?}", plan.blockers, plan.warnings);
        let mut surroundings = plan::wanted(&self.graph, &self.catalog, &BTreeSet::new());
        surroundings.values_mut().for_each(|tasks| tasks.retain(|task| task.shared));
        let execution = Execution {
            plan,
            graph: &self.graph,
            owner: &owner(),
            surroundings: &surroundings,
            cloud: &self.cloud,
            runner: &self.runner,
            observer: &Quiet,
        };
        self.cloud.seen.lock().await.clear();
        let report = execution.run().await;
        let failures: Vec<_> = report.endings.iter().filter(|(_, ending)| matches!(ending, Event::Failed(_))).collect();
        assert!(report.is_complete(), "{what}: {failures:?}");
        let wrong = misjudgements(plan, &self.cloud.seen.lock().await);
        self.misjudged.extend(wrong.iter().map(|mistake| format!("{what}: {mistake}")));
        for task in self.graph.tasks().filter(|task| !task.shared && task.schema.kind != "aws.vpc") {
            let values = report
                .outputs
                .get(task.id.as_str())
                .map(|outputs| task.schema.locator(outputs))
                .filter(|values| !values.is_empty());
            self.locators.extend(values.map(|values| Locator {
                kind: task.schema.kind.into(),
                phase: task.phase,
                values,
            }));
        }
        let written: BTreeSet<&str> =
            plan.steps.iter().filter(|step| step.action.writes()).map(|step| step.schema.kind).collect();
        self.read(
            |schema| {
                written.contains(schema.kind) || schema.parent_kind().is_some_and(|parent| written.contains(parent))
            },
            Vec::new(),
        )
        .await;
    }

    #[track_caller]
    fn assert_settled(&self, goal: Goal, what: &str) {
        let plan = self.plan(goal);
        let open: Vec<_> = plan
            .steps
            .iter()
            .filter(|step| step.action != Action::Unchanged)
            .map(|step| (&step.id, step.action, &step.changes, &step.note))
            .collect();
        assert!(open.is_empty(), "after {what}: {open:?}");
    }

    async fn change(&mut self, task: &str, schema: &Schema, names: &str, value: &serde_yaml::Value) {
        let (what, field) = (format!("{task}.{names}"), schema.field(names.split('+').next().unwrap()).unwrap());
        let spec = if names.contains('+') { json!(value) } else { json!({names: value}) };
        self.patches.push(json!({"patch": {task: {"spec": spec}}}).to_string());
        self.expand();
        if field.key && schema.role == Role::Managed && schema.fields.iter().any(|field| field.locator) {
            self.read(|other| other.kind == schema.kind, Vec::new()).await;
        }
        let plan = self.plan(Goal::Converge);
        let expected = match field.on_change {
            _ if field.compare == Compare::Never => Action::Unchanged,
            OnChange::Update | OnChange::Grow => Action::Update,
            OnChange::Replace => Action::Replace,
            OnChange::Refuse => Action::Fail,
        };
        assert_eq!(plan.steps.iter().find(|step| step.id == task).unwrap().action, expected, "{what}");
        if expected == Action::Fail {
            self.patches.pop();
            return self.expand();
        }
        self.apply(&plan, &what).await;
        // What lingers goes in a later run.
        if !plan.retired.is_empty() {
            self.retired.extend(plan.retired.iter().map(|id| (id.clone(), false)));
            self.apply(&self.plan(Goal::Converge), &what).await;
        }
        if let Some((_, parameter)) = FORGOTTEN.iter().find(|(forgotten, _)| *forgotten == what) {
            let wanted = plan.outputs.get(task).unwrap()[names].to_string();
            let sent = |call: &Call| call.is_write() && call.parameters.get(*parameter) == Some(&wanted);
            assert!(self.cloud.seen.get_mut().iter().any(sent), "{what}");
            self.patches.pop();
            self.expand();
        }
        self.assert_settled(Goal::Converge, &what);
    }
}

fn theirs(world: &World) -> Json {
    let vpc = world.create_vpc("10.9.0.0/16");
    for zone in ["example.com", "in.example.com"] {
        let private = json!({"Name": zone, "CallerReference": zone, "HostedZoneConfig": {"PrivateZone": true}, "VPC": {"VPCRegion": "us-east-1", "VPCId": vpc}});
        world.aws("route53.create_hosted_zone", private);
    }
    world.aws("s3.create_bucket", json!({"Bucket": "flows"}));
    let listeners = json!([{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 80}]);
    world.aws(
        "elb.create_load_balancer",
        json!({"LoadBalancerName": "classic", "Listeners": listeners, "AvailabilityZones": ["us-east-1a"]}),
    );
    let document = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "ec2:DescribeTags", "Resource": "*"}]}).to_string();
    json!({
        "subnet": world.create_subnet(&vpc, "10.9.1.0/24"),
        "other_subnet": world.create_subnet(&vpc, "10.9.2.0/24"),
        "vpc": vpc,
        "policy": world.aws("iam.create_policy", json!({"PolicyName": "theirs", "PolicyDocument": document}))["Policy"]["Arn"],
        "transit": world.aws("ec2.create_transit_gateway", json!({}))["TransitGateway"]["TransitGatewayId"],
        "other_transit": world.aws("ec2.create_transit_gateway", json!({}))["TransitGateway"]["TransitGatewayId"],
        "prefix_list": world.aws("ec2.create_managed_prefix_list", json!({"PrefixListName": "p", "MaxEntries": 1, "AddressFamily": "IPv4"}))["PrefixList"]["PrefixListId"],
        "image": world.aws("ec2.register_image", json!({"Name": "theirs", "RootDeviceName": "/dev/sda1"}))["ImageId"],
        "certificate": world.aws("acm.request_certificate", json!({"DomainName": "example.com"}))["CertificateArn"],
        "other_certificate": world.aws("acm.request_certificate", json!({"DomainName": "example.org"}))["CertificateArn"],
        "key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g",
    })
}

fn client(endpoint: &str) -> Aws {
    let credentials = aws_credential_types::Credentials::new("test", "test", None, None, "test");
    let config =
        aws_config::SdkConfig::builder().behavior_version(aws_config::BehaviorVersion::latest()).endpoint_url(endpoint);
    let config =
        config.region(aws_config::Region::new("us-east-1")).retry_config(aws_config::retry::RetryConfig::disabled());
    Aws::new(
        config
            .credentials_provider(aws_credential_types::provider::SharedCredentialsProvider::new(credentials))
            .build(),
    )
}

#[test]
fn every_kind_is_created_changed_field_by_field_and_deleted() {
    let world = World::new();
    hold_to_the_rules(
        &world,
        Box::new(client(&world.proxy.endpoint)),
        &aws::catalog(),
        "tests/fixtures",
        theirs(&world),
    );
}

/// `fixtures` is the folder with `kinds.yaml`, `kind_changes.yaml` and `kind_drift.yaml`.
pub fn hold_to_the_rules(world: &World, cloud: Box<dyn Cloud>, catalog: &Catalog, fixtures: &str, theirs: Json) {
    let inputs = [("theirs".to_owned(), Value::from(theirs))].into();
    let (before, proxy) = (world.inventory(), &world.proxy);
    let calls = || proxy.take_calls();
    let cloud = Audited { cloud, calls: &calls, seen: Default::default() };
    let runner = Runner::new(
        Timing { max_task_duration: std::time::Duration::from_secs(60), ..Timing::default() },
        Default::default(),
    );
    let mut bench = Bench {
        cloud,
        catalog: catalog.clone(),
        fixtures,
        runner,
        inputs,
        patches: Vec::new(),
        graph: TaskGraph::default(),
        locators: BTreeSet::new(),
        inventory: Inventory::default(),
        retired: BTreeMap::new(),
        misjudged: Vec::new(),
    };
    let mut changes: BTreeMap<String, serde_yaml::Mapping> =
        serde_yaml::from_str(&fixture(fixtures, "kind_changes.yaml")).unwrap();

    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        bench.expand();
        bench.read_all().await;
        bench.apply(&bench.plan(Goal::Converge), "create").await;
        bench.assert_settled(Goal::Converge, "create");

        for schema in catalog.schemas.iter().filter(|schema| schema.role != Role::Holder) {
            let task = schema.kind.split_once('.').unwrap().1;
            let is_never_a_task = schema.fields.iter().all(|field| field.output) && schema.role == Role::Workload;
            assert!(
                is_never_a_task || bench.graph.position(task).is_some(),
                "{fixtures}/kinds.yaml has no task `{task}`"
            );
            if schema.role != Role::Managed {
                continue;
            }
            let mut changes = changes.remove(task).unwrap_or_default();
            changes.extend(
                schema
                    .field("tags")
                    .map(|_| ("tags".into(), serde_yaml::from_str("{a: null, b: new, c: ''}").unwrap())),
            );
            let changed: BTreeSet<&str> = changes.keys().flat_map(|names| names.as_str().unwrap().split('+')).collect();
            assert_eq!(
                changed,
                schema.fields.iter().filter(|field| !field.output).map(|field| field.name).collect(),
                "{task}"
            );
            for (names, value) in &changes {
                bench.change(task, schema, names.as_str().unwrap(), value).await;
            }
        }
        bench.read_all().await;
        bench.assert_settled(Goal::Converge, "all changes");

        drift::cause_and_repair(&mut bench, world).await;

        bench.read(|schema| schema.role == Role::Holder, bench.plan(Goal::Destroy).doomed()).await;
        bench.apply(&bench.plan(Goal::Destroy), "delete").await;
        bench.read_all().await;
        bench.assert_settled(Goal::Destroy, "delete");
    });
    assert_eq!(world.inventory(), before);
    assert_eq!(bench.misjudged, [""; 0]);
}
