//! A resolved spec without its secrets, for the history.

use super::{Sensitive, addon, secrets};
use crate::resource::compare::digest;
use crate::value::{Map, Value};

/// With a digest in place of each text that a preview would hide, so that it can still be seen to change.
pub fn without_secrets(spec: &Value, sensitive: &Sensitive) -> Value {
    hide(spec, &mut Vec::new(), sensitive)
}

fn hide<'a>(value: &'a Value, path: &mut Vec<&'a str>, sensitive: &Sensitive) -> Value {
    match value {
        Value::Map(map) => {
            let mut shown = Map::new();
            for (key, inner) in map.iter() {
                path.push(key);
                shown.insert(key.clone(), hide(inner, path, sensitive));
                path.pop();
            }
            shown.into()
        }
        Value::List(items) => items.iter().map(|item| hide(item, path, sensitive)).collect::<Vec<_>>().into(),
        Value::Text(text) if is_secret(path, text, sensitive) => digest(text).into(),
        _ => value.clone(),
    }
}

fn is_secret(path: &[&str], text: &str, sensitive: &Sensitive) -> bool {
    match path {
        ["cluster", "prov", "addons", name] | ["cluster", "prov", "charts", name, "valuesText"] => {
            addon::text_holds_secret(text, sensitive.has_addon(name))
        }
        [.., key] if secrets::is_secret_name(key) => !secrets::is_harmless_value(text),
        _ => secrets::holds_secret(text),
    }
}
