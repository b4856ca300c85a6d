mod dump_models;
mod graph;
mod iam_policy;
mod schema;

use std::path::PathBuf;

use clap::Subcommand;

use super::{Ending, Global, Interrupt, Success};
use crate::cli::flags::{Files, Scope};
use crate::cli::output;
use crate::ops::{self, Draft, Failure, RunOptions};
use crate::store::ClusterRecord;

#[derive(Subcommand)]
pub enum Toolbox {
    /// Print the tasks that the models make of a cluster, with no cloud
    DumpModels(dump_models::DumpModels),
    /// Draw the tasks and what each waits for, with no cloud
    Graph(graph::Graph),
    /// Print the IAM policy that whoever runs prov needs, with no cloud
    IamPolicy(iam_policy::IamPolicy),
    /// Print a JSON Schema, for an editor or a script
    Schema(schema::Schema),
    /// Write a man page for each command
    Man {
        /// The folder for the pages, such as /usr/local/share/man/man1
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

/// That of the given files alone, or else of the stored cluster. `account` stands in if it has none yet.
async fn draft(
    files: &Files,
    name: Option<String>,
    account: Option<&String>,
    global: &Global,
    options: &RunOptions,
) -> Result<Draft, Failure> {
    let (name, given) = files.read_one(name)?;
    let mut record = if given.is_empty() { global.load(&name).await?.1 } else { ClusterRecord::new(&name) };
    ops::gather(None, &mut record, &given).await?;
    ops::assume_secrets(&mut record, &given);
    record.account = record.account.or(account.cloned());
    let draft = Draft::new(record, &given, options)?;
    output::diagnostics(&draft.configuration.warnings);
    Ok(draft)
}

impl Toolbox {
    pub(super) async fn run(&self, global: &Global, interrupt: &Interrupt) -> Ending {
        output::result(&match self {
            Self::DumpModels(command) => command.text(global, &Scope::everything(global, interrupt)?).await?,
            Self::Graph(command) => command.text(global, interrupt).await?,
            Self::IamPolicy(command) => command.text(global, interrupt).await?,
            Self::Schema(command) => command.text(),
            Self::Man { out } => super::shell::write_man_pages(out)?,
        })?;
        Ok(Success::Done)
    }
}
