//! Settings that prov leaves at the cloud's default, and whose change can break or expose a cluster.
//!
//! A kind reads those that differ into its watched field `non_default_settings`, under the cloud's own names. Each entry
//! is drift, and the kind's update puts the default back.

use std::collections::BTreeMap;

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
