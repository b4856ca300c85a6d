//! A folder of manifests as a source.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::base_files::BaseFiles;
use super::{Desired, Events, Object, Removal, Source, first_error};
use crate::controller::status::Status;
use crate::diag::{Diagnostic, Diagnostics};
use crate::names::is_stack;
use crate::spec::Manifest;
use crate::spec::files::{Layered, ManifestFile, Reader, with_owners};
use crate::store::Store;
use crate::{ops, yaml};

/// Lets the writes of one save end before the folder is read.
const SETTLING: Duration = Duration::from_millis(20);
const UNTIL_MENDED: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub struct FolderSource {
    path: PathBuf,
    poll: Duration,
    /// How long a file must stay as it is, or stay away, before that deletes anything.
    grace: Duration,
    is_lenient: bool,
    /// The objects that it has declared, and that are not yet deleted.
    declared: RefCell<BTreeSet<String>>,
}

/// What the last scan has found.
struct Contents {
    reader: Reader,
    base_files: BaseFiles,
    /// The files that are no base.
    files: BTreeMap<PathBuf, File>,
    layered: Vec<Layered>,
}

impl Contents {
    /// The folders in which a base can change, or appear.
    fn base_folders(&self) -> impl Iterator<Item = &Path> {
        let paths = self.layered.iter().flat_map(|one| &one.bases.paths);
        paths.filter_map(|path| if path.is_dir() { Some(path.as_path()) } else { path.parent() })
    }
}

struct File {
    /// Changes whenever its objects may: its own text and that of its bases.
    text: String,
    objects: Result<BTreeMap<String, Vec<Manifest>>, String>,
    /// Those that it held when it could last be read.
    names: BTreeSet<String>,
}

impl FolderSource {
    pub async fn open(
        store: &Store,
        path: &Path,
        poll: Duration,
        grace: Duration,
        is_lenient: bool,
    ) -> Result<Self, Diagnostics> {
        let unreadable = |error| Diagnostic::error(format!("cannot read the folder {}: {error}", path.display()));
        // Links are not followed: tools that sync a folder point one at each new copy.
        let path = std::fs::read_dir(path).and_then(|_| std::path::absolute(path)).map_err(unreadable)?;
        if ops::is_tree(&path) {
            tracing::warn!("the folders below {} are not read; link their files into it", path.display());
        }
        let source = Self { path: path.components().collect(), poll, grace, is_lenient, declared: RefCell::default() };
        let mut declared = BTreeSet::new();
        for name in store.owners().await? {
            let record = store.load(&name).await.unwrap_or_default();
            declared
                .extend(record.filter(|record| record.controller().declared_by == Some(source.name())).map(|_| name));
        }
        let known = Status::load_all(store).await.unwrap_or_default().into_iter();
        declared.extend(known.filter(|status| status.source == source.name()).map(|status| status.name));
        Ok(Self { declared: declared.into(), ..source })
    }

    /// `siblings` are all the files that are no base.
    fn read(file: &Arc<ManifestFile>, siblings: &[Arc<ManifestFile>], layered: &[Layered], old: Option<File>) -> File {
        let path = &file.path;
        let manifests = with_owners(file, siblings);
        let mut text = file.source.as_ref().map(|source| source.text.clone()).unwrap_or_default();
        match &manifests {
            Ok(manifests) => text.extend(manifests.iter().filter_map(|manifest| manifest.cluster.as_deref())),
            Err(errors) => text += &first_error(errors),
        }
        for Layered { bases, .. } in layered.iter().filter(|one| Arc::ptr_eq(&one.file, file)) {
            text.extend(bases.files.iter().filter_map(|file| Some(file.source.as_ref()?.text.as_str())));
            text += &first_error(&bases.problems);
        }
        let names = match old {
            Some(old) if old.text == text => return old,
            old => old.map(|old| old.names).unwrap_or_default(),
        };
        let objects = match manifests.and_then(|manifests| ops::by_cluster(manifests, None)) {
            Ok(objects) if objects.is_empty() => Err(format!("{} holds no manifest", path.display())),
            Ok(objects) => match objects.keys().find_map(|name| crate::store::check_name(name).err()) {
                Some(error) => Err(format!("{}: {error}", path.display())),
                None => Ok(objects),
            },
            Err(errors) => Err(first_error(&errors)),
        };
        objects.as_ref().err().inspect(|cause| tracing::warn!("{cause}"));
        File { text, names: objects.as_ref().map_or(names, |objects| objects.keys().cloned().collect()), objects }
    }

