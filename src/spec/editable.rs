//! A manifest as a tree that can be changed and printed, with its meaning kept.
//!
//! A bare `yes` is text in a label, and true in a switch or among a chart's values. Printed text gets quotes, so a
//! `yes` that means true must become `true` first.

use std::sync::LazyLock;

use serde_json::Value as Json;
use serde_yaml::Value as Yaml;

use super::decode::schema_of;
use super::verbatim::{self, VERBATIM};
use super::{ClusterSpec, GroupSpec};
use crate::yaml::{Data, Node};

static CLUSTER: LazyLock<Json> = LazyLock::new(schema_of::<ClusterSpec>);
static GROUP: LazyLock<Json> = LazyLock::new(schema_of::<GroupSpec>);

/// The whole of a manifest, given its root.
pub fn editable(root: &Node) -> Yaml {
    let mut tree = root.to_editable();
    if let (Some(spec), Some(schema)) = (root.get("spec"), spec_schema(root)) {
        tree["spec"] = typed(spec, schema);
    }
    tree
}

/// A value that is to be put at a path of the manifest.
pub(super) fn editable_at(root: &Node, path: &[&str], value: &Node) -> Yaml {
    match (path, spec_schema(root)) {
        (["spec", steps @ ..], Some(spec)) => {
            typed(value, steps.iter().fold(spec, |schema, step| inside(schema, step)))
        }
        _ => value.to_editable(),
    }
}

fn spec_schema(root: &Node) -> Option<&'static Json> {
    match root.get("kind")?.text()?.to_ascii_lowercase().as_str() {
        "cluster" => Some(&CLUSTER),
        "instancegroup" => Some(&GROUP),
        _ => None,
    }
}

/// The schema of an item or a field. It is null for a kops field that prov has no type for.
fn inside<'a>(schema: &'a Json, step: &str) -> &'a Json {
    if schema[VERBATIM] == true {
        return schema;
    }
    schema.get("items").or(schema["properties"].get(step)).unwrap_or(&schema["additionalProperties"])
}

fn typed(node: &Node, schema: &Json) -> Yaml {
    match &node.data {
        Data::List(items) => items.iter().map(|item| typed(item, inside(schema, "*"))).collect(),
        Data::Map(entries) => {
            let fields = entries.iter().map(|entry| {
                let value = typed(&entry.value, inside(schema, &entry.key));
                (entry.key.as_str().into(), value)
            });
            Yaml::Mapping(fields.collect())
        }
        // kops wants its feature gates as text, so a quoted `"true"` keeps its quotes.
        Data::Scalar { plain: false, .. } => node.to_editable(),
        Data::Scalar { .. } => as_boolean(node, schema).map_or_else(|| node.to_editable(), Yaml::Bool),
    }
}

fn as_boolean(node: &Node, schema: &Json) -> Option<bool> {
    if schema.is_null() || schema[VERBATIM] == true {
        verbatim::to_json(node).as_bool()
    } else if schema["type"] == "boolean" || schema["type"][0] == "boolean" {
        node.flag()
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diag::Source;
    use crate::yaml;

    #[test]
    fn a_bare_yes_is_true_only_where_it_was_read_so() {
        let text = "{kind: Cluster, metadata: {name: on}, spec: {cloudLabels: {a: yes}, kubelet: {anonymousAuth: no},
            prov: {deletionProtection: y, charts: {web: {values: {a: [yes, 'yes', y]}}}}}}";
        let root = &yaml::parse(&Source::new("c.yaml", text)).unwrap()[0].root;
        let expected = serde_json::json!({"kind": "Cluster", "metadata": {"name": "on"}, "spec": {
            "cloudLabels": {"a": "yes"},
            "kubelet": {"anonymousAuth": false},
            "prov": {"deletionProtection": true, "charts": {"web": {"values": {"a": [true, "yes", "y"]}}}},
        }});
        assert_eq!(serde_json::to_value(editable(root)).unwrap(), expected);
    }
}
