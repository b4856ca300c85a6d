"""Refuses requests over AWS's limits: those in botocore's models, and those that only the API reference states."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import regex
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.core.parse import PROTOCOL_PARSERS
from moto.core.utils import get_service_model
from moto.iam.models import iam_backends
from werkzeug.datastructures import MultiDict

from .exchange import Refusal, Request

# The longest text or list, by "service Parameter" or "service Action Parameter".
LONGEST = {
    "ec2 ClientToken": 64,
    "ec2 GroupName": 255,
    "ec2 KeyName": 255,
    "ec2 Key": 128,
    "ec2 CreateTags Value": 256,
    "ec2 Tags": 50,
    "ec2 CreateSecurityGroup Description": 255,
    "ec2 TerminateInstances InstanceIds": 1000,
    "autoscaling AutoScalingGroupNames": 50,
    "autoscaling Tags": 50,
    "autoscaling AttachLoadBalancerTargetGroups TargetGroupARNs": 10,
    "autoscaling DetachLoadBalancerTargetGroups TargetGroupARNs": 10,
    "autoscaling AttachLoadBalancers LoadBalancerNames": 10,
    "autoscaling DetachLoadBalancers LoadBalancerNames": 10,
    "elbv2 CreateLoadBalancer Name": 32,
    "elbv2 CreateTargetGroup Name": 32,
    "elbv2 DescribeTags ResourceArns": 20,
    "elbv2 Tags": 50,
}
FINDS_INTERFACES = {"MaxResults", "NetworkInterfaceId.1", "attachment.instance-id", "group-id", "subnet-id", "vpc-id"}
FILTER_VALUES = 200
USER_DATA = 16 * 1024
INLINE_POLICIES = 10_240
TRUST_POLICY = 2048


def breaches(request: Request, name: str, shape: Any, value: Any) -> Iterator[str]:
    rules, size = shape.metadata, len(value) if isinstance(value, (str, list)) else value
    stated = [LONGEST.get(f"{request.service} {scope}{name}") for scope in ("", f"{request.action} ")]
    most = min((limit for limit in [*stated, rules.get("max")] if limit is not None), default=size)
    if type(size) is int and not rules.get("min", size) <= size <= most:
        yield f"{name} is out of range at {size}"
    # Patterns with surrogates are Java's, and allow any text.
    pattern = rules.get("pattern", "")
    if isinstance(value, str) and pattern and "\\uD800" not in pattern and not regex.fullmatch(pattern, value):
        yield f"{name} does not match {pattern}"
    if shape.type_name == "structure":
        yield from (f"{member} is missing" for member in shape.required_members if member not in value)
        for member, inner in value.items():
            yield from breaches(request, member, shape.members[member], inner)
    if shape.type_name == "list":
        for item in value:
            yield from breaches(request, f"an item of {name}", shape.member, item)


def policy_size(document: str) -> int:
    return len(re.sub(r"\s", "", document))


def check_policies(request: Request) -> None:
    form, sizes = request.form, {}
    if request.action == "PutRolePolicy":
        policies = iam_backends[DEFAULT_ACCOUNT_ID]["aws"].roles.values()
        sizes = {
            name: text for role in policies if role.name == form["RoleName"] for name, text in role.policies.items()
        }
        if sum(map(policy_size, (sizes | {form["PolicyName"]: form["PolicyDocument"]}).values())) > INLINE_POLICIES:
            raise Refusal("LimitExceeded", f"Maximum policy size of {INLINE_POLICIES} bytes exceeded", 409)
    trust = {"CreateRole": "AssumeRolePolicyDocument", "UpdateAssumeRolePolicy": "PolicyDocument"}.get(request.action)
    if trust and policy_size(form[trust]) > TRUST_POLICY:
        raise Refusal("LimitExceeded", f"Cannot exceed quota for ACLSizePerRole: {TRUST_POLICY}", 409)
    if trust and "ec2.amazonaws.eu" in form[trust]:
        raise Refusal("MalformedPolicyDocument", 'Invalid principal in policy: "SERVICE":"ec2.amazonaws.eu"')


def check(request: Request) -> None:
    if request.is_rest:
        return
    model = get_service_model(request.service).operation_model(request.action)
    if model.input_shape:
        parser: Any = PROTOCOL_PARSERS["ec2" if request.service == "ec2" else "query"](model)
        form = {"values": MultiDict(request.form), "headers": {}, "body": request.body}
        parameters = request.document if request.is_json else parser.parse(form)
        for breach in breaches(request, request.action, request.operation.input_shape, parameters):
            raise Refusal("InvalidParameterValue" if request.service == "ec2" else "ValidationError", breach)
    if sum(bool(re.fullmatch(r"Filter\.\d+\.Value\.\d+", name)) for name in request.form) > FILTER_VALUES:
        raise Refusal("FilterLimitExceeded", f"The maximum number of filter values is {FILTER_VALUES}")
    if len(base64.b64decode(request.form.get("LaunchTemplateData.UserData", ""))) > USER_DATA:
        raise Refusal("InvalidUserData.Malformed", f"User data is limited to {USER_DATA} bytes")
    if request.action == "DescribeNetworkInterfaces" and not FINDS_INTERFACES & {*request.form, *request.form.values()}:
        raise Refusal("OperationNotPermitted", "In a large account, this call must be paginated or filtered")
    check_policies(request)
