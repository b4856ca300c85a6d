use clap::Args;

use crate::cli::ending::{Ending, Success};
use crate::cli::flags::Files;
use crate::cli::global::Global;
use crate::cli::output;
use crate::diag::{Diagnostic, Diagnostics};
use crate::names::count;
use crate::ops::config::{Configuration, Draft};
use crate::ops::guard::isolation;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    files: Files,
}

/// Each refusal says where its field is and what happens without it, so this only counts them.
fn count_losses(problems: &Diagnostics, opening: &str) -> Result<(), Diagnostic> {
    match problems.iter().filter(|problem| problem.is_loss).count() {
        0 => Ok(()),
        losses => output::result(&format!("{opening} {}.", count(losses, "field"))),
    }
}

impl Check {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let mut problems = Diagnostics::default();
        for (name, manifests) in self.files.read_with_subfolders(global.named_cluster(None)?.as_deref())? {
            let draft = Draft::of_files(&name, &manifests).await?;
            let checked = Configuration::new(&draft, &manifests, &global.customization());
            if let Some((configuration, _)) = problems.keep(checked) {
                let isolation = isolation::warnings(&configuration);
                let Configuration { spec, graph, mut warnings, .. } = configuration;
                warnings.append(isolation);
                output::diagnostics(&warnings);
                let groups = spec.map(|spec| format!("{}, ", count(spec.groups.len(), "instance group")));
                output::result(&format!(
                    "{name} is valid: {}{}.",
                    groups.unwrap_or_default(),
                    count(graph.tasks().len(), "task")
                ))?;
                count_losses(&warnings, "It loses")?;
            }
        }
        count_losses(&problems, "With --allow-unsupported, it would lose")?;
        problems.check()?;
        Ok(Success::Done)
    }
}
