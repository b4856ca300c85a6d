use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tempfile::TempDir;

use super::*;
use crate::controller::status::{Approval, Status};
use crate::ops::one_line;
use crate::record::{ClusterRecord, Intent};
use crate::store::{Backend, Folder, StoreError, Version};

const OWNERS: [&str; 3] = ["a.io", "b.io", "stack/net"];

/// A folder whose process dies when it has used up its writes, or that garbles the keys that it is given.
struct Faulty {
    folder: Folder,
    writes_left: Arc<AtomicIsize>,
    garbles_keys: bool,
}

impl Faulty {
    fn spend(&self) -> Result<(), StoreError> {
        match self.writes_left.fetch_sub(1, Ordering::SeqCst) {
            1.. => Ok(()),
            _ => Err(StoreError::Failed("killed".into())),
        }
    }
}

#[async_trait]
impl Backend for Faulty {
    async fn get(&self, key: &str) -> Result<Option<(Vec<u8>, Version)>, StoreError> {
        self.folder.get(key).await
    }

    async fn put(&self, key: &str, content: &[u8], old: Option<&Version>, _: &str) -> Result<Version, StoreError> {
        self.spend()?;
        let content = if self.garbles_keys && key.contains("/keys/") { b"{}" } else { content };
        self.folder.put(key, content, old, "").await
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.spend()?;
        self.folder.delete(key).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, StoreError> {
        self.folder.list(prefix).await
    }
}

struct Site(TempDir);

impl Site {
    /// With a full store named `old`.
    async fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        for owner in OWNERS {
            site.store("old").save(ClusterRecord::new(owner)).await.unwrap();
        }
        site.write("old/prov/clusters/a.io/revisions/1.json", "{}");
        site.write("old/prov/keys/a.io/keysets/ca.json", r#"{"kmsKey": ""}"#);
        site.write("old/prov/controller/status/a.io.json", include_str!("../../../../tests/fixtures/status-v1.json"));
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    fn store(&self, name: &str) -> Store {
        Store::new(Box::new(Folder::new(self.path(name))), self.path(name).display().to_string(), false)
    }

    fn faulty(&self, name: &str, writes_left: &Arc<AtomicIsize>, garbles_keys: bool) -> Store {
        let backend = Faulty { folder: Folder::new(self.path(name)), writes_left: writes_left.clone(), garbles_keys };
        Store::new(Box::new(backend), self.store(name).location, false)
    }

    async fn files(&self, name: &str) -> BTreeMap<String, String> {
        let keys = self.store(name).backend.list("").await.unwrap();
        keys.into_iter().map(|key| (key.clone(), std::fs::read_to_string(self.path(name).join(key)).unwrap())).collect()
    }

    /// The records that a run could work with, the record of a new cluster among them.
    async fn usable(&self, name: &str) -> Vec<ClusterRecord> {
        let mut records = Vec::new();
        for owner in OWNERS.into_iter().chain(["new.io"]) {
            if let Ok(record) = self.store(name).load(owner).await {
                records.push(record.unwrap_or_else(|| ClusterRecord::new(owner)));
            }
        }
        records
    }

    async fn move_to(&self, from: &str, to: &str) -> Result<Survey, Failure> {
        move_state(&self.store(from), &self.store(to), Some(&locking())).await
    }

    /// The error of a move that must change nothing.
    async fn refusal(&self, from: &str, to: &str) -> String {
        let before = self.files("").await;
        let Err(Failure::Error(errors)) = self.move_to(from, to).await else { panic!("{from} has moved to {to}") };
        assert_eq!(self.files("").await, before);
        one_line(&errors)
    }
}

fn locking() -> Locking<'static> {
    Locking {
        holder: "someone".into(),
        timeout: Duration::ZERO,
        stop: Default::default(),
        on_wait: Box::new(|_| ()),
        on_hold: Box::new(|| ()),
    }
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test(start_paused = true)]
async fn only_the_state_moves_and_the_old_store_points_to_the_new() {
    let site = Site::new().await;
    let state = site.files("old").await;
    for foreign in ["old/k.io/config", "old/prov/machines/a.io/boot/x", "old/prov/keys/a.io/.tmpAb12Cd"] {
        site.write(foreign, "stays");
    }
    let before = site.files("").await;
    assert_eq!(move_state(&site.store("old"), &site.store("new"), None).await.unwrap().owners, OWNERS);
    assert_eq!(site.files("").await, before);

    site.move_to("old", "new").await.unwrap();
    assert_eq!(site.files("new").await, state);
    assert_eq!(mode(&site.path("new/prov/keys/a.io/keysets/ca.json")), 0o600);
    assert_eq!(mode(&site.path("new/prov/keys")), 0o700);

    let old = site.store("old");
    let kept = old.state_files().await.unwrap().into_iter();
    assert_eq!(BTreeMap::from_iter(kept.map(|file| (file.key, String::from_utf8(file.content).unwrap()))), state);
    let errors = [
        old.load("a.io").await.unwrap_err().to_string(),
        old.load("new.io").await.unwrap_err().to_string(),
        old.clusters().await.unwrap_err().to_string(),
        old.stacks().await.unwrap_err().to_string(),
        old.inspect_lock("a.io", true).await.unwrap_err().to_string(),
        Status::load_all(&old).await.unwrap_err().to_string(),
        Approval::give(&old, "b.io", "token".into(), "someone".into()).await.unwrap_err().to_string(),
    ];
    for error in errors {
        assert!(error.contains(&format!("has moved to {}", site.path("new").display())), "{error}");
    }
    assert!(old.lock("new.io", "an older release", Duration::ZERO, |_| ()).await.is_err());
    assert_eq!(site.move_to("old", "new").await.unwrap().standing, Standing::Finished);
}

#[tokio::test(start_paused = true)]
async fn a_move_that_dies_at_any_write_is_finished_by_the_next_and_loses_no_change() {
    for writes in 0.. {
        let site = Site::new().await;
        let writes_left = Arc::new(AtomicIsize::new(writes));
        let (old, new) = (site.faulty("old", &writes_left, false), site.faulty("new", &writes_left, false));
        _ = move_state(&old, &new, Some(&locking())).await;
        if writes_left.load(Ordering::SeqCst) >= 0 {
            assert!(writes > 20);
            return;
        }

        let (in_old, in_new) = (site.usable("old").await, site.usable("new").await);
        let is_new_in_use = !site.files("new").await.is_empty() && !in_new.is_empty();
        assert!(in_old.is_empty() || !is_new_in_use, "both are in use after {writes} writes");
        // Whichever store is in use meanwhile gets changes, which must survive.
        let (name, records) = if is_new_in_use { ("new", in_new) } else { ("old", in_old) };
        for record in &records {
            let intent = Intent { secrets: ["later".into()].into(), ..Intent::default() };
            site.store(name).save(record.with_intent(intent)).await.unwrap();
        }

        site.move_to("old", "new").await.unwrap();
        assert!(site.usable("old").await.is_empty());
        assert_eq!(site.usable("new").await.len(), OWNERS.len() + 1);
        assert!(site.path("new/prov/keys/a.io/keysets/ca.json").exists());
        for record in &records {
            let moved = site.store("new").load(record.name()).await.unwrap().unwrap();
            assert!(moved.intent().secrets.contains("later"), "{} after {writes} writes", record.name());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_reads_back_wrong_leaves_the_old_store_in_use() {
    let site = Site::new().await;
    let state = site.files("old").await;
    let garbling = site.faulty("new", &Arc::new(AtomicIsize::new(1000)), true);
    let failure = move_state(&site.store("old"), &garbling, Some(&locking())).await.unwrap_err();
    assert!(format!("{failure:?}").contains("ca.json differs from what was written"));
    assert_eq!(site.files("old").await, state);
    assert!(site.usable("new").await.is_empty());

    site.store("old").remove("b.io", true).await.unwrap();
    let state = site.files("old").await;
    site.move_to("old", "new").await.unwrap();
    assert_eq!(site.files("new").await, state);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_holds_a_lock_stops_the_move_even_if_its_cluster_is_not_stored_yet() {
    for owner in ["stack/net", "new.io"] {
        let site = Site::new().await;
        let (state, old, stop) = (site.files("old").await, site.store("old"), Default::default());
        let lock = old.lock(owner, "another", Duration::ZERO, |_| ()).await.unwrap();
        let moved = lock.hold(&stop, site.move_to("old", "new")).await.unwrap();
        assert!(matches!(moved, Err(Failure::Locked(_))));
        assert_eq!(site.files("old").await, state);
        assert!(!site.path("new").exists());
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_must_be_empty_and_apart_and_the_way_back_works() {
    let site = Site::new().await;
    site.store("other").save(ClusterRecord::new("c.io")).await.unwrap();
    site.write("notes/todo.txt", "");
    for (from, to, expected) in [
        ("old", "nowhere/../old/", "is the state store itself"),
        ("old", "old/inner", "is inside the state store"),
        ("old", "b/prov/machines/a.io/state", "that the machines of `a.io` read"),
        ("old", "other", "is not empty: it holds prov/clusters/c.io/cluster.json"),
        ("old", "notes", "is not empty: it holds todo.txt"),
        ("typo", "new", "holds nothing to move"),
    ] {
        let refusal = site.refusal(from, to).await;
        assert!(refusal.contains(expected), "{refusal}");
    }
    std::os::unix::fs::symlink(site.path("old"), site.path("link")).unwrap();
    assert!(site.refusal("old", "link/inner").await.contains("is inside"));
    std::fs::remove_file(site.path("link")).unwrap();

    site.write("new/k.io/config", "kops's");
    site.write("old/prov/machines/a.io/boot/x", "the machines'");
    let at_first = site.files("old").await;
    site.move_to("old", "new").await.unwrap();
    assert!(site.refusal("old", "third").await.contains("has moved to"));
    assert!(site.refusal("new", "old").await.contains("to move back, first delete prov/clusters"));
    for folder in ["clusters", "stacks", "keys", "controller"] {
        std::fs::remove_dir_all(site.path("old/prov").join(folder)).unwrap();
    }
    std::fs::remove_file(site.path("old/prov/locks")).unwrap();
    site.move_to("new", "old").await.unwrap();
    assert_eq!(site.files("old").await, at_first);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_file_or_a_kms_key_of_another_cloud_stops_the_move_before_it_begins() {
    let site = Site::new().await;
    site.write("old/prov/keys/a.io/keysets/ca.json", r#"{"kmsKey": "alias/state"}"#);
    let in_gcs = Store::new(site.store("new").backend, "gs://bucket".into(), false);
    let failure = move_state(&site.store("old"), &in_gcs, None).await.unwrap_err();
    assert!(format!("{failure:?}").contains("alias/state, which gs://bucket cannot encrypt with"));

    site.write("old/prov/clusters/b.io/cluster.json", r#"{"formatVersion": 99}"#);
    assert!(site.refusal("old", "new").await.contains("upgrade prov"));
    site.write("old/prov/keys/a.io/keysets/ca.json", "a private key");
    let refusal = site.refusal("old", "new").await;
    assert!(refusal.contains("ca.json is damaged") && !refusal.contains("private"), "{refusal}");
}
