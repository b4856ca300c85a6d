//! Writes YAML in which text is text to every reader.

use serde::Serialize;
use serde_yaml::Value as Yaml;

use super::plain;

/// Use this in place of `serde_yaml::to_string`, which quotes only what YAML 1.2 would misread.
pub fn to_string(data: &impl Serialize) -> Result<String, serde_yaml::Error> {
    let tree = serde_yaml::to_value(data)?;
    if !any_text(&tree, lacks_quotes) {
        return serde_yaml::to_string(&tree);
    }
    // The library cannot be asked for quotes, but it puts double quotes around text that holds a NUL. So such text
    // gets a prefix that starts with one, and the prefix is then taken out of the output.
    let unique = uuid::Uuid::new_v4().simple().to_string();
    let text = serde_yaml::to_string(&with_prefix(tree, &format!("\0{unique}")))?;
    Ok(text.replace(&format!("\\0{unique}"), ""))
}

/// Text that [`parse`](super::parse) reads back as the same tree.
pub fn print(tree: &Yaml) -> String {
    to_string(tree).unwrap_or_default()
}

/// What the library quotes by itself, such as `'0700'`, is left as it has always been written.
fn lacks_quotes(text: &str) -> bool {
    let is_quoted_anyway =
        || serde_yaml::to_string(text).is_ok_and(|written| written.trim_end() == format!("'{text}'"));
    plain::is_misread(text) && !(text.is_ascii() && is_quoted_anyway())
}

fn any_text(tree: &Yaml, test: fn(&str) -> bool) -> bool {
    match tree {
        Yaml::String(text) => test(text),
        Yaml::Sequence(items) => items.iter().any(|item| any_text(item, test)),
        Yaml::Mapping(map) => map.iter().any(|(key, value)| any_text(key, test) || any_text(value, test)),
        _ => false,
    }
}

fn with_prefix(tree: Yaml, prefix: &str) -> Yaml {
    let inner = |tree| with_prefix(tree, prefix);
    match tree {
        Yaml::String(text) if lacks_quotes(&text) => Yaml::String(format!("{prefix}{text}")),
        Yaml::Sequence(items) => Yaml::Sequence(items.into_iter().map(inner).collect()),
        Yaml::Mapping(map) => Yaml::Mapping(map.into_iter().map(|(key, value)| (inner(key), inner(value))).collect()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_yaml_1_1_misreads_is_quoted_as_a_key_and_as_a_value() {
        for text in ["on", "y", "=", "<<", "1_000", "22:22", "0X1F", "2024-01-02", "2024-01-02T03:04:05Z"] {
            let written = to_string(&serde_json::json!({text: [text]})).unwrap();
            assert_eq!(written, format!("\"{text}\":\n- \"{text}\"\n"));
        }
        assert_eq!(to_string(&"a\u{2028}b").unwrap(), "\"a\\Lb\"\n");
    }

    #[test]
    fn other_text_is_written_as_the_library_writes_it() {
        let plain = ["1.34.10", "10.0.0.0/8", "30s", "100m", "--on", "oN", "2001:db8::1", "80:8080", "1234e567", "a=b"];
        let quoted = ["true", "0700", "100", "1.30", "1e3", "null", "", "on\noff\n"];
        let tree = serde_json::json!([plain, quoted, 1000, true]);
        assert_eq!(to_string(&tree).unwrap(), serde_yaml::to_string(&tree).unwrap());
    }
}
