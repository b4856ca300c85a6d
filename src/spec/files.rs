//! From the files that a user gives to whole manifests.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::base::{Bases, paths};
use super::manifest::{check_names, parse_partial};
use super::{Manifest, ManifestKind};
use crate::diag::{Diagnostic, Diagnostics, Source};
use crate::yaml;

const MANIFEST_LIMIT: usize = 10_000;

pub struct ManifestFile {
    /// As messages show it, or `-`.
    pub path: PathBuf,
    /// The same for every path to the file.
    pub identity: PathBuf,
    /// None if it cannot be read.
    pub source: Option<Arc<Source>>,
    /// As written. A Cluster or a Stack may have no name, since a base needs none.
    pub manifests: Result<Vec<Manifest>, Diagnostics>,
}

impl ManifestFile {
    /// Its Clusters and Stacks.
    pub fn heads(&self) -> impl Iterator<Item = &Manifest> {
        self.manifests.iter().flatten().filter(|manifest| manifest.kind.is_head())
    }

    pub fn folder(&self) -> &Path {
        paths::folder_of(&self.path)
    }
}

/// Reads each file once, so that all clusters see the same base, and a mistake in it is reported once.
pub struct Reader {
    is_lenient: bool,
    files: HashMap<PathBuf, Arc<ManifestFile>>,
    /// Those of the round before, which need no parsing if their text is the same.
    earlier: HashMap<PathBuf, Arc<ManifestFile>>,
}

impl Reader {
    pub fn new(is_lenient: bool) -> Self {
        Self { is_lenient, files: HashMap::new(), earlier: HashMap::new() }
    }

    /// Has every file read again when it is next asked for.
    pub fn start_over(&mut self) {
        self.earlier = std::mem::take(&mut self.files);
    }

    pub fn file(&mut self, path: &Path) -> Arc<ManifestFile> {
        if let Some(known) = self.files.get(path) {
            return known.clone();
        }
        let file = self.parsed(path, yaml::read_file(path));
        self.files.insert(path.to_owned(), file.clone());
        file
    }

    /// The files of a value of `-f`: a file, a folder or `-`.
    pub fn input(&mut self, input: &Path) -> Result<Vec<Arc<ManifestFile>>, Diagnostics> {
        if input == Path::new("-") {
            return Ok(vec![self.parsed(input, yaml::read_stdin())]);
        }
        let listed = if input.is_dir() { yaml::yaml_files(input)? } else { vec![input.to_owned()] };
        Ok(listed.iter().map(|file| self.file(file)).collect())
    }

    fn parsed(&mut self, path: &Path, source: Result<Arc<Source>, Diagnostics>) -> Arc<ManifestFile> {
        let identity = paths::identity(path);
        if let Some(old) = self.earlier.remove(path)
            && old.identity == identity
            && source.as_ref().is_ok_and(|new| old.source.as_ref() == Some(new))
        {
            return old;
        }
        let manifests = source.clone().and_then(|source| parse_partial(&source, self.is_lenient));
        Arc::new(ManifestFile { path: path.to_owned(), identity, source: source.ok(), manifests })
    }
}

/// A Cluster or a Stack that names a base.
#[derive(Clone)]
pub struct Layered {
    pub head: Manifest,
    pub file: Arc<ManifestFile>,
    pub bases: Bases,
}

impl Layered {
    pub fn all_in(files: &[Arc<ManifestFile>], reader: &mut Reader) -> Vec<Self> {
        let mut found = Vec::new();
        for file in files {
            for head in file.heads() {
                let bases = Bases::of(head, file, reader);
                found.extend(bases.map(|bases| Self { head: head.clone(), file: file.clone(), bases }));
            }
        }
        let bases = found.iter().flat_map(|one| &one.bases.files);
        guard_broken_files(&files.iter().chain(bases).collect::<Vec<_>>());
        found
    }
}

/// One layer can mark as sensitive what another holds. Nothing tells which layers go with a file that cannot be parsed,
/// so it is quoted only if all of them are known, and none has such a mark.
fn guard_broken_files(files: &[&Arc<ManifestFile>]) {
    let names_a_base = |source: &Arc<Source>| source.text.contains("base:") || source.text.contains("\"base\"");
    let sources = || files.iter().filter_map(|file| file.source.as_ref());
    let broken = || files.iter().filter(|file| file.manifests.is_err()).filter_map(|file| file.source.as_ref());
    let has_unknown_base = broken().any(names_a_base);
    let has_marked_layer = || sources().any(names_a_base) && sources().any(|source| source.marks_secrets());
    if broken().next().is_some() && (has_unknown_base || has_marked_layer()) {
        broken().for_each(|source| source.never_quote());
    }
}

/// The files that are no base of anything in `layered`. In a circle each is another's base, so those stay, to be reported.
pub fn without_bases(
    files: &[Arc<ManifestFile>],
    layered: &[Layered],
    warnings: &mut Diagnostics,
) -> Vec<Arc<ManifestFile>> {
    let mut kept = Vec::new();
    for file in files {
        let users: Vec<&Layered> = layered.iter().filter(|user| user.bases.has(file)).collect();
        let is_under =
            |user: &&Layered| layered.iter().any(|own| own.file.identity == file.identity && own.bases.has(&user.file));
        if users.iter().all(is_under) {
            kept.push(file.clone());
            continue;
        }
        // A name with a dot is likely a real cluster's, which must not drop out of a report or a pipeline in silence.
        let is_a_users = |name: &str| users.iter().any(|user| user.head.name == name);
        for head in file.heads().filter(|head| head.name.contains('.') && !is_a_users(&head.name)) {
            let message = format!("`{}` is the base of {}, so it is left out", head.name, users[0].file.path.display());
            let help = "if it is only a base, remove its name; if not, move what the two share into a base of both";
            warnings.push(Diagnostic::warning(message).at(head.root.locate("metadata.name")).help(help));
        }
    }
    kept
}

