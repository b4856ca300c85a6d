//! From manifests to a task graph. Nothing here calls a cloud.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::{Customization, Settings, imports, stack};
use crate::cloud::{self, Platform};
use crate::diag::{Diagnostic, Diagnostics, Span};
use crate::graph::TaskGraph;
use crate::model::{ModelFiles, Models, evaluate, expand};
use crate::names::{quoted, sha256};
use crate::plan::{self, Goal, Overrides, Policy};
use crate::resource::{Catalog, Lifecycle, Schema};
use crate::spec::{self, Manifest, ManifestKind, Spec};
use crate::store::ClusterRecord;
use crate::value::{Map, Value, field};
use crate::yaml::Node;

/// What a cluster's or a stack's manifests come to, before their models are expanded.
pub(super) struct Blueprint {
    pub spec: Option<Spec>,
    pub resolved: Map,
    pub settings: Settings,
    pub platform: &'static dyn Platform,
    pub catalog: Catalog,
    pub models: Models,
    pub inputs: Map,
    pub lifecycles: BTreeMap<String, Lifecycle>,
    pub digest: String,
}

pub struct Configuration {
    /// A stack has none.
    pub spec: Option<Spec>,
    /// The manifests' specs with their defaults filled in.
    pub resolved: Map,
    pub settings: Settings,
    pub platform: &'static dyn Platform,
    pub catalog: Catalog,
    pub graph: TaskGraph,
    /// Those that the manifest holds.
    pub overrides: Overrides,
    pub warnings: Diagnostics,
    /// Stands for everything that the user has configured, however it is written.
    pub digest: String,
    /// The stacks whose outputs it takes, and those of them that have none yet.
    pub stacks: BTreeSet<String>,
    pub awaited: BTreeSet<String>,
    /// For a stack, the kinds that it has used before.
    earlier_kinds: Option<BTreeSet<String>>,
    cluster_manifest: Option<Manifest>,
    /// The specs of the groups that have a `containerd` section, and so may choose releases of their own.
    runtime_choices: Vec<Node>,
    name: String,
    models: Models,
    inputs: Map,
}

fn cluster_blueprint(
    record: &mut ClusterRecord,
    manifests: &[Manifest],
    customization: &Customization,
    problems: &mut Diagnostics,
) -> Result<Blueprint, Diagnostics> {
    let platform = super::sources::platform_of(manifests);
    let models = problems.keep(customization.apply(record, platform));
    let spec = spec::resolve_with(&record.defaults, manifests, &record.allocations, true, problems)?;
    let (models, features) = models.ok_or_else(|| problems.clone())?;
    record.allocations.clone_from(&spec.allocations);
    let (resolved, settings) = (spec.model_inputs(), Settings::from(&spec.cluster));
    cloud::platform(&settings.site.cloud)?;

    let overlays: Vec<_> = record.overlays.iter().map(|overlay| &overlay.files).collect();
    let (mut inputs, lifecycles) = (resolved.clone(), spec.cluster.prov.lifecycles.clone());
    inputs.extend([("features".into(), features), ("secrets".into(), Value::of(&record.secrets))]);
    let (digest, catalog) = (sha256(json!([inputs, overlays]).to_string()), super::catalog(&[platform]));
    Ok(Blueprint { spec: Some(spec), resolved, settings, platform, catalog, models, inputs, lifecycles, digest })
}

impl Configuration {
    /// Also brings the record's overlays, flags and allocations up to date. It does not store the record.
    pub fn new(
        record: &mut ClusterRecord,
        manifests: &[Manifest],
        customization: &Customization,
    ) -> Result<Self, Diagnostics> {
        let ((manifests, awaited), mut warnings) = (imports::bind(record, manifests)?, Diagnostics::default());
        let Blueprint { spec, resolved, settings, platform, catalog, models, inputs, lifecycles, digest } =
            match manifests.iter().find(|manifest| manifest.kind == ManifestKind::Stack) {
                Some(manifest) => stack::blueprint(record, manifest, &mut warnings)?,
                None => cluster_blueprint(record, &manifests, customization, &mut warnings)?,
            };
        for stack in &awaited {
            warnings.push(Diagnostic::warning(format!(
                "the outputs of {} are not known, and so not checked",
                quoted(stack)
            )));
        }
        let (graph, overrides, name) = (TaskGraph::default(), Overrides::default(), record.name.clone());
        let (stacks, earlier_kinds) =
            (imports::stacks_named(&manifests), record.is_stack().then(|| record.kinds.clone()));
        let groups = manifests.iter().filter(|manifest| manifest.kind == ManifestKind::InstanceGroup);
        let group_specs = groups.filter_map(|group| group.root.get("spec"));
        let runtime_choices = group_specs.filter(|spec| spec.get("containerd").is_some()).cloned().collect();
        let mut configuration = Self {
            spec,
            resolved,
            settings,
            platform,
            catalog,
            graph,
            overrides,
            warnings,
            digest,
            stacks,
            awaited,
            earlier_kinds,
            cluster_manifest: manifests.iter().find(|manifest| manifest.kind == ManifestKind::Cluster).cloned(),
            runtime_choices,
            name,
            models,
            inputs,
        };
        configuration.follow(record)?;
        if record.is_stack() {
            configuration.check_outputs(&manifests)?;
        }
        let Self { catalog, graph, overrides, warnings, .. } = &mut configuration;
        // A stack's resource that `when` has dropped keeps its lifecycle, for what is left of it.
        let (own, named): (Vec<_>, Vec<_>) = lifecycles.iter().partition(|_| record.is_stack());
        own.into_iter().for_each(|(name, lifecycle)| overrides.set([name.clone()], *lifecycle));
        for (name, message) in overrides.extend(named, catalog, graph) {
            let cluster = manifests.iter().filter(|manifest| manifest.kind == ManifestKind::Cluster);
            let place = cluster.map(|manifest| manifest.root.locate(&format!("spec.prov.lifecycles.{name}")));
            place.for_each(|place| warnings.push(Diagnostic::error(&message).at(place)));
        }
        warnings.check()?;
        Ok(configuration)
    }

