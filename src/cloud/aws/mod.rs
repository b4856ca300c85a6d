//! AWS, through the official SDK. Each kind is one file, registered in [`kinds`].

mod balancing;
mod clients;
mod compute;
mod dns;
mod ec2;
mod escalation;
mod events;
mod fault;
mod iam;
mod karpenter;
mod kind;
mod kops;
mod network;
mod parameters;
mod permissions;
mod platform;
mod preflight;
pub mod quotas;
pub mod rights;
mod risks;
mod role;
mod state_store;
mod storage;
pub mod terraform;

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
pub use clients::{Aws, partition};
pub use compute::fleet::Groups;
use kind::{Operations, register};
pub use platform::Amazon;
pub use state_store::S3Store;

use crate::resource::{Catalog, Cloud, Fault, Found, Outcome, Query, Schema, Write};
use crate::value::Map;

type Registered = (Arc<Schema>, Box<dyn Operations>);

fn kinds() -> &'static [Registered] {
    static KINDS: LazyLock<Vec<Registered>> = LazyLock::new(|| {
        vec![
            register::<iam::role::Role>(),
            register::<iam::instance_profile::InstanceProfile>(),
            register::<iam::policy::Policy>(),
            register::<iam::oidc_provider::OidcProvider>(),
            register::<network::vpc::Vpc>(),
            register::<network::vpc_cidr::VpcCidr>(),
            register::<network::subnet::Subnet>(),
            register::<network::subnet_tags::SubnetTags>(),
            register::<network::internet_gateway::InternetGateway>(),
            register::<network::egress_gateway::EgressGateway>(),
            register::<network::route_table::RouteTable>(),
            register::<network::routes::Routes>(),
            register::<network::address::Address>(),
            register::<network::nat_gateway::NatGateway>(),
            register::<network::security_group::SecurityGroup>(),
            register::<network::rules::Rules>(),
            register::<network::reference::Reference>(),
            register::<network::holder::Holder>(),
            register::<compute::key_pair::KeyPair>(),
            register::<compute::image::Image>(),
            register::<compute::launch_template::LaunchTemplate>(),
            register::<compute::autoscaling_group::AutoscalingGroup>(),
            register::<compute::volume::Volume>(),
            register::<compute::network_interface::NetworkInterface>(),
            register::<karpenter::node_pool::NodePool>(),
            register::<karpenter::instance::KarpenterInstance>(),
            register::<balancing::load_balancer::LoadBalancer>(),
            register::<balancing::target_group::TargetGroup>(),
            register::<balancing::listener::Listener>(),
            register::<balancing::classic::ClassicLoadBalancer>(),
            register::<dns::hosted_zone::HostedZone>(),
            register::<dns::zone_association::ZoneAssociation>(),
            register::<dns::record::DnsRecord>(),
            register::<storage::bucket::Bucket>(),
            register::<storage::object::Object>(),
            register::<storage::managed_file::ManagedFile>(),
            register::<storage::folder::Folder>(),
            register::<storage::published_file::PublishedFile>(),
            register::<storage::tenant::Tenant>(),
            register::<events::queue::Queue>(),
            register::<events::rule::EventRule>(),
        ]
    });
    &KINDS
}

pub fn catalog() -> Catalog {
    Catalog {
        schemas: kinds().iter().map(|(schema, _)| schema.clone()).collect(),
        unused_kops_types: &[
            "AutoscalingLifecycleHook",
            "DHCPOptions",
            "Instance",
            "VPCDHCPOptionsAssociation",
            "WarmPool",
        ],
    }
}

fn operations(kind: &str) -> Outcome<&'static dyn Operations> {
    let registered = kinds().iter().find(|(known, _)| known.kind == kind);
    registered.map(|(_, operations)| &**operations).ok_or_else(|| Fault::fatal(format!("AWS has no `{kind}`")))
}

#[async_trait]
impl Cloud for Aws {
    async fn list(&self, schema: &Arc<Schema>, query: &Query) -> Outcome<Vec<Found>> {
        operations(schema.kind)?.list(self, schema, query).await
    }

    async fn create(&self, write: &Write<'_>) -> Outcome<Map> {
        operations(write.schema.kind)?.create(self, write).await
    }

    async fn update(&self, write: &Write<'_>, old: &Map, remark: bool) -> Outcome {
        operations(write.schema.kind)?.update(self, write, old, remark).await
    }

    async fn delete(&self, found: &Found) -> Outcome {
        match found.tagged_resource().zip(found.ownership.mark()) {
            Some(((kind, values), mark)) => operations(kind)?.release(self, values, &mark.cluster).await,
            None => operations(found.schema.kind)?.delete(self, found).await,
        }
    }
}
