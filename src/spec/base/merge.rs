//! Lays one tree over another. Every value keeps the place where it was written.

use std::cell::OnceCell;

use serde_json::Value as Json;

use crate::diag::{Diagnostic, Diagnostics, nearest, suggest, typos};
use crate::spec::{ManifestKind, schema};
use crate::yaml::{Data, Entry, Node};

/// The key of an instruction in a list, spelt as in a strategic merge patch of Kubernetes.
pub const PATCH: &str = "$patch";

pub struct Merger<'a> {
    problems: &'a mut Diagnostics,
    kind: ManifestKind,
    /// That of the spec, which only a null that removes nothing needs.
    schema: OnceCell<Json>,
    /// The keys that lead to the value in hand.
    path: Vec<String>,
}

impl<'a> Merger<'a> {
    pub fn new(kind: ManifestKind, problems: &'a mut Diagnostics) -> Self {
        Self { problems, kind, schema: OnceCell::new(), path: Vec::new() }
    }

    /// A merged map or list is reported where the upper layer has it, since that is where to add what it lacks.
    pub fn merge(&mut self, under: Option<Node>, over: &Node) -> Node {
        let data = match (under.map(|node| node.data), &over.data) {
            (Some(Data::Map(under)), Data::Map(entries)) => Data::Map(self.map(under, entries)),
            (_, Data::Map(entries)) => Data::Map(self.map(Vec::new(), entries)),
            (Some(Data::List(under)), Data::List(items)) => Data::List(self.list(under, items)),
            (_, Data::List(items)) => Data::List(self.list(Vec::new(), items)),
            (_, scalar) => scalar.clone(),
        };
        Node { data, span: over.span.clone() }
    }

    fn map(&mut self, under: Vec<Entry>, over: &[Entry]) -> Vec<Entry> {
        let mut merged: indexmap::IndexMap<String, Option<Entry>> =
            under.into_iter().map(|entry| (entry.key.clone(), Some(entry))).collect();
        for entry in over.iter().filter(|entry| entry.value.is_null() && !merged.contains_key(&entry.key)) {
            self.warn_of_typo(entry, merged.keys().map(String::as_str));
        }
        for entry in over {
            let place = merged.entry(entry.key.clone()).or_default();
            let old = place.take();
            if entry.value.is_null()
                && (old.is_some() || !(self.is_a_value(&entry.value) || self.is_unknown(&entry.key)))
            {
                continue;
            }
            self.path.push(entry.key.clone());
            let value = self.merge(old.map(|old| old.value), &entry.value);
            self.path.pop();
            *place = Some(Entry { key: entry.key.clone(), key_span: entry.key_span.clone(), value });
        }
        merged.into_values().flatten().collect()
    }

    /// Whether a null with nothing under it says something. A label with no value is still a label, a null among a
    /// chart's values removes one of the chart's own defaults, and a stack's expressions can read one.
    fn is_a_value(&self, null: &Node) -> bool {
        let path: Vec<&str> = self.path.iter().map(String::as_str).collect();
        let is_free_form =
            matches!(path[..], ["spec", "prov", "charts", _, "values", ..] | ["spec", "parameters" | "let", ..]);
        is_free_form || is_blank(null)
    }

    /// Whether the section in hand has no such field. Its null then stays, so that the decoder refuses it by name.
    fn is_unknown(&self, key: &str) -> bool {
        let [top, steps @ ..] = &self.path[..] else { return true };
        if top != "spec" {
            return steps.is_empty();
        }
        let spec = self.schema.get_or_init(|| schema::of_spec(self.kind));
        let section = steps.iter().fold(spec, |outer, step| {
            let inner = outer["properties"].get(step).unwrap_or(&outer["additionalProperties"]);
            inner.get("items").unwrap_or(inner)
        });
        section["properties"].as_object().is_some_and(|fields| !fields.contains_key(key))
    }