    fn object(&self, name: &str, contents: &Contents, trouble: Option<&String>) -> Object {
        let Contents { files, layered, base_files, .. } = contents;
        let own = || files.values().filter(|file| file.names.contains(name));
        let manifests = || own().filter_map(|file| file.objects.as_ref().ok()?.get(name)).flatten();
        if let Some(cause) = own().find_map(|file| file.objects.as_ref().err()) {
            return Object::invalid(name, cause.clone());
        }
        let is_own = |one: &Layered| one.head.cluster.as_deref() == Some(name) && files.contains_key(&one.file.path);
        let checked = ops::by_cluster(manifests().cloned().collect(), Some(name)).map(|mut all| all.remove(name));
        let checked = match (checked, layered.iter().find(|one| is_own(one))) {
            (Ok(Some(own)), Some(Layered { bases, .. })) => {
                let mut warnings = Diagnostics::default();
                let whole = bases.lay_under(&own, &mut warnings);
                warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                whole.map(Some)
            }
            (checked, _) => checked,
        };
        let object = match (checked, trouble) {
            (Err(errors), _) => return Object::invalid(name, first_error(&errors)),
            (Ok(None), _) if let Some(path) = base_files.holding(name) => {
                let cause = format!("{} is now a base; move what is shared into a file with no name", path.display());
                return Object::invalid(name, cause);
            }
            (Ok(None), Some(cause)) => return Object::invalid(name, format!("its manifest is missing, and {cause}")),
            (Ok(None), None) => {
                let removal = if files.is_empty() { Removal::Doubtful } else { Removal::Inferred };
                Object::new(name, Desired::Absent(removal), &format!("{removal:?}"))
            }
            (Ok(Some(all)), _) if !all.iter().any(|manifest| manifest.kind.is_head()) => {
                return Object::invalid(name, "the folder has parts of it, but not its Cluster".into());
            }
            (Ok(Some(all)), _) => {
                let text: String = all.iter().map(|manifest| manifest.text.as_str()).collect();
                // A cluster's groups can be in any file, so none has left it while one cannot be read.
                if let Some(cause) = trouble.filter(|_| !is_stack(name)) {
                    let object = Object::new(name, Desired::Manifests(all), &(text + cause));
                    return Object { trusted_from: Instant::now().checked_add(UNTIL_MENDED), ..object };
                }
                Object::new(name, Desired::Manifests(all), &text)
            }
        };
        Object { trusted_from: Instant::now().checked_add(self.grace), ..object }
    }

    fn scan(&self, contents: &mut Contents, events: &mut Events) {
        let Contents { reader, base_files, files, layered } = contents;
        let (listing, mut old) = (yaml::yaml_files_if_any(&self.path), std::mem::take(files));
        reader.start_over();
        let listed: Vec<_> = listing.iter().flatten().map(|path| reader.file(path)).collect();
        *layered = Layered::all_in(&listed, reader);
        let declaring = base_files.sift(&listed, layered, &self.declared.borrow());
        let (mut touched, had_trouble) = (BTreeSet::new(), old.values().any(|file| file.objects.is_err()));
        for read in &declaring {
            let path = &read.path;
            let before = old.remove(path);
            let gist = before.as_ref().map(|file| (file.text.clone(), file.names.clone()));
            let file = Self::read(read, &declaring, layered, before);
            if gist.as_ref().is_none_or(|(text, _)| *text != file.text) {
                touched.extend(gist.into_iter().flat_map(|(_, names)| names).chain(file.names.iter().cloned()));
            }
            files.insert(path.clone(), file);
        }
        touched.extend(old.into_values().flat_map(|file| file.names));
        let files = &contents.files;
        // An object that is missing may be in whatever cannot be read.
        let unread = listing.as_ref().err().map(first_error);
        let trouble = unread.as_ref().or(files.values().find_map(|file| file.objects.as_ref().err()));
        let (mut declared, present): (_, BTreeSet<&String>) =
            (self.declared.borrow_mut(), files.values().flat_map(|file| &file.names).collect());
        declared.extend(present.iter().copied().cloned());
        let is_all_new = had_trouble != trouble.is_some();
        for name in declared.iter().filter(|name| is_all_new || touched.contains(*name) || !present.contains(name)) {
            events.offer(self.object(name, contents, trouble));
        }
        events.known.retain(|name, _| declared.contains(name));
    }
}

#[async_trait(?Send)]
impl Source for FolderSource {
    fn name(&self) -> String {
        format!("folder {}", self.path.display())
    }

    async fn watch(&self, mut events: Events) -> Diagnostic {
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let is_a_read =
                |kind| matches!(kind, EventKind::Access(how) if how != AccessKind::Close(AccessMode::Write));
            if !event.is_ok_and(|event| is_a_read(event.kind)) {
                notifier.notify_one();
            }
        });
        let mut watcher = watcher.inspect_err(|error| tracing::warn!("changes are seen only by polling: {error}")).ok();
        let mut contents = Contents {
            reader: Reader::new(self.is_lenient),
            base_files: BaseFiles::default(),
            files: BTreeMap::new(),
            layered: Vec::new(),
        };
        let mut watched = BTreeSet::<PathBuf>::new();
        // Returns whether a folder is watched that was not before.
        let mut follow = |contents: &Contents| {
            let Some(watcher) = watcher.as_mut() else { return false };
            let folders = contents.base_folders().chain([self.path.as_path()]);
            let real: BTreeSet<PathBuf> = folders.filter_map(|folder| folder.canonicalize().ok()).collect();
            watched.extract_if(.., |old| !real.contains(old)).for_each(|old| _ = watcher.unwatch(&old));
            let before = watched.len();
            for folder in real {
                if !watched.contains(&folder) && watcher.watch(&folder, RecursiveMode::NonRecursive).is_ok() {
                    watched.insert(folder);
                }
            }
            watched.len() > before
        };
        loop {
            follow(&contents);
            self.scan(&mut contents, &mut events);
            // The scan has found a new base, which may have changed before its folder was watched.
            if follow(&contents) {
                continue;
            }
            if timeout(self.poll, changed.notified()).await.is_ok() {
                sleep(SETTLING).await;
            }
        }
    }

    async fn release(&self, name: &str) -> Result<(), Diagnostic> {
        self.declared.borrow_mut().remove(name);
        Ok(())
    }
}
