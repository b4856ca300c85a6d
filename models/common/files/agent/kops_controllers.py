"""Removes what kops's control plane has left in a cluster that was taken over: its controllers and its Nodes."""

from admission import LABELLED
from https import Client, Refused
from machine import log

# dns-controller selects and tolerates any control-plane node, and would rewrite the API's records from there. So would
# kops's ExternalDNS, which stands in for it. kops-controller needs kops's keys on its node, and admits only kops's workers.
CONTROLLERS = ("dns-controller.addons.k8s.io", "external-dns.addons.k8s.io", "kops-controller.addons.k8s.io")
# Their pods have this label too, and prov's own ExternalDNS does not.
OF_CONTROLLERS = f"k8s-addon+in+({','.join(CONTROLLERS)})"
# Without its account, no new pod of theirs is admitted. Owners come before what they own, which they would make again.
COLLECTIONS = (
    "/api/v1/namespaces/kube-system/serviceaccounts",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/rolebindings",
    "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/roles",
    "/apis/apps/v1/namespaces/kube-system/daemonsets",
    "/apis/apps/v1/namespaces/kube-system/deployments",
    "/apis/apps/v1/namespaces/kube-system/replicasets",
    "/api/v1/namespaces/kube-system/pods",
    "/api/v1/namespaces/kube-system/configmaps",
    "/api/v1/namespaces/kube-system/services",
)
# kops gives each control-plane node the first two. A node of prov's gets the first only together with the third.
OLD_CONTROL_PLANE = f"node-role.kubernetes.io/control-plane,kops.k8s.io/kops-controller-pki,!{LABELLED}"


def delete(api: Client, path: str) -> None:
    """No kubelet will confirm that a pod has ended, so there is no grace period. Another node may have been faster."""
    try:
        api.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
    except Refused as error:
        if error.status != 404:
            raise


def remove_controllers(api: Client) -> None:
    for collection in COLLECTIONS:
        for item in api.call("GET", f"{collection}?labelSelector={OF_CONTROLLERS}")["items"]:
            name = item["metadata"]["name"]
            log.info("removing %s from kops's %s", name, collection.rpartition("/")[2])
            delete(api, f"{collection}/{name}")


def remove_control_plane_nodes(api: Client) -> None:
    """Their instances have ended, or their etcd volumes could not have been attached to prov's."""
    for node in api.call("GET", f"/api/v1/nodes?labelSelector={OLD_CONTROL_PLANE}")["items"]:
        name = node["metadata"]["name"]
        log.info("removing kops's control-plane node %s", name)
        delete(api, f"/api/v1/nodes/{name}")
        # Kubernetes would do this only a minute later, and no Deployment replaces its pod until then.
        for pod in api.call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={name}")["items"]:
            delete(api, f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}")


def stop(api: Client) -> None:
    """Must run before a new control-plane node has its labels, since kops's controllers can be scheduled from then on."""
    remove_controllers(api)
    remove_control_plane_nodes(api)


def tend(api: Client) -> None:
    """A restore of a snapshot from the time of the takeover brings all of it back."""
    stop(api)
