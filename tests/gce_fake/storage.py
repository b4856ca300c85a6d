"""Cloud Storage's JSON API: buckets, objects, preconditions and who may read what."""

import base64
import collections
import dataclasses
import hashlib
import re
from collections.abc import Callable

from .access import Access, permission
from .exchange import Call, Json, Refusal, invalid, merged, unimplemented
from .iam import Iam
from .state import State, check_labels, project_number, timestamp

ENTITY = r"allUsers|allAuthenticatedUsers|(user|group|domain|project)-\S+"
# What each role of an object's ACL grants.
ACL_RIGHTS = {"READER": ["get"], "OWNER": ["get", "update", "getIamPolicy", "setIamPolicy"]}


def matches(key: str, glob: str) -> bool:
    """Of Cloud Storage's globs: `*` stays within a folder, and `**` does not."""
    wildcards = {"**": ".*", "*": "[^/]*"}
    pattern = "".join(wildcards.get(part, re.escape(part)) for part in re.split(r"(\*\*?)", glob))
    return re.fullmatch(pattern, key, re.DOTALL) is not None


@dataclasses.dataclass
class Download:
    content: bytes
    headers: dict[str, str]


def is_uniform(bucket: Json) -> bool:
    return bool(bucket["iamConfiguration"]["uniformBucketLevelAccess"]["enabled"])


def entity(caller: str) -> str:
    return f"user-{caller.rpartition(':')[2]}"


