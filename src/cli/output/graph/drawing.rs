//! The nodes and arrows, and their two forms as text.

use std::collections::BTreeSet;

use crate::cli::output::html::colours;
use crate::graph::TaskGraph;
use crate::plan::Action;
use crate::resource::Phase;

pub(super) struct Node {
    pub id: String,
    kind: String,
    pub phase: Phase,
    pub shared: bool,
    pub action: Option<Action>,
    /// Earlier nodes.
    pub after: Vec<usize>,
}

pub struct Drawing {
    pub(super) cluster: String,
    pub(super) nodes: Vec<Node>,
}

impl Node {
    pub fn caption(&self) -> String {
        let action = self.action.filter(|action| *action != Action::Unchanged).map(Action::name);
        [Some(self.kind.as_str()), self.shared.then_some("shared"), action]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl Drawing {
    pub fn new(cluster: &str, graph: &TaskGraph) -> Self {
        let nodes = graph.tasks().enumerate().map(|(position, task)| Node {
            id: task.id.to_string(),
            kind: task.schema.kind.to_owned(),
            phase: task.phase,
            shared: task.shared,
            action: None,
            after: Vec::from_iter(graph.dependencies(position).collect::<BTreeSet<_>>()),
        });
        Self { cluster: cluster.to_owned(), nodes: nodes.collect() }
    }

    /// Takes each step's id, kind, phase and action. What no task wants becomes a node of its own.
    pub fn colour<'a>(&mut self, graph: &TaskGraph, steps: impl Iterator<Item = (&'a str, &'a str, Phase, Action)>) {
        self.nodes.iter_mut().for_each(|node| node.action = Some(Action::Unchanged));
        for (id, kind, phase, action) in steps {
            match graph.position(id) {
                Some(position) => self.nodes[position].action = Some(action),
                None => self.nodes.push(Node {
                    id: id.into(),
                    kind: kind.into(),
                    phase,
                    shared: false,
                    action: Some(action),
                    after: Vec::new(),
                }),
            }
        }
    }

    pub(super) fn phases(&self) -> impl Iterator<Item = (Phase, Vec<(usize, &Node)>)> {
        let members = |phase| self.nodes.iter().enumerate().filter(|(_, node)| node.phase == phase).collect::<Vec<_>>();
        Phase::ALL.map(|phase| (phase, members(phase))).into_iter().filter(|(_, nodes)| !nodes.is_empty())
    }

    /// The arrows that no longer path implies.
    pub(super) fn needed_edges(&self) -> Vec<(usize, usize)> {
        let (mut ancestors, mut edges) = (Vec::<BTreeSet<usize>>::new(), Vec::new());
        for (position, node) in self.nodes.iter().enumerate() {
            let mut implied: BTreeSet<usize> =
                node.after.iter().flat_map(|other| &ancestors[*other]).copied().collect();
            edges.extend(node.after.iter().filter(|other| !implied.contains(other)).map(|other| (*other, position)));
            implied.extend(&node.after);
            ancestors.push(implied);
        }
        edges
    }

    pub fn dot(&self) -> String {
        let quote = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace(char::is_control, " ");
        let mut lines = vec![format!("digraph \"{}\" {{", quote(&self.cluster)), "  rankdir=LR;".into()];
        lines.push(r#"  node [shape=box, fontname="sans-serif", fontsize=10];"#.into());
        lines.push(r##"  edge [color="#8c959f"];"##.into());
        for (phase, nodes) in self.phases() {
            lines.push(format!("  subgraph cluster_{phase} {{\n    label=\"{phase} phase\";"));
            for (_, node) in nodes {
                let (id, (fill, line), dashed) =
                    (quote(&node.id), colours(node.action), if node.shared { ",dashed" } else { "" });
                let look = format!(r#"style="filled,rounded{dashed}", fillcolor="{fill}", color="{line}""#);
                lines.push(format!(r#"    "{id}" [label="{id}\n{}", {look}];"#, quote(&node.caption())));
            }
            lines.push("  }".into());
        }
        for node in &self.nodes {
            lines.extend(
                node.after
                    .iter()
                    .map(|other| format!(r#"  "{}" -> "{}";"#, quote(&self.nodes[*other].id), quote(&node.id))),
            );
        }
        lines.push("}".into());
        lines.join("\n")
    }

    pub fn mermaid(&self) -> String {
        let entity = |c: char| {
            if c.is_ascii_alphanumeric() || " ,./_-".contains(c) {
                c.to_string()
            } else {
                format!("#{};", u32::from(c))
            }
        };
        let quote = |text: &str| text.chars().map(entity).collect::<String>();
        let class = |action: Option<Action>| action.map_or("task", Action::name);
        let mut lines = vec!["flowchart LR".to_owned()];
        for (phase, nodes) in self.phases() {
            lines.push(format!("  subgraph {phase}_phase [\"{phase} phase\"]"));
            for (position, node) in nodes {
                lines.push(format!(
                    "    t{position}[\"{}<br>{}\"]:::{}",
                    quote(&node.id),
                    quote(&node.caption()),
                    class(node.action)
                ));
            }
            lines.push("  end".into());
        }
        lines.extend(self.needed_edges().iter().map(|(from, to)| format!("  t{from} --> t{to}")));
        for action in self.nodes.iter().map(|node| node.action).collect::<BTreeSet<_>>() {
            let (fill, line) = colours(action);
            lines.push(format!("  classDef {} fill:{fill},stroke:{line},color:#1f2328", class(action)));
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawing() -> Drawing {
        let node = |id: &str, after| Node {
            id: id.into(),
            kind: "k".into(),
            phase: Phase::Iam,
            shared: false,
            action: None,
            after,
        };
        Drawing { cluster: "c".into(), nodes: vec![node("a\"<b>", vec![]), node("b", vec![0]), node("c", vec![0, 1])] }
    }

    #[test]
    fn an_arrow_that_a_path_implies_is_not_needed() {
        assert_eq!(drawing().needed_edges(), [(0, 1), (1, 2)]);
    }

    #[test]
    fn an_id_stays_text_in_every_format() {
        assert!(drawing().dot().contains(r#""a\"<b>" -> "b";"#));
        assert!(drawing().mermaid().contains(r#"t0["a#34;#60;b#62;<br>k"]"#));
        assert!(drawing().page().contains("a&quot;&lt;b&gt;") && !drawing().page().contains("<b>"));
    }
}
