//! Catches a restored record up with the revisions that were applied after it was written.

use super::{Configuration, Customization, Failure, Run, assume_secrets, draft, stored_manifests};
use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::{Findings, Search};
use crate::graph::TaskGraph;
use crate::spec::Manifest;
use crate::store::{ClusterRecord, RevisionContent, UnlistedRevision};

fn graph_of(record: &ClusterRecord, content: RevisionContent) -> Result<TaskGraph, Diagnostics> {
    let mut record = record.clone();
    record.rewind(content);
    let manifests = stored_manifests(&record, &[])?;
    assume_secrets(&mut record, &manifests);
    Ok(Configuration::new(&mut record, &manifests, &Customization::default())?.graph)
}

/// Notes in the run's record where their resources are, before the cloud is read. Returns warnings of what may be left.
pub(super) async fn find_newer_resources(run: &mut Run<'_>, given: &[Manifest]) -> Result<Diagnostics, Failure> {
    let mut warnings = Diagnostics::default();
    let unlisted = run.store.unlisted_revisions(&run.record).await.unwrap_or_else(|error| {
        warnings.push(Diagnostic::warning(format!("cannot tell whether the record is the newest: {}", error.message)));
        Vec::new()
    });
    let Configuration { catalog, graph, .. } = &run.configuration;
    let owner = &run.record.owner();
    let search = Search { cloud: &run.cloud, runner: &run.runner, catalog, graph, policy: &run.policy, owner };
    let mut findings = Findings::default();
    for UnlistedRevision { path, content } in unlisted {
        match content.map_err(Diagnostics::from).and_then(|content| graph_of(&run.record, content)) {
            Ok(newer) => search.run(&newer, &mut findings).await?,
            Err(_) => {
                let message =
                    format!("{path} is newer than the record and cannot be used, so what it made may be left");
                warnings.push(
                    Diagnostic::warning(message)
                        .help("look for its IAM roles, DNS records, queues and buckets by hand"),
                );
            }
        }
    }
    if !findings.unread.is_empty() {
        let unread = Vec::from_iter(findings.unread).join(", ");
        let message = format!(
            "the record is older than some revisions, whose resources cannot be read and may be left: {unread}"
        );
        warnings
            .push(Diagnostic::warning(message).help("run this with permission to read them, or delete them by hand"));
    }
    run.record.locators.extend(findings.locators);
    // A stack's configuration says which kinds it reads.
    if run.record.is_stack() && !findings.kinds.is_subset(&run.record.kinds) {
        run.record.kinds.extend(findings.kinds);
        run.configuration = draft::configure(&mut run.record, given, &run.options)?.0;
    }
    Ok(warnings)
}
