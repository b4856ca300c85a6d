//! The order of modules that docs/architecture.md gives, and of the files of the largest two.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use regex_lite::Regex;

use crate::support::*;

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn a_module_uses_only_those_before_it() {
    let page = std::fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let chain = page.split("\n\n").find(|paragraph| paragraph.starts_with("A module uses only")).unwrap();
    let order: Vec<&str> = chain.split('`').skip(1).step_by(2).collect();
    let (root, path) = (repository("src"), Regex::new(r"crate::(\w+)").unwrap());
    for file in sources(&root) {
        if ["lib", "main", "tests", "fixture", "properties", "fuzz", "testing"]
            .contains(&&*file.file_stem().unwrap().to_string_lossy())
        {
            continue;
        }
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_string_lossy();
        let rank = order.iter().position(|name| *name == top.trim_end_matches(".rs")).expect("the page lacks a module");
        let text = std::fs::read_to_string(&file).unwrap();
        for used in path.captures_iter(text.split("#[cfg(test)]\nmod tests {").next().unwrap()) {
            assert!(order[..=rank].contains(&&used[1]), "{} uses `{}`", file.display(), &used[1]);
        }
    }
}

/// A file's module, such as `["crate", "ops", "run"]`.
fn module_of(file: &Path) -> Vec<String> {
    let path = file.strip_prefix(repository("src")).unwrap().with_extension("");
    let steps = path.iter().map(|step| step.to_string_lossy().into_owned()).filter(|step| step != "mod");
    ["crate".to_owned()].into_iter().chain(steps).collect()
}

/// Each path that the text names, with the braces of its `use` lines multiplied out.
fn paths_in(text: &str) -> Vec<String> {
    let innermost = Regex::new(r"([\w:]+::)\{([^{}]*)\}").unwrap();
    let mut text = Regex::new(r"(?m)^\s*//.*").unwrap().replace_all(text, "").into_owned();
    while let Some(group) = innermost.captures(&text) {
        let paths: Vec<String> = group[2].split(',').map(|item| format!("{}{}", &group[1], item.trim())).collect();
        text = text.replacen(&group[0], &paths.join(", "), 1);
    }
    let path = Regex::new(r"\w+(::\w+)+").unwrap();
    path.find_iter(&text).map(|path| path.as_str().trim_end_matches("::self").to_owned()).collect()
}

/// The path from the top of the crate. `imported` has the whole paths that have been met in the file so far.
fn resolve(path: &str, module: &[String], imported: &[Vec<String>]) -> Vec<String> {
    let steps: Vec<String> = path.split("::").map(str::to_owned).collect();
    let ups = steps.iter().take_while(|step| *step == "super").count();
    match imported.iter().find(|whole| whole.last() == steps.first()) {
        _ if steps[0] == "crate" => steps,
        Some(whole) if ups == 0 => [whole, &steps[1..]].concat(),
        _ if ups > 0 => [&module[..module.len() - ups], &steps[ups..]].concat(),
        // It starts with a child of this module, or else with another crate.
        _ => [module, &steps].concat(),
    }
}

#[test]
fn the_files_of_ops_and_cli_import_each_other_in_no_circle() {
    let files = ["src/ops", "src/cli"].map(|folder| sources(&repository(folder))).concat();
    let files = files.iter().filter(|file| file.extension().unwrap() == "rs" && !file.ends_with("tests.rs"));
    let mut graph = DiGraph::<&Path, ()>::new();
    let nodes: BTreeMap<_, _> = files.map(|file| (module_of(file), graph.add_node(file))).collect();
    for (module, node) in &nodes {
        let text = std::fs::read_to_string(graph[*node]).unwrap();
        let mut imported = Vec::new();
        for path in paths_in(text.split("#[cfg(test)]\nmod tests {").next().unwrap()) {
            let whole = resolve(&path, module, &imported);
            let defining_file = (1..=whole.len()).rev().find_map(|length| nodes.get(&whole[..length]));
            if let Some(other) = defining_file.filter(|other| *other != node) {
                graph.add_edge(*node, *other, ());
            }
            imported.push(whole);
        }
    }
    assert!(graph.edge_count() > 2 * graph.node_count(), "the imports were not found");
    let circles = tarjan_scc(&graph).into_iter().filter(|component| component.len() > 1);
    let in_circles: Vec<&Path> = circles.flatten().map(|node| graph[node]).collect();
    assert!(in_circles.is_empty(), "these import each other: {in_circles:?}");
}
