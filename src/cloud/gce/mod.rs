//! Google Compute Engine, through its REST APIs. Each kind is registered in [`kinds`].

mod balancing;
mod client;
mod compute;
mod dns;
mod endpoints;
mod fault;
mod foreign;
mod iam;
mod json;
mod kind;
mod marks;
mod network;
mod operations;
mod platform;
mod rights;
mod state_store;
mod storage;
mod terraform;
mod workloads;

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
pub use client::Gce;
pub use endpoints::Endpoints;
use kind::{Operations, Registered, register};
pub use platform::Google;

use crate::resource::{Catalog, Cloud, Fault, Found, Outcome, Query, Schema, Write};
use crate::value::Map;

fn kinds() -> &'static [Registered] {
    static KINDS: LazyLock<Vec<Registered>> = LazyLock::new(|| {
        vec![
            register::<iam::account::ServiceAccount>(),
            register::<iam::shared_account::SharedAccount>(),
            register::<network::vpc::Network>(),
            register::<network::subnet::Subnet>(),
            register::<network::firewall::Firewall>(),
            register::<network::router::Router>(),
            register::<network::holder::Holder>(),
            register::<compute::address::Address>(),
            register::<compute::disk::Disk>(),
            register::<compute::image::Image>(),
            register::<compute::template::Template>(),
            register::<compute::group::Group>(),
            register::<balancing::health_check::HealthCheck>(),
            register::<balancing::backend_service::BackendService>(),
            register::<balancing::forwarding_rule::ForwardingRule>(),
            register::<workloads::ServiceBalancer>(),
            register::<workloads::Route>(),
            register::<dns::Zone>(),
            register::<dns::Record>(),
            register::<storage::bucket::Bucket>(),
            register::<storage::access::Access>(),
            register::<storage::object::Object>(),
            register::<storage::files::ManagedFile>(),
            register::<storage::files::Folder>(),
            register::<storage::tenant::Tenant>(),
        ]
    });
    &KINDS
}

pub fn catalog() -> Catalog {
    Catalog {
        schemas: kinds().iter().map(|(schema, _)| schema.clone()).collect(),
        unused_kops_types: &["HTTPHealthcheck", "Instance", "PoolHealthCheck", "TargetPool"],
    }
}

fn operations(kind: &str) -> Outcome<&'static dyn Operations> {
    let registered = kinds().iter().find(|(known, _)| known.kind == kind);
    registered.map(|(_, operations)| &**operations).ok_or_else(|| Fault::fatal(format!("GCE has no `{kind}`")))
}

#[async_trait]
impl Cloud for Gce {
    async fn list(&self, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>> {
        let mut listed = operations(schema.kind)?.list(self, schema, query).await?;
        if query.seeks_foreign {
            for found in &mut listed {
                foreign::inspect(self, query, found).await?;
            }
        }
        Ok(listed)
    }

    async fn create(&self, write: &Write<'_>) -> Outcome<Map> {
        operations(write.schema.kind)?.create(self, write).await
    }

    async fn update(&self, write: &Write<'_>, old: &Map, remark: bool) -> Outcome {
        match write.unwanted {
            Some(addition) => foreign::remove(self, addition).await,
            None => operations(write.schema.kind)?.update(self, write, old, remark).await,
        }
    }

    async fn delete(&self, found: &Found) -> Outcome {
        match found.tagged_resource() {
            Some((kind, values)) => operations(kind)?.release(self, values).await,
            None => operations(found.schema.kind)?.delete(self, found).await,
        }
    }
}
