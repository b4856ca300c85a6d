//! Tables, and the same data as YAML or JSON.

use clap::ValueEnum;

use super::{console, github};
use crate::diag::Diagnostic;
use crate::record::{Applied, ClusterRecord};
use crate::spec::Manifest;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[value(alias = "text")]
    Table,
    Yaml,
    Json,
}

pub fn print(format: Format, data: &impl serde::Serialize, table: impl Fn() -> String) -> Result<(), Diagnostic> {
    console::result(&match format {
        Format::Table => table(),
        Format::Yaml => crate::yaml::to_string(data).unwrap_or_default(),
        Format::Json => github::inert_json(serde_json::to_string_pretty(data).unwrap_or_default()),
    })
}

pub fn print_manifests(manifests: &[Manifest], format: Format) -> Result<(), Diagnostic> {
    if format != Format::Json {
        return console::result(
            &manifests
                .iter()
                .map(|manifest| format!("{}\n", manifest.text.trim_end_matches('\n')))
                .collect::<Vec<_>>()
                .join("---\n"),
        );
    }
    let documents: Vec<_> = manifests.iter().map(|manifest| crate::spec::editable(&manifest.root)).collect();
    let json = match &documents[..] {
        [one] => serde_json::to_string_pretty(one),
        several => serde_json::to_string_pretty(several),
    };
    console::result(&json.map_err(|error| Diagnostic::error(error.to_string()))?)
}

pub fn row(cells: &[&str]) -> Vec<String> {
    cells.iter().map(ToString::to_string).collect()
}

/// A cell that names the phases whose last apply has finished.
pub fn applied_phases(record: &ClusterRecord) -> String {
    let finished = record.progress().applied.iter().filter(|(_, applied)| **applied != Applied::Unfinished);
    let phases: Vec<&str> = finished.map(|(phase, _)| phase.name()).collect();
    if phases.is_empty() { "none".into() } else { phases.join(",") }
}

pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or_default()
    };
    let line = |row: &Vec<String>| {
        row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column))).collect::<String>()
    };
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}
