//! Which changes use which of a kind's IAM actions. An action that is not listed here goes by its name, in `calls.rs`.

use Certainty::{Maybe, Surely};
use When::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The change fails without it.
    Surely,
    /// That depends on what a plan does not show, or the apply can go on without it.
    Maybe,
}

/// Something that a change does. Those with a text name a field.
#[derive(Debug, Clone, Copy)]
pub enum When {
    Always,
    Created,
    /// Created or updated.
    Written,
    Deleted,
    /// The ownership tags or the user's are written again.
    Retagged,
    /// An update changes the field.
    Changed(&'static str),
    /// An update does more than change the field.
    ChangedBeyond(&'static str),
    /// An update gives the field something that it lacked. A create sends the field along.
    Extended(&'static str),
    /// An update puts another value in the place of the field's, or of one of its keys'.
    Replaced(&'static str),
    /// A create or an update gives the field its first value.
    Filled(&'static str),
    /// A create or an update gives the field a value, an item or a key that it lacked.
    Gains(&'static str),
    /// An update takes one away.
    Loses(&'static str),
    /// The resource is deleted while the field has a value.
    Held(&'static str),
    /// As `Gains` and `Loses`, for a security group's rules in one direction.
    GainsRule {
        egress: bool,
    },
    LosesRule {
        egress: bool,
    },
    /// An update puts this setting back to its default.
    Drifted(&'static str),
}

/// An action without its service, and the changes of which any one uses it.
pub type Use = (&'static str, Certainty, &'static [When]);

/// Strict drift removes what others have added.
const FOREIGN: When = Changed(crate::resource::FOREIGN);
const DEFAULTS: When = Changed("non_default_settings");

/// The changes for which UpdateAutoScalingGroup is called. AWS then tries the template with the caller's permissions.
const GROUP_SETTINGS: &[When] = &[
    Changed("launch_template"),
    Changed("pinned_version"),
    Changed("subnets"),
    Changed("min_size"),
    Changed("max_size"),
    Changed("mix"),
    Changed("capacity_rebalance"),
    Changed("protect_from_scale_in"),
    Changed("max_instance_lifetime"),
    DEFAULTS,
];

const GROUP: &[Use] = &[
    ("UpdateAutoScalingGroup", Surely, GROUP_SETTINGS),
    ("RunInstances", Surely, GROUP_SETTINGS),
    ("RunInstances", Surely, &[Created]),
    ("PassRole", Surely, GROUP_SETTINGS),
    ("PassRole", Surely, &[Created]),
    ("CreateTags", Maybe, GROUP_SETTINGS),
    ("CreateTags", Maybe, &[Created]),
    ("CreateOrUpdateTags", Surely, &[Created, Retagged, Changed("passes_notes_on")]),
    ("DeleteTags", Surely, &[Loses("tags")]),
    ("DeleteTags", Maybe, &[Loses("hooks")]),
    ("AttachLoadBalancerTargetGroups", Surely, &[Extended("target_groups")]),
    ("DetachLoadBalancerTargetGroups", Surely, &[Loses("target_groups")]),
    ("AttachLoadBalancers", Surely, &[Extended("classic_load_balancers")]),
    ("DetachLoadBalancers", Surely, &[Loses("classic_load_balancers")]),
    ("SuspendProcesses", Surely, &[Gains("suspended_processes")]),
    ("ResumeProcesses", Surely, &[Loses("suspended_processes")]),
    // A cluster goes without the metrics and the hook that only a default asks for, if they are denied.
    ("EnableMetricsCollection", Maybe, &[Gains("metrics")]),
    ("PutLifecycleHook", Maybe, &[Gains("hooks")]),
    ("DisableMetricsCollection", Surely, &[Loses("metrics")]),
    ("DeleteLifecycleHook", Maybe, &[Loses("hooks")]),
    ("PutWarmPool", Surely, &[Gains("warm_pool")]),
    ("DeleteWarmPool", Surely, &[Loses("warm_pool")]),
    ("TerminateInstances", Surely, &[Held("instances")]),
    ("TerminateInstances", Maybe, &[Deleted]),
    ("DescribeInstances", Surely, &[Deleted]),
    ("CreateServiceLinkedRole", Maybe, &[Created]),
    // Only a roll makes these calls.
    ("DetachInstances", Maybe, &[]),
    ("TerminateInstanceInAutoScalingGroup", Maybe, &[]),
];

const ROLE: &[Use] = &[
    ("UpdateAssumeRolePolicy", Surely, &[Changed("trust")]),
    ("PutRolePermissionsBoundary", Surely, &[Extended("permissions_boundary")]),
    ("DeleteRolePermissionsBoundary", Surely, &[Loses("permissions_boundary")]),
    ("PutRolePolicy", Surely, &[Gains("policy"), Gains("additional_policy")]),
    (
        "DeleteRolePolicy",
        Surely,
        &[Loses("policy"), Loses("additional_policy"), Held("policy"), Held("additional_policy")],
    ),
    ("DeleteRolePolicy", Maybe, &[Deleted, FOREIGN]),
    ("DetachRolePolicy", Maybe, &[FOREIGN]),
    ("AttachRolePolicy", Surely, &[Gains("attached_policies")]),
    ("DetachRolePolicy", Surely, &[Loses("attached_policies"), Held("attached_policies")]),
];

const RULES: &[Use] = &[
    ("AuthorizeSecurityGroupIngress", Surely, &[GainsRule { egress: false }]),
    // A new group already lets everything out.
    ("AuthorizeSecurityGroupEgress", Maybe, &[GainsRule { egress: true }]),
    ("RevokeSecurityGroupIngress", Surely, &[LosesRule { egress: false }]),
    ("RevokeSecurityGroupIngress", Maybe, &[Deleted, FOREIGN]),
    ("RevokeSecurityGroupEgress", Surely, &[LosesRule { egress: true }]),
    ("RevokeSecurityGroupEgress", Maybe, &[Deleted, FOREIGN]),
    ("CreateTags", Surely, &[GainsRule { egress: false }]),
    ("CreateTags", Maybe, &[Written]),
    ("DeleteTags", Maybe, &[Loses("rules"), Deleted]),
];

const LOAD_BALANCER: &[Use] = &[
    ("SetSubnets", Surely, &[Changed("subnets")]),
    ("DescribeNetworkInterfaces", Maybe, &[Changed("subnets")]),
    (
        "SetSecurityGroups",
        Surely,
        &[Changed("security_groups"), Drifted("EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic")],
    ),
    ("SetIpAddressType", Surely, &[Drifted("IpAddressType")]),
    (
        "ModifyLoadBalancerAttributes",
        Surely,
        &[Gains("cross_zone"), Gains("log_bucket"), Changed("cross_zone"), Changed("log_bucket")],
    ),
    ("ModifyLoadBalancerAttributes", Maybe, &[Changed("log_prefix")]),
    ("CreateServiceLinkedRole", Maybe, &[Created]),
    ("DescribeAccountAttributes", Maybe, &[Created]),
    ("DescribeInternetGateways", Maybe, &[Created]),
];

const TARGET_GROUP: &[Use] = &[
    (
        "ModifyTargetGroup",
        Surely,
        &[
            Changed("health_interval"),
            Changed("health_threshold"),
            Changed("health_port"),
            Drifted("HealthCheckProtocol"),
            Drifted("UnhealthyThresholdCount"),
        ],
    ),
    (
        "ModifyTargetGroupAttributes",
        Surely,
        &[
            Changed("preserve_client_ip"),
            Changed("deregistration_delay"),
            Changed("proxy_protocol"),
            Drifted("load_balancing.cross_zone.enabled"),
        ],
    ),
    ("ModifyTargetGroupAttributes", Maybe, &[Created]),
];

const BUCKET: &[Use] = &[
    ("TagResource", Surely, &[Created]),
    ("PutBucketTagging", Surely, &[Changed("tags")]),
    ("PutBucketTagging", Maybe, &[Written]),
    ("PutBucketPublicAccessBlock", Surely, &[Gains("block_public_access"), Changed("block_public_access")]),
    ("PutBucketPolicy", Maybe, &[FOREIGN]),
    ("DeleteBucketPolicy", Maybe, &[FOREIGN]),
    ("ListBucketVersions", Surely, &[Deleted]),
    ("DeleteObject", Maybe, &[Deleted]),
    ("DeleteObjectVersion", Maybe, &[Deleted]),
];

const FILE: &[Use] = &[
    ("PutObject", Surely, &[Written]),
    ("PutObjectAcl", Surely, &[Written]),
    ("PutObjectTagging", Surely, &[Written]),
    ("TerminateInstances", Maybe, &[Deleted]),
];

/// A claim stands in a tag of the resource that this one is a part of.
const CLAIM_WRITTEN: Use = ("CreateTags", Surely, &[Created, Retagged]);
const CLAIM_REMOVED: Use = ("DeleteTags", Surely, &[Deleted]);

pub fn of_kind(kind: &str) -> &'static [Use] {
    match kind {
        "aws.iam_role" => ROLE,
        "aws.instance_profile" => &[
            ("AddRoleToInstanceProfile", Surely, &[Gains("role")]),
            ("PassRole", Surely, &[Gains("role")]),
            ("RemoveRoleFromInstanceProfile", Surely, &[Loses("role"), Replaced("role"), Held("role")]),
        ],
        "aws.oidc_provider" => &[
            ("AddClientIDToOpenIDConnectProvider", Surely, &[Extended("audiences")]),
            ("RemoveClientIDFromOpenIDConnectProvider", Surely, &[Loses("audiences"), FOREIGN]),
        ],
        "aws.vpc" => &[
            ("ModifyVpcAttribute", Surely, &[Gains("dns_hostnames"), Changed("dns_hostnames"), Changed("dns_support")]),
            ("ModifyVpcAttribute", Maybe, &[Created]),
            ("AssociateVpcCidrBlock", Surely, &[Gains("ipv6")]),
            ("DisassociateVpcCidrBlock", Surely, &[Loses("ipv6")]),
        ],
        "aws.vpc_cidr" => &[("DisassociateVpcCidrBlock", Surely, &[Deleted]), CLAIM_WRITTEN, CLAIM_REMOVED],
        "aws.subnet" => &[
            ("ModifySubnetAttribute", Surely, &[Gains("assigns_public_ips"), Changed("assigns_public_ips"), DEFAULTS]),
            ("AssociateSubnetCidrBlock", Surely, &[Gains("ipv6_number"), Gains("ipv6_cidr")]),
            ("DisassociateSubnetCidrBlock", Maybe, &[Changed("ipv6_number"), Changed("ipv6_cidr")]),
            ("AssociateRouteTable", Surely, &[Filled("route_table")]),
            ("ReplaceRouteTableAssociation", Surely, &[Replaced("route_table")]),
        ],
        "aws.subnet_tags" => {
            &[("CreateTags", Surely, &[Written]), ("DeleteTags", Maybe, &[Loses("discovery")]), CLAIM_REMOVED]
        }
        "aws.internet_gateway" => &[
            ("AttachInternetGateway", Surely, &[Gains("vpc")]),
            ("DetachInternetGateway", Surely, &[Replaced("vpc"), Held("vpc")]),
        ],
        "aws.route_table" => &[("DisassociateRouteTable", Maybe, &[Deleted])],
        "aws.routes" => &[
            ("CreateRoute", Surely, &[Gains("routes")]),
            ("ReplaceRoute", Surely, &[Replaced("routes")]),
            ("DeleteRoute", Surely, &[Loses("routes"), FOREIGN]),
            ("DeleteRoute", Maybe, &[Deleted]),
            CLAIM_WRITTEN,
            CLAIM_REMOVED,
        ],
        "aws.address" => {
            &[("AssociateAddress", Surely, &[Gains("interface")]), ("DisassociateAddress", Maybe, &[Deleted])]
        }
        "aws.security_group" => &[
            ("DescribeSecurityGroupRules", Maybe, &[Deleted]),
            ("RevokeSecurityGroupIngress", Maybe, &[Deleted]),
            ("RevokeSecurityGroupEgress", Maybe, &[Deleted]),
        ],
        "aws.security_group_rules" => RULES,
        "aws.launch_template" => &[
            ("CreateLaunchTemplateVersion", Surely, &[ChangedBeyond("tags")]),
            ("CreateLaunchTemplateVersion", Maybe, &[Retagged]),
        ],
        "aws.autoscaling_group" => GROUP,
        "aws.volume" => &[
            (
                "ModifyVolume",
                Surely,
                &[Changed("size"), Changed("volume_type"), Changed("iops"), Changed("throughput")],
            ),
            ("ModifyInstanceAttribute", Surely, &[DEFAULTS]),
        ],
        "aws.network_interface" => {
            &[("ModifyNetworkInterfaceAttribute", Surely, &[Changed("security_groups"), DEFAULTS])]
        }
        "aws.karpenter_instance" => &[("TerminateInstances", Surely, &[Deleted])],
        "aws.classic_load_balancer" => &[("DeleteLoadBalancer", Surely, &[Deleted])],
        "aws.load_balancer" => LOAD_BALANCER,
        "aws.target_group" => TARGET_GROUP,
        "aws.listener" => &[(
            "ModifyListener",
            Surely,
            &[Changed("target_group"), Changed("certificate"), Changed("tls_policy"), DEFAULTS],
        )],
        "aws.zone_association" => {
            &[("DisassociateVPCFromHostedZone", Maybe, &[Deleted]), ("ChangeResourceRecordSets", Surely, &[Always])]
        }
        "aws.dns_record" => &[("ChangeResourceRecordSets", Surely, &[Always])],
        "aws.bucket" => BUCKET,
        "aws.object" | "aws.managed_file" | "aws.folder" | "aws.published_file" | "aws.node_pool" => FILE,
        "aws.queue" => &[("SetQueueAttributes", Surely, &[Changed("retention"), Changed("policy"), DEFAULTS])],
        "aws.event_rule" => &[
            ("PutRule", Surely, &[Created, Changed("pattern"), Changed("disabled")]),
            ("PutTargets", Surely, &[Gains("target"), DEFAULTS]),
            ("RemoveTargets", Surely, &[Held("target")]),
        ],
        _ => &[],
    }
}
