"""Takes over single objects that kops has applied, in place, so that no workload is deleted."""

from __future__ import annotations

import copy
import json

import kubectl
from machine import Json, Problem, log

# Stays on an object that was kops's, since what cannot be changed in it must be kept at every later apply too.
TAKEN_OVER = "prov/taken-over"
# Older releases of kops ran `kubectl apply`, and an addon that has not changed since still has that manager.
KOPS_MANAGERS = ("kops", "kubectl-client-side-apply")
KOPS_ADDON = "addon.kops.k8s.io/name"
WORKLOADS = ("DaemonSet", "Deployment", "StatefulSet")
IS_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
FIXED_IN_CLASS = ("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode")
# `fsGroupPolicy` could change, but it decides who owns the files on users' volumes.
KEPT_IN_SPEC = {"CSIDriver": ("attachRequired", "fsGroupPolicy"), "Service": ("clusterIP",)}


def annotations_of(item: Json) -> Json:
    return item["metadata"].get("annotations") or {}


def annotate(item: Json, annotations: Json) -> None:
    item["metadata"]["annotations"] = annotations_of(item) | annotations


def managers_of(live: Json) -> set[str]:
    return {entry["manager"] for entry in live["metadata"].get("managedFields", [])}


def is_still_kops(live: Json) -> bool:
    """kops labels only its built-in addons. Those of `spec.addons` are known by their field manager."""
    return KOPS_ADDON in live["metadata"].get("labels", {}) or "kops" in managers_of(live)


def is_load_balancer(live: Json) -> bool:
    """Users' DNS records name its address, which it would lose for good. Cilium's ingress has one."""
    return bool(live["kind"] == "Service" and live["spec"]["type"] == "LoadBalancer")


def read(objects: list[Json]) -> list[Json]:
    """Each object as the cluster has it, with its field managers, or None."""
    if not objects:
        return []
    flags = ("--ignore-not-found", "--show-managed-fields", "-o=json", "-f=-")
    try:
        found = kubectl.objects_in(kubectl.kubectl("get", *flags, feed=kubectl.as_manifest(objects)))
    except Problem as error:
        if "no matches for kind" not in str(error):
            raise
        # A kind whose definition is not there yet has no objects, but spoils the answer for the others.
        kinds = {item["kind"] for item in objects if f'no matches for kind "{item["kind"]}"' not in str(error)}
        if all(item["kind"] in kinds for item in objects):
            raise
        found = [live for live in read([item for item in objects if item["kind"] in kinds]) if live]
    by_identity = dict(zip(map(kubectl.identity, kubectl.names_of(found)), found))

    def counterpart(name: Json) -> Json:
        group, kind, namespace, own_name = kubectl.identity(name)
        # kubectl takes no namespace for `default`, and ignores that of a kind that has none.
        places = ((group, kind, place, own_name) for place in (namespace or "default", ""))
        return next((by_identity[place] for place in places if place in by_identity), None)

    names = [item | {"metadata": {"namespace": ""} | item["metadata"]} for item in objects]
    return [counterpart(name) for name in names]


def patch(live: Json, change: Json) -> None:
    group, kind, namespace, name = kubectl.identity(kubectl.names_of([live])[0])
    flags = (f"--namespace={namespace}", "--field-manager=prov-takeover", "--type=merge", "--patch-file=/dev/stdin")
    kubectl.kubectl("patch", f"{kind}.{group}".rstrip("."), name, *flags, feed=json.dumps(change))


def union(first: Json, second: Json) -> Json:
    """Of two sets of managed fields. An empty set stands for the field itself, which is `.` beside its members."""
    merged = dict(first)
    for key, members in second.items():
        if key not in first:
            merged[key] = members
        elif members or first[key]:
            merged[key] = union(first[key] or {".": {}}, members or {".": {}})
    return merged


def hand_over(live: Json) -> None:
    """Makes kops's fields prov's. A server-side apply then removes those that prov's object lacks."""
    kept, fields = [], dict[str, Json]()
    for entry in live["metadata"].get("managedFields", []):
        if entry["manager"] in (*KOPS_MANAGERS, "prov") and not entry.get("subresource"):
            fields = union(fields, entry["fieldsV1"])
        else:
            kept.append(entry)
    own = {"manager": "prov", "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"}
    # The annotation is set in the same write, since a user's addon has no other trace of kops afterwards.
    metadata = {"managedFields": [*kept, own | {"fieldsV1": fields}], "annotations": {TAKEN_OVER: "kops"}}
    patch(live, {"metadata": metadata})


def keep_selector(item: Json, live: Json) -> None:
    """A selector cannot change. The pods get its labels beside prov's, which prov's Services and budgets select."""
    item["spec"]["selector"] = live["spec"]["selector"]
    template = item["spec"]["template"].setdefault("metadata", {})
    template["labels"] = (template.get("labels") or {}) | live["spec"]["selector"].get("matchLabels", {})


def keep_class(item: Json, live: Json) -> None:
    for field in FIXED_IN_CLASS:
        if field in item and item.pop(field) != live.get(field):
            log.warning("StorageClass %s keeps its %s, which cannot change", live["metadata"]["name"], field)
        if field in live:
            item[field] = live[field]
    if IS_DEFAULT_CLASS in annotations_of(live) and IS_DEFAULT_CLASS not in annotations_of(item):
        annotate(item, {IS_DEFAULT_CLASS: annotations_of(live)[IS_DEFAULT_CLASS]})


def fit(item: Json, live: Json) -> Json:
    """prov's object, with what cannot change in the one that kops made."""
    item = copy.deepcopy(item)
    if item["kind"] in WORKLOADS:
        keep_selector(item, live)
    elif item["kind"] == "StorageClass":
        keep_class(item, live)
    elif is_load_balancer(live):
        item["spec"]["type"] = "LoadBalancer"
    for field in KEPT_IN_SPEC.get(item["kind"], ()):
        if field in live["spec"]:
            item["spec"][field] = live["spec"][field]
    return item


def make_way(item: Json, live: Json) -> None:
    """Does to kops's object what an apply cannot."""
    if "roleRef" in live and any(item["roleRef"][key] != live["roleRef"][key] for key in ("kind", "name")):
        # A binding's role cannot change, so it is made anew at once.
        kubectl.delete(kubectl.names_of([live])[0])
        kubectl.apply_at_once([item])
        return
    if item["kind"] == "Deployment" and item["spec"].get("strategy", {}).get("type") == "Recreate":
        # The API server has filled in the figures of a rolling update. Nobody owns them, so no apply removes them.
        patch(live, {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    hand_over(live)


def take_over(objects: list[Json]) -> list[Json]:
    """Prepares the cluster for these objects, and returns them as they can be applied."""
    fitted = []
    for item, live in zip(objects, read(objects)):
        if live and is_still_kops(live):
            log.info("taking over %s %s from kops", item["kind"], item["metadata"]["name"])
            fitted.append(fit(item, live))
            make_way(fitted[-1], live)
        elif live and TAKEN_OVER in annotations_of(live):
            fitted.append(fit(item, live))
        else:
            fitted.append(item)
    return fitted