/// Reads files, folders and `-`, and lays the bases under the manifests that name them.
pub fn read_manifests(
    inputs: &[String],
    lenient: bool,
    warnings: &mut Diagnostics,
) -> Result<Vec<Manifest>, Diagnostics> {
    let mut problems = Diagnostics::default();
    let mut reader = Reader::new(lenient);
    let mut files = Vec::new();
    for input in inputs {
        files.extend(problems.keep(reader.input(Path::new(input))).unwrap_or_default());
        check_count(&files)?;
    }
    let layered = Layered::all_in(&files, &mut reader);
    let manifests = problems.keep(assemble(&without_bases(&files, &layered, warnings), &layered, warnings));
    problems.check()?;
    manifests.filter(|manifests| !manifests.is_empty()).ok_or_else(|| {
        Diagnostic::error(format!("there is no manifest in {}", inputs.join(", ")))
            .help("a manifest has an `apiVersion`, a `kind`, `metadata` and a `spec`")
            .into()
    })
}

fn check_count(files: &[Arc<ManifestFile>]) -> Result<(), Diagnostic> {
    match files.iter().flat_map(|file| file.manifests.iter().flatten()).nth(MANIFEST_LIMIT) {
        Some(extra) => Err(Diagnostic::error(format!("there are more than {MANIFEST_LIMIT} manifests"))
            .at(&extra.root.span)
            .help("split them into several clusters or runs")),
        None => Ok(()),
    }
}

/// The whole manifests of files that are given together, and of which none is a base.
pub fn assemble(
    files: &[Arc<ManifestFile>],
    layered: &[Layered],
    warnings: &mut Diagnostics,
) -> Result<Vec<Manifest>, Diagnostics> {
    let mut problems = Diagnostics::default();
    let layered: Vec<&Layered> =
        layered.iter().filter(|one| files.iter().any(|file| Arc::ptr_eq(file, &one.file))).collect();
    let mut manifests = Vec::new();
    for file in files {
        manifests.extend(problems.keep(with_owners(file, files)).unwrap_or_default());
    }
    problems.keep(check_unique(&manifests, |manifest| manifest.cluster.as_ref()));
    problems.check()?;
    for Layered { head, bases, .. } in layered {
        let own: Vec<Manifest> = manifests.extract_if(.., |manifest| manifest.cluster == head.cluster).collect();
        manifests.extend(problems.keep(bases.lay_under(&own, warnings)).unwrap_or_default());
    }
    problems.check().map(|()| manifests)
}

/// The manifests of a file that is no base. The groups of a cluster that has a base need no label to belong to it.
pub fn with_owners(file: &ManifestFile, siblings: &[Arc<ManifestFile>]) -> Result<Vec<Manifest>, Diagnostics> {
    let mut manifests = check_names(file.manifests.clone()?)?;
    if manifests.iter().any(|manifest| manifest.cluster.is_none())
        && let Some(owner) = owner_of_unlabelled(file, siblings).filter(|owner| owner.own_setting("base").is_some())
    {
        for manifest in &mut manifests {
            manifest.cluster.get_or_insert_with(|| owner.name.clone());
        }
    }
    Ok(manifests)
}

/// The Cluster that a file's groups belong to if they have no label: the only one in the file, or else in its folder,
/// or else in all the files.
fn owner_of_unlabelled<'a>(file: &ManifestFile, files: &'a [Arc<ManifestFile>]) -> Option<&'a Manifest> {
    let clusters_in = |is_near: &dyn Fn(&ManifestFile) -> bool| -> Vec<&'a Manifest> {
        let heads = files.iter().filter(|other| is_near(other)).flat_map(|other| other.heads());
        heads.filter(|head| head.kind == ManifestKind::Cluster).collect()
    };
    let mut nearest = clusters_in(&|other| other.path == file.path);
    if nearest.is_empty() {
        nearest = clusters_in(&|other| other.path.parent() == file.path.parent());
    }
    if nearest.is_empty() {
        nearest = clusters_in(&|_| true);
    }
    let names: BTreeSet<&String> = nearest.iter().map(|cluster| &cluster.name).collect();
    nearest.first().copied().filter(|_| names.len() == 1)
}

/// Fails if two manifests have the same kind and name, and the same `scope`.
pub(super) fn check_unique(manifests: &[Manifest], scope: fn(&Manifest) -> Option<&String>) -> Result<(), Diagnostics> {
    let mut problems = Diagnostics::default();
    let mut seen = BTreeMap::new();
    for later in manifests {
        if let Some(first) = seen.insert((later.kind, &later.name, scope(later)), later) {
            let message = format!("{} `{}` is given twice", later.kind, later.name);
            let help = format!("the first is at {}; keep one of them", first.root.locate("metadata.name"));
            problems.push(Diagnostic::error(message).at(later.root.locate("metadata.name")).help(help));
        }
    }
    problems.check()
}
