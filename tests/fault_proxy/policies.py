"""As much of IAM's policy language as the policies under test use."""

import dataclasses
import json
import re
from typing import Any

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.iam.models import iam_backends
from moto.sts.models import sts_backends


@dataclasses.dataclass
class Question:
    """May this action be done to this resource?"""

    action: str
    resource: str
    context: dict[str, list[str]] = dataclasses.field(default_factory=dict)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def like(patterns: Any, text: str) -> bool:
    return any(re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), text) for pattern in listed(patterns))


def holds(operator: str, wanted: Any, given: list[str] | None) -> bool:
    if operator == "Null":
        return (given is None) == (str(wanted) == "true")
    if given is None:
        return operator.endswith("IfExists") or operator.startswith(("ForAllValues:", "StringNot"))
    test = operator.removeprefix("ForAllValues:").removesuffix("IfExists")
    results = {
        "StringEquals": [value in listed(wanted) for value in given],
        "StringNotEquals": [value not in listed(wanted) for value in given],
        "StringLike": [like(wanted, value) for value in given],
        "ArnEquals": [like(wanted, value) for value in given],
    }
    return all(results[test])


def applies(statement: dict[str, Any], question: Question) -> bool:
    tests = [(operator, *test) for operator, keys in statement.get("Condition", {}).items() for test in keys.items()]
    is_met = all(holds(operator, wanted, question.context.get(key)) for operator, key, wanted in tests)
    return like(statement["Action"], question.action) and like(statement["Resource"], question.resource) and is_met


def effects(principal: Any, question: Question) -> set[str]:
    """Those of the statements that apply. `principal` is one of moto's users or roles."""
    managed = [policy.versions[-1].document for policy in principal.managed_policies.values()]
    documents = [json.loads(text) for text in [*managed, *principal.policies.values()]]
    statements = [statement for document in documents for statement in listed(document["Statement"])]
    return {statement["Effect"] for statement in statements if applies(statement, question)}


def allows(principal: Any, question: Question) -> bool:
    return effects(principal, question) == {"Allow"}


def by_arn(arn: str) -> Any:
    iam = iam_backends[DEFAULT_ACCOUNT_ID]["aws"]
    everyone: list[Any] = [*iam.users.values(), *iam.roles.values()]
    return next((one for one in everyone if one.arn == arn), None)


def by_key(key: str) -> Any:
    for user in iam_backends[DEFAULT_ACCOUNT_ID]["aws"].users.values():
        if any(own.access_key_id == key for own in user.access_keys):
            return user
    sessions = sts_backends[DEFAULT_ACCOUNT_ID]["aws"].assumed_roles
    return next((by_arn(session.role_arn) for session in sessions if session.access_key_id == key), None)
