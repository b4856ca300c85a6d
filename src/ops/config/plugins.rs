//! The plugins that a stack needs.

use std::collections::{BTreeMap, BTreeSet};

use crate::cloud;
use crate::plugin;
use crate::record::Intent;
use crate::spec::Manifest;
use crate::yaml::Node;

/// A part of a Stack's spec.
pub(super) fn section<'a>(manifest: &'a Manifest, name: &str) -> Option<&'a Node> {
    manifest.root.get("spec")?.get(name).filter(|node| !node.is_null())
}

/// The `kind` of each of its resources.
pub(super) fn kinds(manifest: &Manifest) -> impl Iterator<Item = &Node> {
    section(manifest, "resources").map_or(&[][..], Node::entries).iter().filter_map(|entry| entry.value.get("kind"))
}

/// The plugin and its own name for the kind, unless the kind is a cloud's.
pub(super) fn plugin_of(kind: &str) -> Option<(&str, &str)> {
    kind.split_once('.').filter(|(prefix, _)| cloud::platform(prefix).is_err())
}

/// Asks each plugin that the stack names, or may have resources of, what its kinds are.
/// Returns those that have failed to say, with why.
pub(super) async fn meet(
    intent: &mut Intent,
    earlier_kinds: &BTreeSet<String>,
    manifest: &Manifest,
) -> BTreeMap<String, String> {
    let all = kinds(manifest).filter_map(Node::text).chain(earlier_kinds.iter().map(String::as_str));
    let names: BTreeSet<String> = all.filter_map(plugin_of).map(|(name, _)| name.to_owned()).collect();
    intent.plugins.retain(|name, _| names.contains(name));
    let known = names.iter().filter(|name| intent.plugins.contains_key(*name) || plugin::find(name).is_some());
    let answers = futures::future::join_all(known.map(async |name| (name, plugin::describe(name).await))).await;
    let mut broken = BTreeMap::new();
    for (name, answer) in answers {
        match answer {
            Ok(description) => _ = intent.plugins.insert(name.clone(), description),
            Err(fault) => _ = broken.insert(name.clone(), fault.message),
        }
    }
    broken
}
