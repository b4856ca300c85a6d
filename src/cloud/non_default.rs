//! Settings that prov leaves at the cloud's default, and whose change can break or expose a cluster.
//!
//! A kind reads those that differ into its field `non_default_settings`, under the cloud's own names. No spec gives that
//! field, so each entry is drift, and the kind's update puts the default back.

use std::collections::BTreeMap;

use crate::value::{Map, field};

pub type NonDefault = BTreeMap<String, String>;

/// Each setting comes as its name, its value and its default. One that an answer leaves out is at its default.
pub fn among<'a>(settings: impl IntoIterator<Item = (&'a str, String, &'a str)>) -> NonDefault {
    let changed = settings.into_iter().filter(|(_, value, default)| !value.is_empty() && value != default);
    changed.map(|(name, value, _)| (name.to_owned(), value)).collect()
}

/// The value of a setting that is absent by default, and whose content is too long or too private to show.
pub fn presence(is_set: bool) -> String {
    if is_set { "(set)".to_owned() } else { String::new() }
}

/// For a kind's `check`. An update can only put defaults back, so a spec that asked for more would never be met.
pub fn check(spec: &Map) -> Result<(), String> {
    if field(spec, "non_default_settings").is_empty() {
        return Ok(());
    }
    Err("`non_default_settings` only reports what others have changed; leave it out".into())
}
