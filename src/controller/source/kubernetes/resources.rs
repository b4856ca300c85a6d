//! The custom resources: their definitions, and the manifests that they stand for.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value as Json, json};

use crate::controller::source::{Desired, Object, Removal, first_error};
use crate::controller::status::{Leave, Stage, Status};
use crate::diag::Source;
use crate::names::STACK;
use crate::spec::{API_VERSION, CLUSTER_LABEL, ManifestKind, OWN_API_VERSION, parse_manifests, refuse_base, schema};

pub const KINDS: [ManifestKind; 2] = [ManifestKind::Stack, ManifestKind::Cluster];
const APPROVAL: &str = "prov.local/approve";
const CLUSTER_PARTS: [(&str, &str); 3] = [
    ("cluster", "The `spec` of a kops Cluster."),
    ("instanceGroups", "The `spec` of each InstanceGroup, by name."),
    ("sshPublicKey", "The key that may log in to the machines."),
];

pub fn api_resource(kind: ManifestKind) -> ApiResource {
    let (group, version) = OWN_API_VERSION.split_once('/').unwrap_or_default();
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &kind.to_string()))
}

/// The API server keeps whatever a spec holds, so that prov can refuse a wrong field rather than never see it.
fn definition(kind: ManifestKind) -> Json {
    let open = |description: &Json| json!({"description": description.as_str().unwrap_or_default(), "x-kubernetes-preserve-unknown-fields": true});
    let fields: serde_json::Map<_, _> = match kind {
        ManifestKind::Stack => {
            let spec = schema::of_spec(kind);
            let fields = spec["properties"].as_object().into_iter().flatten();
            // A base is a file, which a custom resource cannot name.
            let fields = fields.filter(|(name, _)| *name != "base");
            fields.map(|(name, field)| (name.clone(), open(&field["description"]))).collect()
        }
        _ => CLUSTER_PARTS.iter().map(|(name, text)| (name.to_string(), open(&json!(text)))).collect(),
    };
    let ApiResource { group, version, plural, .. } = api_resource(kind);
    let column = |name, sort, path| json!({"name": name, "type": sort, "jsonPath": path});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural, "categories": ["prov"]},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Status", "string", ".status.status"),
                    column("Message", "string", ".status.message"),
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        "spec": {"type": "object", "properties": fields, "x-kubernetes-preserve-unknown-fields": true},
                        "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
                    },
                }},
            }],
        },
    })
}

fn documents(all: impl IntoIterator<Item = Json>) -> String {
    all.into_iter().map(|one| crate::yaml::to_string(&one).unwrap_or_default()).collect::<Vec<_>>().join("---\n")
}

/// As YAML, for `kubectl apply`.
pub fn definitions() -> String {
    documents(KINDS.map(definition))
}

fn manifests(kind: ManifestKind, name: &str, spec: &Json) -> Result<String, String> {
    if kind == ManifestKind::Stack {
        return Ok(documents([
            json!({"apiVersion": OWN_API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        ]));
    }
    let parts = CLUSTER_PARTS.map(|(part, _)| part);
    if let Some(stray) =
        spec.as_object().into_iter().flatten().map(|(key, _)| key).find(|key| !parts.contains(&key.as_str()))
    {
        return Err(format!("`spec.{stray}` is not a field of this resource, which has {}", parts.join(", ")));
    }
    let groups =
        spec["instanceGroups"].as_object().ok_or("`spec.instanceGroups` must map each group's name to its spec")?;
    let document = |kind: ManifestKind, own: &str, spec: &Json| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": own, "labels": {CLUSTER_LABEL: name}}, "spec": spec});
    let key =
        spec.get("sshPublicKey").map(|key| document(ManifestKind::SSHCredential, "admin", &json!({"publicKey": key})));
    let groups = groups.iter().map(|(group, spec)| document(ManifestKind::InstanceGroup, group, spec));
    Ok(documents([document(kind, name, &spec["cluster"])].into_iter().chain(groups).chain(key)))
}

pub fn owner(kind: ManifestKind, resource: &DynamicObject) -> String {
    let prefix = if kind == ManifestKind::Stack { STACK } else { "" };
    format!("{prefix}{}", resource.metadata.name.as_deref().unwrap_or_default())
}

pub fn object(kind: ManifestKind, resource: &DynamicObject, is_lenient: bool) -> Object {
    let (metadata, name) = (&resource.metadata, resource.metadata.name.as_deref().unwrap_or_default());
    let parse = |text: String| {
        parse_manifests(&Source::new(format!("<{kind} {name}>"), text), is_lenient)
            .and_then(|manifests| refuse_base(&manifests).map(|()| manifests))
            .map_err(|errors| first_error(&errors))
    };
    let declared = manifests(kind, name, &resource.data["spec"]).and_then(parse);
    let leave = declared.as_deref().ok().and_then(Leave::of);
    let desired = match metadata.deletion_timestamp {
        Some(_) => Desired::Absent(Removal::Asked),
        None => declared.map_or_else(Desired::Invalid, Desired::Manifests),
    };
    let content = format!("{:?}", (&metadata.uid, metadata.generation, metadata.deletion_timestamp.is_some()));
    Object {
        generation: metadata.generation.map(i64::unsigned_abs),
        approval: metadata.annotations.as_ref().and_then(|annotations| annotations.get(APPROVAL).cloned()),
        leave,
        ..Object::new(&owner(kind, resource), desired, &content)
    }
}

pub fn reason(stage: Stage) -> String {
    format!("{stage:?}")
}

/// `old` is the resource's present status. Lists, unlike maps, are replaced whole by a merge patch.
pub fn status_patch(status: &Status, old: &Json) -> Json {
    let is_ready = if status.status == Stage::Succeeded { "True" } else { "False" };
    let since = Some(&old["conditions"][0]).filter(|ready| ready["status"] == is_ready);
    let resources = status.resources.iter().map(|(name, resource)| {
        json!({"name": name, "kind": resource.kind, "id": resource.id, "state": resource.state, "message": resource.message})
    });
    json!({"status": {
        "status": status.status,
        "message": status.message,
        "observedGeneration": status.observed_generation,
        "warnings": status.warnings,
        "approval": status.approval,
        "resources": resources.collect::<Vec<_>>(),
        "conditions": [{
            "type": "Ready",
            "status": is_ready,
            "reason": reason(status.status),
            "message": status.message,
            "observedGeneration": status.observed_generation,
            "lastTransitionTime": since.map_or(json!(status.checked), |ready| ready["lastTransitionTime"].clone()),
        }],
    }})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_is_refused_even_with_allow_unsupported() {
        let cluster = json!({"cluster": {"prov": {"base": "../base"}}, "instanceGroups": {}});
        for (kind, spec) in [(ManifestKind::Cluster, cluster), (ManifestKind::Stack, json!({"base": "../base"}))] {
            let resource = DynamicObject::new("one", &api_resource(kind)).data(json!({"spec": spec}));
            let desired = object(kind, &resource, true).desired;
            assert!(matches!(desired, Desired::Invalid(cause) if cause.contains("`base` works only in a file")));
        }
    }
}
