//! Google Compute Engine, through its REST APIs. Each kind is registered in [`KINDS`].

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

use std::sync::LazyLock;

use async_trait::async_trait;
pub use client::Gce;
pub use endpoints::Endpoints;
pub use platform::Google;

use super::kind::Client;
use super::registry::{Registry, register};
use crate::resource::{Catalog, Marking, Outcome};

static KINDS: LazyLock<Registry<Gce>> = LazyLock::new(|| {
    Registry(vec![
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
        register::<storage::kms_key::KmsKey>(),
        register::<storage::bucket::Bucket>(),
        register::<storage::access::Access>(),
        register::<storage::object::Object>(),
        register::<storage::files::ManagedFile>(),
        register::<storage::files::Folder>(),
        register::<storage::tenant::Tenant>(),
    ])
});

pub fn catalog() -> Catalog {
    Catalog {
        schemas: KINDS.schemas(),
        unused_kops_types: &["HTTPHealthcheck", "Instance", "PoolHealthCheck", "TargetPool"],
    }
}

#[async_trait]
impl Client for Gce {
    const NAME: &'static str = "Google Cloud";
    /// Names are unique and reads of them do not lag, so no create can make a duplicate.
    const MARKING: Marking = Marking::Claim;

    type Permissions = rights::Permissions;

    fn kinds() -> &'static Registry<Self> {
        &KINDS
    }

    async fn await_operation(&self, path: &str) -> Outcome {
        self.settle(path).await?;
        Ok(())
    }

    async fn delete_at(&self, _kind: &str, path: &str) -> Outcome {
        self.remove(path).await
    }
}
