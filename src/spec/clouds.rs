//! The fields that only one cloud honours. On the other, each is refused by name.
//!
//! Such a field says so where it is declared, as in `#[schemars(transform = only_on_aws)]`.

use schemars::Schema;
use serde_json::Value as Json;

use super::ClusterSpec;
use super::decode::FOREIGN;

const AWS: &str = "AWS";
const GCE: &str = "GCE";

pub(super) fn only_on_aws(field: &mut Schema) {
    field.insert(FOREIGN.into(), AWS.into());
}

pub(super) fn only_on_gce(field: &mut Schema) {
    field.insert(FOREIGN.into(), GCE.into());
}

/// The schema of a manifest's spec, in which only the other cloud's fields are still marked for the decoder.
pub(super) fn narrow(mut schema: Json, is_gce: bool) -> Json {
    unmark(&mut schema, if is_gce { GCE } else { AWS });
    schema
}

fn unmark(schema: &mut Json, cloud: &str) {
    let Some(members) = schema.as_object_mut() else { return };
    members.retain(|key, value| key != FOREIGN || value != cloud);
    for inner in members.values_mut() {
        unmark(inner, cloud);
    }
}

impl ClusterSpec {
    pub fn is_on_gce(&self) -> bool {
        self.cloud_provider.as_deref() == Some("gce")
    }
}
