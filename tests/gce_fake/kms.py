"""Cloud KMS: key rings, symmetric keys and their versions. It encrypts nothing, and destroys no version for good."""

import re
from collections.abc import Callable

from .exchange import Call, Json, Refusal, already_exists
from .iam import Iam, bad, masked
from .state import State, check_labels, timestamp

DAY = 24 * 60 * 60


def new_path(call: Call, collection: str, parameter: str) -> str:
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,63}", name := call.parameters.get(parameter, "")):
        raise bad(f"{parameter} must be up to 63 letters, digits, `_` and `-`")
    return f"{call.parameters['parent']}/{collection}/{name}"


def check_key(key: Json) -> None:
    check_labels(key.get("labels", {}))
    if "rotationPeriod" in key and ("nextRotationTime" not in key or int(key["rotationPeriod"][:-1]) < DAY):
        raise bad("rotationPeriod must be at least a day, and needs nextRotationTime")


def without_remains(inventory: dict[str, Json]) -> dict[str, Json]:
    """Without the rings and the destroyed keys, which stay listed."""
    versions = [path for path, each in inventory.items() if each.get("state") in ("ENABLED", "DISABLED")]
    keys = tuple(path.partition("/cryptoKeyVersions/")[0] + "/" for path in versions)
    return {path: each for path, each in inventory.items() if "/keyRings/" not in path or f"{path}/".startswith(keys)}


class Kms:
    def __init__(self, state: State, iam: Iam) -> None:
        self.state = state
        self.handlers: dict[str, Callable[[Call], Json]] = {
            "keyRings.create": self.create_ring,
            "cryptoKeys.create": self.create_key,
            "cryptoKeys.get": lambda call: self._view(call.parameters["name"]),
            "cryptoKeys.patch": self.patch_key,
            "cryptoKeys.updatePrimaryVersion": self.set_primary,
            "cryptoKeys.getIamPolicy": lambda call: iam.policy(self._holder(call), 3),
            "cryptoKeys.setIamPolicy": lambda call: iam.set_policy(self._holder(call), call.body["policy"]),
            "cryptoKeyVersions.create": lambda call: self._add_version(call.parameters["parent"]),
            "cryptoKeyVersions.list": self.list_versions,
            "cryptoKeyVersions.patch": lambda call: self._move(call, call.body["state"]),
            "cryptoKeyVersions.destroy": lambda call: self._move(call, "DESTROY_SCHEDULED"),
        }

    def _holder(self, call: Call) -> str:
        return str(self.state.get(call.parameters["resource"])["name"])

    def _view(self, path: str) -> Json:
        key = self.state.get(path)
        return key | {"primary": self.state.get(key["primary"]["name"])}

    def _versions(self, key: str) -> dict[str, Json]:
        return self.state.under(f"{self.state.get(key)['name']}/cryptoKeyVersions/")

    def _add_version(self, key: str) -> Json:
        path = f"{key}/cryptoKeyVersions/{len(self._versions(key)) + 1}"
        self.state.resources[path] = {"name": path, "state": "ENABLED", "createTime": timestamp()}
        return self.state.resources[path]

    def _move(self, call: Call, state: str) -> Json:
        version = self.state.get(call.parameters["name"])
        if version["state"] not in ("ENABLED", "DISABLED"):
            raise Refusal(400, "failedPrecondition", f"{version['name']} is {version['state']}")
        version["state"] = state
        return version

    def create_ring(self, call: Call) -> Json:
        if (path := new_path(call, "keyRings", "keyRingId")) in self.state.resources:
            raise already_exists(path)
        self.state.resources[path] = {"name": path, "createTime": timestamp()}
        return self.state.resources[path]

    def create_key(self, call: Call) -> Json:
        self.state.get(call.parameters["parent"])
        if (path := new_path(call, "cryptoKeys", "cryptoKeyId")) in self.state.resources:
            raise already_exists(path)
        check_key(call.body)
        own = {"name": path, "createTime": timestamp(), "primary": {"name": f"{path}/cryptoKeyVersions/1"}}
        self.state.resources[path] = {"destroyScheduledDuration": f"{30 * DAY}s"} | call.body | own
        self._add_version(path)
        return self._view(path)

    def patch_key(self, call: Call) -> Json:
        path, mask = call.parameters["name"], call.parameters.get("updateMask", "")
        # A mask replaces the whole map.
        old = self.state.get(path) | ({"labels": {}} if "labels" in mask else {})
        new = masked(old, call.body, mask, {"labels", "rotationPeriod", "nextRotationTime"})
        check_key(new)
        self.state.resources[path] = new
        return self._view(path)

    def set_primary(self, call: Call) -> Json:
        path = call.parameters["name"]
        version = self.state.get(f"{path}/cryptoKeyVersions/{call.body['cryptoKeyVersionId']}")
        if version["state"] != "ENABLED":
            raise Refusal(400, "failedPrecondition", f"{version['name']} is not enabled")
        self.state.get(path)["primary"] = {"name": version["name"]}
        return self._view(path)

    def list_versions(self, call: Call) -> Json:
        return self.state.page(call, self._versions(call.parameters["parent"]), "cryptoKeyVersions")