    /// For a null that removes nothing, in a map that takes any key.
    fn warn_of_typo<'k>(&mut self, null: &Entry, keys: impl Iterator<Item = &'k str>) {
        let Some(near) = nearest(&null.key, keys).filter(|near| typos(&null.key, near) <= 2) else { return };
        if !self.is_a_value(&null.value) && !self.is_unknown(&null.key) {
            let warning = Diagnostic::warning(format!("the base's `{}` has no `{}` to remove", self.shown(), null.key));
            self.problems.push(warning.at(&null.key_span).help(format!("did you mean `{near}`?")));
        }
    }

    fn list(&mut self, under: Vec<Node>, over: &[Node]) -> Vec<Node> {
        let (replacements, items): (Vec<&Node>, Vec<&Node>) = over.iter().partition(|item| is_replacement(item));
        let are_named = under.iter().chain(items.iter().copied()).all(|item| name_of(item).is_some());
        let merges_by_name = are_named && !items.is_empty() && replacements.is_empty();
        let under = if merges_by_name { under } else { Vec::new() };

        let mut merged: Vec<Option<Node>> = under.iter().cloned().map(Some).collect();
        let mut is_matched = vec![false; under.len()];
        for item in items {
            let position = self.find(&under, item);
            if let Some(position) = position
                && std::mem::replace(&mut is_matched[position], true)
            {
                let message = format!("`{}` is given twice in `{}`", name_of(item).unwrap_or_default(), self.shown());
                self.problems.push(Diagnostic::error(message).at(item.locate("name")).help("keep one of them"));
                continue;
            }
            match (item.get(PATCH), position) {
                (None, Some(position)) => merged[position] = Some(self.merge(merged[position].take(), item)),
                (None, None) => merged.push(Some(self.merge(None, item))),
                (Some(patch), Some(position)) if patch.text() == Some("delete") => merged[position] = None,
                (Some(patch), _) => self.refuse_patch(item, patch, &under),
            }
        }
        merged.into_iter().flatten().collect()
    }

    /// The position of the base's item that this one lies over.
    fn find(&mut self, under: &[Node], item: &Node) -> Option<usize> {
        let name = name_of(item)?;
        // A service account's name is unique only in its namespace.
        let is_in_other_namespace = |other: &Node| {
            self.path.last().is_some_and(|list| list == "serviceAccountExternalPermissions")
                && namespace_of(item).zip(namespace_of(other)).is_some_and(|(own, others)| own != others)
        };
        let mut found =
            under.iter().enumerate().filter(|(_, other)| name_of(other) == Some(name) && !is_in_other_namespace(other));
        let (position, first) = found.next()?;
        if let Some((_, second)) = found.next() {
            let message = format!("the base has two items named `{name}` in `{}`", self.shown());
            let help = format!(
                "they are at {} and {}; rename one, or give the whole list with the item `{PATCH}: replace`",
                first.span, second.span
            );
            self.problems.push(Diagnostic::error(message).at(item.locate("name")).help(help));
        }
        Some(position)
    }

    fn refuse_patch(&mut self, item: &Node, patch: &Node, under: &[Node]) {
        let error = match name_of(item) {
            Some(name) if patch.text() == Some("delete") => {
                let help = if under.is_empty() {
                    "only a list whose items all have a `name` merges with the base's; remove this item".to_owned()
                } else {
                    suggest(name, under.iter().filter_map(name_of))
                };
                let message = format!("there is no `{name}` to delete from the base's `{}`", self.shown());
                Diagnostic::error(message).at(item.locate("name")).help(help)
            }
            _ => Diagnostic::error(format!("this `{PATCH}` has no meaning"))
                .at(&patch.span)
                .help(format!("write `{PATCH}: delete` beside a `name`, or `{PATCH}: replace` as an item of its own")),
        };
        self.problems.push(error);
    }

    fn shown(&self) -> String {
        self.path.join(".")
    }
}

/// Whether nothing at all follows the key, as opposed to `null` or `~`.
pub fn is_blank(node: &Node) -> bool {
    matches!(&node.data, Data::Scalar { text, plain: true } if text.is_empty())
}

pub fn name_of(item: &Node) -> Option<&str> {
    item.get("name")?.text()
}

fn namespace_of(item: &Node) -> Option<&str> {
    item.get("namespace")?.text()
}

fn is_replacement(item: &Node) -> bool {
    item.entries().len() == 1 && item.get(PATCH).and_then(Node::text) == Some("replace")
}
