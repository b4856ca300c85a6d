//! From manifests to a task graph. Nothing here calls a cloud.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::blueprint::{self, Blueprint};
use super::draft::Draft;
use super::settings::Settings;
use super::{denied_defaults, drift_exceptions, imports, inherited, stack};
use crate::cloud::Platform;
use crate::diag::{Diagnostic, Diagnostics, Span};
use crate::graph::TaskGraph;
use crate::model::{ModelFiles, Models, evaluate, expand};
use crate::names::quoted;
use crate::ops::options::Customization;
use crate::plan::{self, Goal, Overrides, Policy};
use crate::record::{Intent, Takeover};
use crate::resource::{Catalog, Lifecycle, Schema};
use crate::spec::{Manifest, ManifestKind, Spec};
use crate::value::{Map, Value, field};
use crate::yaml::Node;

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
    models: Arc<Models>,
    inputs: Map,
}

impl Configuration {
    /// `manifests` are those of the draft that count. Also returns the draft's intent with the overlays and flags of the
    /// command, and with the CIDRs that were allocated.
    pub fn new(
        draft: &Draft,
        manifests: &[Manifest],
        customization: &Customization,
    ) -> Result<(Self, Intent), Diagnostics> {
        let (mut manifests, awaited) = imports::bind(draft.name(), &draft.intent, manifests)?;
        if let Some(takeover) = &draft.intent.takeover {
            inherited::lay_under(&mut manifests, takeover);
        }
        let mut warnings = Diagnostics::default();
        let Blueprint { intent, spec, resolved, settings, platform, catalog, models, inputs, lifecycles, digest } =
            match manifests.iter().find(|manifest| manifest.kind == ManifestKind::Stack) {
                Some(manifest) => stack::blueprint(draft, manifest, &mut warnings)?,
                None => blueprint::of_cluster(draft.intent.clone(), &manifests, customization, &mut warnings)?,
            };
        for stack in &awaited {
            let message = format!("the outputs of {} are not known, and so not checked", quoted(stack));
            warnings.push(Diagnostic::warning(message));
        }
        let groups = manifests.iter().filter(|manifest| manifest.kind == ManifestKind::InstanceGroup);
        let group_specs = groups.filter_map(|group| group.root.get("spec"));
        let unexpanded = Self {
            spec,
            resolved,
            settings,
            platform,
            catalog,
            graph: TaskGraph::default(),
            overrides: Overrides::default(),
            warnings,
            digest,
            stacks: imports::stacks_named(&manifests),
            awaited,
            earlier_kinds: draft.record.is_stack().then(|| draft.record.progress().kinds.clone()),
            cluster_manifest: manifests.iter().find(|manifest| manifest.kind == ManifestKind::Cluster).cloned(),
            runtime_choices: group_specs.filter(|spec| spec.get("containerd").is_some()).cloned().collect(),
            name: draft.name().to_owned(),
            models,
            inputs,
        };
        let mut configuration = unexpanded.expanded(&intent, draft.account.as_deref())?;
        if draft.record.is_stack() {
            configuration.check_outputs(&manifests)?;
        }
        configuration.take_lifecycles(&lifecycles);
        let exceptions = &configuration.settings.drift_exceptions;
        configuration.warnings.append(drift_exceptions::check(exceptions, &manifests, &configuration.graph));
        configuration.warnings.check()?;
        Ok((configuration, intent))
    }

    fn take_lifecycles(&mut self, lifecycles: &BTreeMap<String, Lifecycle>) {
        if self.spec.is_none() {
            // A stack's resource that `when` has dropped keeps its lifecycle, for what is left of it.
            for (name, lifecycle) in lifecycles {
                self.overrides.set([name.clone()], *lifecycle);
            }
            return;
        }
        for (name, message) in self.overrides.extend(lifecycles, &self.catalog, &self.graph) {
            let error = self.point_at(&format!("prov.lifecycles.{name}"), Diagnostic::error(message));
            self.warnings.push(error);
        }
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
    pub(super) fn expanded(mut self, intent: &Intent, account: Option<&str>) -> Result<Self, Diagnostics> {
        if let Some(spec) = &self.spec {
            let denied = &intent.denied_defaults & &spec.cluster.defaults;
            self.inputs.insert("groups".into(), denied_defaults::groups_without(&denied, spec, &self.resolved));
            self.inputs.insert("denied_defaults".into(), Value::of(&denied));
            self.inputs.insert("fetched_checksums".into(), Value::of(&intent.checksums));
            self.inputs.insert("kops".into(), intent.takeover.as_ref().map(Takeover::model_input).unwrap_or_default());
        }
        self.inputs.insert("account".into(), self.platform.account_input(&self.settings.site, account));
        self.graph = TaskGraph::new(expand(&self.models, &self.inputs)?)?;
        self.graph.check_limits(&self.name)?;
        Ok(self)
    }

    /// Where the Cluster's manifest has a field of its spec, or would have it.
    fn locate(&self, path: &str) -> Option<&Span> {
        Some(self.cluster_manifest.as_ref()?.root.locate(&format!("spec.{path}")))
    }

    /// The diagnostic at a field of the Cluster's spec.
    pub fn point_at(&self, path: &str, diagnostic: Diagnostic) -> Diagnostic {
        self.locate(path).into_iter().fold(diagnostic, Diagnostic::at)
    }

    /// What cannot change once a control plane has run. A stack has nothing of the sort.
    pub fn pins(&self) -> Result<Option<Map>, Diagnostics> {
        if self.spec.is_none() {
            return Ok(None);
        }
        Ok(self.evaluate("pinned_state", |_, _| None)?.as_map().cloned())
    }

    /// Where the field at `path` chooses the release of a download: in a group, or else in the Cluster.
    pub fn locate_release(&self, path: &str, download: &str) -> Option<&Span> {
        let mut fields = self.runtime_choices.iter().filter_map(|spec| path.split('.').try_fold(spec, Node::get));
        let is_downloaded = |release: &str| download.contains(&format!("/v{}/", release.trim_start_matches('v')));
        let in_group = fields.find(|field| field.text().is_some_and(is_downloaded));
        in_group.map(|field| &field.span).or(self.locate(path))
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
