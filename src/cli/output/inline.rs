//! Users' text on one line, where it can neither move the cursor nor pass for a line of the preview.

use crate::value::{Later, Value};

/// Control and invisible characters are spelt out.
pub fn visible(text: &str) -> String {
    text.chars().map(|c| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() }).collect()
}

/// Text that could pass for something else is quoted.
pub fn inline(value: &Value) -> String {
    match value {
        Value::Null => "(none)".to_owned(),
        Value::Text(text) if text.is_empty() || text.trim() != &**text || visible(text) != **text => {
            format!("{text:?}")
        }
        Value::Later(later) if let Later::Output { task, field } = &**later => format!("(the {field} of {task})"),
        Value::List(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Map(map) => {
            let entries = map.iter().map(|(key, value)| format!("{}: {}", visible(key), inline(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}
