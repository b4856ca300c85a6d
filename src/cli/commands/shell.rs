//! Completions and man pages, both from the flags' own definitions.

use std::path::Path;

use clap::{Args, Command};
use clap_complete::Shell;

use crate::cli::ending::{Ending, Success};
use crate::cli::output;
use crate::diag::Diagnostic;

#[derive(Args)]
#[command(after_help = "In ~/.bashrc:  source <(prov completion bash)")]
pub struct Completion {
    /// The shell to complete for
    shell: Shell,
}

impl Completion {
    pub(super) fn run(&self, mut definition: Command) -> Ending {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut definition, "prov", &mut script);
        output::result(&String::from_utf8_lossy(&script))?;
        Ok(Success::Done)
    }
}

pub(super) fn write_man_pages(definition: Command, folder: &Path) -> Result<String, Diagnostic> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(definition, folder));
    written.map_err(|error| Diagnostic::error(format!("cannot write into {}: {error}", folder.display())))?;
    Ok(format!("Wrote the man pages. Start with: man -l {}", folder.join("prov.1").display()))
}
