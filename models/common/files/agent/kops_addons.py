"""Lets prov's addons succeed kops's in a cluster that was taken over."""

from __future__ import annotations

import kops_network
import kops_objects
import kubectl
from https import Client
from kops_objects import IS_DEFAULT_CLASS, KOPS_ADDON
from ledger import Ledger
from machine import Json

# For each addon of kops's, its successor, and then any other addon that holds a part of it. One that is not listed
# here, or whose successor the manifest does not ask for, stays as it is.
SUCCESSORS = {
    "authentication.aws": ("iam-authenticator", "iam-identity-mappings"),
    "aws-cloud-controller.addons.k8s.io": ("cloud-controller",),
    "aws-ebs-csi-driver.addons.k8s.io": ("ebs-csi-driver",),
    "aws-load-balancer-controller.addons.k8s.io": ("load-balancer-controller", "webhook-certificates"),
    "certmanager.io": ("cert-manager",),
    "cluster-autoscaler.addons.k8s.io": ("cluster-autoscaler",),
    "eks-pod-identity-webhook.addons.k8s.io": ("pod-identity-webhook", "webhook-certificates"),
    "kubelet-api.rbac.addons.k8s.io": ("node-bootstrap",),
    "metrics-server.addons.k8s.io": ("metrics-server", "metrics-server-certificate"),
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
# A mapping that stayed would admit someone whom the manifest no longer names, and cert-manager would overwrite the
# Secrets that Cilium now makes for Hubble.
PRUNED_CUSTOM_KINDS = ("iamidentitymappings.iamauthenticator.k8s.aws", "certificates.cert-manager.io")
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
KUBE_SYSTEM = "/api/v1/namespaces/kube-system"
# An annotation of kube-system, which lists the addons of kops's that have been pruned.
PRUNED = "prov/pruned-kops-addons"


def leave_storage_classes(objects: list[Json]) -> list[Json]:
    """The cluster keeps its default class, and a class of the user's that has the name of prov's."""
    kept = [item for item in objects if item["kind"] != "StorageClass"]
    classes = [item for item in objects if item["kind"] == "StorageClass"]
    for item, live in zip(classes, kops_objects.read(classes)):
        if not live or "prov" in kops_objects.managers_of(live):
            item["metadata"].get("annotations", {}).pop(IS_DEFAULT_CLASS, None)
            # The user may yet put a class of that name in its place, which would then be pruned.
            kops_objects.annotate(item, {kubectl.KEEP: "keep"})
            kept.append(item)
    return kept


def adapt(name: str, objects: list[Json]) -> list[Json]:
    """Prepares the cluster for one of prov's addons, and returns the objects to apply."""
    if name == "ebs-csi-driver":
        objects = leave_storage_classes(objects)
    elif name == "pod-network":
        kops_network.adapt(objects)
    return kops_objects.take_over(objects)


def succeeded(channel: set[str], ledgers: dict[str, Ledger]) -> list[str]:
    """The addons of kops's whose successors have applied."""
    applied = {name for name, entry in ledgers.items() if entry.sha256 and not entry.error}
    return [
        name
        for name, (successor, *others) in SUCCESSORS.items()
        if successor in applied and applied >= channel.intersection(others)
    ]


def is_prunable(item: Json) -> bool:
    """A controller may copy kops's labels to what it makes, and that goes with its owner."""
    return not item["metadata"].get("ownerReferences") and not kops_objects.is_load_balancer(item)


def prune(api: Client, channel: set[str], ledgers: dict[str, Ledger]) -> None:
    """Deletes the objects of kops's that their successors lack. Those that prov has applied have lost kops's label."""
    annotations = kops_objects.annotations_of(api.call("GET", KUBE_SYSTEM))
    pruned = annotations.get(PRUNED, "").split()
    due = [name for name in succeeded(channel, ledgers) if name not in pruned]
    if not due:
        return
    selector = f"--selector={KOPS_ADDON} in ({','.join(due)})"
    custom = [kind for kind in PRUNED_CUSTOM_KINDS if api.find(f"{DEFINITIONS}/{kind}")]
    kinds = ",".join([*PRUNED_KINDS, *custom])
    found = kubectl.objects_in(kubectl.kubectl("get", kinds, "--all-namespaces", selector, "-o=json"))
    left = [item for item in found if is_prunable(item)]
    kubectl.prune(kubectl.names_of(left), [item for entry in ledgers.values() for item in entry.objects])
    api.call("PATCH", KUBE_SYSTEM, {"metadata": {"annotations": {PRUNED: " ".join(pruned + due)}}})