def check_preconditions(call: Call, resource: Json) -> None:
    """To `ifGenerationMatch`, what does not exist has the generation 0."""
    for field in ("generation", "metageneration"):
        if f"if{field.title()}NotMatch" in call.parameters:
            raise unimplemented(f"if{field.title()}NotMatch")
        actual = resource[field] if resource and field in resource else "0"
        if call.parameters.get(f"if{field.title()}Match", actual) != actual:
            raise Refusal(412, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")


class Storage:
    def __init__(self, state: State, access: Access, iam: Iam) -> None:
        self.state, self.access, self.iam = state, access, iam
        self.contents: dict[str, bytes] = {}
        self.projects: dict[str, str] = {}
        # The versions that were overwritten or deleted, by bucket and generation. They can be listed and deleted.
        self.noncurrent: dict[str, dict[str, Json]] = collections.defaultdict(dict)
        self.handlers: dict[str, Callable[[Call], Json]] = {
            "buckets.insert": self.create_bucket,
            "buckets.get": self.bucket,
            "buckets.list": self.list_buckets,
            "buckets.patch": self.patch_bucket,
            "buckets.delete": self.delete_bucket,
            "buckets.getIamPolicy": self.get_policy,
            "buckets.setIamPolicy": self.set_policy,
            "buckets.testIamPermissions": self.test_permissions,
            "serviceAccount.get": self.service_agent,
            "objects.insert": self.put_object,
            "objects.get": self.get_object,
            "objects.list": self.list_objects,
            "objects.patch": self.patch_object,
            "objects.delete": self.delete_object,
            "objectAccessControls.list": lambda call: {"items": self._acl(call)},
            "objectAccessControls.insert": self.grant,
            "objectAccessControls.delete": self.revoke,
        }

    def _bucket(self, call: Call) -> Json:
        if not (bucket := self.state.resources.get(f"b/{call.parameters['bucket']}")):
            raise Refusal(404, "notFound", "The specified bucket does not exist.")
        return bucket

    def allows(self, call: Call, wanted: str, key: str = "") -> bool:
        bucket = self._bucket(call)
        name = bucket["name"]
        acl = [] if is_uniform(bucket) else self.state.resources.get(f"b/{name}/o/{key}", {}).get("acl", [])
        rights = (
            right for entry in acl if entry["entity"] == entity(call.caller) for right in ACL_RIGHTS[entry["role"]]
        )
        resource = f"projects/_/buckets/{name}" + (f"/objects/{key}" if key else "")
        holders = [f"b/{name}", f"projects/{self.projects[name]}"]
        return wanted.removeprefix("storage.objects.") in rights or self.access.allows(
            call.caller, wanted, holders, resource
        )

    def _require(self, call: Call, wanted: str, key: str = "") -> None:
        if not self.allows(call, wanted, key):
            raise Refusal(403, "forbidden", f"{call.caller} does not have {wanted} access to the resource.")

    def bucket(self, call: Call) -> Json:
        self._require(call, permission(call))
        if call.collection == "buckets":
            check_preconditions(call, self._bucket(call))
        return self._bucket(call)

    def _store_bucket(self, bucket: Json) -> Json:
        check_labels(bucket.get("labels", {}))
        bucket |= {"updated": timestamp(), "etag": self.state.etag(), "location": bucket["location"].upper()}
        self.state.resources[f"b/{bucket['name']}"] = bucket
        return bucket

    def create_bucket(self, call: Call) -> Json:
        self.access.require(call, permission(call), call.project)
        name = call.body["name"]
        if not re.fullmatch(r"(?!goog|.*google)[a-z0-9][-_.a-z0-9]{1,61}[a-z0-9]", name):
            raise invalid("name", name, "Invalid bucket name.")
        if name in self.projects:
            raise Refusal(409, "conflict", "The requested bucket name is not available.")
        access = {"uniformBucketLevelAccess": {"enabled": False}, "publicAccessPrevention": "inherited"}
        usual = {"location": "US", "storageClass": "STANDARD", "iamConfiguration": access}
        own = {"kind": "storage#bucket", "id": name, "projectNumber": project_number(call.project)}
        bucket = self._store_bucket(
            merged(usual, call.body | own | {"metageneration": "1", "timeCreated": timestamp()})
        )
        self.projects[name] = call.project
        owners = [f"projectEditor:{call.project}", f"projectOwner:{call.project}"]
        viewers = [f"projectViewer:{call.project}"]
        grants = {"legacyBucketOwner": owners, "legacyBucketReader": viewers}
        if bucket["iamConfiguration"]["uniformBucketLevelAccess"]["enabled"]:
            grants["legacyObjectReader"] = viewers
        bindings = [{"role": f"roles/storage.{role}", "members": members} for role, members in grants.items()]
        self.iam.set_policy(f"b/{name}", {"bindings": bindings})
        return bucket

    def service_agent(self, call: Call) -> Json:
        self.access.require(call, permission(call), call.project)
        email = f"service-{project_number(call.project)}@gs-project-accounts.iam.gserviceaccount.com"
        return {"kind": "storage#serviceAccount", "email_address": email}

    def list_buckets(self, call: Call) -> Json:
        self.access.require(call, permission(call), call.project)
        names = (name for name, project in self.projects.items() if project == call.project)
        prefix = call.parameters.get("prefix", "")
        return self.state.page(call, {name: self.state.get(f"b/{name}") for name in names if name.startswith(prefix)})

    def patch_bucket(self, call: Call) -> Json:
        old = self.bucket(call)
        new = merged(old, call.body | {"metageneration": str(int(old["metageneration"]) + 1)})
        if (new["name"], new["location"].upper()) != (old["name"], old["location"]):
            raise invalid("location", new["location"], "A bucket's name and location cannot change.")
        return self._store_bucket(new)

    def delete_bucket(self, call: Call) -> None:
        name = self.bucket(call)["name"]
        if self.state.under(f"b/{name}/o/") or self.noncurrent[name]:
            raise Refusal(409, "conflict", "The bucket you tried to delete is not empty.")
        del self.state.resources[f"b/{name}"], self.state.resources[f"b/{name}/policy"], self.projects[name]

    def get_policy(self, call: Call) -> Json:
        name, version = self.bucket(call)["name"], call.parameters.get("optionsRequestedPolicyVersion", 1)
        return self.iam.policy(f"b/{name}", version) | {
            "kind": "storage#policy",
            "resourceId": f"projects/_/buckets/{name}",
        }

    def set_policy(self, call: Call) -> Json:
        bucket = self.bucket(call)
        if not is_uniform(bucket) and any(binding.get("condition") for binding in call.body["bindings"]):
            raise Refusal(
                412, "conditionNotMet", "To set IAM conditions in this bucket, enable uniform bucket-level access."
            )
        return self.iam.set_policy(f"b/{bucket['name']}", call.body, (412, "conditionNotMet"))

    def test_permissions(self, call: Call) -> Json:
        return merged({}, {"permissions": [name for name in call.parameters["permissions"] if self.allows(call, name)]})

    def _object(self, call: Call) -> tuple[str, Json]:
        key = call.parameters["object"]
        self._require(call, permission(call), key)
        found = self.state.resources.get(path := f"b/{call.parameters['bucket']}/o/{key}")
        if not found or call.parameters.get("generation", found["generation"]) != found["generation"]:
            raise Refusal(404, "notFound", f"No such object: {call.parameters['bucket']}/{key}")
        check_preconditions(call, found)
        return path, found

    def _view(self, call: Call, stored: Json) -> Json:
        is_full = call.parameters.get("projection", "full" if "acl" in call.body else "noAcl") == "full"
        is_shown = is_full and self.allows(call, "storage.objects.getIamPolicy", stored["name"])
        return merged(stored, {} if is_shown else {"acl": None})

    def _checked_acl(self, call: Call, acl: list[Json]) -> list[Json]:
        if is_uniform(self._bucket(call)):
            raise Refusal(400, "invalid", "Cannot use ACLs on an object when uniform bucket-level access is enabled.")
        for entry in acl:
            who, email = entry.get("entity", ""), entry.get("entity", "").removeprefix("user-")
            if not re.fullmatch(ENTITY, who) or entry.get("role") not in ACL_RIGHTS:
                raise invalid("acl", entry, "It needs an entity, and the role READER or OWNER.")
            if email.endswith(".gserviceaccount.com") and not self.iam.knows(email):
                raise Refusal(400, "invalid", f"Unknown user email address: {email}")
        roles = {entry["entity"]: entry["role"] for entry in acl}
        return [{"entity": who, "role": role} for who, role in roles.items()]

    def _keep_version(self, bucket: Json, old: Json) -> None:
        if bucket.get("versioning", {}).get("enabled"):
            self.noncurrent[bucket["name"]][old["generation"]] = old | {"timeDeleted": timestamp()}

    def put_object(self, call: Call) -> Json:
        bucket, content = self._bucket(call), call.media or b""
        key = call.parameters.get("name") or call.body.get("name") or ""
        if not 0 < len(key.encode()) <= 1024 or re.search(r"[\r\n]", key) or key in (".", ".."):
            raise invalid("name", key, "Invalid object name.")
        old = self.state.resources.get(path := f"b/{bucket['name']}/o/{key}")
        for verb in ["create", *["delete"] * bool(old)]:
            self._require(call, f"storage.objects.{verb}", key)
        check_preconditions(call, old)
        md5 = base64.b64encode(hashlib.md5(content).digest()).decode()
        if call.body.get("md5Hash", md5) != md5:
            raise invalid("md5Hash", call.body["md5Hash"], "It does not match the content.")
        acl = None
        if not is_uniform(bucket) or call.body.get("acl") or "predefinedAcl" in call.parameters:
            usual = [{"entity": f"project-owners-{bucket['projectNumber']}", "role": "OWNER"}]
            acl = self._checked_acl(
                call, [*(call.body.get("acl") or usual), {"entity": entity(call.caller), "role": "OWNER"}]
            )
        own = {"kind": "storage#object", "bucket": bucket["name"], "name": key, "size": str(len(content)), "acl": acl}
        own |= {"generation": self.state.number(), "metageneration": "1", "md5Hash": md5, "etag": self.state.etag()}
        own |= {"timeCreated": timestamp(), "updated": timestamp()}
        default_key = bucket.get("encryption", {}).get("defaultKmsKeyName")
        if kms_key := call.parameters.get("kmsKeyName") or call.body.get("kmsKeyName") or default_key:
            own["kmsKeyName"] = f"{kms_key}/cryptoKeyVersions/1"
        if old:
            self._keep_version(bucket, old)
        self.state.resources[path], self.contents[path] = merged({}, call.body | own), content
        return self._view(call, self.state.resources[path])

    def get_object(self, call: Call) -> Json:
        path, found = self._object(call)
        if call.parameters.get("alt") != "media":
            return self._view(call, found)
        headers = {f"x-goog-{field}": found[field] for field in ("generation", "metageneration")}
        return Download(
            self.contents[path], headers | {"x-goog-hash": f"md5={found['md5Hash']}", "ETag": found["etag"]}
        )

    def list_objects(self, call: Call) -> Json:
        prefix, delimiter = call.parameters.get("prefix", ""), call.parameters.get("delimiter")
        entries: dict[str, Json] = {}
        for found in self.state.under(f"b/{self.bucket(call)['name']}/o/{prefix}").values():
            key = found["name"]
            if key < call.parameters.get("startOffset", "") or not matches(key, call.parameters.get("matchGlob", "**")):
                continue
            if delimiter and (end := key.find(delimiter, len(prefix))) >= 0:
                entries[key[: end + len(delimiter)]] = key[: end + len(delimiter)]
            else:
                entries[key] = self._view(call, found)
        for generation, old in self.noncurrent[call.parameters["bucket"]].items():
            if call.parameters.get("versions") and old["name"].startswith(prefix):
                entries[f"{old['name']}#{generation}"] = self._view(call, old)
        page = self.state.page(call, entries, most=1000)
        listed = page.get("items", [])
        items, prefixes = ([entry for entry in listed if isinstance(entry, kind)] for kind in (dict, str))
        return merged(page, {"kind": "storage#objects", "items": items, "prefixes": prefixes})

    def _update(self, call: Call, changes: Json) -> Json:
        path, old = self._object(call)
        if "acl" in changes:
            self._require(call, "storage.objects.setIamPolicy", old["name"])
            changes = changes | {"acl": self._checked_acl(call, changes["acl"] or [])}
        own = {"metageneration": str(int(old["metageneration"]) + 1), "updated": timestamp(), "etag": self.state.etag()}
        self.state.resources[path] = merged(old, changes | own)
        return self.state.resources[path]

    def patch_object(self, call: Call) -> Json:
        return self._view(call, self._update(call, call.body))

    def delete_object(self, call: Call) -> None:
        bucket, generation = self._bucket(call), call.parameters.get("generation")
        if generation in self.noncurrent[bucket["name"]]:
            self._require(call, permission(call), call.parameters["object"])
            del self.noncurrent[bucket["name"]][generation]
            return
        path, found = self._object(call)
        if not generation:
            self._keep_version(bucket, found)
        del self.state.resources[path], self.contents[path]

    def _acl(self, call: Call) -> list[Json]:
        self._checked_acl(call, [])
        return list(self._object(call)[1].get("acl", []))

    def grant(self, call: Call) -> Json:
        self._update(call, {"acl": [*self._acl(call), call.body]})
        return call.body | {"kind": "storage#objectAccessControl"}

    def revoke(self, call: Call) -> None:
        acl, who = self._acl(call), call.parameters["entity"]
        if who not in (entry["entity"] for entry in acl):
            raise Refusal(404, "notFound", "Not Found")
        self._update(call, {"acl": [entry for entry in acl if entry["entity"] != who]})
