//! A stack's manifest as a model.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::blueprint::Blueprint;
use super::draft::Draft;
use super::plugins::{kinds, plugin_of, section};
use super::settings::Settings;
use crate::cloud;
use crate::diag::{Diagnostic, Diagnostics};
use crate::model::Models;
use crate::plugin::{Description, PROGRAM_PREFIX};
use crate::resource::{Catalog, Lifecycle};
use crate::spec::{Manifest, resolve_stack};
use crate::value::{Map, Value};
use crate::yaml::{Data, Entry, Node};

fn add_plugins(catalog: &mut Catalog, draft: &Draft, manifest: &Manifest, problems: &mut Diagnostics) {
    let mut described = draft.intent.plugins.clone();
    for (name, cause) in &draft.broken_plugins {
        problems.push(Diagnostic::warning(cause).help("its resources are not checked, and will fail"));
        let own = kinds(manifest).filter_map(|kind| plugin_of(kind.text()?)).filter(|(plugin, _)| plugin == name);
        let words = manifest.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        described.insert(
            name.clone(),
            Description::stand_in(own.map(|(_, kind)| kind).chain(kinds_of(draft, name)), &words),
        );
    }
    for kind in kinds(manifest) {
        if let Some((name, _)) = kind.text().and_then(plugin_of).filter(|(name, _)| !described.contains_key(*name)) {
            let help = format!(
                "put {PROGRAM_PREFIX}{name} on the PATH or in PROV_PLUGINS; `prov explain kinds` lists the built-in kinds"
            );
            problems.push(Diagnostic::error(format!("there is no cloud or plugin `{name}`")).at(&kind.span).help(help));
        }
    }
    catalog.schemas.extend(described.iter().flat_map(|(name, description)| description.schemas(name)).map(Arc::new));
    for (plugin, kind) in draft.record.progress().kinds.iter().filter_map(|kind| Some((plugin_of(kind)?.0, kind))) {
        if !catalog.schemas.iter().any(|schema| schema.kind == kind) {
            let message =
                format!("the stack may have resources of `{kind}`, which the plugin `{plugin}` no longer has");
            problems
                .push(Diagnostic::error(message).help("keep the kind in the plugin until an apply has removed them"));
        }
    }
}

/// A misspelt name in `fromStacks` would leave the parameter that was meant at its default.
fn check_bound_parameters(manifest: &Manifest, problems: &mut Diagnostics) {
    let models = ["let", "resources", "outputs"].into_iter().filter_map(|name| section(manifest, name));
    let text: String = models.map(|node| node.to_value().to_string()).collect();
    for binding in section(manifest, "fromStacks").map_or(&[][..], Node::entries) {
        let path = binding.key.strip_prefix("spec.").unwrap_or(&binding.key);
        let name = path.strip_prefix("parameters.").and_then(|rest| rest.split('.').next());
        if let Some(name) = name.filter(|name| !text.contains(name)) {
            let warning = Diagnostic::warning(format!("nothing in the stack names the parameter `{name}`"));
            problems.push(warning.at(&binding.key_span).help("correct its name, or remove it"));
        }
    }
}

fn kinds_of<'a>(draft: &'a Draft, plugin: &'a str) -> impl Iterator<Item = &'a str> {
    draft
        .record
        .progress()
        .kinds
        .iter()
        .filter_map(|kind| plugin_of(kind))
        .filter(move |(name, _)| *name == plugin)
        .map(|(_, kind)| kind)
}

/// The model, and each resource's own lifecycle.
fn model(manifest: &Manifest, problems: &mut Diagnostics) -> (Node, BTreeMap<String, Lifecycle>) {
    let map = |entries| Node { data: Data::Map(entries), span: manifest.root.span.clone() };
    let entry = |key: &str, value: Node| Entry { key: key.into(), key_span: value.span.clone(), value };
    let entries = |name| section(manifest, name).map_or(Vec::new(), |node| node.entries().to_vec());
    let (mut tasks, mut lifecycles) = (entries("resources"), BTreeMap::new());
    for task in &mut tasks {
        let Data::Map(keys) = &mut task.value.data else { continue };
        for Entry { value, .. } in keys.extract_if(.., |entry| entry.key == "lifecycle") {
            let parsed = value
                .text()
                .unwrap_or_default()
                .parse()
                .map_err(|message: String| Diagnostic::error(message).at(&value.span));
            lifecycles.extend(problems.keep(parsed).map(|lifecycle| (task.key.clone(), lifecycle)));
        }
    }
    let variables = [vec![entry("outputs", map(entries("outputs")))], entries("let")].concat();
    (map(vec![entry("let", map(variables)), entry("tasks", map(tasks))]), lifecycles)
}

pub(super) fn blueprint(
    draft: &Draft,
    manifest: &Manifest,
    problems: &mut Diagnostics,
) -> Result<Blueprint, Diagnostics> {
    let spec = resolve_stack(manifest, problems)?;
    let settings = Settings::from(&spec);
    let platform =
        cloud::platform(&settings.site.cloud).map_err(|error| error.at(manifest.root.locate("spec.cloudProvider")))?;
    let mut catalog = platform.catalog();
    add_plugins(&mut catalog, draft, manifest, problems);
    check_bound_parameters(manifest, problems);
    let (root, lifecycles) = model(manifest, problems);
    problems.check()?;
    let models = Arc::new(Models::of_document(&root, &catalog)?);
    let stack = serde_json::json!({"name": manifest.name, "region": spec.region, "project": spec.project});
    let parameters = section(manifest, "parameters").map_or(Map::new().into(), Node::to_value);
    let inputs: Map = [("stack".into(), stack.into()), ("parameters".into(), parameters)].into();
    let resolved: Map = [("stack".into(), manifest.root.get("spec").map_or(Value::Null, Node::to_value))].into();
    let digest = crate::names::sha256(Value::from(resolved.clone()).to_string());
    Ok(Blueprint {
        intent: draft.intent.clone(),
        spec: None,
        resolved,
        settings,
        platform,
        catalog,
        models,
        inputs,
        lifecycles,
        digest,
    })
}
