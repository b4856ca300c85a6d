"""kubeadm's addons, CoreDNS and kube-proxy, in a cluster that was taken over from kops.

kubeadm only prints them here. It would refuse a CoreDNS that is newer than its own, and it would start kube-proxy on
kops's workers, which have one already.
"""

from __future__ import annotations

import json
import re

import certificates
import kops_objects
import kubectl
from admission import LAUNCHED
from machine import SETTINGS, Json

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
COREDNS_PATCH = "patches/corednsdeployment+strategic.json"
# Without DNS, kops's Corefile gives pods the API's name from their node's hosts file.
HOSTS_FILE = "/rootfs/etc/hosts"


def only(objects: list[Json], kind: str) -> Json:
    (item,) = (item for item in objects if item["kind"] == kind)
    return item


def release_of(image: str) -> list[int]:
    """It is empty for a tag that names none, which so counts as the oldest."""
    found = re.search(r":v?(\d+)\.(\d+)\.(\d+)[^/]*$", image)
    return [int(number) for number in found.groups()] if found else []


def asked_for() -> Json:
    """What the manifest sets in CoreDNS's pod."""
    file = SETTINGS / COREDNS_PATCH
    return json.loads(file.read_text())["spec"]["template"]["spec"] if file.exists() else {}


def keep_newer_image(pod: Json, live: Json) -> None:
    """The Corefile may use what an older release does not know."""
    if any("image" in container for container in asked_for().get("containers", [])):
        return
    container, running = pod["containers"][0], live["spec"]["template"]["spec"]["containers"][0]
    if release_of(running["image"]) > release_of(container["image"]):
        container["image"] = running["image"]


def keep_hosts_file(pod: Json) -> None:
    name = next(volume["configMap"]["name"] for volume in pod["volumes"] if volume["name"] == "config-volume")
    metadata = {"name": name, "namespace": "kube-system"}
    settings = kubectl.live({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    if not settings or HOSTS_FILE not in settings.get("data", {}).get("Corefile", ""):
        return
    pod["volumes"].append({"name": "etc-hosts", "hostPath": {"path": "/etc/hosts", "type": "File"}})
    pod["containers"][0]["volumeMounts"].append({"name": "etc-hosts", "mountPath": HOSTS_FILE, "readOnly": True})
    # On a control-plane node, that file gives the API the loopback address.
    if "tolerations" not in asked_for():
        pod["tolerations"] = [entry for entry in pod["tolerations"] if entry.get("key") != CONTROL_PLANE]


def fit_coredns(objects: list[Json]) -> list[Json]:
    deployment, corefile = only(objects, "Deployment"), only(objects, "ConfigMap")
    pod = deployment["spec"]["template"]["spec"]
    if live := kubectl.live(deployment):
        deployment["spec"]["replicas"] = live["spec"]["replicas"]
        keep_newer_image(pod, live)
    keep_hosts_file(pod)
    # Users edit the Corefile in the cluster, so one that is there is never written.
    return [item for item in objects if item is not corefile] if kubectl.live(corefile) else objects


def fit_kube_proxy(objects: list[Json]) -> list[Json]:
    """It asks for a label of prov's nodes. One that marked kops's would come too late for a worker that registers now."""
    pod = only(objects, "DaemonSet")["spec"]["template"]["spec"]
    pod["nodeSelector"] = pod.get("nodeSelector", {}) | {LAUNCHED: "true"}
    return objects


def apply(addon: str) -> None:
    printed = certificates.kubeadm("addon", addon, "--print-manifest")
    # With patches, kubeadm first reports them, and leaves out the line break after the separator that follows.
    _, *documents = re.split(r"(?m)^---", printed)
    objects = kubectl.parse("\n---\n".join(documents))
    fitted = fit_coredns(objects) if addon == "coredns" else fit_kube_proxy(objects)
    kubectl.apply(kops_objects.take_over(fitted))
