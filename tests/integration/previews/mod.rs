//! What a reviewer can tell from a preview.

mod everyday;
mod machines;
mod risks;
mod secrets;

use crate::support::*;

const AUDIT_POLICY: &str = "apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: None
  users: [system:kube-proxy]
- level: Metadata
  resources: [{group: '', resources: [secrets]}]
- level: Request
";

/// With audit logging, and two groups of nodes.
fn audited(mut manifest: Manifest) -> Manifest {
    let policy = "/srv/kubernetes/audit.yaml";
    manifest.spec["kubeAPIServer"] = json!({"auditPolicyFile": policy, "auditLogPath": "/var/log/audit.log"});
    manifest.spec["fileAssets"] =
        json!([{"name": "audit", "path": policy, "roles": ["ControlPlane"], "content": AUDIT_POLICY}]);
    manifest.groups["batch"] = manifest.groups["nodes"].clone();
    manifest
}

fn edited(manifest: &Manifest, edit: impl FnOnce(&mut Manifest)) -> Manifest {
    let mut copy = manifest.clone();
    edit(&mut copy);
    copy
}

/// Each as `danger subject: detail`.
fn risks_of(document: &Json) -> Vec<String> {
    let line = |risk: &Json| format!("{} {}: {}", text(&risk["danger"]), text(&risk["subject"]), text(&risk["detail"]));
    items(&document["risks"]).iter().map(line).collect()
}
