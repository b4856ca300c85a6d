//! `delete -f`.

use super::{Ending, Global, Interrupt, Success, delete, secrets};
use crate::cli::flags::Files;
use crate::cli::output;
use crate::diag::{Diagnostic, Diagnostics};
use crate::ops::manage;
use crate::spec::{Manifest, ManifestKind};
use crate::store::ClusterRecord;

/// Takes the instance groups and the SSH key that the manifests name out of the record. Returns what to tell the user.
fn remove_parts(record: &mut ClusterRecord, manifests: &[Manifest], yes: bool) -> Result<Vec<String>, Diagnostics> {
    let mut outcomes = Vec::new();
    for manifest in manifests {
        let place = manifest.root.locate("metadata.name");
        if manifest.kind == ManifestKind::InstanceGroup {
            delete::take_group_out(record, &manifest.name).map_err(|error| error.at(place))?;
            outcomes.push(delete::group_outcome(&record.name, &manifest.name, yes));
        } else if secrets::forget_key(record) {
            let outcome =
                if yes { "Deleted the SSH key" } else { "This was a preview. Add --yes to delete the SSH key." };
            outcomes.push(outcome.to_owned());
        } else {
            return Err(Diagnostic::error(format!("cluster `{}` has no stored SSH key", record.name)).at(place).into());
        }
    }
    Ok(outcomes)
}

/// Everything that the files name must be stored, or else nothing is deleted.
pub(super) async fn run(files: &[String], yes: bool, global: &Global, interrupt: &Interrupt) -> Ending {
    // Only the kinds and the names count, so the fields of the manifests do not matter.
    let files = Files { files: files.to_vec(), allow_unsupported: true };
    let mut whole_clusters = Vec::new();
    let mut changed_records = Vec::new();
    for (name, manifests) in files.read(global.named_cluster(None)?.as_deref())? {
        if let Some(stack) = manifests.iter().find(|manifest| manifest.kind == ManifestKind::Stack) {
            let error = Diagnostic::error("`delete -f` takes no Stack").at(stack.root.locate("kind"));
            return Err(error.help(format!("use `prov delete stack {}`, once nothing uses it", stack.name)).into());
        }
        let (store, mut record) = global.load(&name).await?;
        if manifests.iter().any(|manifest| manifest.kind == ManifestKind::Cluster) {
            whole_clusters.push(name);
            continue;
        }
        let outcomes = remove_parts(&mut record, &manifests, yes)?;
        manage::check_remainder(&mut record, &global.customization())?;
        changed_records.push((store, record, outcomes));
    }
    for (store, mut record, outcomes) in changed_records {
        if yes {
            store.save(&mut record).await?;
        }
        output::result(&outcomes.join("\n"))?;
    }
    for name in whole_clusters {
        delete::plainly(&name, yes, global, interrupt).await?;
    }
    Ok(Success::Done)
}
