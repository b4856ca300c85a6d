//! The state store as a source. It deletes nothing: an object leaves it by `prov delete`.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;

use super::{Desired, Events, Object, Source, first_error};
use crate::controller::status::{READS_AT_ONCE, Status};
use crate::diag::{Diagnostic, Diagnostics};
use crate::record::ClusterRecord;
use crate::store::Store;

pub struct StoreSource<'a> {
    pub store: &'a Store,
    pub poll: Duration,
    /// It follows the stored manifests, and not the last apply.
    pub follows_manifests: bool,
    /// It also delivers what other sources have declared.
    pub takes_over: bool,
}

impl StoreSource<'_> {
    fn object(&self, record: &ClusterRecord) -> Object {
        let (intent, progress, notes) = (record.intent(), record.progress(), record.controller());
        let (desired, spec) = if self.follows_manifests {
            (
                Desired::AsStored,
                serde_json::json!([intent.manifests, intent.overlays, intent.feature_flags, intent.secrets]),
            )
        } else {
            (Desired::AsApplied, serde_json::json!(progress.revisions.last().map(|last| (last.number, &last.phases))))
        };
        let content = serde_json::json!([record.id(), spec, notes.overrides, notes.hands_off, progress.roll.is_some()]);
        Object::new(record.name(), desired, &content.to_string())
    }

    async fn scan(&self, events: &mut Events) -> Result<(), Diagnostics> {
        let names = futures::stream::iter(self.store.owners().await?);
        let mut records = names.map(async |name| (self.store.load(&name).await, name)).buffered(READS_AT_ONCE);
        let mut there = BTreeSet::new();
        while let Some((record, name)) = records.next().await {
            match record {
                Ok(Some(record)) if record.controller().declared_by.is_none() || self.takes_over => {
                    events.offer(self.object(&record))
                }
                Ok(_) => continue,
                // It may be another controller's.
                Err(errors) if !events.known.contains_key(&name) => tracing::warn!("{}", first_error(&errors)),
                Err(errors) => events.offer(Object::invalid(&name, first_error(&errors))),
            }
            there.insert(name);
        }
        events.retain(|name| there.contains(name));
        Ok(())
    }
}

#[async_trait(?Send)]
impl Source for StoreSource<'_> {
    fn name(&self) -> String {
        "store".into()
    }

    async fn watch(&self, mut events: Events) -> Diagnostic {
        // What was deleted while no controller ran has left its status behind.
        let earlier = Status::load_all(self.store).await.unwrap_or_default().into_iter();
        events.known.extend(earlier.filter(|old| old.source == self.name()).map(|old| (old.name, Default::default())));
        loop {
            if let Err(errors) = self.scan(&mut events).await {
                tracing::warn!("{}", first_error(&errors));
            }
            tokio::time::sleep(self.poll).await;
        }
    }
}
