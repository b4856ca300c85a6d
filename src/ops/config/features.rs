//! Feature flags: declared by models, switched by `PROV_FEATURE_FLAGS`, and stored with the cluster.

use std::collections::BTreeMap;

use crate::diag::{Diagnostic, Diagnostics, suggest};
use crate::model::Models;
use crate::value::{Map, Value};

/// Applies `given`, such as `+A,-B,C`, to the stored choices, and returns the state of every flag.
pub fn resolve(models: &Models, stored: &mut BTreeMap<String, bool>, given: &str) -> Result<Value, Diagnostics> {
    let mut problems = Diagnostics::default();
    stored.retain(|name, _| models.features.contains_key(name));
    for flag in given.split(',').map(str::trim).filter(|flag| !flag.is_empty()) {
        let name = flag.trim_start_matches(['+', '-']);
        if models.features.contains_key(name) {
            stored.insert(name.to_owned(), !flag.starts_with('-'));
        } else {
            let help = suggest(name, models.features.keys().map(String::as_str));
            problems.push(
                Diagnostic::error(format!("PROV_FEATURE_FLAGS names `{name}`, which no model declares")).help(help),
            );
        }
    }
    problems.check()?;
    let states = models
        .features
        .iter()
        .map(|(name, feature)| (name.clone(), (*stored.get(name).unwrap_or(&feature.default)).into()));
    Ok(states.collect::<Map>().into())
}
