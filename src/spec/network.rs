//! A cluster's subnets, its DNS, and the ways in to its API and bastions.

use crate::spec::clouds::{only_on_aws, only_on_gce};

sections! {
    pub struct Subnet {
        /// What groups call it.
        pub name: String,
        /// Its availability zone.
        pub zone: Option<String>,
        /// On GCE, its region.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(transform = only_on_gce)]
        pub region: Option<String>,
        /// Without it, prov chooses a free range and remembers it.
        pub cidr: Option<String>,
        /// Gives it IPv6 too: `/64#N` is the Nth part of the VPC's range, in hex. In a shared VPC, it can be a range.
        #[serde(rename = "ipv6CIDR")]
        #[schemars(transform = only_on_aws)]
        pub ipv6_cidr: Option<String>,
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub ipv6_number: Option<String>,
        /// A `Utility` subnet is public, and holds NAT gateways and load balancers. `DualStack` is `Private`, with IPv6.
        #[serde(rename = "type")]
        pub kind: Option<SubnetType>,
        /// A subnet that someone else owns.
        pub id: Option<String>,
        /// `nat-…`, `eipalloc-…`, `i-…`, `tgw-…`, `None` for no route to the internet, or `External` for no route table.
        pub egress: Option<String>,
        /// An allocated address for the zone's NAT gateway.
        #[serde(rename = "publicIP")]
        #[schemars(transform = only_on_aws)]
        pub public_ip: Option<String>,
        /// More routes for a private subnet.
        #[schemars(transform = only_on_aws)]
        pub additional_routes: Vec<Route>,
    }

    pub struct Route {
        /// The destination.
        pub cidr: String,
        /// The id of a gateway, a peering, an instance or an interface.
        pub target: String,
    }

    pub struct Topology {
        /// Which records the API gets.
        pub dns: Dns,
        /// Puts a load balancer before the Bastion groups.
        pub bastion: Option<Bastion>,
    }

    pub struct Dns {
        /// The sort of hosted zone. `None` makes no records.
        #[serde(rename = "type")]
        pub kind: Option<DnsType>,
    }

    pub struct Bastion {
        /// A DNS name for the load balancer.
        pub bastion_public_name: Option<String>,
        /// The load balancer's settings.
        pub load_balancer: BastionLoadBalancer,
    }

    pub struct BastionLoadBalancer {
        /// Whether it faces the internet. Default: `Public`.
        #[serde(rename = "type")]
        pub kind: Exposure,
        /// The ids of more security groups for it.
        #[schemars(transform = only_on_aws)]
        pub additional_security_groups: Vec<String>,
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub subnets: Vec<LoadBalancerSubnet>,
    }

    pub struct Api {
        /// Write `{}` to have the API's record name the control plane's own addresses.
        pub dns: Option<Enabled>,
        /// A network load balancer. It is the default when there is no DNS.
        pub load_balancer: Option<LoadBalancer>,
    }

    /// A choice that is made by writing `{}`.
    pub struct Enabled {}

    pub struct LoadBalancer {
        /// prov makes only `Network`.
        #[schemars(transform = only_on_aws)]
        pub class: LoadBalancerClass,
        /// Whether it faces the internet. Default: `Public`.
        #[serde(rename = "type")]
        pub kind: Exposure,
        /// A security group to use in place of its own. prov adds its rules to it.
        #[schemars(transform = only_on_aws)]
        pub security_group_override: Option<String>,
        /// The ids of more security groups for it.
        #[schemars(transform = only_on_aws)]
        pub additional_security_groups: Vec<String>,
        /// Lets each zone send traffic to the others.
        #[schemars(transform = only_on_aws)]
        pub cross_zone_load_balancing: bool,
        /// Port 443 then ends TLS with this certificate, and port 8443 takes client certificates.
        #[schemars(transform = only_on_aws)]
        pub ssl_certificate: Option<String>,
        /// The TLS policy that goes with `sslCertificate`.
        #[schemars(transform = only_on_aws)]
        pub ssl_policy: Option<String>,
        /// Where it stands. Default: one suitable subnet in each zone.
        pub subnets: Vec<LoadBalancerSubnet>,
        /// Where it writes its logs.
        #[schemars(transform = only_on_aws)]
        pub access_log: Option<AccessLog>,
    }

    pub struct LoadBalancerSubnet {
        /// The name of a subnet of the cluster.
        pub name: String,
        /// An Elastic IP address, for a public load balancer.
        #[schemars(transform = only_on_aws)]
        pub allocation_id: Option<String>,
        /// A fixed address, for an internal load balancer.
        #[serde(rename = "privateIPv4Address")]
        #[schemars(transform = only_on_aws)]
        pub private_ipv4_address: Option<String>,
    }

    pub struct AccessLog {
        /// An S3 bucket that exists.
        pub bucket: String,
        /// A folder in it.
        pub bucket_prefix: Option<String>,
    }
}

choices! {
    pub enum SubnetType { #[default] Public, Private, Utility, DualStack }

    pub enum DnsType { #[default] Public, Private, None }

    pub enum Exposure { #[default] Public, Internal }

    pub enum LoadBalancerClass { #[default] Network, Classic }
}

impl Subnet {
    pub fn is_public(&self) -> bool {
        matches!(self.kind, Some(SubnetType::Public | SubnetType::Utility))
    }

    /// Whether the manifest says that it has no route to the internet.
    pub fn is_isolated(&self) -> bool {
        self.egress.as_deref() == Some(super::NO_EGRESS)
    }

    /// Whether prov gives it a route table.
    pub fn is_routed(&self) -> bool {
        self.id.is_none() && self.egress.as_deref() != Some("External")
    }
}

/// The seconds over which GCE's flow logs can sum up a connection. The first is the default.
pub const GCE_FLOW_LOG_INTERVALS: [i32; 6] = [5, 30, 60, 300, 600, 900];
