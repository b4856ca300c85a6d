//! Normal forms of the code that prov ships to machines.
//!
//! A boot configuration is named by its content, and a machine with another name is due for a roll. So code is shipped
//! without its comments and layout, and a release of prov that changes only those leaves every machine current.
//!
//! Any change to these forms outdates every machine itself. Source that they do not fully understand is shipped as it
//! is: that may cost a roll, where a guess could break a boot.

mod python;
mod python_tokens;
mod shell;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// More than the agent has modules on all clouds. It bounds the memory of a controller whose overlays keep changing.
const REMEMBERED: usize = 256;

/// Every cluster ships the same agent, so a process that works on many remembers the forms that it has made.
pub fn python(source: &str) -> String {
    static FORMS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut forms = FORMS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(form) = forms.get(source) {
        return form.clone();
    }
    if forms.len() == REMEMBERED {
        forms.clear();
    }
    let form = python::normal_form(source).map_or_else(|| source.to_owned(), |code| with_interpreter_of(source, code));
    forms.insert(source.to_owned(), form.clone());
    form
}

pub fn shell(source: &str) -> String {
    shell::normal_form(source).map_or_else(|| source.to_owned(), |code| with_interpreter_of(source, code))
}

/// A first line with `#!` reads as a comment, but the kernel needs it.
fn with_interpreter_of(source: &str, code: String) -> String {
    match source.lines().next() {
        Some(first) if first.starts_with("#!") => format!("{first}\n{code}"),
        _ => code,
    }
}
