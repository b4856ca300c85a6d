//! The tag by which a machine tells what it was launched with: a short hash of each of its template's fields.

use std::collections::BTreeSet;

use super::launch_template::LaunchTemplate;
use crate::names::short_hash;
use crate::resource::{Field, Fields, compare};
use crate::value::{Value, field};

pub const TAG: &str = "prov/config";
const NAME_WIDTH: usize = 2;
const WIDTH: usize = 10;

fn stamped_fields() -> impl Iterator<Item = Field> {
    LaunchTemplate::fields()
        .into_iter()
        .filter(|declared| !["id", "name", "tags", "non_default_settings"].contains(&declared.name))
}

/// What is not set is left out, so that a field which a later release adds does not outdate every machine.
pub fn of(template: &LaunchTemplate) -> String {
    let values = Value::of(template).as_map().cloned().unwrap_or_default();
    let entries = stamped_fields().filter_map(|declared| {
        let value = Some(compare::essence(&declared, field(&values, declared.name))).filter(|value| value != "null")?;
        Some(short_hash(declared.name, NAME_WIDTH) + &short_hash(&value, WIDTH - NAME_WIDTH))
    });
    entries.collect()
}

/// The names of the fields in which two stamps differ.
pub fn differences(one: &str, other: &str) -> Vec<String> {
    let [one, other] = [one, other].map(|stamp| stamp.as_bytes().chunks(WIDTH).collect::<BTreeSet<_>>());
    let name = |entry: &&[u8]| {
        let known =
            stamped_fields().find(|declared| entry.starts_with(short_hash(declared.name, NAME_WIDTH).as_bytes()));
        known.map_or("other settings", |declared| declared.name).to_owned()
    };
    Vec::from_iter(one.symmetric_difference(&other).map(name).collect::<BTreeSet<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_names_what_was_changed_set_or_unset_and_never_changes_between_releases() {
        let old = LaunchTemplate {
            image: "ami-1".into(),
            max_price: "1".into(),
            security_groups: vec!["a".into(), "b".into()],
            ..Default::default()
        };
        let new = LaunchTemplate {
            image: "ami-2".into(),
            monitoring: true,
            security_groups: vec!["b".into(), "a".into()],
            ..Default::default()
        };
        assert_eq!(differences(&of(&old), &of(&new)), ["image", "max_price", "monitoring"]);
        assert_eq!(of(&old), "612008164ead0473ef2d3b391552c0");
        let names: BTreeSet<String> = stamped_fields().map(|declared| short_hash(declared.name, NAME_WIDTH)).collect();
        assert!(names.len() == stamped_fields().count() && names.len() * WIDTH <= 255);
    }
}
