//! `update cluster --target terraform`.

use std::path::Path;

use super::session::Session;
use super::{Ending, Interrupt};
use crate::names::count;
use crate::ops::{Failure, Run, terraform};

pub(super) const DEFAULT_FOLDER: &str = "out/terraform";

pub(super) async fn carry_out(
    run: &mut Run<'_>,
    mut session: Session<'_>,
    folder: &Path,
    interrupt: &Interrupt,
) -> Ending {
    let closing = async {
        session.check(run).await?;
        // This also shows, before anything is stored, that the graph can be written.
        let mut module = terraform::render(run, false)?;
        crate::cli::output::diagnostics(&terraform::check_succession(run, &module, folder)?);
        if run.options.applying {
            session.apply(run, interrupt).await?;
            module = terraform::render(run, true)?;
        }
        terraform::write(run, &module, folder)?;
        let outlook = match run.options.applying {
            false if run.plan.has_changes() => {
                "Terraform will refuse it until --yes has stored the keys and secrets that the machines need."
            }
            false if !run.record.is_stored() => "Its tags lack the cluster's id until --yes has stored the cluster.",
            _ => "Apply it there with `tofu init && tofu apply`, or with terraform.",
        };
        let resources = count(module.resources, "resource");
        Ok::<_, Failure>(format!("Wrote Terraform for {resources} into {}. {outlook}", folder.display()))
    };
    let closing = closing.await;
    session.end(closing)
}
