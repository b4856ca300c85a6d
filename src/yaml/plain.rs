//! Text that some YAML reader takes for something else when it stands without quotes.
//!
//! prov reads YAML 1.2, but what it writes is read by PyYAML (cloud-init and the agent) and by go-yaml (Kubernetes),
//! which follow YAML 1.1, each in its own way. These rules are no wider than the readers' own, because quotes in a
//! boot configuration change its hash, and that rolls the instances.

use std::sync::LazyLock;

use regex_lite::Regex;

const BOOLEANS: [&str; 12] = ["yes", "Yes", "YES", "no", "No", "NO", "on", "On", "ON", "off", "Off", "OFF"];
/// Only go-yaml takes these for booleans.
const SHORT_BOOLEANS: [&str; 4] = ["y", "Y", "n", "N"];
/// The merge key and the default key.
const SPECIAL_KEYS: [&str; 2] = ["<<", "="];
/// YAML 1.1 counts these as line breaks, and YAML 1.2 does not.
const OLD_LINE_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

static PYYAML_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"[-+]?(0b[01_]+|0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F_]+)",
        r"([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?",
        // These two are in base 60, such as `22:22`.
        r"[-+]?[1-9][0-9_]*(:[0-5]?[0-9])+",
        r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*",
    ])
});

static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"\d{4}-\d\d?-\d\d?";
    let time = r"\d\d?:\d\d?:\d\d?([.,]\d*)?";
    let zone = r"[ \t]*(Z|[-+]\d\d?(:\d\d)?)";
    any_of(&[date, &format!(r"{date}([Tt]|[ \t]+){time}({zone})?")])
});

fn any_of(patterns: &[&str]) -> Regex {
    Regex::new(&format!("^({})$", patterns.join("|"))).expect("the patterns are constant")
}

fn starts_like_a_number(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
}

/// go-yaml drops every underscore, and keeps as text a number that is out of range.
fn is_number_to_go(text: &str) -> bool {
    let number = text.replace('_', "").to_ascii_lowercase();
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(&number);
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(digits) = unsigned.strip_prefix(prefix) {
            return i128::from_str_radix(digits, radix).is_ok();
        }
    }
    number.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Whether a reader of YAML 1.1 would not give this text back, unless it is quoted.
pub(super) fn is_misread(text: &str) -> bool {
    if text.contains(OLD_LINE_BREAKS) {
        return true;
    }
    if starts_like_a_number(text) {
        return is_number_to_go(text) || PYYAML_NUMBER.is_match(text) || TIMESTAMP.is_match(text);
    }
    BOOLEANS.contains(&text) || SHORT_BOOLEANS.contains(&text) || SPECIAL_KEYS.contains(&text)
}

/// Whether Kubernetes still reads this text as text after PyYAML has written it. PyYAML quotes only what it would
/// misread itself, so `y` and `1e3` lose their quotes.
pub fn survives_pyyaml(text: &str) -> bool {
    if starts_like_a_number(text) {
        return !is_number_to_go(text) || PYYAML_NUMBER.is_match(text);
    }
    !SHORT_BOOLEANS.contains(&text)
}
