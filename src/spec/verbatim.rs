//! A map that prov hands on to another program, and so does not check field by field.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value as Json;

use crate::yaml::{Data, Node};

/// In a field's schema: the decoder takes any content.
pub(super) const VERBATIM: &str = "x-verbatim";

#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Verbatim(pub serde_json::Map<String, Json>);

impl JsonSchema for Verbatim {
    fn schema_name() -> Cow<'static, str> {
        "Verbatim".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": "object", "additionalProperties": {}, VERBATIM: true})
    }
}

/// Types plain values as helm and kubectl do, so `no` is false. A number that would not read back the same, such as
/// the tag `1.30`, stays text.
pub(super) fn to_json(node: &Node) -> Json {
    match &node.data {
        Data::List(items) => items.iter().map(to_json).collect(),
        Data::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), to_json(&entry.value))).collect(),
        Data::Scalar { .. } if node.is_null() => Json::Null,
        Data::Scalar { text, plain: false } => text.as_str().into(),
        Data::Scalar { text, plain: true } => {
            match (text.to_lowercase().as_str(), text.parse::<serde_json::Number>()) {
                ("true" | "yes" | "on", _) => true.into(),
                ("false" | "no" | "off", _) => false.into(),
                (_, Ok(number)) if number.to_string() == *text => number.into(),
                _ => text.as_str().into(),
            }
        }
    }
}
