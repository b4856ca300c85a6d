//! What the derived views are made from.

use crate::cli::flags::Files;
use crate::cli::global::Global;
use crate::cli::output;
use crate::ops::config::{Desired, Draft};
use crate::ops::{Failure, RunOptions};

/// That of the given files alone, or else of the stored cluster. `account` stands in if it has none yet.
pub(super) async fn desired(
    files: &Files,
    name: Option<String>,
    account: Option<&String>,
    global: &Global,
    options: &RunOptions,
) -> Result<Desired, Failure> {
    let (name, given) = files.read_one(name)?;
    let mut draft = if given.is_empty() {
        let mut stored = Draft::of(global.load(&name).await?.1);
        stored.gather(None).await?;
        stored
    } else {
        Draft::of_files(&name, &given).await?
    };
    draft.account = draft.account.or(account.cloned());
    let desired = Desired::new(draft, options)?;
    output::diagnostics(&desired.configuration.warnings);
    Ok(desired)
}
