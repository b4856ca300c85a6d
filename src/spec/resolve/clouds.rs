//! The fields that only one cloud honours. On the other, each is refused by name.

use serde_json::Value as Json;

use crate::spec::decode::FOREIGN;
use crate::spec::{ClusterSpec, ManifestKind};

/// Paths inside `spec`. They pass through lists.
const AWS_CLUSTER: &str = "DisableSubnetTags additionalNetworkCIDRs additionalPolicies api.loadBalancer.accessLog
    api.loadBalancer.additionalSecurityGroups api.loadBalancer.class api.loadBalancer.crossZoneLoadBalancing
    api.loadBalancer.securityGroupOverride api.loadBalancer.sslCertificate api.loadBalancer.sslPolicy
    api.loadBalancer.subnets.allocationId api.loadBalancer.subnets.privateIPv4Address
    authentication.aws awsLoadBalancerController certManager.hostedZoneIDs
    cloudConfig.awsEBSCSIDriver clusterAutoscaler.awsUseStaticInstanceList egressProxy prov.enabledMetrics
    etcdClusters.etcdMembers.volumeIops etcdClusters.etcdMembers.volumeThroughput externalPolicies
    iam.permissionsBoundary iam.serviceAccountExternalPermissions
    iam.useServiceAccountExternalPermissions karpenter networking.amazonvpc nodeTerminationHandler podIdentityWebhook
    serviceAccountIssuerDiscovery
    sshKeyName subnets.additionalRoutes subnets.ipv6CIDR subnets.publicIP
    topology.bastion.loadBalancer.additionalSecurityGroups warmPool";
const AWS_GROUP: &str = "additionalSecurityGroups prov.enabledMetrics capacityRebalance compressUserData
    cpuCredits detailedInstanceMonitoring externalLoadBalancers iam instanceMetadata instanceProtection
    maxInstanceLifetime maxPrice mixedInstancesPolicy rootVolumeIops rootVolumeOptimization rootVolumeThroughput
    securityGroupOverride suspendProcesses tenancy volumeMounts volumes warmPool";
const GCE_CLUSTER: &str = "cloudConfig.gceServiceAccount cloudConfig.gcpPDCSIDriver project subnets.region";
const GCE_GROUP: &str = "gcpProvisioningModel guestAccelerators";

fn property<'a>(schema: &'a mut Json, name: &str) -> Option<&'a mut Json> {
    let object = if schema.get("items").is_some() { &mut schema["items"] } else { schema };
    object.get_mut("properties")?.get_mut(name)
}

/// The schema of a manifest's spec, with the other cloud's fields marked for the decoder.
pub fn narrow(mut schema: Json, kind: ManifestKind, is_gce: bool) -> Json {
    let (paths, cloud) = match (kind, is_gce) {
        (ManifestKind::Cluster, true) => (AWS_CLUSTER, "AWS"),
        (ManifestKind::Cluster, false) => (GCE_CLUSTER, "GCE"),
        (_, true) => (AWS_GROUP, "AWS"),
        (_, false) => (GCE_GROUP, "GCE"),
    };
    for path in paths.split_whitespace() {
        if let Some(field) = path.split('.').try_fold(&mut schema, property) {
            field[FOREIGN] = cloud.into();
        }
    }
    schema
}

impl ClusterSpec {
    pub fn is_on_gce(&self) -> bool {
        self.cloud_provider.as_deref() == Some("gce")
    }
}
