//! Reads the files that machines and the control plane are given as named settings, which a reviewer can compare.
//!
//! Everything here is pure. A setting leaves this module only through [`Settings`], which keeps secrets back.

pub mod addon;
pub mod boot;
mod secrets;
mod sensitive;
mod settings;
mod spec;
pub mod user_data;

pub use sensitive::Sensitive;
pub use settings::{Hidden, SettingChange, Settings};
pub use spec::without_secrets;

use crate::value::Value;

/// The documents of a YAML or JSON text, without the empty ones. None if the text is neither.
fn documents(text: &str) -> Option<Vec<Value>> {
    use serde::Deserialize;

    let parsed: Result<Vec<Value>, _> = serde_yaml::Deserializer::from_str(text).map(Value::deserialize).collect();
    Some(parsed.ok()?.into_iter().filter(|document| *document != Value::Null).collect())
}

#[cfg(test)]
mod tests;
