//! What prov knows of the kops fields that it has no type for.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::yaml::{Data, Node};

static FIELDS: LazyLock<HashMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let lines = include_str!("kops_fields.txt").lines().filter(|line| !line.starts_with('#'));
    lines
        .filter_map(|line| line.split_once(':'))
        .map(|(path, names)| (path, names.split_whitespace().collect()))
        .collect()
});

/// Values that ask for what prov does anyway.
const DONE_ANYWAY: &[(&str, &[&str])] = &[
    ("Cluster.spec.api.loadBalancer.useForInternalApi", &["false"]),
    ("Cluster.spec.authorization.rbac", &["{}"]),
    ("Cluster.spec.channel", &["stable"]),
    ("Cluster.spec.cloudConfig.awsEBSCSIDriver.enabled", &["true"]),
    ("Cluster.spec.cloudControllerManager.cloudProvider", &["aws", "gce"]),
    ("Cluster.spec.cloudControllerManager.leaderElection.leaderElect", &["true"]),
    ("Cluster.spec.cloudControllerManager.useServiceAccountCredentials", &["true"]),
    ("Cluster.spec.clusterDNSDomain", &["cluster.local"]),
    ("Cluster.spec.containerRuntime", &["containerd"]),
    ("Cluster.spec.containerd.runc.version", &["1.3.5"]),
    ("Cluster.spec.containerd.skipInstall", &["false"]),
    ("Cluster.spec.containerd.version", &["2.1.7"]),
    ("Cluster.spec.etcdClusters.enableEtcdTLS", &["true"]),
    ("Cluster.spec.etcdClusters.enableTLSAuth", &["true"]),
    ("Cluster.spec.iam.legacy", &["false"]),
    ("Cluster.spec.isolateMasters", &["false"]),
    ("Cluster.spec.kubeAPIServer.allowPrivileged", &["true"]),
    ("Cluster.spec.kubeAPIServer.authorizationMode", &["Node,RBAC"]),
    ("Cluster.spec.kubeControllerManager.cloudProvider", &["external"]),
    ("Cluster.spec.kubeControllerManager.useServiceAccountCredentials", &["true"]),
    ("Cluster.spec.kubeDNS.provider", &["CoreDNS"]),
    ("Cluster.spec.kubelet.anonymousAuth", &["false"]),
    ("Cluster.spec.kubelet.authenticationTokenWebhook", &["true"]),
    ("Cluster.spec.kubelet.authorizationMode", &["Webhook"]),
    ("Cluster.spec.kubelet.cgroupDriver", &["systemd"]),
    ("Cluster.spec.metricsServer.insecure", &["true"]),
    ("Cluster.spec.networking.flannel.backend", &["vxlan"]),
    // kops no longer reads these two: the subnets' types decide.
    ("Cluster.spec.topology.masters", &["public", "private"]),
    ("Cluster.spec.topology.nodes", &["public", "private"]),
    ("Cluster.spec.useHostCertificates", &["false"]),
    // A pool always has its hook, and `false` only says that the manifest needs none of its own.
    ("Cluster.spec.warmPool.enableLifecycleHook", &["true", "false"]),
    ("InstanceGroup.spec.instanceInterruptionBehavior", &["terminate"]),
    ("InstanceGroup.spec.manager", &["CloudGroup"]),
    ("InstanceGroup.spec.rootVolumeDeleteOnTermination", &["true"]),
    ("InstanceGroup.spec.warmPool.enableLifecycleHook", &["true", "false"]),
];

/// What a cluster gets without a field, where that is more than nothing. A path stands for all that start with it.
const WITHOUT: &[(&str, &str)] = &[
    ("Cluster.spec.authorization", "requests are authorized by RBAC"),
    ("Cluster.spec.containerd.version", "machines get the pinned release"),
    ("Cluster.spec.etcdClusters.version", "etcd has the version that kubeadm names"),
    ("Cluster.spec.externalDns", "prov writes the API's records, and none for services or ingresses"),
    ("Cluster.spec.kubeDNS", "CoreDNS runs with kubeadm's settings"),
    ("Cluster.spec.metricsServer.insecure", "it does not verify the kubelets' certificates"),
    ("Cluster.spec.networking.amazonvpc.", "it has no effect"),
    ("Cluster.spec.networking.calico.", "it has no effect"),
    ("Cluster.spec.networking.cilium.", "it has no effect"),
    ("Cluster.spec.networking.kindnet.", "it has no effect"),
    ("Cluster.spec.networking.cni.", "it has no effect"),
    ("Cluster.spec.networking.flannel.", "Flannel runs with upstream's settings"),
    ("Cluster.spec.networking.", "no pod network is installed, and nodes are not ready until you install one"),
    ("Cluster.spec.nodeProblemDetector", "the detector is not installed"),
    ("Cluster.spec.snapshotController", "the snapshot controller is not installed"),
    ("InstanceGroup.spec.instanceInterruptionBehavior", "an interrupted spot machine is terminated"),
];

pub fn without(path: &str) -> &'static str {
    WITHOUT.iter().find(|(start, _)| path.starts_with(start)).map_or("it has no effect", |(_, effect)| effect)
}

/// The fields that kops has in the object at a path such as `Cluster.spec.api`.
pub fn fields(path: &str) -> Option<&'static [&'static str]> {
    FIELDS.get(path).map(Vec::as_slice)
}

/// Whether the value of a real kops field asks for nothing, or for what prov does anyway.
pub fn is_done_anyway(path: &str, node: &Node) -> bool {
    let written = match &node.data {
        Data::Scalar { text, .. } if text.is_empty() || node.is_null() => return true,
        Data::List(items) => return items.is_empty(),
        Data::Map(entries) if entries.is_empty() => "{}",
        // An addon that is switched off.
        Data::Map(_) => {
            let has_switch = fields(path).is_some_and(|names| names.contains(&"enabled"));
            return has_switch && !is_on_by_default(path) && node.get("enabled").and_then(Node::flag) == Some(false);
        }
        Data::Scalar { text, .. } => node.flag().map_or(text.as_str(), |flag| if flag { "true" } else { "false" }),
    };
    done_anyway(path).is_some_and(|values| values.iter().any(|value| value.eq_ignore_ascii_case(written)))
}

pub fn done_anyway(path: &str) -> Option<&'static [&'static str]> {
    // Every kubelet has the same fixed settings.
    let others = ["Cluster.spec.masterKubelet.", "InstanceGroup.spec.kubelet."];
    let field = others.iter().find_map(|section| path.strip_prefix(section));
    let path = field.map_or(path.to_owned(), |field| format!("Cluster.spec.kubelet.{field}"));
    DONE_ANYWAY.iter().find(|(known, _)| *known == path).map(|(_, values)| *values)
}

fn is_on_by_default(path: &str) -> bool {
    path == "Cluster.spec.cloudConfig.awsEBSCSIDriver"
}

/// Whether some field inside the object can be honoured, so that its fields are judged one by one.
pub fn is_partly_done(path: &str) -> bool {
    DONE_ANYWAY.iter().any(|(known, _)| known.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')))
}
