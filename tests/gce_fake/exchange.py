"""A call, and the ways in which Google says no."""

import dataclasses
from typing import Any

Json = Any

STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    503: "UNAVAILABLE",
}
# These answer with a `status`, where the older APIs list `errors`, each with a `reason`.
NEWER_APIS = ("cloudkms", "iam", "cloudresourcemanager")


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason, self.message = status, reason, message

    def body(self, service: str) -> Json:
        error = {"code": self.status, "message": self.message}
        if service in NEWER_APIS:
            own = {"aborted": "ABORTED", "failedPrecondition": "FAILED_PRECONDITION"}.get(self.reason)
            return {"error": error | {"status": own or STATUSES.get(self.status, "UNKNOWN")}}
        return {"error": error | {"errors": [{"message": self.message, "domain": "global", "reason": self.reason}]}}


class Violation(Refusal):
    """A request that no correct client makes, whatever the state of the cloud."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(status, "invalid", message)


def unimplemented(what: str) -> Violation:
    return Violation(f"the fake does not implement {what}", 501)


def invalid(field: str, value: object, why: str) -> Refusal:
    return Refusal(400, "invalid", f"Invalid value for field '{field}': '{value}'. {why}")


def not_found(path: str) -> Refusal:
    return Refusal(404, "notFound", f"The resource '{path}' was not found")


def already_exists(path: str) -> Refusal:
    return Refusal(409, "alreadyExists", f"The resource '{path}' already exists")


@dataclasses.dataclass
class Call:
    # The method's id in its discovery document, such as `compute.networks.insert`.
    action: str
    # Those of the path and of the query.
    parameters: dict[str, Json]
    body: Json
    media: bytes | None = None
    # `owner`, or an IAM member.
    caller: str = "owner"

    @property
    def service(self) -> str:
        return self.action.partition(".")[0]

    @property
    def collection(self) -> str:
        return self.action.split(".")[-2]

    @property
    def verb(self) -> str:
        return self.action.rpartition(".")[2]

    @property
    def is_write(self) -> bool:
        return not self.verb.startswith(("get", "list", "aggregatedList", "wait", "test"))

    @property
    def project(self) -> str:
        """Empty for a call that names only a bucket."""
        named = (self.parameters.get(name) for name in ("project", "projectId", "resource", "parent", "name"))
        text = "" if "bucket" in self.parameters else next(filter(None, named), "")
        return str(text.removeprefix("projects/").partition("/")[0])


def merged(old: Json, patch: Json) -> Json:
    """A JSON merge patch. Like Google, it keeps no null and no empty list."""
    if isinstance(patch, list):
        return [merged(None, item) for item in patch]
    if not isinstance(patch, dict):
        return patch
    base = old if isinstance(old, dict) else {}
    new = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in new.items() if value is not None and value != []}
