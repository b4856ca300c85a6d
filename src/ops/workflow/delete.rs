//! Deletes what a cluster or a stack owns, or previews that.

use std::time::Duration;

use super::frontend::Frontend;
use super::steps;
use crate::diag::Diagnostic;
use crate::exec::Event;
use crate::ops::config::{Desired, Draft};
use crate::ops::failure::Failure;
use crate::ops::guard::{sharing, takeover};
use crate::ops::options::RunOptions;
use crate::ops::run::Run;
use crate::ops::store::neighbours;
use crate::plan;
use crate::record::ClusterRecord;
use crate::store::Store;

/// A dying cluster can make more, so a delete reads the cloud again until nothing is left. Lists can be behind, so each
/// read comes this many seconds after the round before it.
const PAUSES: [u64; 8] = [0, 1, 1, 2, 3, 5, 8, 13];

/// How a delete has ended.
pub enum Deletion<'a> {
    /// Only the state store was concerned. A preview has left that as it is too.
    Forgotten,
    Previewed(Run<'a>),
    /// Nothing is left, in the cloud or in the store.
    Gone,
    /// It stays stored, since other phases, lifecycles or denied calls have kept some of its resources.
    /// The run is that of the last look at the cloud.
    Remains(Run<'a>),
}

/// With `unregister`, the cloud and the keys stay as they are. If it deletes, the caller holds the lock.
pub async fn delete<'s, F: Frontend>(
    frontend: &F,
    store: &'s Store,
    record: ClusterRecord,
    options: &RunOptions,
    unregister: bool,
) -> Result<Deletion<'s>, F::Error> {
    let name = record.name().to_owned();
    if record.is_stack() {
        sharing::check_unused(&name, &neighbours(store, &name).await?)?;
    }
    takeover::check_none_is_open(&record)?;
    frontend.warn(&takeover::left_behind(&record));
    // A record that was restored from before the first apply has no account either, but has revisions beside it.
    let was_never_applied = record.account().is_none() && store.unlisted_revisions(&record).await?.is_empty();
    if unregister || was_never_applied {
        if options.applying {
            if record.intent().is_protected() {
                return Err(plan::protected(&name).into());
            }
            store.remove(&name, !unregister).await?;
        }
        return Ok(Deletion::Forgotten);
    }

    let mut draft = Draft::of(record);
    draft.gather(None).await?;
    let run = steps::plan(frontend, store, Desired::new(draft, options)?, options).await?;
    steps::check(frontend, &run).await?;
    if !options.applying {
        return Ok(Deletion::Previewed(run));
    }
    Ok(carry_out(frontend, run).await?)
}

/// Applies a delete's plan, and plans again until nothing is left.
pub(super) async fn carry_out<'s, F: Frontend>(frontend: &F, mut run: Run<'s>) -> Result<Deletion<'s>, Failure> {
    let store = run.store();
    let name = run.record().name().to_owned();
    // A change that was denied, and whose lifecycle lets the run go on, would be denied again.
    let mut was_denied = false;
    for seconds in PAUSES {
        if was_denied || !(run.plan().has_changes() || run.is_surprised()) {
            break;
        }
        let mut record = run.record().clone();
        // What seems to block a later round may be gone already.
        if run.verdict().check().is_ok() {
            let outcome = steps::apply(frontend, &run, None).await?;
            was_denied = outcome.report.endings.iter().any(|(_, ending)| matches!(ending, Event::Denied(_)));
            record = outcome.record;
        }
        run = Box::pin(run.again(record, Duration::from_secs(seconds))).await?;
    }
    if run.is_surprised() && !was_denied {
        run.verdict().check()?;
    }

    let Some(record) = run.record().after_delete(&run.options().phases, run.plan()) else {
        store.remove(&name, true).await?;
        return Ok(Deletion::Gone);
    };
    store.save(record).await?;
    if run.plan().has_changes() && !was_denied {
        return Err(Diagnostic::error(format!("resources of {name} keep coming back"))
            .help("run the command again")
            .into());
    }
    Ok(Deletion::Remains(run))
}
