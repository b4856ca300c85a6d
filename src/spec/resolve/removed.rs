//! Feature gates and admission plugins that the cluster's Kubernetes no longer has. A component refuses to start with one.

use super::report::Report;
use crate::spec::ClusterSpec;

const TABLE: &str = include_str!("../removed.txt");

/// The minor version that removed a `gate` or an `admission` plugin.
fn removed_in(sort: &str, name: &str) -> Option<u64> {
    TABLE.lines().find_map(|line| {
        let (minor, names) = line.strip_prefix(sort)?.split_once(':')?;
        names.split_whitespace().find(|listed| *listed == name).and(minor.trim().parse().ok())
    })
}

fn refuse_if_removed(sort: &str, name: &str, path: &str, cluster: &ClusterSpec, report: &mut Report<'_>) {
    let Ok(version) = semver::Version::parse(&cluster.kubernetes_version) else { return };
    if removed_in(sort, name).is_some_and(|minor| minor <= version.minor) {
        let what = if sort == "gate" { "feature gate" } else { "admission plugin" };
        let message = format!("Kubernetes 1.{} no longer has the {what} `{name}`", version.minor);
        report.unsupported(path, message, "remove it", "the component refuses to start");
    }
}

fn check_gates(section: &str, cluster: &ClusterSpec, report: &mut Report<'_>) {
    let gates = report.written(&format!("{section}.featureGates")).map_or(&[][..], |gates| gates.entries());
    for gate in gates {
        refuse_if_removed("gate", &gate.key, &format!("{section}.featureGates.{}", gate.key), cluster, report);
    }
}

pub fn check(cluster: &ClusterSpec, report: &mut Report<'_>) {
    for section in ["kubelet", "masterKubelet", "kubeAPIServer", "kubeControllerManager", "kubeScheduler", "kubeProxy"]
    {
        check_gates(section, cluster, report);
    }
    for field in ["enableAdmissionPlugins", "appendAdmissionPlugins", "disableAdmissionPlugins"] {
        let path = format!("kubeAPIServer.{field}");
        let plugins = report.written(&path).map_or(&[][..], |plugins| plugins.items());
        for (position, plugin) in plugins.iter().enumerate() {
            let name = plugin.text().unwrap_or_default();
            refuse_if_removed("admission", name, &format!("{path}.{position}"), cluster, report);
        }
    }
}

pub fn check_group(cluster: &ClusterSpec, report: &mut Report<'_>) {
    check_gates("kubelet", cluster, report);
}
