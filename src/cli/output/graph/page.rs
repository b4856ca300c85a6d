//! Lays the graph out: a band for each phase, and in it a column for each step of waiting.

use std::collections::{BTreeMap, BTreeSet};

use super::drawing::{Drawing, Node};
use crate::cli::output::html::{colours, escape, key, page};
use crate::plan::Action;

const CHARACTER: f64 = 7.3;
const NODE_HEIGHT: f64 = 36.0;
const ROW: f64 = 44.0;
const GAP: f64 = 56.0;
const MARGIN: f64 = 16.0;
const HEADING: f64 = 34.0;

#[derive(Clone, Copy, Default)]
struct Place {
    x: f64,
    y: f64,
    width: f64,
}

fn width(node: &Node) -> f64 {
    (node.id.chars().count() as f64).max(node.caption().len() as f64 * 0.85) * CHARACTER + 16.0
}

impl Drawing {
    /// Places a phase's nodes below `top`, each as near to what it waits for as its column allows. Returns the far corner.
    fn place(&self, nodes: &[(usize, &Node)], top: f64, places: &mut [Place]) -> (f64, f64) {
        let (mut depths, mut columns) = (BTreeMap::<usize, usize>::new(), BTreeMap::<usize, Vec<usize>>::new());
        for (position, node) in nodes {
            let depth =
                node.after.iter().filter_map(|other| depths.get(other)).map(|depth| depth + 1).max().unwrap_or(0);
            depths.insert(*position, depth);
            columns.entry(depth).or_default().push(*position);
        }
        let rows = columns.values().map(Vec::len).max().unwrap_or_default();
        let mut x = MARGIN * 2.0;
        for column in columns.values_mut() {
            let pull = |position: &usize| {
                let near: Vec<f64> = self.nodes[*position]
                    .after
                    .iter()
                    .filter(|other| depths.contains_key(other))
                    .map(|other| places[*other].y)
                    .collect();
                (near.iter().sum::<f64>() / near.len().max(1) as f64) as i64
            };
            column.sort_by_cached_key(pull);
            let widest = column.iter().map(|position| width(&self.nodes[*position])).fold(0.0, f64::max);
            let step = ROW * rows as f64 / column.len() as f64;
            for (row, position) in column.iter().enumerate() {
                places[*position] =
                    Place { x, y: top + HEADING + step * (row as f64 + 0.5) - ROW / 2.0, width: widest };
            }
            x += widest + GAP;
        }
        (x - GAP + MARGIN, top + HEADING + rows as f64 * ROW + 4.0)
    }

    pub fn page(&self) -> String {
        let (mut places, mut bands, mut right, mut top) =
            (vec![Place::default(); self.nodes.len()], Vec::new(), 0.0_f64, 2.0);
        for (phase, nodes) in self.phases() {
            let (x, bottom) = self.place(&nodes, top, &mut places);
            bands.push((phase, top, bottom - top));
            (right, top) = (right.max(x), bottom + MARGIN);
        }
        let mut parts = vec![format!(r#"<svg width="{:.0}" height="{top:.0}">"#, right + MARGIN)];
        for (phase, y, height) in bands {
            parts.push(format!(
                r#"<rect class="band" x="{MARGIN}" y="{y:.0}" width="{:.0}" height="{height:.0}" rx="8"/>"#,
                right - MARGIN
            ));
            parts.push(format!(
                r#"<text class="heading" x="{}" y="{:.0}">{phase} phase</text>"#,
                MARGIN * 2.0,
                y + HEADING / 2.0
            ));
        }
        for (from, to) in self.needed_edges() {
            let (a, b) = (places[from], places[to]);
            let (x1, y1, x2, y2) = (a.x + a.width, a.y + NODE_HEIGHT / 2.0, b.x, b.y + NODE_HEIGHT / 2.0);
            let across = if self.nodes[from].phase == self.nodes[to].phase { "" } else { " across" };
            let curve =
                format!("M{x1:.0} {y1:.0}C{:.0} {y1:.0} {:.0} {y2:.0} {x2:.0} {y2:.0}", x1 + GAP * 0.6, x2 - GAP * 0.6);
            parts.push(format!(r#"<path class="edge{across}" data-from="t{from}" data-to="t{to}" d="{curve}"/>"#));
        }
        for (position, (node, Place { x, y, width })) in self.nodes.iter().zip(places).enumerate() {
            let ((fill, line), shared) = (colours(node.action), if node.shared { " shared" } else { "" });
            parts.push(format!(
                r#"<g class="node{shared}" id="t{position}" tabindex="0" transform="translate({x:.0} {y:.0})"><rect width="{width:.0}" height="{NODE_HEIGHT}" rx="5" fill="{fill}" stroke="{line}"/><text x="8" y="12">{}</text><text class="quiet" x="8" y="26">{}</text></g>"#,
                escape(&node.id),
                escape(&node.caption())
            ));
        }
        parts.push(format!("</svg>\n<script>\n{}</script>", include_str!("pick.js")));
        let actions: BTreeSet<_> = self.nodes.iter().map(|node| node.action).collect();
        let keys: String = actions.into_iter().map(|action| key(action, action.map_or("task", Action::name))).collect();
        let legend = format!(
            "{keys}Dashed: shared. Work flows from left to right. Pick a task to see all that it waits for and all that waits for it."
        );
        page(&format!("Tasks of {}", self.cluster), &legend, &parts.join("\n"))
    }
}
