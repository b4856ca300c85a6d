//! Compares the addresses of state stores, however they are spelt.

use std::path::{Component, Path, PathBuf};

use crate::diag::Diagnostic;

/// One spelling for each store: a bucket's with no spare slash, and a folder's from the root, with links followed.
pub fn canonical(location: &str) -> Result<String, Diagnostic> {
    match location.split_once("://").unwrap_or(("file", location)) {
        ("file", path) => {
            let failed = |error| Diagnostic::error(format!("cannot find the folder {path}: {error}"));
            Ok(real_path(&std::path::absolute(path).map_err(failed)?).display().to_string())
        }
        (scheme, path) => {
            let steps: Vec<&str> = path.split('/').filter(|step| !step.is_empty()).collect();
            Ok(format!("{scheme}://{}", steps.join("/")))
        }
    }
}

/// The end of the path need not exist.
fn real_path(absolute: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for step in absolute.components() {
        if step == Component::ParentDir {
            real.pop();
        } else {
            real.push(step);
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

/// Whether the first address is the second, or lies in it.
pub fn is_within(inner: &str, outer: &str) -> bool {
    format!("{inner}/").starts_with(&format!("{}/", outer.trim_end_matches('/')))
}

/// As `s3://BUCKET`. A folder has none.
pub fn bucket(address: &str) -> Option<String> {
    let (scheme, path) = address.split_once("://")?;
    Some(format!("{scheme}://{}", path.split('/').next()?))
}
