//! The facts that a folder's marker file pins, on any cloud.

use std::collections::BTreeMap;

use crate::resource::Wanted;
use crate::value::field;

type Pins = BTreeMap<String, String>;

/// What a marker that someone has overwritten still pins, of the facts that the task for `folder` names.
///
/// A fact that the marker `holds` stays binding. One that it has lost is unknown, so it is taken to be as the task has
/// it: otherwise the repair would be refused as a change.
pub fn after_overwrite(holds: &Pins, tasks: &[Wanted], folder: &str) -> Pins {
    let task = tasks.iter().find(|task| field(&task.values, "folder").as_str() == Some(folder));
    let mut pins: Pins = task.and_then(|task| field(&task.values, "pinned").parse_into().ok()).unwrap_or_default();
    for (name, value) in &mut pins {
        if let Some(held) = holds.get(name) {
            value.clone_from(held);
        }
    }
    pins
}
