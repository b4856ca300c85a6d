"""What kubeadm keeps in the cluster itself: its own settings, CoreDNS and kube-proxy.

Each control-plane node has them as they were when it was launched. So a node applies them only once, lest a reboot
take a later change back, and only when no API server is older, since kube-proxy must not be ahead of any.
"""

import json
import re

import certificates
import kops_kubeadm
import kubectl
from https import Client
from machine import SETTINGS, Json, digest, log

APPLIED = "prov/cluster-settings"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def version_of(node: Json) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", node["status"]["nodeInfo"]["kubeletVersion"])[:3]]


def is_due(own: Json, control_plane: list[Json], settings_digest: str) -> bool:
    if own["metadata"].get("annotations", {}).get(APPLIED) == settings_digest:
        return False
    return all(version_of(node) >= version_of(own) for node in control_plane)


def apply(settings: Json, api: Client, instance: str) -> None:
    path = f"/api/v1/nodes/{instance}"
    content = (SETTINGS / "kubeadm.yaml").read_text() + json.dumps([settings["objects"], settings["kubeadmAddons"]])
    settings_digest = digest(content.encode())
    control_plane = api.call("GET", f"/api/v1/nodes?labelSelector={CONTROL_PLANE}")["items"]
    if not is_due(api.call("GET", path), control_plane, settings_digest):
        return
    certificates.kubeadm("upload-config", "kubeadm")
    kubectl.apply(settings["objects"])
    for addon in settings["kubeadmAddons"]:
        if "kops" in settings:
            kops_kubeadm.apply(addon)
        else:
            certificates.kubeadm("addon", addon)
    api.call("PATCH", path, {"metadata": {"annotations": {APPLIED: settings_digest}}})
    log.info("applied the cluster's settings")
