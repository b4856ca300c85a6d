//! An image can be withdrawn after a group was given it. The group then keeps it, so that other updates go on.

use super::Run;
use crate::plan::Inventory;
use crate::resource::{Found, Ownership, Phase, Status, Task, task_name};
use crate::value::{Value, field};

const IMAGE_TASK: &str = "image";

/// The name of the instance group that a task is for.
fn group_of(task_id: &str) -> Option<&str> {
    Some(task_id.rsplit_once('/')?.1)
}

fn is_missing(task: &Task, inventory: &Inventory) -> bool {
    let is_match = |found: &Found| {
        found.schema.kind == task.schema.kind && found.schema.key(&found.values) == task.schema.key(&task.spec)
    };
    inventory.read.contains(task.schema.kind) && !inventory.resources.iter().any(is_match)
}

/// The groups as the cluster phase was last given them. Without them, a missing image is an error, as a new one is.
async fn applied_groups(run: &Run<'_>) -> Option<Value> {
    let revision = run.record.revisions.iter().rfind(|revision| revision.phases.contains(&Phase::Cluster))?;
    let content = run.store.load_revision(&run.record, revision.number).await.ok()?;
    Some(field(content.spec.as_map()?, "groups").clone())
}

/// Whether the group had this very image, for this architecture.
fn was_applied(run: &Run<'_>, name: &str, applied: &Value) -> bool {
    let now = run.configuration.spec.iter().flat_map(|spec| &spec.groups).find(|group| group.name == name);
    let before =
        applied.items().iter().filter_map(Value::as_map).find(|group| field(group, "name").as_str() == Some(name));
    now.zip(before).is_some_and(|(now, before)| {
        field(before, "image").as_str() == now.image.as_deref()
            && field(before, "architecture").as_str() == Some(&now.architecture)
    })
}

/// Notes in the inventory each image that is gone, as the group that launches it still knows it.
pub(super) async fn recall(run: &Run<'_>, inventory: &mut Inventory) {
    let images = run.configuration.graph.tasks().filter(|task| task_name(&task.id) == IMAGE_TASK);
    let missing: Vec<&Task> = images.filter(|task| is_missing(task, inventory)).collect();
    if missing.is_empty() {
        return;
    }
    let Some(applied) = applied_groups(run).await else { return };
    for task in missing {
        let Some(group) = group_of(&task.id).filter(|group| was_applied(run, group, &applied)) else { continue };
        let is_of_group = |found: &&Found| {
            found.ownership.mark_of(&run.record.id).is_some_and(|mark| group_of(&mark.task) == Some(group))
        };
        let mut resources = inventory.resources.iter().filter(is_of_group);
        if let Some(mut values) = resources.find_map(|found| run.configuration.platform.image_of(found)) {
            values.extend(task.spec.clone());
            let schema = task.schema.clone();
            let image = Found { schema, values, ownership: Ownership::Unmarked, status: Status::Ready };
            inventory.withdrawn.insert(task.id.clone(), image);
        }
    }
}
