//! Annotations in GitHub Actions.

use std::io::Write;

use crate::cli::environment::variable;
use crate::diag::{Diagnostic, Severity};

pub fn is_active() -> bool {
    variable("GITHUB_ACTIONS").as_deref() == Some("true")
}

/// The runner obeys lines that start with `::`, and `##[` anywhere. Users' text must not reach it in that form.
pub fn inert(text: &str) -> String {
    if !is_active() {
        return text.to_owned();
    }
    let plain = anstream::adapter::strip_str(text).to_string().replace("##[", "## [");
    let defuse =
        |line: &str| if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line.to_owned() };
    plain.split_inclusive(['\n', '\r']).map(defuse).collect()
}

/// The same JSON value, spelt so that the runner finds no command in it.
pub fn inert_json(json: String) -> String {
    if is_active() { json.replace("##[", r"#\u0023[") } else { json }
}

fn escape(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

pub(super) fn command(level: &str, properties: &[(&str, String)], message: &str) -> String {
    let properties = properties
        .iter()
        .map(|(key, value)| format!("{key}={}", escape(value).replace(':', "%3A").replace(',', "%2C")));
    format!("::{level} {}::{}", properties.collect::<Vec<_>>().join(","), escape(message))
}

pub(super) fn print(command: &str) {
    _ = writeln!(std::io::stderr().lock(), "{command}");
}

/// GitHub wants paths from the top of the repository.
fn in_workspace(file: &str) -> String {
    let relative = || {
        Some(
            std::fs::canonicalize(file)
                .ok()?
                .strip_prefix(std::fs::canonicalize(variable("GITHUB_WORKSPACE")?).ok()?)
                .ok()?
                .display()
                .to_string(),
        )
    };
    relative().unwrap_or_else(|| file.to_owned())
}

pub fn annotate(diagnostic: &Diagnostic) {
    if is_active() {
        let place = diagnostic.span.iter().filter(|span| !span.source.name.starts_with('<'));
        let place =
            place.flat_map(|span| [("file", in_workspace(&span.source.name)), ("line", span.line().to_string())]);
        let level = if diagnostic.severity == Severity::Error { "error" } else { "warning" };
        let message = format!("{}\n{}", diagnostic.message, diagnostic.help);
        print(&command(level, &place.chain([("title", "prov".to_owned())]).collect::<Vec<_>>(), message.trim_end()));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_stays_on_its_line() {
        let command = super::command("error", &[("file", "a,b:c".into())], "50%\n::add-mask::x");
        assert_eq!(command, "::error file=a%2Cb%3Ac::50%25%0A::add-mask::x");
    }
}
