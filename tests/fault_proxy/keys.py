"""What KMS refuses and moto lets by, and the questions that a call to KMS puts to IAM."""

import json
from collections.abc import Iterator
from typing import Any

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.kms.models import kms_backends

from . import policies
from .exchange import Refusal, Request
from .policies import Question

# Of prov's writes, those that a key which is pending deletion refuses.
NEED_A_LIVE_KEY = {
    "CreateAlias",
    "DisableKeyRotation",
    "EnableKey",
    "EnableKeyRotation",
    "ScheduleKeyDeletion",
    "TagResource",
    "UntagResource",
    "UpdateKeyDescription",
}


def key_of(request: Request) -> Any:
    """The key that a call is about, if it exists."""
    given = request.document
    name = given.get("KeyId") or given.get("TargetKeyId") or given.get("AliasName")
    keys = kms_backends[request.account][request.region].keys.values()
    return next((key for key in keys if name in (key.id, key.arn, *key.aliases)), None)


def principals(policy: str) -> list[str]:
    statements = policies.listed(json.loads(policy)["Statement"])
    named = [each.get("Principal", {}) for each in statements if each["Effect"] == "Allow"]
    return [arn for each in named for arn in policies.listed(each if each == "*" else each.get("AWS", []))]


def root(request: Request) -> str:
    return f"arn:aws:iam::{request.account}:root"


def check_policy(request: Request, policy: str) -> None:
    named = principals(policy)
    if any(f"::{DEFAULT_ACCOUNT_ID}:role/" in arn and not policies.by_arn(arn) for arn in named):
        raise Refusal("MalformedPolicyDocumentException", "Policy contains a statement with invalid principals.")
    if root(request) not in named:
        raise Refusal("MalformedPolicyDocumentException", "The new key policy would lock its caller out.")


def check(request: Request) -> None:
    """Every caller is taken to be one whom a key's policy admits only through the account."""
    if request.service != "kms":
        return
    key = key_of(request)
    if key and root(request) not in principals(key.policy):
        raise Refusal("AccessDeniedException", f"No resource-based policy allows kms:{request.action} on {key.arn}")
    if key and key.key_state == "PendingDeletion" and request.action in NEED_A_LIVE_KEY:
        raise Refusal("KMSInvalidStateException", f"{key.arn} is pending deletion.")
    if key and key.key_state == "Disabled" and request.action.endswith("KeyRotation"):
        raise Refusal("DisabledException", f"{key.arn} is disabled.")
    if "Policy" in request.document:
        check_policy(request, request.document["Policy"])


def questions(request: Request) -> Iterator[Question]:
    """A call about an alias needs the permission for both the alias and its key."""
    action, key = f"kms:{request.action}", key_of(request)
    context = {f"aws:RequestTag/{tag['TagKey']}": [tag["TagValue"]] for tag in request.document.get("Tags", [])}
    if alias := request.document.get("AliasName"):
        yield Question(action, f"arn:aws:kms:{request.region}:{request.account}:{alias}")
    if key:
        tags = kms_backends[request.account][request.region].tagger.get_tag_dict_for_resource(key.id)
        context |= {f"aws:ResourceTag/{name}": [value] for name, value in tags.items()}
        context |= {"kms:ResourceAliases": list(key.aliases)} if key.aliases else {}
        yield Question(action, key.arn, context)
    elif not alias:
        yield Question(action, "*", context)
    if request.action == "CreateKey" and context:
        yield Question("kms:TagResource", "*", context)
