"""Lets prov's addons succeed kops's in a cluster that was taken over."""

from __future__ import annotations

import kops_objects
import kubectl
from https import Client
from kops_objects import IS_DEFAULT_CLASS, KOPS_ADDON
from ledger import Ledger
from machine import Json

# For each addon of kops's, those of prov's that must have applied before the rest of it is pruned. One that is not
# listed here, or whose successor the manifest does not ask for, stays as it is.
SUCCESSORS = {
    "authentication.aws": ("iam-authenticator",),
    "aws-cloud-controller.addons.k8s.io": ("cloud-controller",),
    "aws-ebs-csi-driver.addons.k8s.io": ("ebs-csi-driver",),
    "aws-load-balancer-controller.addons.k8s.io": ("load-balancer-controller",),
    "certmanager.io": ("cert-manager",),
    "cluster-autoscaler.addons.k8s.io": ("cluster-autoscaler",),
    "eks-pod-identity-webhook.addons.k8s.io": ("pod-identity-webhook",),
    "external-dns.addons.k8s.io": ("external-dns",),
    "kubelet-api.rbac.addons.k8s.io": ("node-bootstrap",),
    "metrics-server.addons.k8s.io": ("metrics-server",),
    "networking.amazon-vpc-routed-eni": ("pod-network",),
    "networking.cilium.io": ("pod-network",),
    "networking.flannel": ("pod-network",),
    "networking.kindnet": ("pod-network",),
    "networking.projectcalico.org": ("pod-network",),
    "node-problem-detector.addons.k8s.io": ("node-problem-detector",),
    "node-termination-handler.aws": ("node-termination-handler",),
    "nodelocaldns.addons.k8s.io": ("node-local-dns",),
    "nvidia.addons.k8s.io": ("nvidia-device-plugin",),
    "snapshot-controller.addons.k8s.io": ("snapshot-controller",),
    "storage-aws.addons.k8s.io": ("cloud-controller",),
}
# Only these kinds are pruned. Users' objects may name any other, such as a class, or hold their data in it.
PRUNED_KINDS = (
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
    "daemonsets",
    "deployments",
    "poddisruptionbudgets",
    "services",
    "configmaps",
    "clusterrolebindings",
    "clusterroles",
    "rolebindings",
    "roles",
    "serviceaccounts",
)
KUBE_SYSTEM = "/api/v1/namespaces/kube-system"
# An annotation of kube-system, which lists the addons of kops's that have been pruned.
PRUNED = "prov/pruned-kops-addons"


def leave_storage_classes(name: str, objects: list[Json]) -> list[Json]:
    """The cluster keeps its default class, and a class of the user's that has the name of prov's."""
    if name != "ebs-csi-driver":
        return objects
    kept = [item for item in objects if item["kind"] != "StorageClass"]
    classes = [item for item in objects if item["kind"] == "StorageClass"]
    for item, live in zip(classes, kops_objects.read(classes)):
        if not live or "prov" in kops_objects.managers_of(live):
            item["metadata"].get("annotations", {}).pop(IS_DEFAULT_CLASS, None)
            kept.append(item)
    return kept


def adapt(name: str, objects: list[Json]) -> list[Json]:
    """Prepares the cluster for one of prov's addons, and returns the objects to apply."""
    return kops_objects.take_over(leave_storage_classes(name, objects))


def prune(api: Client, ledgers: dict[str, Ledger]) -> None:
    """Deletes the objects of kops's that their successors lack. Those that prov has applied have lost kops's label."""
    annotations = kops_objects.annotations_of(api.call("GET", KUBE_SYSTEM))
    pruned = annotations.get(PRUNED, "").split()
    applied = {name for name, entry in ledgers.items() if entry.sha256 and not entry.error}
    due = [name for name, successors in SUCCESSORS.items() if name not in pruned and applied.issuperset(successors)]
    if not due:
        return
    selector = f"--selector={KOPS_ADDON} in ({','.join(due)})"
    found = kubectl.objects_in(kubectl.kubectl("get", ",".join(PRUNED_KINDS), "--all-namespaces", selector, "-o=json"))
    # A controller may copy the labels to what it makes, and that goes with its owner.
    left = [item for item in found if not item["metadata"].get("ownerReferences")]
    kubectl.prune(kubectl.names_of(left), [item for entry in ledgers.values() for item in entry.objects])
    api.call("PATCH", KUBE_SYSTEM, {"metadata": {"annotations": {PRUNED: " ".join(pruned + due)}}})
