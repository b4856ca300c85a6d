"""IAM and Resource Manager: service accounts, custom roles and policies."""

import re
import time
from collections.abc import Callable

from .access import Access, holds
from .exchange import Call, Json, Refusal, merged
from .state import State, default_account, project_number

MEMBER = (
    r"allUsers|allAuthenticatedUsers|(deleted:)?(user|group|serviceAccount|domain|project(Owner|Editor|Viewer)):\S+"
)
# A policy that nobody has set.
FIRST_ETAG = "ACAB"


def bad(message: str) -> Refusal:
    return Refusal(400, "invalid", message)


def masked(old: Json, new: Json, mask: str, settable: set[str]) -> Json:
    names = {re.sub(r"_(\w)", lambda found: found[1].upper(), name) for name in mask.split(",")}
    if not names <= settable:
        raise bad(f"updateMask must name some of {sorted(settable)}")
    return merged(old, {name: new.get(name) for name in names})


def check_lengths(resource: Json, **limits: int) -> None:
    for name, limit in limits.items():
        if len(resource.get(name, "").encode()) > limit:
            raise bad(f"{name} is longer than {limit} bytes")


class Iam:
    def __init__(self, state: State, access: Access) -> None:
        self.state, self.access = state, access
        self.known_from: dict[str, float] = {}
        self.handlers: dict[str, Callable[[Call], Json]] = {
            "projects.get": self.get_project,
            "projects.getIamPolicy": lambda call: self._read(call, f"projects/{call.project}"),
            "projects.setIamPolicy": lambda call: self.set_policy(f"projects/{call.project}", call.body["policy"]),
            "projects.testIamPermissions": self.test_permissions,
            "serviceAccounts.create": self.create_account,
            "serviceAccounts.get": self.account,
            "serviceAccounts.list": self.list_accounts,
            "serviceAccounts.patch": self.patch_account,
            "serviceAccounts.disable": lambda call: self.switch_account(call, disabled=True),
            "serviceAccounts.enable": lambda call: self.switch_account(call, disabled=False),
            "serviceAccounts.delete": self.delete_account,
            "serviceAccounts.getIamPolicy": lambda call: self._read(call, self.account(call)["name"]),
            "serviceAccounts.setIamPolicy": lambda call: self.set_policy(
                self.account(call)["name"], call.body["policy"]
            ),
            "roles.create": self.create_role,
            "roles.get": lambda call: self.state.get(call.parameters["name"]),
            "roles.list": self.list_roles,
            "roles.patch": self.patch_role,
            "roles.delete": lambda call: self.mark_role(call, deleted=True),
            "roles.undelete": lambda call: self.mark_role(call, deleted=False),
        }

    def get_project(self, call: Call) -> Json:
        number = project_number(call.project)
        if "name" in call.parameters:
            return {"name": f"projects/{number}", "projectId": call.project, "state": "ACTIVE"}
        return {"projectNumber": number, "projectId": call.project, "name": call.project, "lifecycleState": "ACTIVE"}

    def test_permissions(self, call: Call) -> Json:
        asked = call.body.get("permissions", [])
        if len(asked) > 100 or any(name.count(".") != 2 or "*" in name for name in asked):
            raise bad("Ask for up to 100 permissions, each by its whole name.")
        held = [name for name in asked if self.access.allows(call.caller, name, [f"projects/{call.project}"])]
        return merged({}, {"permissions": held})

    def _path(self, email: str) -> str:
        return f"projects/{email.partition('@')[2].partition('.')[0]}/serviceAccounts/{email}"

    def knows(self, email: str) -> bool:
        """Google's own accounts, such as a project's default one, are always there."""
        if not email.endswith(".iam.gserviceaccount.com") or re.match(r"service-\d+@", email):
            return email.endswith(".gserviceaccount.com")
        return self._path(email) in self.state.resources and time.monotonic() >= self.known_from[email]

    def account(self, call: Call) -> Json:
        name = (call.parameters.get("name") or call.parameters["resource"]).rpartition("/")[2]
        if name == default_account(call.project):
            return {"name": f"projects/{call.project}/serviceAccounts/{name}", "email": name, "projectId": call.project}
        email = next((each["email"] for each in self.state.resources.values() if each.get("uniqueId") == name), name)
        if not self.knows(email):
            raise Refusal(403 if call.project == "-" else 404, "notFound", "Unknown service account")
        return self.state.get(self._path(email))

    def create_account(self, call: Call) -> Json:
        name, given = call.body.get("accountId", ""), call.body.get("serviceAccount", {})
        if not re.fullmatch("[a-z][-a-z0-9]{4,28}[a-z0-9]", name):
            raise bad(f'The account ID "{name}" must be 6 to 30 lowercase letters, digits and dashes.')
        check_lengths(given, displayName=100, description=256)
        email = f"{name}@{call.project}.iam.gserviceaccount.com"
        if (path := self._path(email)) in self.state.resources:
            raise Refusal(409, "alreadyExists", f"Service account {name} already exists within the project.")
        self.known_from[email] = time.monotonic() + self.state.weather.lag
        own = {"name": path, "projectId": call.project, "email": email, "uniqueId": self.state.number()}
        self.state.resources[path] = merged(given, own | {"etag": self.state.etag()})
        return self.state.resources[path]

    def list_accounts(self, call: Call) -> Json:
        listed = self.state.under(f"projects/{call.project}/serviceAccounts/").items()
        known = {path: account for path, account in listed if self.knows(account.get("email", ""))}
        return self.state.page(call, known, "accounts", 100)

    def patch_account(self, call: Call) -> Json:
        given, mask = call.body.get("serviceAccount", {}), call.body.get("updateMask", "")
        check_lengths(given, displayName=100, description=256)
        account = masked(self.account(call), given, mask, {"displayName", "description"})
        self.state.resources[account["name"]] = account
        return account

    def switch_account(self, call: Call, disabled: bool) -> Json:
        account = merged(self.account(call), {"disabled": disabled or None})
        self.state.resources[account["name"]] = account
        return {}

    def delete_account(self, call: Call) -> Json:
        """Its bindings stay, under another name, and do not pass to a new account of the same name."""
        account = self.state.resources.pop(self.account(call)["name"])
        self.state.resources.pop(f"{account['name']}/policy", None)
        member = f"serviceAccount:{account['email']}"
        for policy in self.state.resources.values():
            for binding in policy.get("bindings", []):
                if member in binding["members"]:
                    binding["members"][binding["members"].index(member)] = f"deleted:{member}?uid={account['uniqueId']}"
        return {}

    def _store_role(self, role: Json) -> Json:
        check_lengths(role, title=100, description=300)
        for name in role.get("includedPermissions", []):
            if not re.fullmatch(r"[a-z]+\.[a-zA-Z]+\.[a-zA-Z]+", name):
                raise bad(f"Permission {name} is not valid.")
        in_order = sorted(set(role.get("includedPermissions", [])))
        self.state.resources[role["name"]] = merged(role, {"includedPermissions": in_order, "etag": self.state.etag()})
        return self.state.resources[role["name"]]

    def create_role(self, call: Call) -> Json:
        name = call.body.get("roleId", "")
        if not re.fullmatch(r"[a-zA-Z0-9_.]{3,64}", name):
            raise bad(f'The role_id "{name}" is invalid.')
        if old := self.state.resources.get(path := f"projects/{call.project}/roles/{name}"):
            if old.get("deleted"):
                raise Refusal(400, "failedPrecondition", f"The role_id {name} has been marked for deletion.")
            raise Refusal(409, "alreadyExists", f"A role named {name} in projects/{call.project} already exists.")
        return self._store_role(call.body.get("role", {}) | {"name": path})

    def list_roles(self, call: Call) -> Json:
        hidden = {} if call.parameters.get("view") == "FULL" else {"includedPermissions": None}
        roles = self.state.under(f"projects/{call.project}/roles/").items()
        shown = {p: merged(r, hidden) for p, r in roles if call.parameters.get("showDeleted") or not r.get("deleted")}
        return self.state.page(call, shown, "roles", 300)

    def _role(self, call: Call, is_deleted: bool) -> Json:
        role = self.state.get(call.parameters["name"])
        if (call.body.get("etag") or call.parameters.get("etag") or role["etag"]) != role["etag"]:
            raise Refusal(409, "aborted", "The role has changed since it was read.")
        if role.get("deleted", False) != is_deleted:
            raise Refusal(400, "failedPrecondition", f"The role is {'not ' * is_deleted}deleted.")
        return role

    def patch_role(self, call: Call) -> Json:
        settable = {"title", "description", "includedPermissions", "stage"}
        mask = call.parameters.get("updateMask") or ",".join(settable & call.body.keys())
        return self._store_role(masked(self._role(call, False), call.body, mask, settable))

    def mark_role(self, call: Call, deleted: bool) -> Json:
        """A deleted role keeps its name for weeks."""
        return self._store_role(self._role(call, not deleted) | {"deleted": deleted or None})

    def _read(self, call: Call, holder: str) -> Json:
        asked = call.body.get("options", {}).get("requestedPolicyVersion")
        return self.policy(holder, asked or call.parameters.get("options.requestedPolicyVersion", 1))

    def policy(self, holder: str, version: int) -> Json:
        """Below version 3, a condition is hidden in the role's name."""
        policy = self.state.resources.get(f"{holder}/policy", {"version": 1, "etag": FIRST_ETAG})
        if version >= policy["version"]:
            return policy
        bindings = [
            {"role": f"{binding['role']}_withcond_{n:020x}", "members": binding["members"]}
            if "condition" in binding
            else binding
            for n, binding in enumerate(policy["bindings"])
        ]
        return policy | {"version": 1, "bindings": bindings}

    def _check_binding(self, binding: Json, version: int) -> None:
        role = binding.get("role", "")
        if "_withcond_" in role or not (re.fullmatch(r"roles/[\w.]+", role) or role in self.state.resources):
            raise bad(f"Role ({role}) does not exist in the resource's hierarchy.")
        if "condition" in binding:
            if version != 3 or not binding["condition"].get("title"):
                raise bad("A condition needs a title, and a policy of version 3.")
            holds(binding["condition"].get("expression", ""), "")
        for member in binding["members"]:
            if not re.fullmatch(MEMBER, member):
                raise bad(f"The member {member} is of an unknown type.")
            if member.startswith("serviceAccount:") and not self.knows(email := member.partition(":")[2]):
                raise bad(f"Service account {email} does not exist.")

    def set_policy(self, holder: str, policy: Json, conflict: tuple[int, str] = (409, "aborted")) -> Json:
        old = self.policy(holder, 3)
        if (policy.get("etag") or old["etag"]) != old["etag"]:
            raise Refusal(*conflict, "There were concurrent policy changes. Please retry the whole read-modify-write.")
        if policy.get("etag") and policy.get("version", 1) < old["version"]:
            raise bad("Specified policy version (1) must be at least 3 based on the policy's contents.")
        bindings: dict[str, Json] = {}
        for binding in merged({}, policy).get("bindings", []):
            if binding.get("members"):
                self._check_binding(binding, policy.get("version", 1))
                key = f"{binding['role']} {sorted(binding.get('condition', {}).items())}"
                members = {*binding["members"], *bindings.get(key, binding)["members"]}
                bindings[key] = binding | {"members": sorted(members)}
        version = 3 if any("condition" in binding for binding in bindings.values()) else 1
        new = {"version": version, "etag": self.state.etag(), "bindings": [bindings[key] for key in sorted(bindings)]}
        self.state.resources[f"{holder}/policy"] = merged({}, new)
        return self.policy(holder, 3)
