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

use super::{Desired, Events, Object, Removal, Source, first_error};
use crate::controller::status::Status;
use crate::diag::{Diagnostic, Diagnostics};
use crate::names::is_stack;
use crate::spec::{Manifest, parse_manifests};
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

struct File {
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

    fn read(&self, path: &Path, old: Option<File>) -> File {
        let source = yaml::read_file(path);
        let text = source.as_ref().map_or_else(first_error, |source| source.text.clone());
        let names = match old {
            Some(old) if old.text == text => return old,
            old => old.map(|old| old.names).unwrap_or_default(),
        };
        let manifests = source.and_then(|source| parse_manifests(&source, self.is_lenient));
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

    fn object(&self, name: &str, files: &BTreeMap<PathBuf, File>, trouble: Option<&String>) -> Object {
        let own = || files.values().filter(|file| file.names.contains(name));
        let manifests = || own().filter_map(|file| file.objects.as_ref().ok()?.get(name)).flatten();
        if let Some(cause) = own().find_map(|file| file.objects.as_ref().err()) {
            return Object::invalid(name, cause.clone());
        }
        let checked = ops::by_cluster(manifests().cloned().collect(), Some(name)).map(|mut all| all.remove(name));
        let object = match (checked, trouble) {
            (Err(errors), _) => return Object::invalid(name, first_error(&errors)),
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

    fn scan(&self, files: &mut BTreeMap<PathBuf, File>, events: &mut Events) {
        let (listing, mut old) = (yaml::yaml_files_if_any(&self.path), std::mem::take(files));
        let (mut touched, had_trouble) = (BTreeSet::new(), old.values().any(|file| file.objects.is_err()));
        for path in listing.iter().flatten() {
            let before = old.remove(path);
            let gist = before.as_ref().map(|file| (file.text.clone(), file.names.clone()));
            let file = self.read(path, before);
            if gist.as_ref().is_none_or(|(text, _)| *text != file.text) {
                touched.extend(gist.into_iter().flat_map(|(_, names)| names).chain(file.names.iter().cloned()));
            }
            files.insert(path.clone(), file);
        }
        touched.extend(old.into_values().flat_map(|file| file.names));
        // An object that is missing may be in whatever cannot be read.
        let unread = listing.as_ref().err().map(first_error);
        let trouble = unread.as_ref().or(files.values().find_map(|file| file.objects.as_ref().err()));
        let (mut declared, present): (_, BTreeSet<&String>) =
            (self.declared.borrow_mut(), files.values().flat_map(|file| &file.names).collect());
        declared.extend(present.iter().copied().cloned());
        let is_all_new = had_trouble != trouble.is_some();
        for name in declared.iter().filter(|name| is_all_new || touched.contains(*name) || !present.contains(name)) {
            events.offer(self.object(name, files, trouble));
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
        let (mut files, mut watched) = (BTreeMap::new(), None::<PathBuf>);
        loop {
            let real = self.path.canonicalize().ok();
            if let Some(watcher) = watcher.as_mut().filter(|_| real != watched) {
                watched.iter().for_each(|old| _ = watcher.unwatch(old));
                watched = real.filter(|real| watcher.watch(real, RecursiveMode::NonRecursive).is_ok());
            }
            self.scan(&mut files, &mut events);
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
