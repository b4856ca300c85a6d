//! Finds where a field belongs that is spelt right but written at the wrong level.

use std::sync::LazyLock;

use serde_json::Value as Json;

use super::{ManifestKind, schema};

/// Names such as `image` stand in many sections. One that is further away than this is no hint.
const NEAR: usize = 2;
const MOST_PLACES: usize = 3;

/// Each field's section, such as `Cluster.spec.api`, and its name.
static FIELDS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let mut fields = Vec::new();
    for kind in [ManifestKind::Cluster, ManifestKind::InstanceGroup] {
        collect(&schema::of_spec(kind), &format!("{kind}.spec"), &mut fields);
    }
    fields
});

fn collect(schema: &Json, section: &str, fields: &mut Vec<(String, String)>) {
    for (name, inner) in schema.get("items").unwrap_or(schema)["properties"].as_object().into_iter().flatten() {
        fields.push((section.to_owned(), name.clone()));
        collect(inner, &format!("{section}.{name}"), fields);
    }
}

/// The steps up and down from one section to another. The other kind of manifest is one step more.
fn distance(from: &str, to: &str) -> usize {
    let (from, to): (Vec<&str>, Vec<&str>) = (from.split('.').collect(), to.split('.').collect());
    let shared = from.iter().zip(&to).skip(1).take_while(|(one, other)| one == other).count() + 1;
    from.len() + to.len() - 2 * shared + usize::from(from[0] != to[0])
}

/// Whether one section lies inside the other, in whichever kind of manifest.
fn is_in_line(one: &str, other: &str) -> bool {
    one.split('.').zip(other.split('.')).skip(1).all(|(one, other)| one == other)
}

/// Words for the nearest places that have a field of exactly this name. `section` is like `Cluster.spec.api`.
pub(super) fn right_place(section: &str, name: &str) -> Option<String> {
    let kind = section.split('.').next().filter(|kind| ["Cluster", "InstanceGroup"].contains(kind))?;
    let places: Vec<&str> = FIELDS.iter().filter(|(_, field)| field == name).map(|(place, _)| place.as_str()).collect();
    let least = places.iter().map(|place| distance(section, place)).min()?;
    let nearest: Vec<&str> = places.iter().copied().filter(|place| distance(section, place) == least).collect();
    if least == 0 || nearest.len() > MOST_PLACES || (least > NEAR && places.len() > MOST_PLACES) {
        return None;
    }
    // A common word such as `env` means something else in a far and unrelated section.
    let is_one_word = !name.contains(char::is_uppercase);
    if is_one_word && least > NEAR && !nearest.iter().any(|place| is_in_line(section, place)) {
        return None;
    }
    let describe = |place: &str| match place.split_once('.').unwrap_or_default() {
        (other, path) if other != kind => format!("`{path}.{name}` of the {other}"),
        (_, path) => format!("`{path}.{name}`"),
    };
    Some(nearest.into_iter().map(describe).collect::<Vec<_>>().join(" or "))
}
