//! Takes the checksums of releases that are newer than prov's table from their publisher or the mirror, once.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::download;
use crate::diag::{Diagnostic, Diagnostics};
use crate::names::is_sha256;
use crate::ops::config::Configuration;

/// An item of the models' `unpinned_downloads`.
#[derive(Deserialize)]
struct Unpinned {
    /// On its publisher's host.
    path: String,
    /// Of the file that has its checksum.
    url: String,
    /// The field of the spec that chose the release.
    field: String,
}

/// The file holds one checksum alone, or lines of checksums and names as `sha256sum` prints them.
fn checksum_in(text: &str, path: &str) -> Option<String> {
    let name = path.rsplit('/').next()?;
    let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let sum = lines.find_map(|words| match words[..] {
        [sum] if is_sha256(&sum.to_lowercase()) => Some(sum),
        [sum, listed] if listed.trim_start_matches('*') == name => Some(sum),
        _ => None,
    });
    Some(sum?.to_lowercase()).filter(|sum| is_sha256(sum))
}

async fn fetch(download: &Unpinned) -> Result<String, String> {
    let text = download::get(&download.url).await?;
    checksum_in(&String::from_utf8_lossy(&text), &download.path).ok_or_else(|| "it holds no SHA-256".to_owned())
}

/// Those that the configuration lacks, by path.
pub(super) async fn fetch_missing(configuration: &Configuration) -> Result<BTreeMap<String, String>, Diagnostics> {
    let unpinned: Vec<Unpinned> =
        configuration.evaluate("unpinned_downloads", |_, _| None)?.parse_into().map_err(Diagnostic::error)?;
    let answers = futures::future::join_all(unpinned.iter().map(fetch)).await;
    let mut fetched = BTreeMap::new();
    for (Unpinned { path, url, field }, answer) in unpinned.into_iter().zip(answers) {
        let sum = answer.map_err(|cause| {
            let error =
                Diagnostic::error(format!("prov has no checksum for this release, and cannot read {url}: {cause}"));
            let help =
                format!("check that the release exists and that a mirror has all of `prov get assets`, or give the SHA-256 of `{path}` under `spec.prov.checksums`");
            configuration.locate_release(&field, &path).into_iter().fold(error.help(help), Diagnostic::at)
        })?;
        fetched.insert(path, sum);
    }
    Ok(fetched)
}

#[cfg(test)]
mod tests {
    use super::checksum_in;

    #[test]
    fn a_checksum_is_found_alone_or_by_its_name() {
        let (one, other) = ("a".repeat(64), "b".repeat(64));
        assert_eq!(checksum_in(&format!("{}\r\n", one.to_uppercase()), "bin/kubelet"), Some(one.clone()));
        let signed = format!("-----BEGIN PGP SIGNED MESSAGE-----\n\n{one}  runc.amd64\n{other} *runc.arm64\n");
        assert_eq!(checksum_in(&signed, "v1/runc.arm64"), Some(other));
        assert_eq!(checksum_in(&signed, "v1/runc.riscv64"), None);
        assert_eq!(checksum_in("<html>Sign in</html>", "bin/kubelet"), None);
    }
}
