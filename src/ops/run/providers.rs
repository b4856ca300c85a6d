//! Everything that tasks can be made in: the cloud, with each phase's rights, the key store, and plugins.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use crate::cloud::Connection;
use crate::diag::Diagnostic;
use crate::keys::{self, KeyTasks};
use crate::ops::config::Settings;
use crate::ops::options::RunOptions;
use crate::plugin::Plugins;
use crate::resource::{Cloud, Found, Outcome, Phase, Query, Schema, Write};
use crate::value::Map;

/// One set of clients for each role of a run. What other phases hold is reached with the last phase's role.
pub struct Clients {
    last: Arc<dyn Connection>,
    others: BTreeMap<Phase, Arc<dyn Connection>>,
}

impl Clients {
    pub async fn connect(settings: &Settings, options: &RunOptions) -> Result<Self, Diagnostic> {
        let identity = options.identity.on(&settings.site.cloud);
        let role = |phase: &Phase| identity.for_phase(&settings.roles, *phase, options.applying);
        let (last, mut others) = (options.phases.last().and_then(role), BTreeMap::new());
        for phase in options.phases.iter().filter(|phase| role(phase) != last) {
            others.insert(*phase, options.connections.get(&settings.site, role(phase)).await?);
        }
        Ok(Self { last: options.connections.get(&settings.site, last).await?, others })
    }

    pub fn of(&self, phase: Phase) -> &dyn Connection {
        &**self.others.get(&phase).unwrap_or(&self.last)
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Connection> {
        self.others.values().chain([&self.last]).map(|connection| &**connection)
    }
}

pub struct Providers<'a> {
    pub clients: Clients,
    pub plugins: Plugins,
    pub keys: KeyTasks<'a>,
}

impl Providers<'_> {
    fn of(&self, schema: &Schema, phase: Phase) -> &dyn Cloud {
        match schema.service {
            _ if schema.is_isolated => &self.plugins,
            keys::SERVICE => &self.keys,
            _ => self.clients.of(phase),
        }
    }
}

#[async_trait]
impl Cloud for Providers<'_> {
    async fn list(&self, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>> {
        self.of(schema, schema.phase).list(schema, query).await
    }

    async fn create(&self, write: &Write<'_>) -> Outcome<Map> {
        self.of(write.schema, write.mark.phase).create(write).await
    }

    async fn update(&self, write: &Write<'_>, old: &Map, remark: bool) -> Outcome {
        self.of(write.schema, write.mark.phase).update(write, old, remark).await
    }

    async fn delete(&self, found: &Found) -> Outcome {
        let phase = found.ownership.mark().map_or(found.schema.phase, |mark| mark.phase);
        self.of(&found.schema, phase).delete(found).await
    }
}
