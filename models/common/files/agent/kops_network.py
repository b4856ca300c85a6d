"""What prov's pod network must respect of kops's, whose pods go on running while it takes over."""

from __future__ import annotations

import json

import kops_objects
import kubectl
from kops_objects import KOPS_ADDON
from machine import Json, Problem, digest

IPSEC_SECRET = "cilium-ipsec-keys"
# On that Secret: the SHA-256 of the key that prov was given when it first met the cluster's.
SET_ASIDE = "prov/key-set-aside"
POLICY_GROUP = "policy.networking.k8s.io"


def keep_ipsec_key(objects: list[Json]) -> None:
    """Nodes that hold different keys under one id drop each other's traffic, and the cluster's may have been rotated by
    hand. So it stays until the user gives prov another.
    """
    for item in objects:
        if (item["kind"], item["metadata"]["name"]) != ("Secret", IPSEC_SECRET):
            continue
        given = digest(json.dumps(item["data"], sort_keys=True).encode())
        live = kubectl.live(item)
        set_aside = kops_objects.annotations_of(live).get(SET_ASIDE, given) if live else ""
        if set_aside == given:
            item["data"] = live["data"]
        # An empty value says that the key is prov's from now on.
        kops_objects.annotate(item, {SET_ASIDE: given if set_aside == given else ""})


def refuse_unenforced_policies(objects: list[Json]) -> None:
    """Calico v3.32 has dropped the admin network policies of v3.31. What they deny would be let through in silence."""
    known = {item["metadata"]["name"] for item in objects if item["kind"] == kubectl.DEFINITION}
    selector = f"--selector={KOPS_ADDON}=networking.projectcalico.org"
    for line in kubectl.kubectl("get", "customresourcedefinitions", selector, "-o=name").split():
        definition = line.rpartition("/")[2]
        if not definition.endswith(POLICY_GROUP) or definition in known:
            continue
        if policies := kubectl.kubectl("get", definition, "-o=name").split():
            raise Problem(
                f"prov's Calico would not enforce {', '.join(policies)}, so kops's goes on running; "
                "write them as GlobalNetworkPolicy objects, and then delete them"
            )


def adapt(objects: list[Json]) -> None:
    refuse_unenforced_policies(objects)
    keep_ipsec_key(objects)
