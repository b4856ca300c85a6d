//! `delete -f`.

use super::deletion::{Deletion, Limits, group_outcome};
use crate::cli::ending::{Ending, Success};
use crate::cli::flags::Files;
use crate::cli::global::Global;
use crate::cli::output;
use crate::diag::{Diagnostic, Diagnostics};
use crate::ops::config::{Draft, edits};
use crate::ops::load_stored;
use crate::ops::workflow::amend::{self, Amendment};
use crate::spec::{Manifest, ManifestKind};
use crate::store::Store;

/// The cluster without the instance groups and the SSH key that the manifests name, and what to tell the user.
async fn without_parts(
    store: &Store,
    name: &str,
    manifests: &[Manifest],
    yes: bool,
    global: &Global,
) -> Result<Amendment<Vec<String>>, Diagnostics> {
    let mut draft = Draft::of(load_stored(store, name).await?);
    let mut outcomes = Vec::new();
    for manifest in manifests {
        let place = manifest.root.locate("metadata.name");
        if manifest.kind == ManifestKind::InstanceGroup {
            edits::take_group_out(&mut draft, &manifest.name).map_err(|error| error.at(place))?;
            outcomes.push(group_outcome(name, &manifest.name, yes, global));
        } else if draft.intent.remove_ssh_key() {
            let outcome =
                if yes { "Deleted the SSH key" } else { "This was a preview. Add --yes to delete the SSH key." };
            outcomes.push(outcome.to_owned());
        } else {
            return Err(Diagnostic::error(format!("cluster `{name}` has no stored SSH key")).at(place).into());
        }
    }
    Ok((edits::check_remainder(draft, &global.customization())?, outcomes))
}

/// Everything that the files name must be stored, or else nothing is deleted.
pub(super) async fn run(files: &[String], yes: bool, global: &Global) -> Ending {
    // Only the kinds and the names count, so the fields of the manifests do not matter.
    let files = Files { files: files.to_vec(), allow_unsupported: true };
    let mut whole_clusters = Vec::new();
    let mut changed_records = Vec::new();
    for (name, manifests) in files.read(global.named_cluster(None)?.as_deref())? {
        if let Some(stack) = manifests.iter().find(|manifest| manifest.kind == ManifestKind::Stack) {
            let error = Diagnostic::error("`delete -f` takes no Stack").at(stack.root.locate("kind"));
            return Err(error.help(format!("use `prov delete stack {}`, once nothing uses it", stack.name)).into());
        }
        let (store, _) = global.load(&name).await?;
        if manifests.iter().any(|manifest| manifest.kind == ManifestKind::Cluster) {
            whole_clusters.push(name);
            continue;
        }
        let checked =
            amend::check(&store, &async || without_parts(&store, &name, &manifests, yes, global).await).await?;
        changed_records.push((store, name, manifests, checked));
    }
    for (store, name, manifests, checked) in changed_records {
        let change = async || without_parts(&store, &name, &manifests, yes, global).await;
        let outcomes =
            if yes { amend::commit(&store, &global.store_locking(), checked, &change).await? } else { checked.1 };
        output::result(&outcomes.join("\n"))?;
    }
    for name in whole_clusters {
        Deletion::plain(yes).run(&name, false, &Limits::default(), global).await?;
    }
    Ok(Success::Done)
}
