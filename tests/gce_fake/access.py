"""Who may do what: permissions, roles, policies and their conditions."""

import ast
import fnmatch
import re

from .exchange import Call, Json, Refusal, Violation, unimplemented
from .state import State

OBJECT_USE = [f"storage.objects.{verb}" for verb in ("get", "list", "create", "delete", "update")]
INSTANCE_ADMIN = ["compute.instance*", "compute.disks.*", "compute.images.*", "compute.*.get", "compute.*.list"]
NETWORK_KINDS = "networks subnetworks routers routes addresses forwardingRules targetPools *ackendServices *ealthChecks"
# Coarser than Google's lists. Any other predefined role can be bound, and grants nothing here.
PREDEFINED = {
    "roles/owner": ["*"],
    "roles/editor": ["compute.*", "dns.*", "resourcemanager.projects.get", "storage.buckets.create"],
    "roles/viewer": ["compute.*.get*", "compute.*.list", "dns.*.get", "dns.*.list", "resourcemanager.projects.get*"],
    "roles/compute.admin": ["compute.*"],
    "roles/container.serviceAgent": ["compute.*", "iam.serviceAccounts.actAs"],
    "roles/compute.viewer": ["compute.*.get*", "compute.*.list"],
    "roles/compute.instanceAdmin": INSTANCE_ADMIN,
    "roles/compute.instanceAdmin.v1": INSTANCE_ADMIN,
    "roles/compute.networkAdmin": [f"compute.{kind}.*" for kind in NETWORK_KINDS.split()] + INSTANCE_ADMIN[-2:],
    "roles/compute.securityAdmin": ["compute.firewalls.*"],
    "roles/compute.storageAdmin": ["compute.disks.*", "compute.images.*", "compute.*Operations.get"],
    "roles/dns.admin": ["dns.*"],
    "roles/iam.roleAdmin": ["iam.roles.*"],
    "roles/iam.serviceAccountAdmin": ["iam.serviceAccounts.*"],
    "roles/iam.serviceAccountUser": [f"iam.serviceAccounts.{verb}" for verb in ("actAs", "get", "list")],
    "roles/resourcemanager.projectIamAdmin": ["resourcemanager.projects.?etIamPolicy"],
    "roles/storage.admin": ["storage.*"],
    "roles/storage.objectAdmin": ["storage.objects.*"],
    "roles/storage.objectUser": OBJECT_USE,
    "roles/storage.objectViewer": OBJECT_USE[:2],
    "roles/storage.objectCreator": ["storage.objects.create"],
    "roles/storage.legacyObjectReader": ["storage.objects.get"],
    "roles/storage.legacyBucketReader": ["storage.buckets.get", "storage.objects.list"],
    "roles/storage.legacyBucketWriter": ["storage.buckets.get", *OBJECT_USE[1:4]],
    "roles/storage.legacyBucketOwner": ["storage.buckets.[gsu]*", *OBJECT_USE[1:4]],
}
VERBS = {"insert": "create", "patch": "update", "aggregatedList": "list", "wait": "get"}
# Methods whose permission is not named after them.
PERMISSIONS = {
    r"compute\.instanceGroupManagers\.(listManagedInstances|listPerInstanceConfigs|listErrors)": "get",
    r"compute\.instanceGroupManagers\.(resize|set\w+|\w+Instances|\w+Configs)": "update",
    r"compute\.(targetPools|instanceGroups)\.(add|remove|set)\w+": "update",
    r"compute\.instanceGroups\.listInstances": "list",
    r"cloudkms\..*\.updatePrimaryVersion": "update",
    r"dns\.resourceRecordSets\.patch": "update",
    r"storage\.objectAccessControls\.(get|list)": "getIamPolicy",
    r"storage\.objectAccessControls\.\w+": "setIamPolicy",
}


def permission(call: Call) -> str:
    """The main one that a call needs."""
    if call.action == "storage.projects.serviceAccount.get":
        return "resourcemanager.projects.get"
    own = (verb for pattern, verb in PERMISSIONS.items() if re.fullmatch(pattern, call.action))
    collection = {"objectAccessControls": "objects"}.get(call.collection, call.collection)
    service = {"cloudresourcemanager": "resourcemanager"}.get(call.service, call.service)
    return f"{service}.{collection}.{next(own, VERBS.get(call.verb, call.verb))}"


def holds(expression: str, resource: str) -> bool:
    """Evaluates as much of CEL as conditions on a resource's name and type need."""
    if "objectListPrefix" in expression:
        raise Violation("objectListPrefix works only in a Credential Access Boundary, and not in a role binding")
    kind = "Object" if "/objects/" in resource else "Bucket"
    attributes = {"name": resource, "type": f"storage.googleapis.com/{kind}", "service": "storage.googleapis.com"}

    def value(node: ast.expr) -> Json:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Attribute(ast.Name("resource"), name) if name in attributes:
                return attributes[name]
            case ast.BoolOp(operator, operands):
                return (all if isinstance(operator, ast.And) else any)(list(map(value, operands)))
            case ast.UnaryOp(ast.Not(), operand):
                return not value(operand)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
                return (value(left) == value(right)) == isinstance(operator, ast.Eq)
            case ast.Call(ast.Attribute(text, "startsWith" | "endsWith" as test), [argument]):
                return getattr(value(text), test.lower())(value(argument))
        raise unimplemented(f"the condition `{expression}`")

    words = {"&&": " and ", "||": " or ", "!": " not "}
    python = re.sub(r"""("[^"]*"|'[^']*'|!=)|&&|\|\||!""", lambda found: found[1] or words[found[0]], expression)
    try:
        return bool(value(ast.parse(f"({python})", mode="eval").body))
    except SyntaxError:
        raise Violation(f"Condition expression compilation failed: {expression}") from None


class Access:
    def __init__(self, state: State) -> None:
        self.state = state

    def _grants(self, role: str, wanted: str) -> bool:
        custom = self.state.resources.get(role, {})
        included = [] if custom.get("deleted") else PREDEFINED.get(role, custom.get("includedPermissions", []))
        return any(fnmatch.fnmatchcase(wanted, pattern) for pattern in included)

    def allows(self, caller: str, wanted: str, holders: list[str], resource: str = "") -> bool:
        """`holders` are the paths whose policies count."""
        policies = (self.state.resources.get(f"{holder}/policy", {}) for holder in holders)
        return caller == "owner" or any(
            caller in binding["members"]
            and self._grants(binding["role"], wanted)
            and ("condition" not in binding or holds(binding["condition"]["expression"], resource))
            for policy in policies
            for binding in policy.get("bindings", [])
        )

    def require(self, call: Call, wanted: str, project: str) -> None:
        is_public = project.endswith("-cloud") and wanted.startswith("compute.images.") and not call.is_write
        account = call.parameters.get("resource") or call.parameters.get("name", "")
        if project == "-":
            project = account.partition("@")[2].partition(".")[0]
        holders = [f"projects/{project}", f"projects/{project}/serviceAccounts/{account.rpartition('/')[2]}"]
        if not is_public and not self.allows(call.caller, wanted, holders):
            raise Refusal(403, "forbidden", f"Required '{wanted}' permission for 'projects/{project}'")
