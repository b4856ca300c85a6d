//! Other people's checkers: a JSON Schema validator, a policy linter, a Markdown parser and PyYAML.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use super::emulator::python;
use super::{Json, items, json, repository, text};

fn judge(name: &str, input: &Json) -> Json {
    let mut process = python()
        .arg(repository("scripts/judge.py"))
        .arg(name)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    process.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    serde_json::from_slice(&process.wait_with_output().unwrap().stdout).unwrap()
}

fn validate(schema: &Json, documents: &[Json], closed: bool) -> Vec<String> {
    items(&judge("schema", &json!({"schema": schema, "documents": documents, "closed": closed})))
        .iter()
        .map(text)
        .collect()
}

pub fn breaches(schema: &Json, documents: &[Json]) -> Vec<String> {
    validate(schema, documents, false)
}

/// Where outputs break their schema in `schemas/`, or have a field that it does not name.
pub fn breaches_of_published(name: &str, documents: &[Json]) -> Vec<String> {
    let schema = std::fs::read(repository(&format!("schemas/{name}.json"))).unwrap();
    validate(&serde_json::from_slice(&schema).unwrap(), documents, true)
}

/// What parliament finds in the policies, apart from `"Resource": "*"` as such.
pub fn policy_findings(policies: &[Json]) -> Vec<String> {
    items(&judge("policies", &json!(policies))).iter().map(text).collect()
}

/// The text of a Markdown document that is outside code spans and fences.
pub fn markup(markdown: &str) -> String {
    text(&judge("markup", &json!(markdown)))
}

/// A YAML document as cloud-init and the agent read it. What JSON has no type for, such as a date, is put in a list.
pub fn read_by_pyyaml(document: &str) -> Json {
    judge("pyyaml", &json!(document))
}

/// A YAML document after an agent that has loaded this module has read it and written it again.
pub fn rewritten_by_agent(module: &Path, document: &str) -> String {
    text(&judge("agent_yaml", &json!({"module": module, "document": document})))
}
