//! The models that come with prov.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

static EMBEDDED: Dir<'_> = include_dir!("$OUT_DIR/models");

/// The files directly in one folder of `models`, as text by their path within `models`.
///
/// A debug build reads them from the checkout that it was built from, so that an edit is tested with no compile. A
/// release build, and a debug build that has outlived its checkout, use the embedded copy.
pub(super) fn files_in(folder: &str) -> BTreeMap<String, String> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("models");
    if cfg!(debug_assertions) && checkout.is_dir() { from_checkout(&checkout, folder) } else { embedded(folder) }
}

/// Stands for this release of prov with its models, so that two builds with one version number are told apart too.
pub fn edition() -> &'static str {
    static EDITION: LazyLock<String> = LazyLock::new(|| {
        let mut hasher = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
        feed(&EMBEDDED, &mut hasher);
        hex::encode(hasher.finalize())
    });
    &EDITION
}

fn feed(folder: &Dir<'_>, hasher: &mut Sha256) {
    // A checkout in which the agent's tests have run has Python's caches among the models.
    for inner in folder.dirs().filter(|inner| !inner.path().ends_with("__pycache__")) {
        feed(inner, hasher);
    }
    for file in folder.files() {
        hasher.update(file.contents());
    }
}

fn from_checkout(checkout: &Path, folder: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(checkout.join(folder)).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        // Editors leave hidden files beside those that they have open.
        if !name.starts_with('.')
            && let Ok(text) = std::fs::read_to_string(entry.path())
        {
            files.insert(format!("{folder}/{name}"), text);
        }
    }
    files
}

fn embedded(folder: &str) -> BTreeMap<String, String> {
    let files = EMBEDDED.get_dir(folder).into_iter().flat_map(Dir::files);
    files.map(|file| (file.path().display().to_string(), file.contents_utf8().unwrap_or_default().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_copy_has_the_paths_of_the_checkout() {
        for files in [embedded("common/files/agent"), files_in("common/files/agent")] {
            assert!(files["common/files/agent/main.py"].contains("def boot"));
        }
    }
}
