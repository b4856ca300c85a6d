"""A description of the cloud that is the same after any two runs that built the same thing."""

import json
import re

from .exchange import Json

CHANCE = {
    "id",
    "uniqueId",
    "etag",
    "fingerprint",
    "labelFingerprint",
    "generation",
    "metageneration",
    "md5Hash",
    "size",
}
TIMES = {"creationTimestamp", "creationTime", "createTime", "nextRotationTime", "timeCreated", "updated"}
# Hashes of what holds a key, and the ids of clusters.
HASH = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{12,}\b"
WORD = r"[a-z0-9][-a-z0-9]*(\.\d+){0,3}"


def aliases(inventory: dict[str, Json]) -> dict[str, str]:
    """Steady names for those that were chosen by chance, or from a hash."""
    found = {}
    for resource in inventory.values():
        if resource.get("kind") == "compute#instanceTemplate":
            found[resource["name"]] = re.sub(r"-[a-z0-9]{5,}$", "-#", resource["name"])
        elif resource.get("kind") == "compute#instance":
            found[resource["name"]] = re.sub(r"-[a-z0-9]{4}$", "-#", resource["name"])
            for interface in resource["networkInterfaces"]:
                given = [interface["networkIP"], *(config["natIP"] for config in interface.get("accessConfigs", []))]
                found |= dict.fromkeys(given, "an ephemeral address")
        elif resource.get("kind") == "compute#forwardingRule":
            found[resource["IPAddress"]] = "an ephemeral address"
    return found | {r["address"]: f"the address {r['name']}" for r in inventory.values() if "addressType" in r}


def portrait(inventory: dict[str, Json]) -> Json:
    """By path, a list of what is there, since paths can come to look alike."""
    names = aliases(inventory)

    def steady(value: Json) -> Json:
        if isinstance(value, dict):
            if value.get("key") == "prov-stamp":
                return {}
            # The template that a machine was made from may be gone, and so have no alias.
            if value.get("key") == "instance-template":
                return {"template": value["value"].rpartition("-")[0]}
            # A mark in labels is cut into pieces in the middle of the cluster's id.
            kept = {key: "" if key.startswith("prov-mark-") else item for key, item in value.items()}
            return {key: steady(item) for key, item in kept.items() if key not in CHANCE | TIMES}
        if isinstance(value, list):
            return sorted(map(steady, value), key=lambda item: json.dumps(item, sort_keys=True))
        if isinstance(value, str):
            return re.sub(HASH, "#", re.sub(WORD, lambda word: names.get(word[0], word[0]), value))
        return value

    found: dict[str, list[Json]] = {}
    for path, resource in inventory.items():
        # A deleted role only waits to be purged, and a policy without bindings is as good as none.
        if not resource.get("deleted") and resource.keys() != {"version", "etag"}:
            found.setdefault(steady(path), []).append(resource)
    return {path: steady(resources) for path, resources in sorted(found.items())}
