//! Checks `driftExceptions` against the tasks.

use crate::diag::{Diagnostic, Diagnostics, suggest};
use crate::graph::TaskGraph;
use crate::spec::{DriftException, Manifest};

/// An exception that can cover nothing is an error, since strict drift would remove what it was meant to keep.
pub(super) fn check(exceptions: &[DriftException], manifests: &[Manifest], graph: &TaskGraph) -> Diagnostics {
    let mut problems = Diagnostics::default();
    let head = manifests.iter().find(|manifest| manifest.kind.is_head());
    let Some(written) = head.and_then(|head| head.own_setting("driftExceptions")) else { return problems };
    let ids = || graph.tasks().map(|task| task.id.as_str());

    for (position, exception) in exceptions.iter().enumerate() {
        let mut error = |field: &str, message: String, help: &str| {
            problems.push(Diagnostic::error(message).help(help).at(written.locate(&format!("{position}.{field}"))));
        };
        match (&exception.what, &exception.pattern) {
            (Some(_), Some(_)) => error("pattern", "this exception has both `what` and `pattern`".into(), "keep one"),
            (Some(text), None) | (None, Some(text)) if !text.trim().is_empty() => {}
            _ => error(
                "what",
                "this exception does not say what it accepts".into(),
                "copy the line that a preview prints, as in `what: ingress tcp 22 from 10.0.0.0/8`",
            ),
        }
        if let Some(task) = &exception.task
            && !ids().any(|id| exception.is_for(id))
        {
            error("task", format!("there is no task `{task}`"), &suggest(task, ids()));
        }
    }
    problems
}
