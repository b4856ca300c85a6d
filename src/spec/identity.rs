//! How people and pods prove who they are to the cluster and to AWS.

use std::collections::BTreeMap;

use super::Storage;
use crate::spec::clouds::only_on_aws;

sections! {
    pub struct IssuerDiscovery {
        /// `s3://BUCKET/PATH`, where prov publishes the keys that sign service-account tokens.
        pub discovery_store: Option<String>,
        /// Registers the issuer with IAM, so that roles can trust its tokens.
        #[serde(rename = "enableAWSOIDCProvider")]
        pub enable_aws_oidc_provider: bool,
        /// The audiences that IAM takes besides `amazonaws.com`.
        pub additional_audiences: Vec<String>,
        /// `discoveryStore`, split.
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub storage: Option<Storage>,
        /// The address that tokens name.
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub issuer: Option<String>,
        /// The bucket's region, if the issuer is the store's own address in S3.
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub public_region: Option<String>,
    }

    pub struct ServiceAccountRights {
        /// The service account's name.
        pub name: String,
        /// Its namespace, in which `*` stands for any text.
        pub namespace: String,
        /// What its role may do.
        pub aws: RoleRights,
    }

    pub struct RoleRights {
        /// Managed policies to attach.
        #[serde(rename = "policyARNs")]
        pub policy_arns: Vec<String>,
        /// Policy statements, as a JSON list.
        pub inline_policy: Option<String>,
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub statements: Vec<serde_json::Value>,
    }

    pub struct Authentication {
        /// Lets IAM users and roles in, through the AWS IAM Authenticator.
        #[schemars(transform = only_on_aws)]
        pub aws: Option<Authenticator>,
    }

    pub struct Authenticator {
        /// Where mappings come from, in order: `CRD`, `EKSConfigMap` or `MountedFile`, the default, which is your config map `aws-iam-authenticator`.
        pub backend_mode: Option<String>,
        /// What clients' tokens must name. Default: the cluster's name, or what the mounted file says.
        #[serde(rename = "clusterID")]
        pub cluster_id: Option<String>,
        /// Who an IAM identity is in the cluster. They need the `CRD` backend.
        pub identity_mappings: Vec<IdentityMapping>,
        /// Its image, in place of the pinned one.
        pub image: Option<String>,
        /// The processor time that its pod asks for. Default: `10m`.
        pub cpu_request: Option<String>,
        /// The most processor time that it may use.
        pub cpu_limit: Option<String>,
        /// The memory that its pod asks for. Default: `20Mi`.
        pub memory_request: Option<String>,
        /// The most memory that it may use.
        pub memory_limit: Option<String>,
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub resources: BTreeMap<String, BTreeMap<String, String>>,
    }

    pub struct IdentityMapping {
        /// The ARN of a role or a user.
        pub arn: String,
        /// Its name in the cluster.
        pub username: String,
        /// Its groups there.
        pub groups: Vec<String>,
    }
}
