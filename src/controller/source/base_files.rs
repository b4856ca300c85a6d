//! Tells the bases in a watched folder from the files that declare something.
//!
//! A base that has a name looks like a cluster as soon as no readable file names it. Building it would be a costly
//! mistake, so a file stays a base when its last user breaks or leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::diag::Diagnostics;
use crate::spec::files::{Layered, ManifestFile, without_bases};

#[derive(Default)]
pub struct BaseFiles {
    /// The files that are or were bases, with the objects that they would otherwise declare.
    known: BTreeMap<PathBuf, BTreeSet<String>>,
}

impl BaseFiles {
    /// The files that are no base. `declared` are the objects that the folder has declared before.
    pub fn sift(
        &mut self,
        files: &[Arc<ManifestFile>],
        layered: &[Layered],
        declared: &BTreeSet<String>,
    ) -> Vec<Arc<ManifestFile>> {
        let earlier = std::mem::take(&mut self.known);
        let unused = without_bases(files, layered, &mut Diagnostics::default());
        let broken = files.iter().filter(|file| file.manifests.is_err());
        let broken: Vec<&str> = broken.filter_map(|file| Some(file.source.as_ref()?.text.as_str())).collect();
        let mut declaring = Vec::new();
        for file in files {
            let names: BTreeSet<String> = file.heads().filter_map(|head| head.cluster.clone()).collect();
            let is_in_use = !unused.iter().any(|other| Arc::ptr_eq(file, other));
            let is_new = !names.is_empty() && names.is_disjoint(declared);
            let was_a_base = earlier.get(&file.path) == Some(&names);
            if !(is_in_use || is_new && (was_a_base || broken.iter().any(|text| may_name(text, file)))) {
                declaring.push(file.clone());
                continue;
            }
            if !was_a_base {
                tracing::info!("{} is a base, and declares nothing", file.path.display());
            }
            self.known.insert(file.path.clone(), names);
        }
        declaring
    }

    /// The base that holds the Cluster or Stack of this object.
    pub fn holding(&self, name: &str) -> Option<&PathBuf> {
        self.known.iter().find(|(_, names)| names.contains(name)).map(|(path, _)| path)
    }
}

/// Whether a text that cannot be parsed seems to have this file as a base.
fn may_name(text: &str, file: &ManifestFile) -> bool {
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    (text.contains("base:") || text.contains("\"base\"")) && text.contains(&*name)
}