    fn check_outputs(&self, manifests: &[Manifest]) -> Result<(), Diagnostics> {
        let mut problems = Diagnostics::default();
        for (name, value) in self.evaluate("outputs", |_, _| None)?.as_map().into_iter().flatten() {
            let schema = |task: &str| Some(&self.graph.task(self.graph.position(task)?).schema);
            for (task, wanted) in value
                .references()
                .into_iter()
                .filter(|(task, name)| schema(task).and_then(|schema| schema.field(name)).is_none())
            {
                let error = Diagnostic::error(format!(
                    "the output `{name}` needs the `{wanted}` of `{task}`, and there is no such field or resource"
                ));
                manifests.iter().for_each(|stack| {
                    problems.push(error.clone().at(stack.root.locate(&format!("spec.outputs.{name}"))))
                });
            }
        }
        problems.check()
    }

    /// A cluster looks for leftovers of every kind; a stack, only of those that it has used.
    pub fn kinds_to_read(&self, goal: Goal, policy: &Policy) -> Vec<Arc<Schema>> {
        let mut kinds = plan::kinds_to_read(goal, &self.graph, &self.catalog, policy);
        if let Some(earlier) = &self.earlier_kinds {
            kinds.retain(|schema| {
                earlier.contains(schema.kind) || self.graph.tasks().any(|task| task.schema.kind == schema.kind)
            });
        }
        kinds
    }

    /// Expands the models with what runs have learnt: the account, fetched checksums and denied defaults. None of that
    /// is in the digest, since the user has configured none of it.
    pub(super) fn follow(&mut self, record: &ClusterRecord) -> Result<(), Diagnostics> {
        if let Some(spec) = &self.spec {
            let denied = &record.denied_defaults & &spec.cluster.defaults;
            self.inputs.insert("groups".into(), super::denied_defaults::groups_without(&denied, spec, &self.resolved));
            self.inputs.insert("denied_defaults".into(), Value::of(&denied));
            self.inputs.insert("fetched_checksums".into(), Value::of(&record.checksums));
        }
        self.expand(record.account.as_deref())
    }

    /// Where the Cluster's manifest has a field of its spec, or would have it.
    pub(super) fn locate(&self, path: &str) -> Option<&Span> {
        Some(self.cluster_manifest.as_ref()?.root.locate(&format!("spec.{path}")))
    }

    /// Where the field at `path` chooses the release of a download: in a group, or else in the Cluster.
    pub(super) fn locate_release(&self, path: &str, download: &str) -> Option<&Span> {
        let mut fields = self.runtime_choices.iter().filter_map(|spec| path.split('.').try_fold(spec, Node::get));
        let is_downloaded = |release: &str| download.contains(&format!("/v{}/", release.trim_start_matches('v')));
        let in_group = fields.find(|field| field.text().is_some_and(is_downloaded));
        in_group.map(|field| &field.span).or(self.locate(path))
    }

    pub fn expand(&mut self, account: Option<&str>) -> Result<(), Diagnostics> {
        self.inputs.insert("account".into(), self.platform.account_input(&self.settings.site, account));
        self.graph = TaskGraph::new(expand(&self.models, &self.inputs)?)?;
        self.graph.check_limits(&self.name)
    }

    /// A variable of the models, with the tasks' fields that `lookup` knows filled in. None of them may be private.
    pub fn evaluate(&self, name: &str, lookup: impl Fn(&str, &str) -> Option<Value>) -> Result<Value, Diagnostics> {
        let value = evaluate(&self.models, &self.inputs, name)?;
        let declared = |task: &str, field: &str| self.graph.task(self.graph.position(task)?).schema.field(field);
        if let Some((task, field)) =
            value.references().into_iter().find(|(task, field)| declared(task, field).is_some_and(|f| f.private))
        {
            return Err(Diagnostic::error(format!("`{name}` would show the private `{field}` of `{task}`")).into());
        }
        Ok(value.resolve(&lookup).map_err(Diagnostic::error)?)
    }

    /// Empty for a stack.
    pub fn kubernetes_version(&self) -> &str {
        self.spec.as_ref().map_or("", |spec| &spec.cluster.kubernetes_version)
    }

    /// As models read it.
    pub fn account(&self) -> String {
        field(&self.inputs, "account").as_map().map(|account| field(account, "id").to_string()).unwrap_or_default()
    }

    /// The state of each feature flag.
    pub fn features(&self) -> Map {
        field(&self.inputs, "features").as_map().cloned().unwrap_or_default()
    }

    pub fn model_files(&self) -> &ModelFiles {
        self.models.files()
    }
}
