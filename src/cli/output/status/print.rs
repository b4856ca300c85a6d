//! The report in the chosen format, and its errors and warnings.

use clap::ValueEnum;

use super::document::Document;
use super::{cells, markdown};
use crate::cli::output::markdown::COMMENT_LIMIT;
use crate::cli::output::{console, github, listing, step_summary};
use crate::diag::{Diagnostic, Diagnostics};
use crate::ops::status::Standing;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[value(alias = "text")]
    Table,
    Json,
    /// For an issue or a job's summary
    #[value(alias = "md")]
    Markdown,
}

pub fn print(format: Format, standings: &[Standing]) -> Result<(), Diagnostic> {
    if github::is_active() {
        step_summary::append(&markdown::document(standings, step_summary::SUMMARY_LIMIT));
    }
    match format {
        Format::Json => print_json(&Document::of(standings, &Diagnostics::default())),
        Format::Markdown => console::result(&github::inert(&markdown::document(standings, COMMENT_LIMIT))),
        Format::Table => {
            // The other formats hold the warnings themselves.
            console::diagnostics(&by_name(standings, |standing| standing.warnings.clone()));
            console::result(&github::inert(&table(standings)))
        }
    }
}

/// A script that reads the JSON gets a document even if no cluster could be looked for.
pub fn print_failure(format: Format, errors: &Diagnostics) {
    if format == Format::Json {
        // The errors that the command ends with matter more than one about its output.
        _ = print_json(&Document::of(&[], errors));
    }
}

/// Those of all the clusters, each with its cluster's name.
pub fn errors(standings: &[Standing]) -> Diagnostics {
    by_name(standings, Standing::errors)
}

fn by_name(standings: &[Standing], of: impl Fn(&Standing) -> Diagnostics) -> Diagnostics {
    let mut all = Diagnostics::default();
    for standing in standings {
        for diagnostic in of(standing).iter() {
            let message = format!("{}: {}", standing.name, diagnostic.message);
            all.push(Diagnostic { message, ..diagnostic.clone() });
        }
    }
    all
}

fn print_json(document: &Document<'_>) -> Result<(), Diagnostic> {
    listing::print(listing::Format::Json, document, String::new)
}

fn table(standings: &[Standing]) -> String {
    let mut rows = vec![cells::HEADINGS.map(str::to_uppercase).to_vec()];
    rows.extend(standings.iter().map(|standing| cells::row(standing, str::to_owned)));
    listing::table(&rows)
}
